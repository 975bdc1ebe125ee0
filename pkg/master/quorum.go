package master

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"basalt/pkg/api"
	"basalt/pkg/build"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// status is what one master tells another of itself.
type status struct {
	Leads     bool     `cbor:"1,keyasint,omitempty"`
	Novice    bool     `cbor:"2,keyasint,omitempty"`
	LastIndex uint64   `cbor:"3,keyasint,omitempty"`
	Lacks     uint64   `cbor:"4,keyasint,omitempty"` // records of history
	Whole     bool     `cbor:"5,keyasint,omitempty"` // it lacks none that another master has
	Expires   job.Time `cbor:"6,keyasint,omitempty"`

	name       string
	err        error  // why it did not answer, or does not count
	Foundation uint32 `cbor:"7,keyasint,omitempty"`

	Build   string   `cbor:"8,keyasint,omitempty"`
	Format  int      `cbor:"9,keyasint,omitempty"` // the latest that its build knows
	Life    uint64   `cbor:"10,keyasint,omitempty"`
	Follows bool     `cbor:"11,keyasint,omitempty"` // it has heard from a leader
	Applied job.Time `cbor:"12,keyasint,omitempty"` // when the latest entry in its state was made

	Term      uint64    `cbor:"13,keyasint,omitempty"`
	Condition condition `cbor:"14,keyasint,omitempty"`
	Cause     string    `cbor:"15,keyasint,omitempty"` // of the condition
}

// life tells this master from the one before a restart.
var life = rand.Uint64()

// status must not wait for a disk, since it tells of one that hangs.
func (m *master) status() status {
	lacks, lost := m.lacks()
	leader, _ := m.raft.LeaderWithID()
	ails := m.ailment()
	return status{
		Build: build.Number, Format: state.FormatVersion, Life: life, Follows: leader != "", Applied: m.fsm.view.Load().Now,
		Leads: m.raft.State() == raft.Leader && !m.health.withdrawn.Load(), Novice: m.peers.isNovice(), LastIndex: m.raft.LastIndex(),
		Lacks: lacks, Whole: lost || lacks == 0, Foundation: m.foundation, Expires: job.At(m.keys.Identity().Expires),
		Term: m.raft.CurrentTerm(), Condition: ails.condition, Cause: ails.cause,
	}
}

// fit reports whether the master answers, and could lead.
func (s status) fit() bool { return s.err == nil && !s.Novice && s.Condition == "" }

const statusTimeout = 3 * time.Second

// askAround returns the status of each named master but this one.
func (m *master) askAround(ctx context.Context, names []string) map[string]status {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == m.settings.Host })
	answers, asking := make([]status, len(names)), sync.WaitGroup{}
	for i, name := range names {
		asking.Go(func() {
			conn, err := m.dialPeer(ctx, name, trust.Status)
			if err == nil {
				defer conn.Close()
				deadline, _ := ctx.Deadline()
				err = cmp.Or(conn.SetDeadline(deadline), codec.Read(conn, maxGreeting, &answers[i]))
			}
			if err == nil && answers[i].Foundation != m.foundation {
				err = errOtherFoundation
			}
			answers[i].name, answers[i].err = name, err
		})
	}
	asking.Wait()
	all := map[string]status{}
	for i, name := range names {
		all[name] = answers[i]
	}
	return all
}

// census is the masters that there are, and those that are wanted.
type census struct {
	wanted, voters, learners []string
	status                   map[string]status
}

func (r *reign) takeCensus(wanted []string) census {
	c := census{wanted: wanted}
	c.voters, c.learners = r.members()
	c.status = r.askAround(r.ctx, slices.Compact(slices.Sorted(slices.Values(slices.Concat(wanted, c.voters, c.learners)))))
	c.status[r.settings.Host] = r.status()
	return c
}

func (c census) wants(name string) bool { return slices.Contains(c.wanted, name) }

// checkMasters refuses a new list whose masters could not take over.
func (r *reign) checkMasters(wanted []string) error {
	if old := r.state().Config.Policy.Masters; slices.Equal(slices.Sorted(slices.Values(old)), slices.Sorted(slices.Values(wanted))) {
		return nil
	}
	c, up := r.takeCensus(wanted), 0
	for _, name := range wanted {
		if err := c.status[name].err; err == nil {
			up++
		} else if !slices.Contains(c.voters, name) {
			return api.Errorf("The new master %s does not answer (%v); give it keys with basalt token --master and basalt join, and start its mbatchd first", name, err)
		}
	}
	if up <= len(wanted)/2 {
		return api.Errorf("Only %d of the %d masters in LSF_MASTER_LIST answer, which is no majority; start the others first", up, len(wanted))
	}
	return nil
}

// The ways in which a leader makes sure that it still leads.
const (
	byHeartbeat int32 = iota
	byEntry           // raft's heartbeat check counts learners too
	byItself          // it is the only master
)

// keepQuorum makes raft's members those of LSF_MASTER_LIST, a step at a time.
func (r *reign) keepQuorum() {
	for pause := time.Duration(0); ; {
		wanted := r.state().Config.Policy.Masters
		voters, learners := r.members()
		var again <-chan time.Time
		switch {
		case len(learners) > 0:
			r.confirming.Store(byEntry)
		case len(voters) > 1:
			r.confirming.Store(byHeartbeat)
		default:
			r.confirming.Store(byItself)
		}
		if len(learners) > 0 || !slices.Equal(voters, slices.Sorted(slices.Values(wanted))) {
			if pause = min(2*pause+10*time.Millisecond, time.Second); r.stepQuorum(r.takeCensus(wanted)) {
				pause = 0
			}
			again = time.After(pause)
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.reconfigured:
		case <-again:
		}
	}
}

// stepQuorum reports whether it could take a step. A master votes once it has the state and all history, and
// leaves once one that stays has those. One that is down leaves first, so that the quorum need not count on it.
func (r *reign) stepQuorum(c census) bool {
	step := func(name, action string, future func(raft.ServerID, raft.ServerAddress, uint64, time.Duration) raft.IndexFuture) bool {
		r.confirming.Store(byEntry)
		if err := future(raft.ServerID(name), raft.ServerAddress(name), 0, 0).Error(); err != nil {
			slog.Warn("cannot change the masters", "master", name, "error", err)
			return false
		}
		r.note(state.Deed{Subject: state.OfMaster, Names: []string{name}, Action: action})
		return true
	}
	remove := func(id raft.ServerID, _ raft.ServerAddress, index uint64, timeout time.Duration) raft.IndexFuture {
		return r.raft.RemoveServer(id, index, timeout)
	}
	own := c.status[r.settings.Host]
	ready := func(name string) bool {
		s := c.status[name]
		return s.fit() && s.Whole && (s.Lacks <= own.Lacks || !own.Whole)
	}
	heir := slices.IndexFunc(c.voters, func(name string) bool { return c.wants(name) && ready(name) })
	growing := slices.ContainsFunc(c.wanted, func(name string) bool { return !slices.Contains(c.voters, name) && c.status[name].err == nil })
	for _, name := range slices.Sorted(maps.Keys(c.status)) {
		switch s, votes, learns := c.status[name], slices.Contains(c.voters, name), slices.Contains(c.learners, name); {
		case c.wants(name) && !votes && !learns && s.err == nil:
			return step(name, "began to catch up", r.raft.AddNonvoter)
		case c.wants(name) && learns && ready(name) && s.LastIndex+uint64(r.settings.SnapshotEntries) > own.LastIndex:
			return step(name, "joined the quorum", r.raft.AddVoter)
		case c.wants(name):
		case votes && heir < 0: // none that stays has all yet
		case votes && growing && s.err == nil: // it helps the quorum until the new ones do
		case name == r.settings.Host:
			return r.raft.LeadershipTransferToServer(raft.ServerID(c.voters[heir]), raft.ServerAddress(c.voters[heir])).Error() == nil
		case learns || c.survivesWithout(name):
			return step(name, "left the quorum", remove)
		}
	}
	return false
}

func (c census) survivesWithout(leaver string) bool {
	up := 0
	for _, name := range c.voters {
		if name != leaver && c.status[name].err == nil {
			up++
		}
	}
	return up > (len(c.voters)-1)/2
}

func listMasters(c *call, _ api.None) (list []api.MasterInfo, _ error) {
	var all census
	c.aside(func() { all = c.takeCensus(c.policy().Masters) })
	own := all.status[c.settings.Host]
	for _, name := range slices.Sorted(maps.Keys(all.status)) {
		s := all.status[name]
		info := api.MasterInfo{Name: name, Role: api.Voter, Behind: own.LastIndex - min(s.LastIndex, own.LastIndex), Lacks: s.Lacks, Expires: s.Expires}
		info.Condition, info.Cause = string(s.Condition), s.Cause
		switch {
		case !all.wants(name):
			info.Role = api.Leaving
		case name == c.settings.Host:
			info.Role = api.Leader
		case s.Novice || !slices.Contains(all.voters, name):
			info.Role = api.Joining
		}
		if s.err != nil {
			info = api.MasterInfo{Name: name, Role: info.Role, Trouble: fmt.Sprint(s.err)}
		}
		list = append(list, info)
	}
	return list, nil
}

// masterList is where hosts find the masters of one configuration.
type masterList struct {
	config    *conf.Config
	addresses []api.MasterAddress
}

func (r *reign) addresses(config *conf.Config) []api.MasterAddress {
	list := r.masterList.Load()
	if list == nil || list.config != config {
		list = &masterList{config: config}
		// Hosts must also reach a master that is on its way out, since it may lead until then.
		voters, _ := r.members()
		for _, name := range slices.Compact(slices.Sorted(slices.Values(append(voters, config.Policy.Masters...)))) {
			list.addresses = append(list.addresses, api.MasterAddress{Name: name, Address: r.addressOf(name)})
		}
		r.masterList.Store(list)
	}
	return list.addresses
}
