package state

import (
	"hash/fnv"
	"math/bits"
	"strconv"

	"basalt/pkg/job"
)

// Kind names jobs that are expected to run for about as long as each other.
type Kind uint64

// Kinds is a job's kinds, each narrower than the one before.
type Kinds struct {
	Broad Kind // all jobs that want MIG devices, or all others
	Alike Kind // those of its user, size and run limit
	Named Kind // those that also have its name
}

// The broad kinds.
const (
	MIGJobs Kind = iota
	OtherJobs
)

// KindsOf returns a job's kinds.
func KindsOf(spec *job.Spec) Kinds {
	const enough = 512 // of a name, which may be a whole command line
	kinds, hash := Kinds{Broad: OtherJobs}, fnv.New64a()
	numbers := [4]int64{int64(spec.Tasks), spec.Limits[job.RunLimit]}
	if want := spec.Needs.Alternatives()[0].FirstGPU(); want != nil {
		if numbers[2], numbers[3] = int64(want.Devices(1)), int64(want.MIG.GI); !want.MIG.Whole() {
			kinds.Broad = MIGJobs
		}
	}
	text := append(make([]byte, 0, 128), spec.User...)
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, 0), n, 36)
	}
	hash.Write(text)
	kinds.Alike = Kind(hash.Sum64())
	name := spec.BareName()
	hash.Write(append(append(text[:0], 0), name[:min(len(name), enough)]...))
	kinds.Named = Kind(hash.Sum64())
	return kinds
}

// RunTimes sums up the latest runs of a kind by the binary logarithms of their milliseconds.
type RunTimes struct {
	Kind     Kind  `cbor:"1,keyasint,omitempty"`
	Count    int64 `cbor:"2,keyasint,omitempty"`
	Mean     int64 `cbor:"3,keyasint,omitempty"` // times LogUnit
	Variance int64 `cbor:"4,keyasint,omitempty"` // times LogUnit
}

const (
	logBits = 16
	// LogUnit stands for 1 in RunTimes.
	LogUnit = 1 << logBits
	// Each run moves the figures by at least one part in so many, so that they follow a kind that changes.
	kindMemory, broadMemory = 64, 1024
	// kindCells bounds the table. A new kind displaces the one in its cell.
	kindCells = 1 << 16
)

// cell keeps the names, which may never repeat, from displacing the wider kinds.
func (k Kind) cell(named bool) uint32 {
	switch cell := uint32(k>>32^k) % kindCells; {
	case k <= OtherJobs:
		return 2*kindCells + uint32(k)
	case named:
		return kindCells + cell
	default:
		return cell
	}
}

func (s *State) runTimesOf(kind Kind, named bool) RunTimes {
	if r, _ := s.runTimes.Get(kind.cell(named)); r.Kind == kind {
		return r
	}
	return RunTimes{Kind: kind}
}

// RunTimes returns what is known of each of a job's kinds, the broadest first.
func (s *State) RunTimes(k Kinds) [3]RunTimes {
	return [3]RunTimes{s.runTimesOf(k.Broad, false), s.runTimesOf(k.Alike, false), s.runTimesOf(k.Named, true)}
}

// learn takes in a run that went its full length. One that was killed says little about the next.
func (s *State) learn(j *job.Job) {
	if j.Allocation == nil || j.Kill != nil || j.End.Reason != "" && j.End.Reason != job.TermRunLimit {
		return
	}
	spent := j.Spent.UserSuspended + j.Spent.SystemSuspended
	sample := log2(uint64(max((j.RunTime(s.Now) - spent).Milliseconds(), 1)))
	for level, r := range s.RunTimes(KindsOf(j.Spec)) {
		r.Count = min(r.Count+1, [...]int64{broadMemory, kindMemory, kindMemory}[level])
		surprise := sample - r.Mean
		r.Mean += surprise / r.Count
		r.Variance += (surprise*(sample-r.Mean)/LogUnit - r.Variance) / r.Count
		s.runTimes.Set(r.Kind.cell(level == 2), r)
	}
}

// log2 returns the binary logarithm times LogUnit. Each squaring of the mantissa gives one more bit.
func log2(n uint64) int64 {
	log := int64(bits.Len64(n) - 1)
	mantissa := n << (63 - log) >> 32 // from 1 to 2, times 1<<31
	for range logBits {
		if mantissa, log = mantissa*mantissa>>31, log<<1; mantissa >= 1<<32 {
			mantissa, log = mantissa>>1, log+1
		}
	}
	return log
}
