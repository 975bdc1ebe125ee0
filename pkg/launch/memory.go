package launch

import (
	"maps"
	"time"

	"basalt/pkg/cgroup"
	"basalt/pkg/job"
)

// oomGrace lets a script record that the kernel has killed its child, before it is signalled itself.
const oomGrace = time.Second

func (p *Plan) hasMemoryCgroup() bool { return p.Cgroup != nil && p.Cgroup.Has(cgroup.Memory) }

// MemoryBounds returns what the kernel holds a job to, or 0. That is a little above
// the job's limits, so that one which grows slowly first gets a signal that it can catch.
func MemoryBounds(limits job.Limits, perProcess bool) (kib, withSwapKiB int64) {
	padded := func(kib int64) int64 { return kib + min(kib/10, 1<<20) }
	if kib, withSwapKiB = limits[job.MemoryLimit], limits[job.SwapLimit]; perProcess || kib == 0 {
		kib = withSwapKiB
	}
	if withSwapKiB == 0 {
		withSwapKiB = kib
	}
	return padded(min(kib, withSwapKiB)), padded(withSwapKiB)
}

// boundMemory follows bmod. The kernel refuses a bound below what is in use, and the next reading then ends the job.
func (s *supervisor) boundMemory(before job.Limits) {
	if s.plan.hasMemoryCgroup() && s.afterJob.IsZero() && !maps.Equal(before, s.steering.Limits) {
		_ = s.plan.Cgroup.LimitMemory(MemoryBounds(s.steering.Limits, s.plan.PerProcess))
	}
}

// checkOOM ends a job of which the kernel has killed a part for memory.
func (s *supervisor) checkOOM() {
	if !s.plan.hasMemoryCgroup() || s.reason != "" || !s.afterJob.IsZero() {
		return
	}
	if bound, _ := MemoryBounds(s.steering.Limits, s.plan.PerProcess); bound == 0 {
		return // the host as a whole ran out, which is no fault of this job's
	}
	if killed, peakKiB := s.plan.Cgroup.OutOfMemory(); killed {
		s.most.PeakKiB = max(s.most.PeakKiB, peakKiB)
		s.kill(job.TermMemoryLimit)
		s.nextSignal = time.Now().Add(oomGrace)
	}
}
