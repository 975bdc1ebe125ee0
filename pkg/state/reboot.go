package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Reboot is one host's part in the roll-out. There is one roll-out, which later requests join.
type Reboot struct {
	host.Reboot // whose fields are numbered below 10

	Max   int      `cbor:"10,keyasint,omitempty"` // it is drained only while fewer hosts than this are out
	Since job.Time `cbor:"11,keyasint,omitempty"` // in its stage. That of Rebooting also names the attempt

	// These are from before the program ran, and the counts from before the first try.
	Boot string        `cbor:"12,keyasint,omitempty"`
	Had  host.GPUCount `cbor:"13,keyasint,omitzero"`

	Failure string `cbor:"14,keyasint,omitempty"` // of an earlier try, for which it stays closed if this one is given up
}

// RebootStep takes hosts to a stage, or with none out of the roll-out. It passes over any that is not in a stage of From.
type RebootStep struct {
	Hosts []string           `cbor:"1,keyasint,omitempty"`
	From  []host.RebootStage `cbor:"2,keyasint,omitempty"`
	To    host.Reboot        `cbor:"3,keyasint,omitzero"`  // an empty Reason keeps the one before
	Max   int                `cbor:"4,keyasint,omitempty"` // likewise
}

// Stage returns the host's in the roll-out.
func (h *Host) Stage() host.RebootStage {
	if h.Reboot == nil {
		return ""
	}
	return h.Reboot.Stage
}

// Shut reports whether an administrator has closed the host, for good or for a reboot.
func (h *Host) Shut() bool { return h.Closed || h.Stage().Closes() }

// NoneInStage refuses a step that reaches no host.
const NoneInStage = "None of those hosts is in a stage that allows it; badmin hreboot shows the stages"

func (s *State) reboot(c *RebootStep) Result {
	if reached := s.stepReboot(c); len(reached) > 0 {
		return Result{Hosts: reached}
	}
	return Result{Refusal: NoneInStage}
}

// rebootAfter never opens a host that has failed, unless that is what the step is for.
func (h *Host) rebootAfter(c *RebootStep, now job.Time) *Reboot {
	before := cmp.Or(h.Reboot, &Reboot{})
	next := &Reboot{Reboot: c.To, Max: cmp.Or(c.Max, before.Max, 1), Since: now, Had: before.Had, Failure: before.Failure}
	switch next.Reason = cmp.Or(next.Reason, before.Reason); {
	case before.Stage == host.Failed && next.Stage == host.Queued:
		next.Stage, next.Failure = host.Draining, before.Trouble
	case before.Stage == host.Draining && next.Stage != host.Rebooting && before.Failure != "":
		next.Stage, next.Trouble = host.Failed, before.Failure
	case next.Stage == "":
		return nil
	case next.Stage == host.Rebooting:
		if next.Boot = h.Inventory.Boot; next.Failure == "" {
			next.Had = h.Inventory.CountGPUs()
		}
	}
	return next
}

// haltReboots lets no more hosts go down.
func (s *State) haltReboots() {
	s.stepReboot(&RebootStep{Hosts: s.hostNames(), From: []host.RebootStage{host.Queued, host.Draining}, To: host.Reboot{Stage: host.Halted}})
}

// keepReboots is for a state from the past, whose roll-out may have gone on or ended since.
func (s *State) keepReboots(current *State) {
	for _, name := range s.hostNames() {
		s.updateHost(name, func(h *Host) { h.Reboot = cmp.Or(current.Host(name), &Host{}).Reboot })
	}
}

func (s *State) stepReboot(c *RebootStep) (reached []string) {
	for _, name := range c.Hosts {
		h := s.Host(name)
		if h == nil || !slices.Contains(c.From, h.Stage()) || c.To.Stage == host.Rebooting && (len(h.Bookings) > 0 || h.Inventory == nil) {
			continue
		}
		next := h.rebootAfter(c, s.Now)
		s.updateHost(name, func(h *Host) { h.Reboot = next })
		reached, s.changes.Reboots = append(reached, name), true
	}
	if c.To.Stage == host.Failed && len(reached) > 0 {
		s.haltReboots()
	}
	return reached
}

// RebootWatch is what the leader knows besides the state.
type RebootWatch struct {
	Now     job.Time
	Leading job.Time // since when, as no host could come back before
	Up      func(name string) bool
	// Spare reports whether the other masters could do without this one.
	Spare func(master string) bool
}

// DueReboots returns the roll-out's next steps, and whether it is still under way.
func (s *State) DueReboots(w RebootWatch) (due []Command, underWay bool) {
	step := func(h *Host, to host.Reboot, action string) {
		due = append(due, Command{
			Reboot: &RebootStep{Hosts: []string{h.Name}, From: []host.RebootStage{h.Stage()}, To: to},
			Deed:   &Deed{Subject: OfHost, Names: []string{h.Name}, Action: action, Comment: to.Trouble},
		})
	}
	isMaster := func(h *Host) bool { return slices.Contains(s.Config.Policy.Masters, h.Name) }
	var queued []*Host
	out, masterOut := 0, false
	masterDown := slices.ContainsFunc(s.Config.Policy.Masters, func(name string) bool { return cmp.Or(s.Host(name), &Host{}).Stage() == host.Rebooting })
	for h := range s.Hosts() {
		switch h.Stage() {
		case host.Queued:
			if underWay = true; w.Up(h.Name) { // one that is down would hold a place for ever
				queued = append(queued, h)
			}
			continue
		case host.Draining, host.Rebooting:
			out, masterOut = out+1, masterOut || isMaster(h)
		default:
			continue
		}
		awaited := h.Awaited(w.Up(h.Name))
		late := w.Now > max(h.Reboot.Since, w.Leading).Add(s.Config.Policy.RebootLimit())
		switch failure := cmp.Or(h.Inventory, &host.Inventory{}).RebootFailure; {
		case h.Stage() == host.Draining:
			if awaited == "" && (!isMaster(h) || !masterDown && w.Spare(h.Name)) {
				masterDown = masterDown || isMaster(h)
				step(h, host.Reboot{Stage: host.Rebooting}, "began to reboot")
			}
		case awaited == "":
			step(h, host.Reboot{}, "came back from its reboot")
		case failure != nil && failure.Attempt == int64(h.Reboot.Since):
			step(h, host.Reboot{Stage: host.Failed, Trouble: failure.Cause}, "failed to reboot")
		case late:
			trouble := fmt.Sprintf("it still waited for %s after %v", awaited, s.Config.Policy.RebootLimit().Round(time.Second))
			step(h, host.Reboot{Stage: host.Failed, Trouble: trouble}, "failed to reboot")
		}
	}
	if len(due) == 0 && slices.ContainsFunc(queued, func(h *Host) bool { return out < h.Reboot.Max }) {
		slices.SortStableFunc(queued, func(a, b *Host) int { return a.UsedSlots - b.UsedSlots }) // an idle one costs nobody a wait
		for _, h := range queued {
			if out < h.Reboot.Max && (!masterOut || !isMaster(h)) {
				out, masterOut = out+1, masterOut || isMaster(h)
				step(h, host.Reboot{Stage: host.Draining}, "began to drain for a reboot")
			}
		}
	}
	return due, underWay || out > 0
}

// Awaited returns what keeps a host that drains or reboots from its next stage, or "".
func (h *Host) Awaited(up bool) string {
	inv, r := h.Inventory, h.Reboot
	switch {
	case r.Stage == host.Draining && len(h.Bookings) > 0:
		return fmt.Sprintf("%d job(s) to end", len(h.Bookings))
	case r.Stage == host.Failed, r.Stage == host.Halted:
		return ""
	case !up || inv == nil:
		return "its lim to answer"
	case r.Stage != host.Rebooting:
		return ""
	case inv.Boot == r.Boot:
		return "a new boot ID"
	}
	switch has := inv.CountGPUs(); {
	case has.All < r.Had.All || has.Working < r.Had.Working:
		return fmt.Sprintf("its GPUs, of which %d of %d work", has.Working, r.Had.All)
	case has.MIG < r.Had.MIG || slices.ContainsFunc(h.Modes, func(m host.GPUIntent) bool { return m.Pending }):
		return fmt.Sprintf("MIG mode, which is on for %d of %d GPUs", has.MIG, r.Had.MIG)
	}
	return ""
}
