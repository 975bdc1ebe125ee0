package master

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func submit(c *call, s api.Submission) (api.Submitted, error) {
	taken, err := submitBatch(c, api.Batch{Env: s.Env, Jobs: []api.BatchJob{{Submission: s}}})
	if err != nil {
		return api.Submitted{}, err
	}
	return taken[0], nil
}

func submitBatch(c *call, batch api.Batch) (taken []api.Submitted, err error) {
	if len(batch.Jobs) == 0 {
		return nil, api.Errorf("The batch holds no job")
	}
	var in intake
	result, err := c.change(func() (state.Command, error) {
		in = intake{call: c, env: blobOf(joinEnv(batch.Env))}
		for i, next := range batch.Jobs[:min(len(batch.Jobs), api.MaxBatch)] {
			if i > 0 && (in.bytes > maxEntry || slices.ContainsFunc(next.Submission.Options, dependsByName)) {
				break
			} else if err := in.add(next); err != nil && i == 0 {
				return state.Command{}, err
			} else if err != nil {
				break
			}
		}
		return state.Command{Batch: in.submits}, nil
	})
	if result.Queue != "" { // a receipt of format 1
		result.Queues = []string{result.Queue}
	}
	s := c.state()
	for i, queue := range result.Queues {
		one := api.Submitted{Job: result.Job + job.ID(i), Queue: queue}
		if i < len(in.submits) { // a retry that a receipt answers has none
			one.Warnings = slices.Concat(in.warnings[i], c.prospects(s, in.submits[i].Spec))
		}
		taken = append(taken, one)
	}
	return taken, err
}

// byNumber is a dependency that names jobs only by ID. One that is not there yet is refused, which also ends the batch.
var byNumber = regexp.MustCompile(`^[\s!&|()]*([a-z_]+\(\d+\)[\s!&|()]*)*$`)

func dependsByName(o job.Option) bool { return o.Name == "w" && !byNumber.MatchString(o.Value) }

// intake turns one call's submissions into a command.
type intake struct {
	*call
	env      state.Blob
	submits  []state.Submit
	warnings [][]string
	sent     []job.Digest // blobs that the command brings
	bytes    int          // roughly, in the command
}

func joinEnv(variables []string) []byte { return []byte(strings.Join(variables, "\x00")) }

func blobOf(data []byte) state.Blob {
	if len(data) == 0 {
		return state.Blob{}
	}
	sum := sha256.Sum256(data)
	return state.Blob{Digest: job.Digest(sum[:]), Data: data}
}

func (in *intake) add(next api.BatchJob) error {
	s, env := next.Submission, in.env
	if next.OwnEnv {
		env = blobOf(joinEnv(s.Env))
	}
	if err := cmp.Or(in.checkRoot(), checkSubmission(s, len(env.Data))); err != nil {
		return err
	}
	script := blobOf(s.Script)
	base := job.Spec{
		User: in.Caller.User, UID: in.Caller.UID, Root: in.root(), FromHost: in.from, Dir: s.Dir, Umask: s.Umask & 0o777, Options: s.Options,
		Command: cmp.Or(s.Command, admit.Summarize(s.Script)), Arguments: s.Arguments, Origin: s.Origin, Script: script.Digest, Env: env.Digest,
		UnixGroup: in.Caller.Group, OpenFiles: s.OpenFiles,
	}
	admitted, err := admit.Resolve(in.context(conf.Person{Name: in.Caller.User, Groups: in.Caller.Groups}), base)
	if err != nil {
		return err
	}
	command := state.Submit{Spec: admitted.Spec, Held: admitted.Held, Bounded: true}
	for _, b := range [...]state.Blob{script, env} {
		if b.Digest != "" && in.view.Blob(b.Digest) == nil && !slices.Contains(in.sent, b.Digest) {
			command.Blobs, in.sent, in.bytes = append(command.Blobs, b), append(in.sent, b.Digest), in.bytes+len(b.Data)
		}
	}
	// Apply has the last word, but a flood of refusals should not fill the log.
	if refusal := in.view.Overflow(command.Spec, command.Blobs); refusal != "" {
		return &api.Error{Message: refusal}
	}
	in.bytes += len(s.Command) + len(s.Arguments) + 16*len(command.Spec.Hosts)
	in.submits, in.warnings = append(in.submits, command), append(in.warnings, admitted.Warnings)
	return nil
}

// prospects warns of a job that no host could run, or that would not see all of its devices.
func (r *reign) prospects(s *state.State, spec *job.Spec) []string {
	if s.Config.Queue(spec.Queue) == nil {
		return nil
	}
	r.judging.Lock()
	defer r.judging.Unlock()
	if warning := r.judged.Warning(s, spec); warning != "" {
		return []string{warning}
	}
	return nil
}

func (c *call) checkRoot() error {
	switch {
	case c.root() && !c.policy().RootJobs:
		return &api.Error{Message: "Root job submission is disabled", Advice: "Submit as another user, or set LSF_ROOT_USER=Y in lsf.conf."}
	case c.root() && !c.admin():
		return c.notAdmin()
	}
	return nil
}

func checkSize(what, text string, size, limit int) error {
	if size > limit {
		return api.Errorf("The %s has %d bytes, and the limit is %d; shorten it", what, size, limit)
	} else if strings.Contains(text, "\x00") {
		return api.Errorf("The %s holds a NUL byte; remove it", what)
	}
	return nil
}

func checkCommand(line string) error { return checkSize("command", line, len(line), admit.MaxLine) }

func checkSubmission(s api.Submission, envSize int) error {
	switch {
	case strings.TrimSpace(s.Command) == "" && len(bytes.TrimSpace(s.Script)) == 0:
		return api.Errorf("No command is specified")
	case !path.IsAbs(s.Dir):
		return api.Errorf("The directory %q is not an absolute path", s.Dir)
	}
	return cmp.Or(checkCommand(s.Command), checkCommand(s.Arguments), checkSize("script", "", len(s.Script), api.MaxScript),
		checkSize("environment", "", envSize, api.MaxEnv), checkSize("directory's name", s.Dir, len(s.Dir), admit.MaxText),
		checkSize("script's path", s.Origin, len(s.Origin), admit.MaxText))
}

func (c *call) context(owner conf.Person) admit.Context {
	past := func(q admit.PastQuery) ([]*job.Job, string, error) {
		return c.latestRuns(history.Query{ID: q.ID, User: owner.Name, Name: q.Name, EndedFrom: q.EndedFrom})
	}
	sight := func(spec *job.Spec) conf.Sight { return c.viewer().sight(spec) }
	return admit.Context{State: c.view, Now: job.At(time.Now()), Owner: owner, Past: past, Sight: sight}
}
