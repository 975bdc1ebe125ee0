package lsf

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// forecast returns how long a running job is expected to take, and LSF's letter for the source of that.
func forecast(j *job.Job) (total time.Duration, source string) {
	limit := time.Duration(j.Spec.Limits[job.RunLimit]) * time.Millisecond
	switch estimate := j.Spec.Estimate; {
	case !j.Booked():
		return 0, ""
	case estimate > j.RunTime(now()) && (limit == 0 || estimate < limit):
		return estimate, " E"
	case limit > 0:
		return limit, " L"
	default:
		return estimate, " X"
	}
}

func (s style) timeFields() jobFields {
	ofForecast := func(names string, width int, f func(j *job.Job, total, ran time.Duration) string) jobField {
		return ofPlaced(names, width, func(j *job.Job) string {
			if total, source := forecast(j); total > 0 {
				return f(j, total, min(j.RunTime(now()), total)) + source
			}
			return ""
		})
	}
	expectedEnd := ofForecast("", 0, func(j *job.Job, total, _ time.Duration) string { return s.shortTime(j.Allocation.At.Add(total)) })
	minutes := func(d time.Duration) string {
		return either(d == 0, "", s.duration(d, fmt.Sprintf("%.1f", d.Minutes())))
	}
	return jobFields{
		table.Of("submit_time", 15, func(i jobInfo) string { return s.shortTime(i.Job.SubmittedAt) }),
		ofPlaced("start_time", 15, func(j *job.Job) string { return s.shortTime(j.Allocation.At) }),
		table.Of("finish_time", 16, func(i jobInfo) string {
			return cmp.Or(ifSet(i.Job.End, func(e *job.End) string { return s.shortTime(e.At) }), expectedEnd.Value(i))
		}),
		table.Of(".submit_time", 0, func(i jobInfo) string { return s.wideTime(i.Job.SubmittedAt) }),
		ofPlaced(".start_time", 0, func(j *job.Job) string { return s.wideTime(j.Allocation.At) }),
		ofEnd(".finish_time", 0, func(e *job.End) string { return s.wideTime(e.At) }),
		ofSpec("specified_start_time sstart_time", 20, func(spec *job.Spec) string { return s.shortTime(spec.Begin) }),
		ofSpec("specified_terminate_time sterminate_time", 24, func(spec *job.Spec) string { return s.shortTime(spec.Deadline) }),
		table.Of("estimated_start_time estart_time", 20, func(j jobInfo) string {
			return ifSet(j.Plan, func(p *api.Plan) string { return either(p.Start == 0, "", s.shortTime(p.Start)) })
		}),
		ofForecast("time_left", 11, func(_ *job.Job, total, ran time.Duration) string {
			return s.duration(total-ran, fmt.Sprintf("%d:%02d", int((total-ran).Hours()), int((total-ran).Minutes())%60))
		}),
		ofForecast("%complete", 11, func(_ *job.Job, total, ran time.Duration) string {
			return fmt.Sprintf("%.2f%%", 100*ran.Seconds()/total.Seconds())
		}),
		ofSpec("estimated_run_time ertime", 20, func(spec *job.Spec) string { return minutes(spec.Estimate) }),
		ofSpec("runtimelimit", 12, func(spec *job.Spec) string {
			return minutes(time.Duration(spec.Limits[job.RunLimit]) * time.Millisecond)
		}),
		ofOption("warning_action warn_act", 15, "wa"),
		ofSpec("action_warning_time warn_time", 19, func(spec *job.Spec) string { return minutes(spec.Extras().WarnBefore) }),
		table.Of("pend_time", 12, func(i jobInfo) string { return fmt.Sprint(seconds(i.Job.PendTime(now()))) }),
		table.Of("run_time", 15, func(i jobInfo) string {
			ran := i.Job.RunTime(now())
			return s.duration(ran, fmt.Sprint(seconds(ran), " second(s)"))
		}),
	}
}

// usageOf returns nil for a job that has not run, or has not been measured yet.
func usageOf(i jobInfo) *job.Usage {
	if i.Job.End != nil && i.Job.Start != nil {
		return &i.Job.End.Usage
	}
	return i.Usage
}

func ofUsage(names string, width int, f func(*job.Usage) string) jobField {
	return table.Of(names, width, func(i jobInfo) string { return ifSet(usageOf(i), f) })
}

// sized is a field of memory, which -o can ask for in a unit. kib is negative if there is no value.
func sized(names string, format func(int64) string, kib func(jobInfo) int64) jobField {
	with := func(format func(int64) string) func(jobInfo) string {
		return func(i jobInfo) string { return either(kib(i) < 0, "", format(max(kib(i), 0))) }
	}
	field := table.Of(names, 10, with(format))
	field.InUnit = func(name string) (func(jobInfo) string, error) {
		unit, err := resreq.ParseUnit(name)
		return with(func(kib int64) string {
			return strconv.FormatFloat(math.Round(float64(kib)/1024/unit.MiB()*10)/10, 'f', -1, 64) + " " + unit.String()[:1]
		}), err
	}
	return field
}

func (s style) usageFields() jobFields {
	cpu := func(millis int64) string {
		return s.duration(time.Duration(millis)*time.Millisecond, fmt.Sprintf("%.1f second(s)", float64(millis)/1000))
	}
	memory := func(names string, kib func(*job.Usage) int64) jobField {
		return sized(names, bytesOf, func(i jobInfo) int64 {
			if u := usageOf(i); u != nil && (kib(u) > 0 || names == "swap" && u.MeanKiB > 0) { // else it was never read
				return kib(u)
			}
			return -1
		})
	}
	limit := func(names string, kind job.Limit) jobField {
		return sized(names, kind.Format, func(i jobInfo) int64 {
			value, set := i.Job.Spec.Limits[kind]
			return either(set, value, -1)
		})
	}
	orZero := func(names string, f func(*job.Usage) string) jobField {
		return table.Of(names, 0, func(i jobInfo) string { return f(cmp.Or(usageOf(i), &job.Usage{})) })
	}
	return jobFields{
		ofUsage("cpu_used", 10, func(u *job.Usage) string { return cpu(u.CPUMillis) }),
		ofEnd("ru_utime", 12, func(e *job.End) string { return cpu(e.Usage.CPUMillis - e.Usage.SystemMillis) }),
		ofEnd("ru_stime", 12, func(e *job.End) string { return cpu(e.Usage.SystemMillis) }),
		table.Of("idle_factor", 11, func(i jobInfo) string {
			return ifSet(usageOf(i), func(u *job.Usage) string {
				return fmt.Sprintf("%.2f", float64(u.CPUMillis)/float64(max(i.Job.RunTime(now()).Milliseconds(), 1)))
			})
		}),
		memory("mem", func(u *job.Usage) int64 { return u.MemoryKiB }),
		memory("max_mem", func(u *job.Usage) int64 { return u.PeakKiB }),
		memory("avg_mem", func(u *job.Usage) int64 { return u.MeanKiB }),
		memory("swap", func(u *job.Usage) int64 { return u.SwapKiB }),
		ofUsage("nthreads", 10, func(u *job.Usage) string { return either(u.Threads == 0, "", strconv.Itoa(u.Threads)) }),
		ofUsage("energy", 15, func(u *job.Usage) string { return known(u.Joules(), " J") }),
		ofUsage("pids", 20, func(u *job.Usage) string { return joined(u.PIDs, ",") }),
		orZero(".cpu_used", func(u *job.Usage) string {
			n := u.CPUMillis
			return fmt.Sprintf("%03d:%02d:%02d.%02d", n/3600000, n/60000%60, n/1000%60, n/10%100)
		}),
		orZero(".mem", func(u *job.Usage) string { return fmt.Sprint(cmp.Or(u.MemoryKiB, u.PeakKiB) / 1024) }),
		orZero(".swap", func(u *job.Usage) string { return fmt.Sprint(u.SwapKiB / 1024) }),
		limit("memlimit", job.MemoryLimit), limit("swaplimit", job.SwapLimit), limit("filelimit", job.FileLimit),
		limit("corelimit", job.CoreLimit), limit("stacklimit", job.StackLimit),
		ofSpec("processlimit", 12, func(s *job.Spec) string {
			return either(s.Limits[job.ProcessLimit] == 0, "", fmt.Sprint(s.Limits[job.ProcessLimit]))
		}),
	}
}
