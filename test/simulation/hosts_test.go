package simulation

import (
	"maps"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/orders"
)

// node is a host: its lim, which may die, and its spool and processes, which outlast that.
type node struct {
	name   string
	obeyed api.Reign
	link   *link
	runs   orders.Roster[*run]
	unsent map[job.RunID]bool

	spool     []*journal
	forgotten []*journal // removed, but not yet on disk
}

// journal is a run as the host's disk and kernel have it.
type journal struct {
	order     api.Start
	launching bool // synced
	start     *job.Start
	end       *job.End // synced
	alive     bool
	hung      bool       // its processes outlast a SIGKILL, until the faults stop
	lost      job.Reason // why its res is gone
}

// run is a journal as lim follows it.
type run struct {
	*journal
	progress job.Progress
	steering api.Steering
	orphan   bool // an earlier lim took the order
}

func (r *run) Progress() job.Progress      { return r.progress }
func (r *run) Steer(steering api.Steering) { r.steering = steering }

func (w *world) bootHosts() {
	for _, name := range slices.Sorted(maps.Keys(w.cluster.Inventories)) {
		w.hosts = append(w.hosts, &node{name: name, runs: orders.Roster[*run]{}, unsent: map[job.RunID]bool{}})
	}
}

func (w *world) obey(l *link) {
	var given api.Orders
	w.next(&l.down, &given)
	h := l.host
	w.note("orders", h.name, given.Forget, len(given.Start), len(given.Steer))
	h.runs.Obey(given, func(order api.Start) *run {
		j := &journal{order: order}
		h.spool = append(h.spool, j)
		return &run{journal: j, progress: job.Progress{Run: order.Run}, steering: order.Steering}
	}, func(r *run) {
		h.spool = slices.DeleteFunc(h.spool, func(j *journal) bool { return j == r.journal })
		h.forgotten = append(h.forgotten[max(len(h.forgotten)-3, 0):], r.journal)
	})
}

// work takes one of a host's runs one step further.
func (w *world) work(h *node) bool {
	for _, i := range w.Perm(len(h.spool)) {
		if r := h.runs[h.spool[i].order.Run]; r.progress.End == nil && !r.progress.Declined && w.advance(h, r) {
			return true
		}
	}
	return false
}

func (w *world) advance(h *node, r *run) bool {
	first := r.order.Hosts[0].Host == h.name
	switch {
	case r.start != nil && r.progress.Start == nil:
		r.progress.Start = r.start
	case r.end != nil:
		if r.progress.End = r.end; w.bug == endMisread && r.orphan {
			r.progress.End = &job.End{At: r.end.At}
		}
	case r.lost != "":
		r.progress.End = &job.End{At: w.now, Code: job.NoCode, Reason: r.lost}
	case !r.launching && (r.orphan || r.steering.Kill != "" || w.chance(3)):
		r.progress.Declined = true
		w.note("run declined", h.name, r.order.Run)
	case !r.launching:
		r.launching = true
		return true
	case r.start == nil:
		w.checkStart(h, r.journal, first)
		r.start, r.alive = &job.Start{PID: 1}, true
		w.note("start", h.name, r.order.Run)
		return true
	case r.hung && !w.calm:
		return false
	case r.steering.Kill != "":
		r.end, r.alive = &job.End{At: w.now, Code: 130, Signal: 2, Reason: r.steering.Kill}, w.bug == freeEarly
		return true
	case !first || r.steering.Suspended || w.chance(50):
		return false
	default:
		r.end, r.alive = &job.End{At: w.now, Code: w.IntN(4)}, false
		w.exits[r.order.Run] = r.end.Code
		w.note("exit", r.order.Run, r.end.Code)
		return true
	}
	h.unsent[r.order.Run] = true
	return true
}

// hang is a job that touches a dead mount.
func (w *world) hang() bool {
	h := pick(w, w.hosts)
	if len(h.spool) == 0 {
		return false
	}
	j := pick(w, h.spool)
	j.hung = j.alive
	w.note("run hangs", h.name, j.order.Run)
	return true
}

func (w *world) crashLim() bool {
	h := pick(w, w.hosts)
	w.note("lim crash", h.name)
	w.restartLim(h)
	return true
}

func (w *world) restartLim(h *node) {
	for _, l := range w.links {
		if l.host == h {
			l.hostGone, l.up = true, l.up[:w.IntN(len(l.up)+1)]
		}
	}
	steerings := h.runs
	h.runs, h.unsent = orders.Roster[*run]{}, map[job.RunID]bool{}
	for _, j := range h.spool {
		r := &run{journal: j, progress: job.Progress{Run: j.order.Run, Start: j.start}, orphan: true}
		if before := steerings[j.order.Run]; before != nil {
			r.steering = before.steering // its res has that
		}
		h.runs[j.order.Run] = r
	}
}

// reboot loses what was not synced, and may bring back what was removed.
func (w *world) reboot() bool {
	h := pick(w, w.hosts)
	if w.chance(50) {
		h.obeyed = api.Reign{}
	}
	for _, j := range h.forgotten {
		if w.chance(50) && h.runs[j.order.Run] == nil {
			h.spool = append(h.spool, j)
		}
	}
	h.forgotten, h.spool = nil, slices.DeleteFunc(h.spool, func(j *journal) bool {
		if j.alive = false; j.launching && j.end == nil {
			j.lost = job.TermReboot
		}
		if j.end == nil && w.chance(50) {
			j.start = nil
		}
		return (!j.launching || w.bug == launchUnsynced) && w.chance(50)
	})
	w.note("reboot", h.name)
	w.restartLim(h)
	return true
}

func (w *world) killRes() bool {
	h := pick(w, w.hosts)
	if len(h.spool) == 0 {
		return false
	} else if j := pick(w, h.spool); j.launching && j.end == nil && j.lost == "" {
		j.alive, j.lost = false, job.TermRes
		w.note("res killed", h.name, j.order.Run)
	}
	return true
}
