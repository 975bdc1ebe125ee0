package master

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// selector is a filter with its names looked up. With no users, queues or projects, it takes any.
type selector struct {
	api.Filter
	viewer                         *viewer
	users, queues, projects, hosts []string
	hasGroup                       bool            // among users
	members                        map[string]bool // of users or not, as far as they have been met

	least     conf.Sight // that the caller must have of a job
	inHistory bool       // the query is bhist's or bacct's
}

// oneName reads a filter's value as a single name.
func oneName(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

// nameList reads a filter's value as bacct does: names between blanks, or all. A name with blanks still matches as a whole.
func nameList(value string) []string {
	names := strings.Fields(value)
	if slices.Contains(names, api.AllUsers) {
		return nil
	}
	if len(names) > 1 {
		return append(names, value)
	}
	return names
}

func (c *call) selector(f api.Filter, namesIn func(value string) []string) (s selector, err error) {
	if f.User == "" && len(f.Targets) == 0 {
		f.User = c.Caller.User
	} else if f.User == api.AllUsers {
		f.User = ""
	}
	if f.Host == c.view.Config.Cluster { // which has the jobs that wait, too
		f.Host = ""
	}
	if err := checkSize("user, queue or project", "", max(len(f.User), len(f.Queue), len(f.Project)), admit.MaxText); err != nil {
		return s, err
	}
	s = selector{Filter: f, viewer: c.viewer(), least: conf.Summary, queues: namesIn(f.Queue), projects: namesIn(f.Project)}
	if len(f.Targets) > 0 {
		s.least = conf.Hidden // as in LSF, a change reaches a hidden job by its ID
	}
	for _, name := range namesIn(f.User) {
		s.users = append(s.users, strings.TrimSuffix(name, "/")) // as bugroup writes a group
	}
	s.hasGroup = slices.ContainsFunc(s.users, s.viewer.owners.isGroup)
	if s.hasGroup {
		s.members = map[string]bool{}
		if err := s.viewer.owners.prepare(false); err != nil {
			return s, err
		}
	}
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
	}
	hostNames := namesIn(f.Host)
	if len(hostNames) == 0 {
		s.Host = ""
	}
	s.hosts = c.hostsOfFilter(hostNames)
	return s, checkSize("job's name", "", len(f.Name), admit.MaxText)
}

// hostsOfFilter returns the hosts that some names, groups and patterns stand for.
func (c *call) hostsOfFilter(names []string) []string {
	all := map[string]bool{}
	for _, name := range names {
		hosts, err := c.view.Config.HostsNamed(name)
		if err != nil {
			hosts = []string{name} // history has hosts that are gone
		}
		for _, host := range hosts {
			all[host] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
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
	return c.selector(f, oneName)
}

// selectorFor returns the selector of a query, which takes no job that the caller may not see as the query would show it.
func (c *call) selectorFor(q api.JobQuery) (s selector, err error) {
	switch {
	case q.History && q.EveryRun:
		s, err = c.selector(q.Filter, nameList)
	case q.History:
		s, err = c.selector(q.Filter, oneName)
	default:
		s, err = c.live(q.Filter)
	}
	s.least, s.inHistory = conf.Summary, q.History && (q.ByID || q.EveryRun)
	if q.Detail == api.Long && !q.Summaries {
		s.least = conf.Details
	}
	if err == nil && q.History && len(q.Filter.Targets) == 0 && s.oneUser() == "" && (s.hasGroup || len(s.viewer.groups) > 0) {
		err = s.viewer.owners.prepare(true)
	}
	return s, err
}

// sees reports whether the caller may see enough of a job.
func (s *selector) sees(spec *job.Spec) bool {
	if s.inHistory {
		return s.seesInHistory(spec)
	}
	return s.viewer.sight(spec) >= s.least
}

func (s *selector) seesInHistory(spec *job.Spec) bool {
	return s.viewer.sightInHistory(spec) >= s.least
}

// oneUser returns the only user whose jobs are taken, or "".
func (s *selector) oneUser() string {
	if s.hasGroup || len(s.users) != 1 {
		return ""
	}
	return s.users[0]
}

// takes judges a job as the caller may see it, so that no filter confirms a guess at the rest.
func (s *selector) takes(j *job.Job) bool {
	if !s.takesOwner(j.Spec) || !s.sees(j.Spec) {
		return false
	}
	switch s.viewer.sight(j.Spec) {
	case conf.Details:
	case conf.Summary:
		if s.App+s.UserGroup+s.Group != "" {
			return false
		}
	case conf.Hidden: // and named by its ID, in a change
		if !s.narrows() {
			return true
		} else if !s.viewer.actor().May(j) {
			return false
		}
	}
	spec, started, ended := j.Spec, job.Time(0), job.Time(0)
	if j.Allocation != nil {
		started = j.Allocation.At
	}
	if j.End != nil {
		ended = j.End.At
	}
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return allows(s.queues, spec.Queue) && allows(s.projects, spec.Project) && is(s.App, spec.App) && is(s.UserGroup, spec.UserGroup) &&
		(s.Group == "" || strings.HasPrefix(spec.Group+"/", strings.TrimSuffix(s.Group, "/")+"/")) &&
		(s.Host == "" || slices.ContainsFunc(s.hosts, func(name string) bool { return j.Allocation.On(name) >= 0 })) &&
		s.Submitted.Has(j.SubmittedAt) && s.Started.Has(started) && s.Ended.Has(ended) && s.takesName(j)
}

func allows(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }

// narrows reports whether the filter asks for more than IDs.
func (s *selector) narrows() bool {
	return s.User+s.Queue+s.Host+s.Name+s.Project+s.App+s.Group+s.UserGroup != "" || cmp.Or(s.Submitted, s.Started, s.Ended) != api.Period{}
}

func (s *selector) takesOwner(spec *job.Spec) bool {
	if !s.hasGroup {
		return allows(s.users, spec.User)
	}
	in, judged := s.members[spec.User]
	if judged {
		return in
	}
	owners := s.viewer.owners
	in = owners.config.Among(owners.of(spec), s.users)
	if owners.membership(spec.User).known { // otherwise each job has its own record of the groups
		s.members[spec.User] = in
	}
	return in
}

// takesName goes by an array's name with or without its indices.
func (s *selector) takesName(j *job.Job) bool {
	if s.Name == "" {
		return true
	}
	j = s.viewer.shown(j)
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
