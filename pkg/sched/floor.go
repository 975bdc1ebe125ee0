package sched

import (
	"math"
	"math/bits"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// feature is something besides slots and memory that a host may have free.
type feature uint8

const (
	anything  feature            = iota
	emptyHost                    // no slot is in use
	someGPU                      // it may be busy, since the job shares
	idleGPUs                     // one whole GPU, and then two, four and eight
	migPlace  = idleGPUs + 4 - 1 // plus the compute slices of the place
	features  = migPlace + sizes
)

func idleGPUsFeature(count int) feature { return idleGPUs + feature(min(bits.Len(uint(count))-1, 3)) }

// floor is the least that a request needs. It is small and quick to compare, so that
// most jobs which cannot fit are never looked at. One that passes may still not fit.
type floor struct {
	memoryMiB int32  // on each host
	total     uint16 // slots on all hosts
	each      uint8  // slots on each
	feature   feature
}

var lowestFloor = floor{total: 1, each: 1}

func floorOf(spec *job.Spec) floor {
	choices := spec.Needs.Alternatives()
	if len(choices) > 1 || len(choices[0].Parts) > 1 {
		return lowestFloor
	}
	part := &choices[0].Parts[0]
	if part.Tasks > 0 {
		return floorOfPart(spec, part, part.Tasks)
	}
	return floorOfPart(spec, part, max(spec.Tasks, 1))
}

func floorOfPart(spec *job.Spec, part *resreq.Part, tasks int) floor {
	f, each := floor{}, 1
	switch span := part.Span; {
	case spec.WholeHosts > 0:
		tasks = spec.WholeHosts
	case span.Tile == resreq.Even:
	case span.Hosts == 1:
		each = tasks
	case span.Tile > 0 && tasks%span.Tile == 0:
		each = span.Tile
	}
	f.total, f.each = uint16(min(tasks, math.MaxUint16)), uint8(min(each, math.MaxUint8))
	for _, u := range part.Usage {
		if u.Resource == "mem" {
			f.memoryMiB = int32(max(min(u.On(each, false), math.MaxInt32), 0))
		}
	}
	switch want := part.GPU; {
	case spec.Exclusive, spec.WholeHosts > 0 && part.Span.Tile <= 0:
		f.feature = emptyHost
	case want == nil:
	case want.Shares(), want.MIG.GI >= sizes:
		f.feature = someGPU
	case want.MIG.Whole():
		f.feature = idleGPUsFeature(want.Devices(each))
	default:
		f.feature = migPlace + feature(want.MIG.GI)
	}
	return f
}

// within reports whether f has room wherever other has.
func (f floor) within(other floor) bool {
	return f.feature == other.feature && f.memoryMiB <= other.memoryMiB && f.total <= other.total && f.each <= other.each
}

// front is the lowest of some floors. If none of these has room, none of the others has.
type front []floor

func (fr front) covers(f floor) bool {
	for _, low := range fr {
		if low.within(f) {
			return true
		}
	}
	return false
}

func (fr *front) add(f floor) {
	if !fr.covers(f) {
		*fr = append(slices.DeleteFunc(*fr, f.within), f)
	}
}
