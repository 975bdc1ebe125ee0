package simulation

import (
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/host"
	"basalt/pkg/orders"
	"basalt/pkg/state"
)

// link is one connection. Messages keep their order, but may be late, come twice in a row,
// or be lost from some point on. Each end learns by itself that the other has gone.
type link struct {
	reign    *reign
	host     *node
	ledger   *orders.Ledger
	welcomed bool // the host has read that
	down, up [][]byte

	reported, committing, due bool
	leaderGone, hostGone      bool
	lossy                     bool // a message was lost, so no later one gets through
}

func (r *reign) load(name string) *host.Load {
	if l := r.links[name]; l != nil && l.reported && !l.leaderGone {
		return &host.Load{MemoryMiB: 1 << 20}
	}
	return nil
}

// connect has the leader send its welcome, which may arrive long after it has been deposed.
func (w *world) connect(h *node) bool {
	r := w.leader()
	if earlier := r.links[h.name]; earlier != nil && !earlier.hostGone {
		return false
	} else if earlier != nil {
		earlier.leaderGone = true
	}
	l := &link{reign: r, host: h, ledger: orders.NewLedger(h.name, r.id)}
	r.links[h.name] = l
	w.links = append(slices.DeleteFunc(slices.Clone(w.links), func(l *link) bool { return l.leaderGone && l.hostGone }), l)
	w.note("link", h.name)
	return true
}

func (w *world) cut() bool {
	if len(w.links) == 0 {
		return false
	}
	l := pick(w, w.links)
	l.down, l.up = l.down[:w.IntN(len(l.down)+1)], l.up[:w.IntN(len(l.up)+1)]
	l.lossy = true
	if w.chance(50) {
		l.leaderGone = true
	} else {
		l.hostGone = true
	}
	w.note("link cut", l.host.name)
	return true
}

func (l *link) send(queue *[][]byte, message any) {
	if !l.lossy {
		*queue = append(*queue, codec.Marshal(message))
	}
}

func (w *world) next(queue *[][]byte, message any) {
	w.require(codec.Unmarshal((*queue)[0], message) == nil, "a message cannot be read")
	if w.chance(5) {
		w.note("message repeated")
	} else {
		*queue = (*queue)[1:]
	}
}

// carry does one of the things that are waiting on a link.
func (w *world) carry(l *link) bool {
	var possible []func()
	may := func(can bool, do func()) {
		if can {
			possible = append(possible, do)
		}
	}
	h, listening := l.host, !l.leaderGone && !l.committing
	may(!l.hostGone && !l.welcomed, func() { w.welcome(l) })
	may(!l.hostGone && l.welcomed && len(l.down) > 0, func() { w.obey(l) })
	may(!l.hostGone && l.welcomed && len(h.unsent) > 0, func() { l.send(&l.up, api.Report{Runs: h.runs.News(h.unsent, false)}) })
	may(listening && len(l.up) > 0, func() { w.receive(l) })
	may(listening && l.due && l.reported, func() { w.reconcile(l) })
	if len(possible) == 0 || w.chance(2) {
		may(l.leaderGone != l.hostGone, func() { l.leaderGone, l.hostGone = true, true })
	}
	if len(possible) > 0 {
		pick(w, possible)()
	}
	return len(possible) > 0
}

func (w *world) welcome(l *link) {
	h := l.host
	if l.reign.id.Before(h.obeyed) {
		w.note("old leader refused", h.name)
		l.hostGone = true
		return
	} else if h.link != nil {
		h.link.hostGone = true
	}
	h.link, h.obeyed, l.welcomed = l, l.reign.id, true
	l.send(&l.up, api.Report{Inventory: w.cluster.Inventories[h.name], Load: &host.Load{}, Runs: h.runs.News(h.unsent, w.bug != reportOnlyNews)})
}

func (w *world) receive(l *link) {
	var report api.Report
	w.next(&l.up, &report)
	change, err := l.ledger.Take(l.reign.state, report)
	w.require(err == nil, "a report is refused: %v", err)
	w.note("report", l.host.name, len(report.Runs))
	arrived := func(state.Result) {
		r := l.reign
		l.committing, l.reported, l.due = false, true, true
		r.news.Freed, r.planDue = append(r.news.Freed, l.host.name), true
	}
	switch {
	case change == nil && !l.reported:
		arrived(state.Result{})
	case !l.reported:
		l.committing = true
		l.reign.propose(state.Command{Report: change}, arrived)
	case change != nil:
		l.reign.propose(state.Command{Report: change}, nil)
		l.due = true
	}
}

func (w *world) reconcile(l *link) {
	r := l.reign
	due := l.ledger.Reconcile(r.state, r.state.Host(l.host.name), w.now+r.skew)
	if l.due = due.More; due.Settled != nil {
		r.propose(state.Command{Report: due.Settled}, nil)
	}
	if due.Orders != nil {
		l.send(&l.down, due.Orders)
	}
}
