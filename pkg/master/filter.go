package master

import (
	"slices"
	"strings"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// selector is a filter with its names looked up.
type selector struct {
	api.Filter
	c       *call
	hosts   []string
	isGroup bool // User names a group
}

func (c *call) selector(f api.Filter) (s selector, err error) {
	if f.User == "" && len(f.Targets) == 0 {
		f.User = c.Caller.User
	} else if f.User == api.AllUsers {
		f.User = ""
	}
	if f.Host == c.view.Config.Cluster { // which has the jobs that wait, too
		f.Host = ""
	}
	s = selector{Filter: f, c: c, isGroup: c.view.Config.UserGroup(f.User) != nil}
	named := 0
	for _, target := range f.Targets {
		if err := target.Indices.Check(); err != nil {
			return s, api.Errorf("%d: %v", target.ID, err)
		}
		if named += max(target.Indices.Len(), 1); named > job.MaxArray {
			return s, api.Errorf("More than %d jobs are named; name fewer at a time", job.MaxArray)
		}
	}
	if err := checkHostName(f.Host); err != nil {
		return s, err
	} else if f.Host != "" {
		if s.hosts, err = c.view.Config.HostsNamed(f.Host); err != nil {
			s.hosts = []string{f.Host} // history has hosts that are gone
		}
	}
	return s, checkSize("job's name", "", len(f.Name), admit.MaxText)
}

// checkHostName bounds a pattern that is compared with every host.
func checkHostName(name string) error { return checkSize("host's name", "", len(name), admit.MaxText) }

// live is selector for the state alone, in which a queue or host that does not exist is a mistake.
func (c *call) live(f api.Filter) (selector, error) {
	if f.Queue != "" && c.view.Config.Queue(f.Queue) == nil {
		return selector{}, errNoQueue(f.Queue)
	}
	if err := checkHostName(f.Host); err != nil {
		return selector{}, err
	} else if f.Host != "" && f.Host != c.view.Config.Cluster {
		if _, err := c.view.Config.HostsNamed(f.Host); err != nil {
			return selector{}, errNoHost(f.Host)
		}
	}
	return c.selector(f)
}

// oneUser returns the only user whose jobs are taken, or "".
func (s *selector) oneUser() string {
	if s.isGroup {
		return ""
	}
	return s.User
}

func (s *selector) takes(j *job.Job) bool {
	spec, started, ended := j.Spec, job.Time(0), job.Time(0)
	if j.Allocation != nil {
		started = j.Allocation.At
	}
	if j.End != nil {
		ended = j.End.At
	}
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return (is(s.User, spec.User) || s.isGroup && s.c.view.Config.Among(conf.Person{Name: spec.User}, []string{s.User})) &&
		is(s.Queue, spec.Queue) && is(s.Project, spec.Project) && is(s.App, spec.App) && is(s.UserGroup, spec.UserGroup) &&
		(s.Group == "" || strings.HasPrefix(spec.Group+"/", strings.TrimSuffix(s.Group, "/")+"/")) &&
		(s.Host == "" || slices.ContainsFunc(s.hosts, func(name string) bool { return j.Allocation.On(name) >= 0 })) &&
		s.Submitted.Has(j.SubmittedAt) && s.Started.Has(started) && s.Ended.Has(ended) && s.takesName(j)
}

// takesName goes by an array's name with or without its indices.
func (s *selector) takesName(j *job.Job) bool {
	if s.Name == "" {
		return true
	}
	j = s.c.shown(j)
	return text.Match(s.Name, j.Spec.BareName()) || j.Spec.Array != nil && (text.Match(s.Name, j.Name()) || s.Name == j.Spec.FullName())
}

// narrow yields a record if it is taken, or else those of its elements that a name with an index picks.
func (s *selector) narrow(j *job.Job, yield func(*job.Job)) {
	if s.takes(j) {
		yield(j)
	} else if len(j.Indices) > 0 && strings.Contains(s.Name, "[") {
		for element := range j.Elements() {
			s.narrow(element, yield)
		}
	}
}

// shown returns a job as the caller may see it. Scripts and environments are
// for the owner and administrators, and a digest would confirm a guess at one.
func (c *call) shown(j *job.Job) *job.Job {
	if j.Spec.User == c.Caller.User || c.admin() {
		return j
	}
	public, spec := *j, *j.Spec
	if spec.Script != "" {
		spec.Command = "(script)"
	}
	spec.Script, spec.Env, public.Spec = "", "", &spec
	return &public
}
