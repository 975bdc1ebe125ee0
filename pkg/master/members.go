package master

import (
	"slices"
	"sync"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/names"
)

const (
	// membershipLife is how long the name service's answers are used, unless badmin reconfig comes first.
	membershipLife = 5 * time.Minute
	// lookUpPause keeps a name service that has failed from being waited for again at once.
	lookUpPause = 10 * time.Second
	maxKnown    = 1 << 16
)

// memberships remembers the UNIX groups of users, as far as the configuration names them.
type memberships struct {
	mu       sync.Mutex
	config   *conf.Config
	since    time.Time
	users    map[string]membership
	failure  error
	failedAt time.Time
}

type membership struct {
	known  bool // to the name service
	groups []string
}

// of returns the memberships of some users, in their order.
func (m *memberships) of(config *conf.Config, users ...string) ([]membership, error) {
	found, missing, err := m.remembered(config, users)
	if len(missing) == 0 || err != nil {
		return found, err
	}
	groups, err := names.Groups(missing)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.failure, m.failedAt = &api.Error{Message: "on the leader, " + err.Error(), Retry: true}, time.Now()
		return found, m.failure
	}
	for i, user := range users {
		if _, asked := slices.BinarySearch(missing, user); !asked {
			continue
		}
		own, known := groups[user]
		found[i] = membership{known, config.Named(own)}
		if m.config == config {
			m.users[user] = found[i]
		}
	}
	return found, nil
}

// remembered returns what is known, and the sorted users who must be looked up.
func (m *memberships) remembered(config *conf.Config, users []string) (found []membership, missing []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.config != config || time.Since(m.since) > membershipLife || len(m.users) > maxKnown {
		m.config, m.since, m.users = config, time.Now(), map[string]membership{}
	}
	found = make([]membership, len(users))
	for i, user := range users {
		var has bool
		found[i], has = m.users[user]
		if !has {
			missing = append(missing, user)
		}
	}
	if len(missing) > 0 && time.Since(m.failedAt) < lookUpPause {
		err = m.failure
	}
	slices.Sort(missing)
	return found, missing, err
}

// owners tells one call which groups the owners of jobs are in.
type owners struct {
	c      *call
	config *conf.Config
	known  map[string]membership
}

func (c *call) owners() *owners { return &owners{c: c, config: c.view.Config} }

// prepare looks up at once all who have unfinished jobs, and if wanted those of history. That is far quicker than one at a time.
func (o *owners) prepare(past bool) (err error) {
	var users []string
	if past {
		users, err = o.c.archive.Users(o.c.ctx)
		if err != nil {
			return err
		}
	}
	for name := range o.c.view.Users() {
		users = append(users, name)
	}
	_, err = o.c.memberships.of(o.config, users...)
	return err
}

func (o *owners) membership(user string) membership {
	m, has := o.known[user]
	if has {
		return m
	}
	if o.known == nil {
		o.known = map[string]membership{}
	}
	found, _ := o.c.memberships.of(o.config, user) // after a failure the user counts as unknown
	o.known[user] = found[0]
	return found[0]
}

// of returns a job's owner with today's groups.
// Of one whom the name service does not know, as after they have left, it takes the job's record.
func (o *owners) of(spec *job.Spec) conf.Person {
	m := o.membership(spec.User)
	if !m.known {
		return conf.Owner(spec)
	}
	return conf.Person{Name: spec.User, Groups: m.groups}
}

// person returns a user who is named in a request.
func (c *call) person(name string) conf.Person {
	if name == c.Caller.User {
		return conf.Person{Name: name, Groups: c.Caller.Groups}
	}
	who := conf.Person{Name: name}
	if name != "" && name != api.AllUsers && len(name) <= admit.MaxText {
		groups, _ := names.Groups([]string{name}) // after a failure only the name counts
		who.Groups = groups[name]
	}
	return who
}

// isGroup reports whether a filter's user stands for several: a group of lsb.users, or a UNIX group that the configuration names.
func (o *owners) isGroup(name string) bool {
	if o.config.UserGroup(name) != nil {
		return true
	}
	return name != o.c.Caller.User && len(o.config.Named([]string{name})) > 0 && !o.membership(name).known
}
