package master

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"path"
	"strings"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func submit(c *call, s api.Submission) (api.Submitted, error) {
	var warnings []string
	result, err := c.change(func() (state.Command, error) {
		command := &state.Submit{}
		base, err := c.baseOf(s, command)
		if err != nil {
			return state.Command{}, err
		}
		admitted, err := admit.Resolve(c.context(conf.Person{Name: c.Caller.User, Groups: c.Caller.Groups}), base)
		command.Spec, command.Held, warnings = admitted.Spec, admitted.Held, admitted.Warnings
		return state.Command{Submit: command}, err
	})
	if err == nil {
		warnings = append(warnings, prospects(c.state(), job.Key{ID: result.Job})...)
	}
	return api.Submitted{Job: result.Job, Queue: result.Queue, Warnings: warnings}, err
}

// prospects warns of a job that no host could run, or that would not see all of its devices.
func prospects(s *state.State, key job.Key) []string {
	j := s.Job(key)
	if j == nil {
		j = append(s.Family(key.ID), nil)[0]
	}
	if j == nil || j.End != nil {
		return nil
	} else if warning := cmp.Or(sched.Impossible(s, j.Spec), sched.HiddenDevices(s, j.Spec)); warning != "" {
		return []string{warning}
	}
	return nil
}

// baseOf returns the part of a spec that comes with no option, and adds to the command the blobs that the state lacks.
func (c *call) baseOf(s api.Submission, command *state.Submit) (job.Spec, error) {
	switch {
	case c.root() && !c.policy().RootJobs:
		return job.Spec{}, &api.Error{Message: "Root job submission is disabled", Advice: "Submit as another user, or set LSF_ROOT_USER=Y in lsf.conf."}
	case c.root() && !c.admin():
		return job.Spec{}, c.notAdmin()
	}
	env := []byte(strings.Join(s.Env, "\x00"))
	if err := cmp.Or(checkSubmission(s, len(env)), checkSize("script's path", s.Origin, len(s.Origin), admit.MaxText)); err != nil {
		return job.Spec{}, err
	}
	store := func(data []byte) job.Digest {
		if len(data) == 0 {
			return ""
		}
		sum := sha256.Sum256(data)
		digest := job.Digest(sum[:])
		if c.view.Blob(digest) == nil {
			command.Blobs = append(command.Blobs, state.Blob{Digest: digest, Data: data})
		}
		return digest
	}
	return job.Spec{
		User: c.Caller.User, UID: c.Caller.UID, Root: c.root(), FromHost: c.from, Dir: s.Dir, Umask: s.Umask & 0o777, Options: s.Options,
		Command: cmp.Or(s.Command, admit.Summarize(s.Script)), Arguments: s.Arguments, Origin: s.Origin, Script: store(s.Script), Env: store(env),
	}, nil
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
		checkSize("environment", "", envSize, api.MaxEnv), checkSize("directory's name", s.Dir, len(s.Dir), admit.MaxText))
}

func (c *call) context(owner conf.Person) admit.Context {
	return admit.Context{State: c.view, Now: job.At(time.Now()), Owner: owner, Past: func(id job.ID, name string) ([]*job.Job, error) {
		past, warning, err := c.latestRuns(history.Query{ID: id, User: owner.Name, Name: name})
		if err == nil && warning != "" && len(past) == 0 {
			err = api.Errorf("%s", warning)
		}
		return past, err
	}}
}
