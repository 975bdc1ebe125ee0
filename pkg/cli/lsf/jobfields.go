package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

type (
	jobInfo   = *api.JobInfo
	jobField  = table.Field[jobInfo]
	jobFields = table.Registry[jobInfo]
)

// unrecorded is LSF's fields that have no value in Basalt. Scripts ask for them among others.
const unrecorded = "service_class,sla rsvid charged_saap resize_notification_command,resize_cmd host_file ependtime ipendtime plimit " +
	"effective_plimit plimit_remain exception_status,except_stat hrusage cpu_peak network_req forward_cluster,fwd_cluster forward_time,fwd_time"

func (s style) jobFields() jobFields {
	fields := slices.Concat(identityFields(), commandFields(), s.placeFields(), s.timeFields(), s.usageFields(), requestFields(), fileFields())
	for names := range strings.FieldsSeq(unrecorded) {
		fields = append(fields, table.Of(strings.ReplaceAll(names, ",", " "), 15, always[jobInfo]("")))
	}
	return fields
}

func ofSpec(names string, width int, f func(*job.Spec) string) jobField {
	return table.Of(names, width, func(i jobInfo) string { return f(i.Job.Spec) })
}

func ofOption(names string, width int, option string) jobField {
	return ofSpec(names, width, func(s *job.Spec) string { return s.Written(option) })
}

// dispatched is false while a job's GPUs are being prepared, since it is still pending.
func dispatched(i jobInfo) bool { return i.Job.Allocation != nil && i.Status != job.Pending }

func ofPlaced(names string, width int, f func(*job.Job) string) jobField {
	return table.Of(names, width, func(i jobInfo) string {
		if !dispatched(i) {
			return ""
		}
		return f(i.Job)
	})
}

func ofStart(names string, width int, f func(*job.Start) string) jobField {
	return table.Of(names, width, func(i jobInfo) string { return ifSet(i.Job.Start, f) })
}

func ofEnd(names string, width int, f func(*job.End) string) jobField {
	return table.Of(names, width, func(i jobInfo) string { return ifSet(i.Job.End, f) })
}

func identityFields() jobFields {
	return jobFields{
		table.Of("jobid id", 7, func(i jobInfo) string { return strconv.FormatUint(uint64(i.Job.ID), 10) }),
		table.Of("jobindex", 8, func(i jobInfo) string { return strconv.Itoa(i.Job.Index) }),
		table.Of("stat", 5, func(i jobInfo) string { return string(i.Status) }),
		ofSpec("user", 7, func(s *job.Spec) string { return s.User }),
		ofSpec("user_group ugroup", 15, func(s *job.Spec) string { return s.UserGroup }),
		ofSpec("queue", 10, func(s *job.Spec) string { return s.Queue }),
		table.Of("job_name name", 10, func(i jobInfo) string { return i.Job.Name() }),
		ofSpec("job_description description", 17, func(s *job.Spec) string { return s.Description }),
		ofSpec("proj_name proj project", 11, func(s *job.Spec) string { return s.Project }),
		ofSpec("application app", 13, func(s *job.Spec) string { return s.App }),
		ofSpec("job_group group", 10, func(s *job.Spec) string { return s.Group }),
		ofSpec("job_priority priority", 12, func(s *job.Spec) string { return strconv.Itoa(s.Priority) }),
		ofOption("esub", 20, "a"),
		table.Of("kill_reason", 50, func(i jobInfo) string { return ifSet(i.Job.Kill, func(k *job.Kill) string { return k.Comment }) }),
		ofOption("dependency", 15, "w"),
		table.Of("pend_reason", 11, reasons(false)),
		table.Of("suspend_reason", 50, reasons(true)),
		table.Of("pendstate", 9, func(i jobInfo) string {
			return either(!i.Job.Queued(), "NOTPEND", either(i.Job.Waiting(), "EPEND", "IPEND"))
		}),
	}
}

// reasons returns why a job is suspended, or else why it is pending.
func reasons(ofStarted bool) func(jobInfo) string {
	return func(i jobInfo) string {
		return either(dispatched(i) == ofStarted, strings.Join(append(slices.Clip(i.Reasons), ""), ";"), "")
	}
}

func commandFields() jobFields {
	return jobFields{
		ofSpec("command cmd", 15, func(s *job.Spec) string { return s.Command }),
		ofOption("pre_exec_command pre_cmd", 16, "E"),
		ofOption("post_exec_command post_cmd", 17, "Ep"),
		ofEnd("exit_code", 10, func(e *job.End) string { return either(e.Code >= 0 && !e.Succeeded(), strconv.Itoa(e.Code), "") }),
		ofEnd("exit_reason", 50, func(e *job.End) string { return string(e.Reason) }),
		ofSpec("interactive", 11, func(s *job.Spec) string { return yesNo(s.Extras().Terminal != "") }),
	}
}

func (s style) placeFields() jobFields {
	hosts := func(j *job.Job) string { return strings.Join(s.hosts(j.Allocation), ":") }
	slots := func(j *job.Job) string { return strconv.Itoa(j.Tasks()) }
	return jobFields{
		ofSpec("from_host", 11, func(s *job.Spec) string { return s.FromHost }),
		ofPlaced("first_host", 11, func(j *job.Job) string { return j.Allocation.Shares[0].Host }),
		ofPlaced("exec_host", 11, hosts),
		table.Of(".exec_host", 0, func(i jobInfo) string { // the others follow on lines of their own
			if !dispatched(i) {
				return table.Blank
			}
			return s.hosts(i.Job.Allocation)[0]
		}),
		ofPlaced("nexec_host", 10, func(j *job.Job) string { return strconv.Itoa(len(j.Allocation.Shares)) }),
		ofOption("ask_hosts", 30, "m"),
		ofPlaced("alloc_slot", 20, hosts),
		ofPlaced("nalloc_slot", 10, slots),
		ofPlaced("slots", 5, slots),
		ofSpec("exclusive", 5, func(s *job.Spec) string { return yesNo(s.Exclusive) }),
		ofSpec("nreq_slot", 10, func(s *job.Spec) string { return strconv.Itoa(s.Tasks) }),
		ofSpec("min_req_proc", 12, func(s *job.Spec) string { return strconv.Itoa(s.Tasks) }),
		ofSpec("max_req_proc", 12, func(s *job.Spec) string { return strconv.Itoa(max(s.Tasks, s.MaxTasks)) }),
	}
}

func requestFields() jobFields {
	ofRequirements := func(names string, width int, f func(jobInfo) string) jobField {
		return table.Of(names, width, func(i jobInfo) string {
			return ifSet(i.Requirements, func(*api.Requirements) string { return f(i) })
		})
	}
	ofGPU := func(names string, width int, f func(*resreq.GPU, *job.Job) string) jobField {
		return table.Of(names, width, func(i jobInfo) string {
			return ifSet(wantedGPU(i.Job), func(g *resreq.GPU) string { return f(g, i.Job) })
		})
	}
	return jobFields{
		ofRequirements("combined_resreq cresreq", 20, func(i jobInfo) string { return i.Requirements.Combined + " " }),
		ofRequirements("effective_resreq eresreq", 17, func(i jobInfo) string { return either(dispatched(i), i.Requirements.Effective+" ", "") }),
		ofGPU("gpu_num gnum", 10, func(g *resreq.GPU, j *job.Job) string {
			if j.Allocation == nil {
				return strconv.Itoa(wantedDevices(g, j))
			}
			count := 0
			for _, share := range j.Allocation.Shares {
				for _, grant := range share.Grants {
					count += grant.Count
				}
			}
			return strconv.Itoa(count)
		}),
		ofGPU("gpu_mode gmode", 20, func(g *resreq.GPU, _ *job.Job) string { return string(cmp.Or(g.Mode, resreq.Shared)) }),
		ofGPU("j_exclusive j_excl", 15, func(g *resreq.GPU, _ *job.Job) string { return yesNo(!g.Shares()) }),
		ofPlaced("gpu_alloc galloc", 30, gpuAllocation),
	}
}

// wantedDevices counts over as many hosts as a pending job is known to need.
func wantedDevices(g *resreq.GPU, j *job.Job) int {
	span := j.Spec.Needs.Alternatives()[0].Parts[0].Span
	hosts := max(j.Spec.WholeHosts, span.Hosts, 1)
	if span.Tile > 0 {
		hosts = (j.Tasks() + span.Tile - 1) / span.Tile
	}
	return g.Devices(j.Tasks()) * either(g.PerTask, 1, hosts)
}

func wantedGPU(j *job.Job) *resreq.GPU {
	if j.Allocation == nil {
		return j.Spec.Needs.Alternatives()[0].FirstGPU()
	}
	for _, share := range j.Allocation.Shares {
		if share.GPU != nil {
			return share.GPU
		}
	}
	return nil
}

// gpuAllocation repeats the devices for each task, as LSF does.
func gpuAllocation(j *job.Job) string {
	var hosts []string
	for _, share := range j.Allocation.Shares {
		var items []string
		for _, use := range share.Uses() {
			item := strconv.Itoa(use.Grant.Index)
			if at := use.Grant.Place; at != nil {
				item += fmt.Sprintf(":%d/%d", at.Slices, use.Grant.CI)
			}
			items = append(items, item)
		}
		if items != nil {
			hosts = append(hosts, share.Host+":"+strings.Join(items, ","))
		}
	}
	return strings.Join(hosts, ";")
}

func fileFields() jobFields {
	return jobFields{
		ofSpec("input_file", 10, func(s *job.Spec) string { return s.Extras().Stdin }),
		table.Of("output_file", 11, func(i jobInfo) string {
			stdout, _ := i.Job.Outputs()
			return cmp.Or(stdout.Path, keptOutput(i.Job))
		}),
		table.Of("error_file", 10, func(i jobInfo) string {
			_, stderr := i.Job.Outputs()
			return stderr.Path
		}),
		ofSpec("output_dir", 10, func(s *job.Spec) string { return s.Extras().OutDir }),
		ofSpec("sub_cwd", 10, func(s *job.Spec) string { return s.Dir }),
		ofStart("exec_home", 10, func(s *job.Start) string { return s.Home }),
		ofStart("exec_cwd", 10, func(s *job.Start) string { return s.Dir }),
	}
}

// keptOutput returns where the output of a job without -o is.
func keptOutput(j *job.Job) string {
	if j.Start == nil || j.Spec.Stdout.For(j.Key(), "").Path != "" {
		return ""
	}
	return j.Start.Stdout
}
