package simulation

import (
	"bytes"
	"slices"

	"basalt/pkg/admit"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// truth is what really happened, for the masters' records to be held against.
type truth struct {
	acknowledged []job.ID
	names        map[job.ID]string // of the request that each ID answered
	requeues     map[job.ID]int    // that users have asked for
	starts       map[job.Key]int
	launched     map[launch]bool
	exits        map[job.RunID]int // of the commands that ended by themselves
	records      []*job.Job        // by serial number
	encoded      [][]byte
	states       map[int][]byte // after so many entries
}

type launch struct {
	host string
	run  job.RunID
}

func newTruth() truth {
	return truth{
		names: map[job.ID]string{}, requeues: map[job.ID]int{}, starts: map[job.Key]int{}, launched: map[launch]bool{},
		exits: map[job.RunID]int{}, states: map[int][]byte{},
	}
}

func (w *world) past(q admit.PastQuery) (jobs []*job.Job, _ string, _ error) {
	for _, j := range w.records {
		if j.ID == q.ID && !j.End.Requeued {
			jobs = append(slices.DeleteFunc(jobs, func(earlier *job.Job) bool { return earlier.Key() == j.Key() }), j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job.Job) int { return a.Index - b.Index })
	return jobs, "", nil
}

func (w *world) checkStart(h *node, j *journal, command bool) {
	id, share := j.order.Run, j.order.Share
	w.require(!w.launched[launch{h.name, id}], "twice: run %v has started on %s before", id, h.name)
	if w.launched[launch{h.name, id}] = true; command {
		w.starts[id.Key]++
	}
	w.require(j.order.Spec.Rerunnable || w.starts[id.Key] <= 1+w.requeues[id.Key.ID], "twice: job %v has started %d times", id.Key, w.starts[id.Key])
	slots := share.Tasks
	for _, other := range slices.Concat(h.spool, h.forgotten) {
		if !other.alive {
			continue
		}
		if r := h.runs[other.order.Run]; r == nil || r.steering.Kill != job.TermForceAdmin { // a run that hangs keeps only its GPUs
			slots += other.order.Share.Tasks
		}
		for _, a := range share.Grants {
			for _, b := range other.order.Share.Grants {
				apart := a.GPU != b.GPU || a.Place != nil && b.Place != nil && a.Place.Mask()&b.Place.Mask() == 0
				w.require(apart, "overbooked: %v starts on what %v still has of %s", id, other.order.Run, a.GPU)
			}
		}
	}
	w.require(slots <= w.cluster.Inventories[h.name].CPUs, "overbooked: %v makes it %d slots on %s", id, slots, h.name)
}

func (w *world) checkRecords(records []job.Record) {
	for _, r := range records {
		j, encoded := r.Job, codec.Marshal(r.Job)
		if r.Serial <= uint64(len(w.records)) {
			w.require(bytes.Equal(encoded, w.encoded[r.Serial-1]), "diverged: record %d differs between masters", r.Serial)
			continue
		}
		w.require(r.Serial == uint64(len(w.records))+1, "diverged: record %d follows %d", r.Serial, len(w.records))
		w.records, w.encoded = append(w.records, j), append(w.encoded, encoded)
		// Only bkill -r and giving a host up end a run without its word.
		code, exited := w.exits[j.RunID()]
		unheard := j.Allocation == nil || j.End.Reason == job.TermSilent || j.End.Reason.Name() == job.TermForceAdmin.Name() || j.End.Reason.Name() == job.TermForceOwner.Name()
		w.require(unheard || exited && j.End.Code == code || !exited && j.End.Reason != "", "untrue: run %v is recorded as %+v; exited is %v, with %d", j.RunID(), *j.End, exited, code)
		w.require(j.End.Reason != job.TermNoTrace, "untrue: run %v is recorded as unknown to its host", j.RunID())
	}
}

func (w *world) checkState(entries int, state []byte) {
	earlier, seen := w.states[entries]
	w.require(!seen || bytes.Equal(earlier, state), "diverged: the masters' states differ after %d entries", entries)
	w.states[entries] = state
}

// idle reports whether every job has ended and every host is clear.
func (w *world) idle(r *reign) bool {
	for range r.state.Unfinished() {
		return false
	}
	return len(r.proposals) == 0 && !slices.ContainsFunc(w.hosts, func(h *node) bool {
		booked := r.state.Host(h.name)
		return len(h.spool)+len(h.runs)+len(booked.Bookings)+len(booked.Leftovers) > 0
	})
}

func (w *world) checkTheEnd() {
	ids := map[string]job.ID{}
	for _, j := range w.records {
		w.require(ids[j.Spec.Name] == 0 || ids[j.Spec.Name] == j.ID, "twice: request %s made the jobs %d and %d", j.Spec.Name, ids[j.Spec.Name], j.ID)
		ids[j.Spec.Name] = j.ID
	}
	for _, id := range w.acknowledged {
		w.require(ids[w.names[id]] == id, "lost: job %d was acknowledged to %s", id, w.names[id])
		ended, _, _ := w.past(admit.PastQuery{ID: id})
		for index := range indicesOf(ended).All() {
			w.require(slices.ContainsFunc(ended, func(j *job.Job) bool { return j.Index == index || j.Indices.Position(index) >= 0 }), "lost: element %d[%d]", id, index)
		}
	}
	for _, m := range w.masters {
		for m.applied < len(w.log) {
			w.apply(m)
		}
		w.checkState(m.applied, saved(m.state))
		for h := range m.state.Hosts() {
			w.require(h.UsedSlots == 0, "leaked: %d slots on %s", h.UsedSlots, h.Name)
			w.require(len(h.Leftovers) == 0, "leaked: %v on %s", h.Leftovers, h.Name)
		}
	}
}

func indicesOf(records []*job.Job) job.Ranges {
	if array := records[0].Spec.Array; array != nil {
		return array.Indices
	}
	return nil
}
