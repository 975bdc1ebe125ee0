package simulation

import (
	"bytes"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

type master struct {
	state      *state.State
	applied    int
	snapshot   []byte
	snapshotAt int
	skew       job.Time
}

// reign is a master that leads, or believes so. Only the latest can add to the log.
type reign struct {
	*master
	id        api.Reign
	proposals []proposal
	scheduler sched.Scheduler
	news      sched.Input
	planDue   bool
	again     job.Time
	planning  bool // its plan waits to be committed
	links     map[string]*link
}

type proposal struct {
	command state.Command
	then    func(state.Result)
}

func (r *reign) propose(command state.Command, then func(state.Result)) {
	r.proposals = append(r.proposals, proposal{command, then})
}

func (w *world) leader() *reign { return w.reigns[len(w.reigns)-1] }

func (w *world) foundMasters() {
	for range 3 {
		w.masters = append(w.masters, &master{state: state.New()})
	}
	w.log = append(w.log, w.entry(w.masters[0], []proposal{{command: state.Command{Configure: w.cluster.Config}}}))
	w.elect()
}

// finalize raises the format. Until then the rules are those of the first release.
func (w *world) finalize() bool {
	w.leader().propose(state.Command{Finalize: &state.Finalize{Format: state.FormatVersion}}, nil)
	return true
}

func (w *world) entry(m *master, proposals []proposal) []byte {
	entry := state.Entry{Version: m.state.Format(), At: w.now + m.skew}
	for _, p := range proposals {
		entry.Commands = append(entry.Commands, codec.Marshal(p.command))
	}
	return codec.Marshal(entry)
}

func (w *world) apply(m *master) ([]state.Result, state.Changes) {
	if w.bug == clockInApply {
		m.state.Now = max(m.state.Now, w.now)
	}
	results, err := m.state.Apply(w.log[m.applied])
	changes := m.state.TakeChanges()
	w.require(err == nil && len(changes.Faults) == 0, "apply: entry %d: %v %v", m.applied, err, changes.Faults)
	m.applied++
	w.checkRecords(changes.Records)
	return results, changes
}

func (w *world) elect() {
	m := pick(w, w.masters)
	w.endReignOf(m)
	for m.applied < len(w.log) {
		w.apply(m)
	}
	w.term++
	w.reigns = append(w.reigns, &reign{master: m, id: api.Reign{Epoch: 1, Term: w.term}, planDue: true, links: map[string]*link{}})
	w.note("election", w.term)
}

func (w *world) endReignOf(m *master) {
	if i := slices.IndexFunc(w.reigns, func(r *reign) bool { return r.master == m }); i >= 0 {
		w.end(w.reigns[i])
	}
}

func (w *world) end(r *reign) {
	w.reigns = slices.DeleteFunc(w.reigns, func(other *reign) bool { return other == r })
	for _, l := range w.links {
		l.leaderGone = l.leaderGone || l.reign == r
	}
}

// maybeCommit is an entry that its leader never hears of again, and that the next leader may have.
func (w *world) maybeCommit(r *reign) {
	if n := w.IntN(len(r.proposals) + 1); n > 0 {
		w.log = append(w.log, w.entry(r.master, r.proposals[:n]))
		w.note("commit unseen by its leader", n)
	}
}

// depose leaves the old leader at work, as when it is cut off or stopped.
func (w *world) depose() bool {
	w.maybeCommit(w.leader())
	w.note("leader deposed")
	w.elect()
	return true
}

func (w *world) crashMaster() bool {
	m, led := pick(w, w.masters), w.leader()
	if led.master == m {
		w.maybeCommit(led)
	}
	w.endReignOf(m)
	if m.state, m.applied = state.New(), m.snapshotAt; m.snapshot != nil {
		var err error
		m.state, err = state.Load(bytes.NewReader(m.snapshot))
		w.require(err == nil, "snapshot: %v", err)
	}
	if w.note("master crash"); led.master == m {
		w.elect()
	}
	return true
}

func saved(s *state.State) []byte {
	var b bytes.Buffer
	_ = s.Save(&b) // a buffer does not fail
	return b.Bytes()
}

func (w *world) snapshot() bool {
	m := pick(w, w.masters)
	m.snapshot, m.snapshotAt = saved(m.state), m.applied
	w.checkState(m.applied, m.snapshot)
	w.note("snapshot", m.applied)
	return true
}

// follow lets a master that is behind hear from the leader, which ends any reign of its own.
func (w *world) follow(m *master) bool {
	if m == w.leader().master || m.applied == len(w.log) {
		return false
	}
	w.endReignOf(m)
	for n := 1 + w.IntN(len(w.log)-m.applied); n > 0; n-- {
		w.apply(m)
	}
	return true
}

func (w *world) commit(r *reign) bool {
	if r != w.leader() || len(r.proposals) == 0 {
		return false
	}
	n := 1 + w.IntN(len(r.proposals))
	batch := r.proposals[:n]
	r.proposals, w.log = r.proposals[n:], append(w.log, w.entry(r.master, batch))
	w.note("commit", len(w.log), n)
	results, changes := w.apply(r.master)
	if w.bug == schedulerAsleep {
		changes.Freed = nil
	}
	r.news.Freed, r.news.Changed, r.news.Buckets = append(r.news.Freed, changes.Freed...), append(r.news.Changed, changes.Hosts...), append(r.news.Buckets, changes.Buckets...)
	if r.planDue = r.planDue || changes.Waiting || changes.Everywhere || len(changes.Freed) > 0; changes.Everywhere {
		r.scheduler.Reset()
	}
	for _, name := range changes.Hosts {
		if l := r.links[name]; l != nil {
			l.due = true
		}
	}
	for i, p := range batch {
		if p.then != nil {
			p.then(results[i])
		}
	}
	return true
}

func (w *world) schedule(r *reign) bool {
	if r.planning || !r.planDue && (r.again == 0 || r.again > w.now+r.skew) {
		return false
	}
	in := r.news
	in.State, in.Now, in.Load = r.state.Copy(), w.now+r.skew, r.load
	plan := r.scheduler.Plan(in)
	if r.news, r.planDue, r.again = (sched.Input{}), plan.More, plan.Again; !plan.Empty() {
		w.note("plan", len(plan.Placements))
		r.planning = true
		r.propose(state.Command{Dispatch: &plan.Dispatch}, func(state.Result) { r.planning = false })
	}
	return true
}

func (w *world) tick() bool {
	r := w.leader()
	for _, l := range w.links {
		l.due = l.due || l.ledger.Blocked() // as each report of the load does
	}
	due := r.state.Due(w.now + r.skew)
	if due != nil {
		r.propose(state.Command{Tick: due}, nil)
	}
	return due != nil
}

func (w *world) leap() bool {
	pick(w, w.masters).skew = job.Time(0).Add(time.Duration(w.IntN(241)-120) * time.Minute)
	w.note("clock leap")
	return true
}

// giveUp takes a host that is out of touch to have been so for long.
func (w *world) giveUp() bool {
	r, name := pick(w, w.reigns), pick(w, w.hosts).name
	var runs []job.RunID
	for _, b := range r.state.Host(name).Bookings {
		if r.load(name) == nil && b.Job.Spec.Rerunnable {
			runs = append(runs, b.Job.RunID())
		}
	}
	if len(runs) > 0 {
		r.propose(state.Command{GiveUp: &state.GiveUp{Runs: runs}}, nil)
		w.note("host given up", name)
	}
	return len(runs) > 0
}
