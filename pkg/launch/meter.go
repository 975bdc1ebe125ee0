package launch

import (
	"os"
	"slices"
	"syscall"
	"time"

	"basalt/pkg/job"
)

// meter is what a run has used.
type meter struct {
	reaped    job.Usage // by the processes that res has collected
	most      job.Usage
	memorySum int64
	readings  int64
	readAt    time.Time
	// privateFloor is the least that the private directory has held since its disk became short. It is nil while there is room.
	privateFloor *int64
}

const (
	firstReading = 100 * time.Millisecond
	closeWatch   = 250 * time.Millisecond // of a job with a limit that res enforces
	looseWatch   = 2 * time.Second
	maxListed    = 64 // processes
)

func (m *meter) count(usage syscall.Rusage) {
	m.reaped.CPUMillis += time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Milliseconds()
	m.reaped.SystemMillis += time.Duration(usage.Stime.Nano()).Milliseconds()
	m.most.PeakKiB = max(m.most.PeakKiB, usage.Maxrss)
}

func (s *supervisor) takeGPUNews(news *GPUNews) {
	s.most.GPUs, s.most.XIDs = nil, slices.Compact(slices.Sorted(slices.Values(append(news.XIDs, s.most.XIDs...))))
	for i := range s.plan.Meters {
		for _, reading := range news.Readings {
			s.plan.Meters[i].Add(reading)
		}
		s.most.GPUs = append(s.most.GPUs, s.plan.Meters[i].Usage)
	}
}

func (m *meter) total() job.Usage {
	usage := m.most
	usage.CPUMillis, usage.SystemMillis, usage.MeanKiB = m.reaped.CPUMillis, m.reaped.SystemMillis, m.memorySum/max(m.readings, 1)
	return usage
}

// measured lists the limits that are checked at each reading, and how a job that passes one ends.
var measured = []struct {
	limit  job.Limit
	reason job.Reason
	first  []syscall.Signal
	value  func(job.Usage) int64
}{
	{job.MemoryLimit, job.TermMemoryLimit, nil, func(u job.Usage) int64 { return u.MemoryKiB }},
	{job.SwapLimit, job.TermSwapLimit, nil, func(u job.Usage) int64 { return u.MemoryKiB + u.SwapKiB }},
	{job.CPULimit, job.TermCPULimit, []syscall.Signal{syscall.SIGXCPU}, func(u job.Usage) int64 { return u.CPUMillis }},
	{job.ProcessLimit, job.TermProcessLimit, nil, func(u job.Usage) int64 { return int64(u.Processes) }},
	{job.ThreadLimit, job.TermThreadLimit, nil, func(u job.Usage) int64 { return int64(u.Threads) }},
}

func (s *supervisor) nextReading() time.Time {
	if s.readAt.IsZero() {
		return s.began.Add(firstReading)
	}
	if s.hasPrivateDir() {
		return s.readAt.Add(closeWatch)
	}
	for _, m := range measured {
		if s.steering.Limits[m.limit] > 0 {
			return s.readAt.Add(closeWatch)
		}
	}
	return s.readAt.Add(looseWatch)
}

// read measures the processes, tells lim, and kills a job that is past a limit.
func (s *supervisor) read() {
	s.readAt = time.Now()
	now, largest := job.Usage{CPUMillis: s.reaped.CPUMillis}, int64(0)
	pids := s.plan.members()
	for _, pid := range pids {
		if p, alive := readProcess(pid); alive {
			now.CPUMillis, now.MemoryKiB, largest = now.CPUMillis+p.cpuMillis, now.MemoryKiB+p.residentKiB, max(largest, p.residentKiB)
			now.Processes, now.Threads, now.SwapKiB = now.Processes+1, now.Threads+p.threads, now.SwapKiB+statusKiB(pid, "status", "VmSwap:")
		}
	}
	// The sum counts shared pages many times over. Dividing them is slow, so it is done only where it matters.
	if limit := s.steering.Limits[job.MemoryLimit]; limit > 0 && now.MemoryKiB > limit && largest <= limit {
		now.MemoryKiB = 0
		for _, pid := range pids {
			now.MemoryKiB += statusKiB(pid, "smaps_rollup", "Pss:")
		}
	}
	s.memorySum, s.readings = s.memorySum+now.MemoryKiB, s.readings+1
	s.most.PeakKiB, s.most.SwapKiB = max(s.most.PeakKiB, now.MemoryKiB), max(s.most.SwapKiB, now.SwapKiB)
	s.most.Processes, s.most.Threads = max(s.most.Processes, now.Processes), max(s.most.Threads, now.Threads)
	now.PeakKiB, now.MeanKiB, now.PIDs = s.most.PeakKiB, s.memorySum/s.readings, pids[:min(len(pids), maxListed)]
	now.GPUs, now.XIDs = s.most.GPUs, s.most.XIDs
	s.notify(notice{Usage: new(now)})
	s.checkOOM()
	s.checkPrivateDir()

	for _, m := range measured {
		value := m.value(now)
		if m.limit == job.MemoryLimit && s.plan.PerProcess {
			value = largest
		}
		if limit := s.steering.Limits[m.limit]; limit > 0 && value > limit && s.afterJob.IsZero() {
			s.kill(m.reason, m.first...)
		}
	}
}

var pageKiB = int64(os.Getpagesize() >> 10)
