package state

import (
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Host is a host with all that is booked on it.
type Host struct {
	Name      string          `cbor:"1,keyasint,omitempty"`
	Closed    bool            `cbor:"2,keyasint,omitempty"` // by an administrator
	Comment   string          `cbor:"3,keyasint,omitempty"`
	Inventory *host.Inventory `cbor:"4,keyasint,omitempty"` // nil until the host first reports

	Conf      conf.Host  `cbor:"-"`
	Jobs      []*job.Job `cbor:"-"` // by ID
	UsedSlots int        `cbor:"-"`
	UsedMiB   int64      `cbor:"-"`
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

// With returns the host as it is once j is booked on it.
func (h *Host) With(j *job.Job) *Host {
	next, at := *h, h.position(j.ID)
	next.Jobs = slices.Concat(h.Jobs[:at], []*job.Job{j}, h.Jobs[at:])
	next.UsedSlots += j.Spec.Tasks
	next.UsedMiB += j.Spec.Needs.MemoryMiB
	return &next
}

func (h *Host) without(j *job.Job) *Host {
	next, at := *h, h.position(j.ID)
	next.Jobs = slices.Concat(h.Jobs[:at], h.Jobs[at+1:])
	next.UsedSlots -= j.Spec.Tasks
	next.UsedMiB -= j.Spec.Needs.MemoryMiB
	return &next
}

// Books reports whether that run is booked on the host.
func (h *Host) Books(run job.RunID) bool {
	at := h.position(run.Job)
	return at < len(h.Jobs) && h.Jobs[at].RunID() == run
}

func (h *Host) position(id job.ID) int {
	at, _ := slices.BinarySearchFunc(h.Jobs, id, func(j *job.Job, id job.ID) int { return int(j.ID - id) })
	return at
}

// Obstacle is why a host cannot take a job, in the words of a pending reason.
type Obstacle string

// The obstacles that do not concern GPUs.
const (
	NotInQueue Obstacle = "Not usable to the queue"
	NoReport   Obstacle = "Load information unavailable"
	ClosedHost Obstacle = "Closed by LSF administrator"
	FaultyHost Obstacle = "Host cannot start jobs (see bhosts -l)"
	NoSlots    Obstacle = "Not enough job slot(s)"
	NoMemory   Obstacle = "Job's requirements for reserving resource (mem) not satisfied"
)

// Obstacle returns what keeps a job of that queue off the host, GPUs aside, or "".
func (h *Host) Obstacle(spec *job.Spec, queue *conf.Queue) Obstacle {
	switch {
	case !queue.UsesHost(h.Name):
		return NotInQueue
	case h.Closed:
		return ClosedHost
	case h.Inventory == nil:
		return NoReport
	case h.Inventory.Fault != "":
		return FaultyHost
	case h.UsedSlots+spec.Tasks > h.Slots():
		return NoSlots
	case h.UsedMiB+spec.Needs.MemoryMiB > h.Inventory.MemoryMiB:
		return NoMemory
	}
	return ""
}
