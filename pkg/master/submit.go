package master

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func submit(c *call, s api.Submission) (api.Submitted, error) {
	var all []state.Blob
	var command state.Command
	result, err := c.change(func() (_ state.Command, err error) {
		command.Submit = &state.Submit{Held: s.Held}
		if command.Submit.Spec, all, err = c.specOf(s); err == nil {
			command.Submit.Blobs = slices.DeleteFunc(slices.Clone(all), func(b state.Blob) bool { return c.view.Blob(b.Digest) != nil })
		}
		return command, err
	})
	if err == nil && result.NeedsBlobs {
		command.Request, command.Submit.Blobs = c.key(), all
		result, err = c.commit(command)
	}
	submitted := api.Submitted{Job: result.Job, Queue: result.Queue}
	if now := c.state(); err == nil {
		if j := now.Job(result.Job); j != nil && j.End == nil {
			if why := sched.Impossible(now, j.Spec); why != "" {
				submitted.Warnings = append(submitted.Warnings, why)
			}
		}
	}
	return submitted, err
}

// specOf checks a submission and fills in its defaults.
func (c *call) specOf(s api.Submission) (*job.Spec, []state.Blob, error) {
	switch {
	case c.root() && !c.policy().RootJobs:
		return nil, nil, api.Errorf("Root job submission is disabled; submit as another user, or set LSF_ROOT_USER=Y in lsf.conf")
	case c.root() && !c.admin():
		return nil, nil, c.notAdmin()
	}
	if err := checkSubmission(s); err != nil {
		return nil, nil, err
	}
	spec := &job.Spec{
		User: c.Caller.User, Root: c.root(), FromHost: c.from, Name: s.Name, Command: s.Command, Dir: s.Dir, Umask: s.Umask & 0o777,
		Stdout: s.Stdout, Stderr: s.Stderr, Tasks: cmp.Or(s.Tasks, 1), ResReq: strings.Join(s.ResReqs, " "), GPUReq: s.GPU,
	}
	var err error
	if spec.Needs, err = c.needsOf(s); err != nil {
		return nil, nil, err
	}
	if spec.Queue, err = c.queueFor(s.Queues); err != nil {
		return nil, nil, err
	}
	var blobs []state.Blob
	store := func(data []byte) job.Digest {
		if len(data) == 0 {
			return ""
		}
		sum := sha256.Sum256(data)
		blobs = append(blobs, state.Blob{Digest: job.Digest(sum[:]), Data: data})
		return job.Digest(sum[:])
	}
	spec.Script, spec.Env = store(s.Script), store([]byte(strings.Join(s.Env, "\x00")))
	if spec.Script != "" {
		spec.Command = summarize(s.Script)
	}
	return spec, blobs, nil
}

func checkSubmission(s api.Submission) error {
	envSize := 0
	for _, item := range s.Env {
		envSize += len(item) + 1
	}
	for _, f := range []struct {
		what, option, text string
		size, limit        int
	}{
		{"command", "", s.Command, len(s.Command), api.MaxCommand},
		{"script", "", "", len(s.Script), api.MaxScript},
		{"environment", "", "", envSize, api.MaxEnv},
		{"directory's name", "", s.Dir, len(s.Dir), api.MaxText},
		{"job's name", "J", s.Name, len(s.Name), api.MaxText},
		{"output file's name", "o", s.Stdout.Path, len(s.Stdout.Path), api.MaxText},
		{"error file's name", "e", s.Stderr.Path, len(s.Stderr.Path), api.MaxText},
		{"GPU request", "gpu", "", len(s.GPU), resreq.MaxLength},
		{"resource requirement", "R", "", len(strings.Join(s.ResReqs, " ")), resreq.MaxLength},
	} {
		if f.size > f.limit {
			return &api.Error{Option: f.option, Message: fmt.Sprintf("The %s has %d bytes, and the limit is %d; shorten it", f.what, f.size, f.limit)}
		}
		if strings.Contains(f.text, "\x00") {
			return &api.Error{Option: f.option, Message: "The " + f.what + " holds a NUL byte; remove it"}
		}
	}
	switch {
	case (strings.TrimSpace(s.Command) == "") == (len(bytes.TrimSpace(s.Script)) == 0):
		return api.Errorf("No command is specified")
	case s.Tasks < 0 || s.Tasks > api.MaxTasks:
		return &api.Error{Option: "n", Message: fmt.Sprintf("Too many tasks requested; want 1 to %d", api.MaxTasks)}
	case !path.IsAbs(s.Dir):
		return api.Errorf("The directory %q is not an absolute path", s.Dir)
	}
	return nil
}

func (c *call) needsOf(s api.Submission) (resreq.Request, error) {
	parser := resreq.Parser{Unit: c.policy().Unit, Syntax: c.policy().GPUSyntax}
	if s.GPU != "" {
		if err := parser.AddGPU(s.GPU); err != nil {
			return resreq.Request{}, &api.Error{Option: "gpu", Message: fmt.Sprintf("-gpu %q: %v", s.GPU, err)}
		}
	}
	for _, requirement := range s.ResReqs {
		if err := parser.Add(requirement); err != nil {
			return resreq.Request{}, &api.Error{Option: "R", Value: requirement, Message: fmt.Sprintf("-R %q: %v", requirement, err)}
		}
	}
	return parser.Request, nil
}

// queueFor returns the first of the queues that takes the caller's job.
func (c *call) queueFor(names []string) (string, error) {
	config := c.view.Config
	if len(names) == 0 {
		names = config.DefaultQueues
	}
	var refused error
	for _, name := range names {
		switch q := config.Queue(name); {
		case q == nil:
			return "", &api.Error{Option: "q", Message: name + ": No such queue", Advice: "bqueues lists the queues."}
		case !q.AdmitsUser(c.Caller.User):
			refused = &api.Error{Option: "q", Message: name + ": User cannot use the queue", Advice: "bqueues -l shows who may."}
		case c.view.Queue(name).Closed:
			refused = &api.Error{Option: "q", Message: name + ": Queue has been closed", Advice: "bqueues shows which are open."}
		default:
			return name, nil
		}
	}
	return "", refused
}

// maxSummary bounds the part of a script that stands for its command.
const maxSummary = 512

func summarize(script []byte) string {
	var lines []string
	for line := range strings.Lines(string(script[:min(len(script), maxSummary)])) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, ";")
}
