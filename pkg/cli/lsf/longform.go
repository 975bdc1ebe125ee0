package lsf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// longForm writes one job as the -l forms do.
type longForm struct {
	*console
	api.JobInfo
	fold bool
}

func (f longForm) linef(format string, args ...any) {
	line := printable(fmt.Sprintf(format, args...))
	if f.fold {
		line = table.Wrap(line)
	}
	f.printf("%s\n", line)
}

func (f longForm) eventf(at job.Time, format string, args ...any) {
	f.linef(at.Local().Format("Mon Jan _2 15:04:05: ")+format, args...)
}

// clause is one item of a long line, or nothing if it has no value.
func clause(label, value string) string { return either(value == "", "", ", "+label+" <"+value+">") }

func (f longForm) bjobs(withGPUs bool) {
	j, spec := f.Job, f.Job.Spec
	f.printf("\n")
	f.linef("Job <%d>%s, User <%s>, Project <default>, Status <%s>, Queue <%s>, Command <%s>",
		j.ID, clause("Job Name", spec.Name), spec.User, f.Status, spec.Queue, spec.Command)
	f.eventf(j.SubmittedAt, "Submitted from host <%s>%s;", spec.FromHost, f.submission())
	if len(f.Reasons) > 0 {
		f.printf(" PENDING REASONS:\n")
	}
	for _, reason := range f.Reasons {
		f.linef(" %s;", reason)
	}
	if dispatched(&f.JobInfo) {
		f.eventf(j.Allocation.At, "Started %s%s;", f.allocation(), ifSet(j.Start, func(s *job.Start) string {
			return clause("Execution Home", s.Home) + clause("Execution CWD", s.Dir) + clause("Output Kept In", s.KeptOutput)
		}))
	}
	if f.Status == job.Unknown {
		f.eventf(now(), "Unknown; unable to reach the execution host;")
	}
	f.ending(".")
	f.printf("\n SCHEDULING PARAMETERS:\n%s", indented(noThresholds))
	f.externalMessage()
	f.details("RESOURCE", f.Requirement+" ")
	if spec.Needs.GPU != nil {
		f.details("GPU", spec.Needs.GPU.String())
		if withGPUs && dispatched(&f.JobInfo) {
			f.printf("\n ")
			f.gpuAllocation()
		}
	}
}

const noThresholds = `          r15s   r1m  r15m   ut      pg    io   ls    it    tmp    swp    mem
loadSched   -     -     -     -       -     -    -     -     -      -      -
loadStop    -     -     -     -       -     -    -     -     -      -      -
`

func indented(lines string) string {
	return " " + strings.TrimSuffix(strings.ReplaceAll(lines, "\n", "\n "), " ")
}

func (f longForm) submission() string {
	spec := f.Job.Spec
	s := clause("CWD", spec.Dir) +
		clause(either(spec.Stdout.Overwrite, "Output File (overwrite)", "Output File"), spec.Stdout.Path) +
		clause(either(spec.Stderr.Overwrite, "Error File (overwrite)", "Error File"), spec.Stderr.Path) +
		either(spec.Tasks == 1, "", fmt.Sprintf(", %d Task(s)", spec.Tasks)) + clause("Requested Resources", spec.ResReq)
	return s + either(spec.GPUReq == "-", ", Requested GPU", clause("Requested GPU", spec.GPUReq))
}

func (f longForm) allocation() string {
	return fmt.Sprintf("%d Task(s) on Host(s) <%s>, Allocated %[1]d Slot(s) on Host(s) <%[2]s>", f.Job.Spec.Tasks, slotList(f.Job))
}

// ending writes how the job ended. The commands differ in their full stop.
func (f longForm) ending(stop string) {
	if kill := f.Job.Kill; kill != nil {
		f.eventf(kill.At, "Signal <KILL> requested by user or administrator <%s>;", kill.By)
	}
	end := f.Job.End
	if end == nil {
		return
	}
	cpu := fmt.Sprintf("The CPU time used is %.1f seconds%s", float64(end.CPUMillis)/1000, stop)
	switch {
	case f.Status == job.Done:
		f.eventf(end.At, "Done successfully. %s", cpu)
		return
	case end.Code == job.NoCode:
		f.eventf(end.At, "Exited%s", stop)
	default:
		f.eventf(end.At, "Exited with exit code %d. %s", end.Code, cpu)
	}
	f.eventf(end.At, "Completed <exit>%s%s", either(end.Reason == "", "", "; "+string(end.Reason)), stop)
}

func (f longForm) details(kind, requirement string) {
	f.printf("\n %s REQUIREMENT DETAILS:\n", kind)
	f.linef(" Combined: %s", requirement)
	f.linef(" Effective: %s", either(dispatched(&f.JobInfo), requirement, "-"))
}

// gpuMessage is where scripts read a job's whole GPUs. It is empty for other jobs.
func (f longForm) gpuMessage() string {
	if !dispatched(&f.JobInfo) || f.Job.Spec.Needs.GPU == nil || !f.Job.Spec.Needs.GPU.MIG.Whole() {
		return ""
	}
	var ids []string
	for _, grant := range f.Job.Allocation.Grants {
		ids = append(ids, strconv.Itoa(grant.Index))
	}
	return f.Job.Allocation.Host + ":gpus=" + strings.Join(ids, ",") + ";"
}

func (f longForm) externalMessage() {
	if message := f.gpuMessage(); message != "" {
		const row = " %-6s %-10s %-14s %-35s %s\n"
		f.printf("\n EXTERNAL MESSAGES:\n"+row, "MSG_ID", "FROM", "POST_TIME", "MESSAGE", "ATTACHMENT")
		f.printf(row, "0", printable(f.Job.Spec.User), shortTime(f.Job.Allocation.At), message, "    N")
	}
}

func (f longForm) gpuAllocation() {
	const row = " %-16.15s %-4s %-7s %-20s %-20s %-12.12s %-7s %-6s %-7s %-6s %s\n"
	f.printf("GPU_ALLOCATION:\n"+row, "HOST", "TASK", "GPU_ID", "GI_PLACEMENT/SIZE", "CI_PLACEMENT/SIZE",
		"MODEL", "MTOTAL", "FACTOR", "MRSV", "SOCKET", "NVLINK/XGMI")
	name := f.Job.Allocation.Host
	for _, use := range f.Job.DeviceUses() {
		gi, ci, g := "-", "-", f.GPUs[use.GrantIndex]
		if at := use.Grant.Place; at != nil {
			gi = fmt.Sprintf("%d/%d", at.Start, at.Slices)
			ci = fmt.Sprintf("%d/%d", use.Device.Compute.Start, use.Grant.CI)
		}
		f.printf(row, name, strconv.Itoa(use.Task), strconv.Itoa(use.Grant.Index), gi, ci, dashed(printable(g.Model)), host.FormatMiB(g.MemoryMiB),
			dashed(printable(g.Capability)), host.FormatMiB(f.Job.Spec.Needs.GPU.MemoryMiB), dashed(known(g.NUMANode, "")), f.links(use.GrantIndex))
		name = ""
	}
	if start := f.Job.Start; start != nil {
		f.printf("\n CUDA_VISIBLE_DEVICES:\n")
		for _, device := range start.Devices {
			f.printf(" %s\n", printable(device.Visible))
		}
	}
}

func (f longForm) links(grant int) string {
	var indices []int
	for _, g := range f.Job.Allocation.Grants {
		indices = append(indices, g.Index)
	}
	return linkFlags(f.Job.Allocation.Grants[grant].Index, f.GPUs[grant].Links, slices.Compact(indices))
}

// linkFlags says of each GPU whether NVLink joins it to own.
func linkFlags(own int, linked, all []int) string {
	var flags []string
	for _, index := range all {
		flags = append(flags, either(index == own, "-", either(slices.Contains(linked, index), "Y", "N")))
	}
	return strings.Join(flags, "/")
}

func dashed(value string) string { return either(value == "", "-", value) }
