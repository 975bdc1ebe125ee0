package state

import (
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Host is a host with all that is booked on it.
type Host struct {
	Name          string           `cbor:"1,keyasint,omitempty"`
	Closed        bool             `cbor:"2,keyasint,omitempty"` // by an administrator
	Comment       string           `cbor:"3,keyasint,omitempty"`
	Inventory     *host.Inventory  `cbor:"4,keyasint,omitempty"` // nil until the host first reports
	OutsideWindow bool             `cbor:"5,keyasint,omitempty"`
	Modes         []host.GPUIntent `cbor:"6,keyasint,omitempty"`
	Reboot        *Reboot          `cbor:"7,keyasint,omitempty"`
	Leftovers     []Leftover       `cbor:"8,keyasint,omitempty" format:"4"`

	Conf      conf.Host `cbor:"-"`
	Bookings  []Booking `cbor:"-"` // by key
	UsedSlots int       `cbor:"-"`
}

// Booking is one job's share of a host.
type Booking struct {
	Job *job.Job
	*job.Share
}

// Slots returns those that the booking holds.
func (b Booking) Slots() int {
	if b.Job.DisplacedBy != nil {
		return 0
	}
	return b.Tasks
}

// Slots returns how many tasks the host takes at once.
func (h *Host) Slots() int {
	switch {
	case !h.Conf.Server:
		return 0
	case h.Conf.Slots != conf.SlotPerCPU:
		return h.Conf.Slots
	case h.Inventory == nil:
		return 0
	}
	return h.Inventory.CPUs
}

// With returns the host as it is with a booking, or with sign -1 without it.
func (h *Host) With(b Booking, sign int) *Host {
	next, at := *h, h.position(b.Job.Key())
	if sign > 0 {
		next.Bookings = slices.Concat(h.Bookings[:at], []Booking{b}, h.Bookings[at:])
	} else {
		next.Bookings = slices.Concat(h.Bookings[:at], h.Bookings[at+1:])
	}
	next.UsedSlots += sign * b.Slots()
	return &next
}

// replacing returns the host with a newer record of one of its bookings.
func (h *Host) replacing(b Booking) *Host {
	next, at := *h, h.position(b.Job.Key())
	next.Bookings = slices.Clone(h.Bookings)
	next.Bookings[at], next.UsedSlots = b, h.UsedSlots-h.Bookings[at].Slots()+b.Slots()
	return &next
}

// Without returns the host as it is once some bookings have gone.
func (h *Host) Without(gone func(Booking) bool) *Host {
	next := *h
	next.Bookings, next.UsedSlots = nil, 0
	for _, b := range h.Bookings {
		if !gone(b) {
			next.Bookings, next.UsedSlots = append(next.Bookings, b), next.UsedSlots+b.Slots()
		}
	}
	return &next
}

// Books reports whether that run is booked on the host.
func (h *Host) Books(run job.RunID) bool {
	at := h.position(run.Key)
	return at < len(h.Bookings) && h.Bookings[at].Job.RunID() == run
}

// Ready reports whether the state knows that a run has started on the host.
func (h *Host) Ready(run job.RunID) bool {
	return h.Books(run) && h.Bookings[h.position(run.Key)].Ready
}

func (h *Host) position(key job.Key) int {
	at, _ := slices.BinarySearchFunc(h.Bookings, key, func(b Booking, key job.Key) int { return b.Job.Key().Compare(key) })
	return at
}

// Reserved returns how much of one of the host's own resources is reserved.
func (h *Host) Reserved(resource string) (total int64) {
	for _, b := range h.Bookings {
		for _, r := range b.Reserved {
			if r.Resource == resource && r.Pool == "" {
				total += r.Amount
			}
		}
	}
	return total
}

// Exclusive reports whether one job has the host to itself.
func (h *Host) Exclusive() bool { return len(h.Bookings) == 1 && h.Bookings[0].Exclusive }

// Obstacle is why a host cannot take a job, in the words of a pending reason.
type Obstacle string

// The obstacles that do not depend on a resource requirement.
const (
	NotInQueue    Obstacle = "Not usable to the queue"
	NotAsked      Obstacle = "Not specified in job submission"
	Avoided       Obstacle = "Excluded after the job failed there"
	NoReport      Obstacle = "Load information unavailable"
	ClosedHost    Obstacle = "Closed by LSF administrator"
	ForReboot     Obstacle = "Closed for a reboot"
	OutsideWindow Obstacle = "Dispatch windows closed"
	FaultyHost    Obstacle = "Host cannot start jobs (see bhosts -l)"
	TakenWhole    Obstacle = "Running an exclusive job"
	NotEmpty      Obstacle = "Job's requirement for exclusive execution not satisfied"
	NoSlots       Obstacle = "Not enough job slot(s)"
)

// Obstacle returns what keeps so many of a job's tasks off the host, its resource requirement aside, or "".
func (h *Host) Obstacle(j *job.Job, queue *conf.Queue, tasks int) Obstacle {
	_, asked := job.FindHost(j.Spec.Hosts, h.Name)
	switch {
	case !queue.UsesHost(h.Name):
		return NotInQueue
	case !asked:
		return NotAsked
	case slices.Contains(j.Avoid, h.Name):
		return Avoided
	case h.Closed:
		return ClosedHost
	case h.Shut():
		return ForReboot
	case h.OutsideWindow:
		return OutsideWindow
	case h.Inventory == nil:
		return NoReport
	case h.Inventory.Fault != "":
		return FaultyHost
	case h.refusal(j.Spec.User) != "":
		return Obstacle(h.refusal(j.Spec.User))
	case h.Exclusive():
		return TakenWhole
	case j.Spec.Exclusive && len(h.Bookings) > 0:
		return NotEmpty
	case h.UsedSlots+tasks > h.Slots():
		return NoSlots
	}
	return ""
}
