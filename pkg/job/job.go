// Package job defines a job and the facts that gather on it. A Job is never
// changed in place: snapshots and queries may be reading it.
package job

import (
	"iter"
	"strconv"

	"basalt/pkg/resreq"
)

// Job is a job and all that has happened to it. The elements of an array to which
// nothing of their own has happened are one Job, with Indices and no Index.
type Job struct {
	ID              ID          `cbor:"1,keyasint,omitempty"`
	Index           int         `cbor:"2,keyasint,omitempty"`
	Indices         Ranges      `cbor:"3,keyasint,omitempty"`
	Spec            *Spec       `cbor:"4,keyasint,omitempty"`
	Revision        uint32      `cbor:"5,keyasint,omitempty"` // counts changes of Spec, so that a plan or a bmod for an earlier one is stale
	SubmittedAt     Time        `cbor:"6,keyasint,omitempty"`
	Order           int64       `cbor:"7,keyasint,omitempty"` // its place among pending jobs of equal priority, if not that of its ID
	Held            bool        `cbor:"8,keyasint,omitempty"`
	Gate            Verdict     `cbor:"9,keyasint,omitempty"`  // of its dependency
	NotBefore       Time        `cbor:"10,keyasint,omitempty"` // 0 once that has passed
	Run             uint32      `cbor:"11,keyasint,omitempty"` // counts dispatches, so that reports about an earlier one are stale
	Allocation      *Allocation `cbor:"12,keyasint,omitempty"`
	Start           *Start      `cbor:"13,keyasint,omitempty"`
	Kill            *Kill       `cbor:"14,keyasint,omitempty"`
	End             *End        `cbor:"15,keyasint,omitempty"`
	Stopped         bool        `cbor:"16,keyasint,omitempty"` // by bstop
	Paused          bool        `cbor:"17,keyasint,omitempty"` // by its queue's run window
	Signals         []int       `cbor:"18,keyasint,omitempty"` // sent to this run by bkill -s
	Requeues        int         `cbor:"19,keyasint,omitempty"` // for its exit codes
	PreExecFailures int         `cbor:"20,keyasint,omitempty"`
	Avoid           []string    `cbor:"21,keyasint,omitempty"` // hosts
	Message         *Event      `cbor:"22,keyasint,omitempty"` // from bpost
	Events          []Event     `cbor:"23,keyasint,omitempty"`
	Since           Time        `cbor:"24,keyasint,omitempty"` // when it entered its state
	Spent           Spent       `cbor:"25,keyasint,omitempty"` // before that
	StoppedByAdmin  bool        `cbor:"26,keyasint,omitempty"` // so that its owner cannot resume it
	Revived         bool        `cbor:"27,keyasint,omitempty"` // it was requeued after it had ended, so history has an ending that no longer counts
	GPUFaults       int         `cbor:"29,keyasint,omitempty"` // that it has been requeued for
	DisplacedBy     *Key        `cbor:"28,keyasint,omitempty"` // the job for which it is suspended, and has given up its slots

	WaitsAgain bool `cbor:"30,keyasint,omitempty" format:"4"` // on its dependency, from a brequeue until its next dispatch
}

// Event is something in a job's life that its other fields do not show.
type Event struct {
	At   Time   `cbor:"1,keyasint,omitempty"`
	Text string `cbor:"2,keyasint,omitempty"`
}

// Status is a job's state, in LSF's words.
type Status string

// The states. Unknown is never stored: the leader shows it for a job on a silent host.
const (
	Pending         Status = "PEND"
	Held            Status = "PSUSP"
	Running         Status = "RUN"
	UserSuspended   Status = "USUSP"
	SystemSuspended Status = "SSUSP"
	Done            Status = "DONE"
	Exited          Status = "EXIT"
	Unknown         Status = "UNKWN"
)

// Status returns the job's state. A job is pending until its devices and all its hosts are ready.
func (j *Job) Status() Status {
	switch a := j.Allocation; {
	case j.End != nil && j.End.Succeeded():
		return Done
	case j.End != nil:
		return Exited
	case a == nil && j.Held:
		return Held
	case a == nil, j.Start == nil && (len(a.Shares) > 1 || len(a.Shares[0].Grants) > 0):
		return Pending
	case j.Stopped:
		return UserSuspended
	case j.Paused, j.DisplacedBy != nil:
		return SystemSuspended
	}
	return Running
}

// Key names the job.
func (j *Job) Key() Key { return Key{j.ID, j.Index} }

// RunID names the job's latest dispatch.
func (j *Job) RunID() RunID { return RunID{j.Key(), j.Run} }

// Queued reports whether the job is neither placed nor ended.
func (j *Job) Queued() bool { return j.End == nil && j.Allocation == nil }

// Waiting reports whether the scheduler may place the job.
func (j *Job) Waiting() bool { return j.Queued() && !j.Held && j.Gate == Met && j.NotBefore == 0 }

// HeedsDependency reports whether a dependency would decide when the job may start. A dispatch ends that, and brequeue renews it.
func (j *Job) HeedsDependency() bool { return j.Run == 0 || j.WaitsAgain }

// Gated reports whether the job has a dependency, and heeds it.
func (j *Job) Gated() bool { return j.Spec.Depend != nil && j.HeedsDependency() }

// Booked reports whether the job holds resources on a host.
func (j *Job) Booked() bool { return j.End == nil && j.Allocation != nil }

// Leaving reports whether a job that is on hosts has been told to end.
func (j *Job) Leaving() bool { return j.Booked() && (j.Kill != nil || j.Allocation.Closing) }

// Count returns how many jobs this record stands for.
func (j *Job) Count() int { return max(j.Indices.Len(), 1) }

// Element returns one of the elements that the record stands for.
func (j *Job) Element(index int) *Job {
	element := *j
	element.Index, element.Indices = index, nil
	return &element
}

// Elements yields the jobs that the record stands for.
func (j *Job) Elements() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		if len(j.Indices) == 0 {
			yield(j)
		}
		for index := range j.Indices.All() {
			if !yield(j.Element(index)) {
				return
			}
		}
	}
}

// Tasks returns the slots that the job has, or else the fewest that it asks for.
func (j *Job) Tasks() (tasks int) {
	if j.Allocation == nil {
		return j.Spec.Tasks
	}
	for _, share := range j.Allocation.Shares {
		tasks += share.Tasks
	}
	return tasks
}

// Name returns the job's name with any index. It is the command unless -J gave one.
func (j *Job) Name() string {
	if j.Index > 0 {
		return j.Spec.Name + "[" + strconv.Itoa(j.Index) + "]"
	}
	return j.Spec.BareName()
}

// Effective returns the alternative of its requirement that a job was placed by, or "".
func (j *Job) Effective(unit resreq.Unit) string {
	choices := j.Spec.Needs.Alternatives()
	if j.Allocation == nil || j.Allocation.Choice >= len(choices) {
		return ""
	}
	return resreq.Request{Choices: choices[j.Allocation.Choice:][:1]}.Format(unit)
}

// Rank is a pending job's place in its queue.
type Rank struct {
	Priority int
	Order    int64
	Key      Key
}

// OrderGap leaves room for btop between the places of two IDs.
const OrderGap = 1 << 16

// Rank returns the job's place.
func (j *Job) Rank() Rank {
	if j.Order != 0 {
		return Rank{j.Spec.Priority, j.Order, j.Key()}
	}
	return Rank{j.Spec.Priority, int64(j.ID) * OrderGap, j.Key()}
}

// Compare is negative if r comes first.
func (r Rank) Compare(other Rank) int {
	switch {
	case r.Priority != other.Priority:
		return other.Priority - r.Priority
	case r.Order < other.Order:
		return -1
	case r.Order > other.Order:
		return 1
	}
	return r.Key.Compare(other.Key)
}
