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
	count := j.Count()
	spread := func(value float64) Spread { return Spread{value * float64(count), value, value} }
	cpu, turnaround, run := time.Duration(j.End.Usage.CPUMillis)*time.Millisecond, j.End.At.Sub(j.SubmittedAt), j.RunTime(0)
	gpus, computeSlices := j.Allocation.GPUUse()
	one := Accounts{
		CPU: spread(cpu.Seconds()), Wait: spread(j.PendTime(0).Seconds()), Turnaround: spread(turnaround.Seconds()), Run: spread(run.Seconds()),
		Hog: spread(cpu.Seconds() / max(turnaround.Seconds(), 1)), Expansion: spread(turnaround.Seconds() / max(run.Seconds(), 1)),
		First: j.SubmittedAt, Last: j.End.At,
	}
	if j.End.Succeeded() {
		one.Done = count
	} else {
		one.Exited = count
	}
	a.Merge(&one)
	a.charge(Charge{j.Spec.User, j.Spec.Project, count, float64(j.Tasks()) * run.Hours(), float64(gpus) * run.Hours(), float64(computeSlices) * run.Hours()})
}

// Merge counts the jobs of other accounts, which have at least one.
func (a *Accounts) Merge(other *Accounts) {
	merge := func(s *Spread, other Spread) {
		if a.Done+a.Exited == 0 {
			s.Least = other.Least
		}
		*s = Spread{s.Total + other.Total, min(s.Least, other.Least), max(s.Most, other.Most)}
	}
	merge(&a.CPU, other.CPU)
	merge(&a.Wait, other.Wait)
	merge(&a.Turnaround, other.Turnaround)
	merge(&a.Run, other.Run)
	merge(&a.Hog, other.Hog)
	merge(&a.Expansion, other.Expansion)
	a.Done, a.Exited = a.Done+other.Done, a.Exited+other.Exited
	a.First, a.Last = min(cmp.Or(a.First, other.First), other.First), max(a.Last, other.Last)
	for _, charge := range other.Charges {
		a.charge(charge)
	}
}

func (a *Accounts) charge(more Charge) {
	i, known := slices.BinarySearchFunc(a.Charges, more, func(a, b Charge) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Project, b.Project)) })
	if !known {
		a.Charges = slices.Insert(a.Charges, i, more)
		return
	}
	c := &a.Charges[i]
	c.Jobs, c.SlotHours, c.GPUHours, c.SliceHours = c.Jobs+more.Jobs, c.SlotHours+more.SlotHours, c.GPUHours+more.GPUHours, c.SliceHours+more.SliceHours
}
