package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Dispatch is a scheduler's plan.
type Dispatch struct {
	Placements []Placement `cbor:"1,keyasint,omitempty"`
	Evictions  []Eviction  `cbor:"2,keyasint,omitempty"`
	Resumes    []job.RunID `cbor:"3,keyasint,omitempty"` // displaced runs that have their slots back
}

// Empty reports whether the plan changes nothing.
func (c *Dispatch) Empty() bool { return len(c.Placements)+len(c.Evictions)+len(c.Resumes) == 0 }

// Placement puts one job on its hosts.
type Placement struct {
	Job       job.Key     `cbor:"1,keyasint,omitempty"`
	Revision  uint32      `cbor:"2,keyasint,omitempty"`
	Choice    int         `cbor:"3,keyasint,omitempty"`
	Shares    []job.Share `cbor:"4,keyasint,omitempty"`
	Displaces []job.RunID `cbor:"5,keyasint,omitempty"` // runs that are suspended to give it their slots
}

// dispatch books each placement that is still possible. A kill or a closed host
// may have come between the plan and its commit.
func (s *State) dispatch(c *Dispatch) {
	for _, e := range c.Evictions {
		s.evict(e)
	}
	for _, p := range c.Placements {
		if !s.book(p) {
			s.changes.Everywhere = true // the plan counted on room that is free after all
		}
	}
	for _, run := range c.Resumes {
		s.resume(run) // perhaps into slots that a placement has just taken from others
	}
}

// Throttled reports whether an array has as many elements on hosts as it may, counting more that are planned.
func (s *State) Throttled(j *job.Job, planned int) bool {
	a := j.Spec.Array
	return a != nil && a.Throttle > 0 && s.Tally(job.Key{ID: j.ID}).Booked+planned >= a.Throttle
}

func (s *State) book(p Placement) bool {
	j := s.Job(p.Job)
	if j == nil || !j.Waiting() || j.Revision != p.Revision || !s.Queue(j.Spec.Queue).Starts() || s.Throttled(j, 0) {
		return false
	}
	if slices.ContainsFunc(p.Displaces, func(run job.RunID) bool { return s.running(run) == nil }) {
		return false
	}
	for i := range p.Shares {
		share := &p.Shares[i]
		if h := s.Host(share.Host); h == nil || h.displacing(p.Displaces).Obstacle(j, s.Config.Queue(j.Spec.Queue), share.Tasks) != "" ||
			!h.admitsGrants(Booking{j, share}, s.Config.Policy.ManageMIG, s.Format()) {
			return false
		}
	}
	if s.Format() >= Format4 && len(p.Displaces) == 0 && s.Overdraw(nil, nil, j.Spec, p.Shares) != nil {
		return false // a bswitch has used up a limit since the plan was made
	}
	for _, run := range p.Displaces {
		s.displace(run, p.Job)
	}
	allocation := (&job.Allocation{At: s.Now, Shares: p.Shares, Choice: p.Choice}).Edit()
	for i := range allocation.Shares {
		reserved := slices.Clone(allocation.Shares[i].Reserved)
		for k := range reserved {
			if reserved[k].Until != 0 {
				reserved[k].Until += s.Now
			}
		}
		allocation.Shares[i].Reserved = reserved
	}
	s.giveChannel(allocation)
	if s.borrowTexts(j.Spec, allocation); j.Index != 0 {
		j = s.own(p.Job)
	}
	s.update(j, func(j *job.Job) { j.Run, j.Allocation, j.WaitsAgain = max(j.Run, s.RunFloor)+1, allocation, false })
	return true
}

// Report is news from a host. Whatever is stale, repeated or about another host's job is ignored.
type Report struct {
	Host      string           `cbor:"1,keyasint,omitempty"`
	Inventory *host.Inventory  `cbor:"2,keyasint,omitempty"` // nil if unchanged
	Runs      []job.Progress   `cbor:"3,keyasint,omitempty"`
	Modes     []host.GPUIntent `cbor:"4,keyasint,omitempty"` // how changes of MIG mode went
}

func (s *State) report(c *Report) {
	if c.Inventory != nil {
		s.hardware++
		c.Inventory = s.Compact(c.Inventory, c.Host)
		s.typical = c.Inventory
	}
	if c.Inventory != nil || len(c.Modes) > 0 {
		s.updateHost(c.Host, func(h *Host) {
			before := h.Inventory
			for _, result := range c.Modes {
				h.noteAttempt(result)
			}
			if h.Inventory = cmp.Or(c.Inventory, before); h.Inventory != nil {
				s.indexRefusals(h.Name, before, h.Inventory)
				h.noteModes(before, s.Config.Policy.ManageMIG)
			}
		})
	}
	for _, p := range c.Runs {
		h := s.Host(c.Host)
		if h != nil && (p.End != nil || p.Declined) && h.HasLeftover(p.Run) {
			s.dropLeftover(c.Host, p.Run)
		} else if h != nil && h.Books(p.Run) {
			j, ordered := h.Bookings[h.position(p.Run.Key)].Job, len(s.changes.Ordered)
			s.update(j, func(j *job.Job) { s.advance(j, j.Allocation.On(c.Host), p) })
			// Only a job's other hosts wait for word of a start.
			if p.End == nil && !p.Declined && len(j.Allocation.Shares) == 1 {
				s.changes.Ordered = s.changes.Ordered[:ordered]
			}
		}
	}
}

// advance takes in what one of a run's hosts says. The run ends when all its parts have.
func (s *State) advance(j *job.Job, at int, p job.Progress) {
	a := j.Allocation.Edit()
	share := &a.Shares[at]
	if j.Allocation = a; p.Start != nil && !share.Ready {
		start := *p.Start
		share.Ready, share.Devices, start.Devices = true, start.Devices, nil
		if at == 0 {
			j.Start = &start
			borrowStartTexts(j)
		}
	}
	if p.End == nil && (!p.Declined || share.Ready) {
		return
	}
	if p.End == nil && p.Why != "" {
		s.noteOnce(j, fmt.Sprintf("Returned by <%s>, which could not start it: %s", share.Host, p.Why))
	}
	share.Over, a.Outcome = true, s.outcome(j, at, p.End)
	if a.Closing = true; !slices.ContainsFunc(a.Shares, func(share job.Share) bool { return !share.Over }) {
		s.conclude(j)
	}
}

// outcome adds one host's end, which is nil if it declined, to how the run has gone so far.
func (s *State) outcome(j *job.Job, at int, reported *job.End) *job.End {
	a := j.Allocation
	if reported == nil {
		return a.Outcome
	}
	// The host knows when it ended, but its clock may be wrong.
	end := *reported
	end.At = min(max(end.At, a.At), s.Now)
	switch {
	case at > 0 && a.Outcome != nil:
		end = *a.Outcome
	case at > 0 && (a.Closing || j.Kill != nil):
		return nil // it was told to end, and the first host decides how the run went
	case at > 0 && a.Shares[at].Ready && (end.Reason == "" || end.Reason.HostFailed() && !end.Reason.GPUFailed()):
		end.Code, end.Reason = job.NoCode, job.TermPeer
	case at == 0 && a.Outcome != nil:
		end.Reason = a.Outcome.Reason // another host ended the run
	}
	if a.Outcome != nil {
		end.Usage = reported.Usage.Add(a.Outcome.Usage)
	}
	return &end
}

// preExecPause is the wait before a failed pre-exec command is tried again, for each failure so far.
const preExecPause = 2 * time.Second

// maxGPUFaults keeps a job that breaks GPUs from going through them all.
const maxGPUFaults = 2

// conclude ends a job whose run is over, or makes it pending again.
func (s *State) conclude(j *job.Job) {
	kill, spec := j.Kill, j.Spec
	if j.Allocation.Outcome == nil {
		if j.Allocation = nil; kill != nil && !kill.Requeue {
			s.endUnplaced(j, kill.Reason)
		} else {
			s.toPending(j, j.Stopped || kill != nil && kill.Hold)
			if kill == nil || kill.Reason != job.TermPreempt { // it has not run, so its dependency holds as before
				s.waitAgain(j)
			}
		}
		return
	}
	end := *j.Allocation.Outcome
	end.Noted, end.AsDone = s.Now, kill != nil && kill.AsDone
	j.Allocation.Outcome, j.End = nil, &end
	s.settleAccounts(j, end.Usage.CPUMillis)
	switch {
	case kill != nil && kill.Reason == job.TermPreempt && end.Reason == "":
		j.Kill = nil // it had ended by itself
	case kill != nil && kill.Requeue:
		s.requeue(j, kill.Hold || j.Stopped && kill.Reason == job.TermPreempt)
		if kill.Reason != job.TermPreempt {
			j.Order = s.orderLast()
			s.waitAgain(j)
		}
	case kill != nil, spec.Extras().Terminal != "":
	case end.Reason == job.TermPreExec && j.PreExecFailures+1 < spec.MaxPreExec:
		j.PreExecFailures++
		s.note(j, "The pre-exec command exited with code %d on <%s>", end.Code, j.Allocation.Shares[0].Host)
		s.toPending(j, false)
		s.holdUntil(j, s.Now.Add(time.Duration(j.PreExecFailures)*preExecPause))
	case end.Reason.GPUFailed() && j.GPUFaults >= maxGPUFaults:
	case end.Reason.HostFailed() && spec.Rerunnable:
		if end.Reason.GPUFailed() {
			j.GPUFaults++
		}
		s.requeue(j, false)
	case end.Reason == "" && spec.Requeue != nil && slices.Contains(spec.Requeue.Codes, end.Code) && j.Requeues < spec.MaxRequeues:
		if j.Requeues++; slices.Contains(spec.Requeue.Elsewhere, end.Code) {
			j.Avoid = append(slices.Clip(j.Avoid), j.Allocation.Shares[0].Host)
		}
		s.requeue(j, false)
	}
}

// requeue leaves the run that has just ended in history, and makes the job pending.
func (s *State) requeue(j *job.Job, hold bool) {
	past, end := *j, *j.End
	end.Requeued, past.End = true, &end
	s.keepRecord(&past)
	var hosts []string
	for _, share := range j.Allocation.Shares[:min(len(j.Allocation.Shares), 8)] {
		hosts = append(hosts, share.Host)
	}
	if end.Reason == "" {
		s.note(j, "Requeued after its run on <%s> exited with exit code %d", strings.Join(hosts, " "), end.Code)
	} else {
		s.note(j, "Requeued after its run on <%s> ended; %s", strings.Join(hosts, " "), end.Reason)
	}
	s.toPending(j, hold)
}

func (s *State) toPending(j *job.Job, hold bool) {
	j.Allocation, j.Start, j.Kill, j.End, j.Signals = nil, nil, nil, nil, nil
	j.Held, j.Stopped, j.Paused, j.DisplacedBy = hold, false, false, nil
}

// GiveUp runs rerunnable jobs again, since one of their hosts has been silent for long.
// Their old runs are killed when the hosts next report.
type GiveUp struct {
	Runs []job.RunID `cbor:"1,keyasint,omitempty"`
}

func (s *State) giveUp(c *GiveUp) {
	for _, run := range c.Runs {
		if j := s.record(run.Key); j != nil && j.Booked() && j.Run == run.Run && j.Spec.Rerunnable {
			s.abandon(j)
			s.update(j, func(j *job.Job) {
				j.Allocation = j.Allocation.Edit()
				if !j.Allocation.Shares[0].Over || j.Allocation.Outcome == nil {
					j.Allocation.Outcome = &job.End{At: s.Now, Code: job.NoCode, Reason: job.TermSilent}
				}
				s.conclude(j)
			})
		}
	}
}
