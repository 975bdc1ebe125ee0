package lsf

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
)

var printable = text.Printable

// jobFields returns the fields of bjobs. In its fixed tables a pending job's host is blank.
func jobFields(fixed bool) table.Registry[*api.JobInfo] {
	type info = *api.JobInfo
	spec := func(f func(*job.Spec) string) func(info) string {
		return func(i info) string { return f(i.Job.Spec) }
	}
	return table.Registry[info]{
		table.Of("jobid id", 7, func(i info) string { return strconv.FormatUint(uint64(i.Job.ID), 10) }),
		table.Of("jobindex", 8, always[info]("0")),
		table.Of("stat", 5, func(i info) string { return string(i.Status) }),
		table.Of("user", 7, spec(func(s *job.Spec) string { return s.User })),
		table.Of("queue", 10, spec(func(s *job.Spec) string { return s.Queue })),
		table.Of("job_name name", 10, func(i info) string { return i.Job.Name() }),
		table.Of("proj_name proj project", 11, always[info]("default")),
		table.Of("command cmd", 15, spec(func(s *job.Spec) string { return s.Command })),
		table.Of("pend_reason", 11, func(i info) string { return strings.Join(append(i.Reasons, ""), ";") }),
		table.Of("exit_code", 10, ended(func(e *job.End) string { return either(e.Code > 0, strconv.Itoa(e.Code), "") })),
		table.Of("exit_reason", 50, ended(func(e *job.End) string { return string(e.Reason) })),
		table.Of("from_host", 11, spec(func(s *job.Spec) string { return s.FromHost })),
		table.Of("first_host", 11, placed(func(j *job.Job) string { return j.Allocation.Host })),
		table.Of("exec_host", 11, func(i info) string {
			if hosts := placed(slotList)(i); hosts != "" || !fixed {
				return hosts
			}
			return table.Blank
		}),
		table.Of("nexec_host", 10, placed(always[*job.Job]("1"))),
		table.Of("alloc_slot", 20, placed(slotList)),
		table.Of("nalloc_slot", 10, placed(func(j *job.Job) string { return strconv.Itoa(j.Spec.Tasks) })),
		table.Of("slots", 5, placed(func(j *job.Job) string { return strconv.Itoa(j.Spec.Tasks) })),
		table.Of("nreq_slot", 10, spec(func(s *job.Spec) string { return strconv.Itoa(s.Tasks) })),
		table.Of("submit_time", 15, func(i info) string { return shortTime(i.Job.SubmittedAt) }),
		table.Of("start_time", 15, placed(func(j *job.Job) string { return shortTime(j.Allocation.At) })),
		table.Of("finish_time", 16, ended(func(e *job.End) string { return shortTime(e.At) })),
		table.Of("pend_time", 12, func(i info) string { return fmt.Sprint(seconds(i.Job.PendTime(now()))) }),
		table.Of("run_time", 15, func(i info) string { return fmt.Sprint(seconds(i.Job.RunTime(now())), " second(s)") }),
		table.Of("cpu_used", 10, ended(func(e *job.End) string { return fmt.Sprintf("%.1f second(s)", float64(e.CPUMillis)/1000) })),
		table.Of("combined_resreq cresreq", 20, func(i info) string { return i.Requirement + " " }),
		table.Of("effective_resreq eresreq", 17, func(i info) string { return either(dispatched(i), i.Requirement+" ", "") }),
		table.Of("output_file", 11, func(i info) string { return outputFile(i.Job) }),
		table.Of("error_file", 10, func(i info) string { return i.Job.Spec.Stderr.For(i.Job.ID, ".err").Path }),
		table.Of("sub_cwd", 10, spec(func(s *job.Spec) string { return s.Dir })),
		table.Of("exec_home", 10, started(func(s *job.Start) string { return s.Home })),
		table.Of("exec_cwd", 10, started(func(s *job.Start) string { return s.Dir })),
		table.Of("gpu_num gnum", 10, wantsGPU(func(g *resreq.GPU, s *job.Spec) string { return strconv.Itoa(g.Devices(s.Tasks)) })),
		table.Of("gpu_mode gmode", 20, wantsGPU(func(g *resreq.GPU, _ *job.Spec) string {
			return either(g.Mode == "", string(resreq.Shared), string(g.Mode))
		})),
		table.Of("j_exclusive j_excl", 15, wantsGPU(func(g *resreq.GPU, _ *job.Spec) string { return either(g.Shares(), "N", "Y") })),
		table.Of("gpu_alloc galloc", 30, placed(gpuAllocation)),
	}
}

// dispatched is false while a job's GPUs are being prepared, since it is still pending.
func dispatched(i *api.JobInfo) bool { return i.Job.Allocation != nil && i.Status != job.Pending }

func placed(f func(*job.Job) string) func(*api.JobInfo) string {
	return func(i *api.JobInfo) string {
		if !dispatched(i) {
			return ""
		}
		return f(i.Job)
	}
}

func started(f func(*job.Start) string) func(*api.JobInfo) string {
	return func(i *api.JobInfo) string { return ifSet(i.Job.Start, f) }
}

func ended(f func(*job.End) string) func(*api.JobInfo) string {
	return func(i *api.JobInfo) string { return ifSet(i.Job.End, f) }
}

func wantsGPU(f func(*resreq.GPU, *job.Spec) string) func(*api.JobInfo) string {
	return func(i *api.JobInfo) string {
		return ifSet(i.Job.Spec.Needs.GPU, func(g *resreq.GPU) string { return f(g, i.Job.Spec) })
	}
}

func ifSet[T any](part *T, f func(*T) string) string {
	if part == nil {
		return ""
	}
	return f(part)
}

func now() job.Time                 { return job.At(time.Now()) }
func seconds(d time.Duration) int64 { return int64(d / time.Second) }
func shortTime(t job.Time) string   { return t.Local().Format("Jan _2 15:04") }

func slotList(j *job.Job) string {
	return either(j.Spec.Tasks == 1, "", strconv.Itoa(j.Spec.Tasks)+"*") + j.Allocation.Host
}

func outputFile(j *job.Job) string {
	if j.Start != nil && j.Start.KeptOutput != "" {
		return j.Start.KeptOutput
	}
	return j.Spec.Stdout.For(j.ID, ".out").Path
}

// gpuAllocation repeats the devices for each task, as LSF does.
func gpuAllocation(j *job.Job) string {
	var items []string
	for _, use := range j.DeviceUses() {
		item := strconv.Itoa(use.Grant.Index)
		if at := use.Grant.Place; at != nil {
			item += fmt.Sprintf(":%d/%d", at.Slices, use.Grant.CI)
		}
		items = append(items, item)
	}
	return either(items == nil, "", j.Allocation.Host+":"+strings.Join(items, ","))
}
