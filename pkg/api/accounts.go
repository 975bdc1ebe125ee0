package api

import (
	"cmp"
	"slices"
	"time"

	"basalt/pkg/job"
)

// Accounts is what bacct sums up.
type Accounts struct {
	Done       int          `cbor:"1,keyasint,omitempty"`
	Exited     int          `cbor:"2,keyasint,omitempty"`
	CPU        Spread       `cbor:"3,keyasint,omitempty"` // seconds, as are the next three
	Wait       Spread       `cbor:"4,keyasint,omitempty"`
	Turnaround Spread       `cbor:"5,keyasint,omitempty"`
	Run        Spread       `cbor:"6,keyasint,omitempty"`
	Hog        Spread       `cbor:"7,keyasint,omitempty"`  // CPU time over turnaround
	Expansion  Spread       `cbor:"8,keyasint,omitempty"`  // turnaround over run time
	First      job.Time     `cbor:"9,keyasint,omitempty"`  // submission
	Last       job.Time     `cbor:"10,keyasint,omitempty"` // end
	Charges    []Charge     `cbor:"11,keyasint,omitempty"` // by user, then project
	Warning    string       `cbor:"12,keyasint,omitempty"`
	Missing    []job.Target `cbor:"13,keyasint,omitempty"`
}

// Spread is the total and the extremes of one measure.
type Spread struct {
	Total float64 `cbor:"1,keyasint,omitempty"`
	Least float64 `cbor:"2,keyasint,omitempty"`
	Most  float64 `cbor:"3,keyasint,omitempty"`
}

// Charge is what one user used for one project.
type Charge struct {
	User       string  `cbor:"1,keyasint,omitempty"`
	Project    string  `cbor:"2,keyasint,omitempty"`
	Jobs       int     `cbor:"3,keyasint,omitempty"`
	SlotHours  float64 `cbor:"4,keyasint,omitempty"`
	GPUHours   float64 `cbor:"5,keyasint,omitempty"` // of whole GPUs
	SliceHours float64 `cbor:"6,keyasint,omitempty"` // of MIG compute slices
}

// Add counts a record of jobs that have ended.
func (a *Accounts) Add(j *job.Job) {
	first, count := a.Done+a.Exited == 0, j.Count()
	if j.End.Succeeded() {
		a.Done += count
	} else {
		a.Exited += count
	}
	add := func(s *Spread, value float64) {
		if s.Total += value * float64(count); first {
			s.Least = value
		}
		s.Least, s.Most = min(s.Least, value), max(s.Most, value)
	}
	cpu, turnaround, run := time.Duration(j.End.Usage.CPUMillis)*time.Millisecond, j.End.At.Sub(j.SubmittedAt), j.RunTime(0)
	add(&a.CPU, cpu.Seconds())
	add(&a.Wait, j.PendTime(0).Seconds())
	add(&a.Turnaround, turnaround.Seconds())
	add(&a.Run, run.Seconds())
	add(&a.Hog, cpu.Seconds()/max(turnaround.Seconds(), 1))
	add(&a.Expansion, turnaround.Seconds()/max(run.Seconds(), 1))
	a.First, a.Last = min(cmp.Or(a.First, j.SubmittedAt), j.SubmittedAt), max(a.Last, j.End.At)

	key := Charge{User: j.Spec.User, Project: j.Spec.Project}
	i, known := slices.BinarySearchFunc(a.Charges, key, func(a, b Charge) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Project, b.Project)) })
	if !known {
		a.Charges = slices.Insert(a.Charges, i, key)
	}
	charge := &a.Charges[i]
	gpus, computeSlices := j.Allocation.GPUUse()
	charge.Jobs, charge.SlotHours = charge.Jobs+count, charge.SlotHours+float64(j.Tasks())*run.Hours()
	charge.GPUHours, charge.SliceHours = charge.GPUHours+float64(gpus)*run.Hours(), charge.SliceHours+float64(computeSlices)*run.Hours()
}
