// Package orders is both ends of the leader's link to a host, without the link: what the
// leader must send, and what the host makes of it. It is pure, so that it can be simulated.
package orders

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// Ledger is what the leader knows of one host through one link.
type Ledger struct {
	host         string
	reign        api.Reign
	runs         map[job.RunID]hostRun // those that the host has, or has been sent
	inventory    *host.Inventory       // the latest reported
	offered      *host.Inventory       // the latest proposed
	offeredUnder *conf.Config
	config       *conf.Config   // at the latest orders
	modesSent    map[string]int // the attempt, by GPU
	rebootSent   job.Time       // the attempt
	offeredIn    int            // the format
	blocked      bool           // at the latest Reconcile
}

// hostRun is how far a link has got with one run.
type hostRun struct {
	steering *api.Steering // the latest sent
	over     bool          // the host has reported its end
	killedAt job.Time      // when it was found to be no longer booked
}

// NewLedger begins a link.
func NewLedger(name string, reign api.Reign) *Ledger {
	return &Ledger{host: name, reign: reign, runs: map[job.RunID]hostRun{}, modesSent: map[string]int{}}
}

// Inventory returns the host's as it was reported, or nil before the first report.
func (l *Ledger) Inventory() *host.Inventory { return l.inventory }

// Share lets go of the ledger's own copy of the inventory, once the state has an equal one.
func (l *Ledger) Share(s *state.State) {
	if h := s.Host(l.host); h != nil && reflect.DeepEqual(l.inventory, h.Inventory) {
		l.inventory, l.offered = h.Inventory, h.Inventory
	}
}

// maxRuns is far more than any host has slots.
const maxRuns = 1 << 18

// Take returns what a report changes in the state, or nil. That of the first must be applied before Reconcile is called.
func (l *Ledger) Take(s *state.State, report api.Report) (*state.Report, error) {
	if l.inventory == nil && (report.Inventory == nil || report.Load == nil) {
		return nil, errors.New("its first report has no inventory or no load")
	} else if err := report.Inventory.Check(); err != nil {
		return nil, err
	}
	change, h := &state.Report{Host: l.host, Modes: report.Modes}, s.Host(l.host)
	if report.Inventory != nil {
		l.inventory = s.Compact(report.Inventory, l.host)
		change.Inventory = l.changedOffer(s)
	}
	for _, p := range report.Runs {
		run := l.runs[p.Run]
		run.over = p.End != nil || p.Declined
		// What the state knows already stays out of the log: after a failover, that is nearly all.
		if l.runs[p.Run] = run; run.over || p.Start != nil && !h.Ready(p.Run) {
			change.Runs = append(change.Runs, p)
		}
	}
	if len(l.runs) > maxRuns {
		return nil, fmt.Errorf("it reports more than %d runs", maxRuns)
	}
	if change.Inventory == nil && len(change.Runs)+len(change.Modes) == 0 {
		return nil, nil
	}
	return change, nil
}

// Due is what closes the gap between the state and a host. Either pointer may be nil.
type Due struct {
	Orders       *api.Orders
	Settled      *state.Report // to be proposed for the host
	Reconfigured bool          // these are the first orders under this configuration
	More         bool          // the orders are full
}

// maxStarts keeps one message of orders inside api.MaxReply.
const maxStarts = 32

// Reconcile compares what is booked on a host with what it has. It may be called at any time, and any number of times.
func (l *Ledger) Reconcile(s *state.State, h *state.Host, now job.Time) (due Due) {
	orders, settled := api.Orders{Reign: l.reign, Policy: PolicyOf(&s.Config.Policy)}, state.Report{Host: l.host}
	for _, leftover := range h.Leftovers {
		if _, known := l.runs[leftover.Run]; !known {
			settled.Runs = append(settled.Runs, job.Progress{Run: leftover.Run, Declined: true})
		}
	}
	blocked := l.dropStaleRuns(h, &orders, now)
	l.blocked = blocked
	orders.Modes = l.dueModes(h)
	for _, b := range h.Bookings {
		j, a, id := b.Job, b.Job.Allocation, b.Job.RunID()
		// After a restore, a run may have come and gone without the state's knowing.
		mayHaveRun := b.Ready || a.At <= s.RestoredAt
		switch run, known := l.runs[id]; {
		case known:
			l.steer(&orders, id, run, steeringOf(s, b))
		case mayHaveRun:
			l.runs[id] = hostRun{over: true}
			settled.Runs = append(settled.Runs, job.Progress{Run: id, End: &job.End{At: now, Code: job.NoCode, Reason: job.TermNoTrace}})
		case j.Kill != nil || a.Closing:
			l.runs[id] = hostRun{over: true}
			settled.Runs = append(settled.Runs, job.Progress{Run: id, Declined: true})
		case blocked, b.Share == &a.Shares[0] && slices.ContainsFunc(a.Shares[1:], func(other job.Share) bool { return !other.Ready }):
			// The command starts only once all of the job's other hosts are ready.
		case len(orders.Start) == maxStarts:
			due.More = true
		default:
			start := startOf(s, b)
			l.runs[id], orders.Start = hostRun{steering: new(start.Steering)}, append(orders.Start, start)
		}
	}
	due.Reconfigured, l.config = l.config != s.Config, s.Config
	if l.offeredUnder != s.Config || l.offeredIn != s.Format() {
		settled.Inventory = l.changedOffer(s)
	}
	if settled.Inventory != nil || len(settled.Runs) > 0 {
		due.Settled = new(settled)
	}
	// A run that was given up may still be on the host, and is being killed.
	if r := h.Reboot; h.Stage() == host.Rebooting && l.rebootSent != r.Since && !blocked {
		l.rebootSent, orders.Reboot = r.Since, &api.RebootOrder{Attempt: int64(r.Since), Boot: r.Boot, Program: s.Config.Policy.RebootProgram, Reason: r.Reason}
	}
	if due.Reconfigured || orders.Reboot != nil || len(orders.Start)+len(orders.Steer)+len(orders.Forget)+len(orders.Modes) > 0 {
		due.Orders = new(orders)
	}
	return due
}

// Blocked reports whether starts wait for a killed run. Time alone may end that wait, so Reconcile must be called again.
func (l *Ledger) Blocked() bool { return l.blocked }

// leftoverWait is how long a host's starts wait for a leftover to give back its memory and CPUs. One that takes longer hangs.
const leftoverWait = 3 * time.Second

// dropStaleRuns ends the runs that are no longer booked, and reports whether one may still hold what is booked for another.
func (l *Ledger) dropStaleRuns(h *state.Host, orders *api.Orders, now job.Time) (blocked bool) {
	var stale []job.RunID
	for id := range l.runs {
		if !h.Books(id) {
			stale = append(stale, id)
		}
	}
	slices.SortFunc(stale, compareRuns)
	for _, id := range stale {
		if run := l.runs[id]; run.over {
			delete(l.runs, id)
			orders.Forget = append(orders.Forget, id)
		} else {
			run.killedAt = cmp.Or(run.killedAt, now)
			l.runs[id] = run
			blocked = blocked || !h.HasLeftover(id) || now < run.killedAt.Add(leftoverWait)
			l.steer(orders, id, run, api.Steering{Kill: job.TermForceAdmin})
		}
	}
	return blocked
}

func compareRuns(a, b job.RunID) int { return cmp.Or(a.Key.Compare(b.Key), cmp.Compare(a.Run, b.Run)) }

func (l *Ledger) steer(orders *api.Orders, id job.RunID, run hostRun, steering api.Steering) {
	if !run.over && (run.steering == nil || !run.steering.Equal(&steering)) {
		run.steering, orders.Steer = new(steering), append(orders.Steer, api.Steer{Run: id, Steering: steering})
		l.runs[id] = run
	}
}

// dueModes returns the tasks for GPUs that have not been sent, and whose GPUs' jobs have all ended.
func (l *Ledger) dueModes(h *state.Host) (due []host.GPUIntent) {
	for _, mode := range h.Modes {
		if !mode.Pending || l.modesSent[mode.GPU] == mode.Attempt {
			continue
		}
		if mode.Task == host.Open || l.isIdle(h, mode.GPU) {
			due, l.modesSent[mode.GPU] = append(due, mode), mode.Attempt
		}
	}
	return due
}

// isIdle reports whether no run holds a GPU, not even one that is no longer booked.
func (l *Ledger) isIdle(h *state.Host, uuid string) bool {
	booked := slices.ContainsFunc(h.Cards(false), func(c state.Card) bool { return c.UUID == uuid && len(c.Holds) > 0 })
	return !booked && !l.blocked && !slices.Contains(h.LeftoverGPUs(), uuid)
}

// changedOffer returns the host's inventory as the state should hold it, or nil if it already will.
func (l *Ledger) changedOffer(s *state.State) *host.Inventory {
	if h := s.Host(l.host); l.offered == nil && h != nil {
		l.offered = h.Inventory
	}
	offer := offerOf(l.inventory, s.Config.Policy)
	if storable, err := state.InFormat(offer, s.Format()); err == nil { // else the leader refuses to propose it
		offer = storable
	}
	l.offeredUnder, l.offeredIn = s.Config, s.Format()
	if reflect.DeepEqual(offer, l.offered) || bytes.Equal(codec.Marshal(offer), codec.Marshal(l.offered)) {
		return nil
	}
	l.offered = offer
	return offer
}

// offerOf leaves out what the scheduler does not use. Instances that Basalt
// manages come and go with every job, and would only fill the log.
func offerOf(reported *host.Inventory, policy conf.Policy) *host.Inventory {
	offer := *reported
	if !policy.GPUAutoConfig {
		offer.GPUs, offer.WhyNoGPUs = nil, "lsf.conf has LSF_GPU_AUTOCONFIG=N"
	} else if policy.ManageMIG && slices.ContainsFunc(offer.GPUs, func(g host.GPU) bool { return g.Instances != nil }) {
		offer.GPUs = slices.Clone(offer.GPUs)
		for i := range offer.GPUs {
			offer.GPUs[i].Instances = nil
		}
	}
	return &offer
}
