package lsf

import (
	"fmt"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
)

// longForm writes one job as the -l forms of bjobs, bhist and bacct do.
type longForm struct {
	*console
	*api.JobInfo
	style style
	fold  bool
}

var separator = strings.Repeat("-", 78) + "\n"

// longForms returns a function that writes each part of one listing.
func longForms(c *console, fold bool, write func(longForm)) func(api.JobList) {
	before, s := "", c.style()
	return func(part api.JobList) {
		for info := range part.Elements() {
			c.printf("%s\n", before)
			write(longForm{c, info, s, fold})
			before = separator
		}
	}
}

func (f longForm) linef(format string, args ...any) {
	line := printable(fmt.Sprintf(format, args...))
	if f.fold {
		line = table.Wrap(line, either(f.style.year, 26, 21))
	}
	f.printf("%s\n", line)
}

func (f longForm) eventf(at job.Time, format string, args ...any) {
	f.linef(f.style.longTime(at)+": "+format, args...)
}

// clause is one item of a long line, or nothing if it has no value.
func clause(label, value string) string { return either(value == "", "", ", "+label+" <"+value+">") }

// title writes the first line. bhist's has no status and queue, since those change.
func (f longForm) title(current bool) {
	j, spec := f.Job, f.Job.Spec
	f.linef("Job <%v>%s, User <%s>, Project <%s>%s%s%s%s%s, Command <%s>%s", j.Key(), clause("Job Name", either(spec.Name == "", "", j.Name())),
		spec.User, spec.Project, clause("Application", spec.App)+clause("User Group", spec.UserGroup)+clause("Job Group", spec.Group),
		clause("Mail", spec.Extras().Mail.To), either(current, clause("Status", string(f.Status))+clause("Queue", spec.Queue), ""),
		map[job.Terminal]string{job.Pipes: ", Interactive mode", job.Pty: ", Interactive pseudo-terminal mode"}[spec.Extras().Terminal],
		clause("Job Priority", spec.Written("sp")), spec.Command, clause("Job Description", spec.Description))
}

func (f longForm) submission() string {
	spec, setup := f.Job.Spec, f.Job.Spec.Extras()
	output := func(label string, o job.Output) string {
		return clause(label+either(o.Overwrite, " (overwrite)", ""), o.Path)
	}
	tasks := either(spec.Tasks == 1, "", fmt.Sprintf(", %d Task(s)", spec.Tasks))
	if spec.MaxTasks > 0 {
		tasks = fmt.Sprintf(", %d-%d Task(s)", spec.Tasks, spec.MaxTasks)
	}
	return clause("CWD", spec.Dir) + clause("Specified CWD", setup.Cwd) + clause("Output Directory", setup.OutDir) + clause("Input File", setup.Stdin) +
		output("Output File", spec.Stdout) + output("Error File", spec.Stderr) +
		either(spec.Exclusive, ", Exclusive Execution", "") + either(spec.Rerunnable, ", Re-runnable", "") + tasks +
		clause("Requested Hosts", spec.Written("nnodes")) + clause("Requested Resources", spec.Written("R")) +
		clause("Dependency Condition", spec.Written("w")) + clause("Login Shell", setup.LoginShell) +
		clause("Specified Hosts", strings.Join(strings.Fields(spec.Written("m")), ">, <")) +
		clause("Specified Start Time", f.style.longTime(spec.Begin)) + clause("Specified Termination Time", f.style.longTime(spec.Deadline)) +
		clause("Pre-execute Command", spec.Written("E")) + clause("Post-execute Command", spec.Written("Ep")) +
		either(spec.Written("gpu") == "-", ", Requested GPU", clause("Requested GPU", spec.Written("gpu")))
}

func (f longForm) allocation() string {
	return fmt.Sprintf("%d Task(s) on Host(s) <%s>, Allocated %[1]d Slot(s) on Host(s) <%[2]s>", f.Job.Tasks(), strings.Join(f.style.hosts(f.Job.Allocation), "> <"))
}

// limitBlock writes names over values, as bjobs and bqueues do.
func limitBlock(limits job.Limits) string {
	var names, values string
	for _, kind := range job.LimitOptions() {
		if value, set := limits[kind.Limit]; set {
			width := max(len(kind.Limit), len(kind.Limit.Format(value)))
			names, values = names+fmt.Sprintf(" %-*s", width, kind.Limit), values+fmt.Sprintf(" %*s", width, kind.Limit.Format(value))
		}
	}
	return either(names == "", "", strings.TrimRight(names, " ")+"\n"+values+"\n")
}

func (f longForm) limits() {
	if block := limitBlock(f.Job.Spec.Limits); block != "" {
		f.printf("\n%s", block)
	}
}

// measured shows a dash for memory that was never read, as a very short job's is not.
func measured(kib int64) string { return either(kib == 0, "-", bytesOf(kib)) }

func (f longForm) memoryUsage(indent string) {
	if u := usageOf(f.JobInfo); u != nil {
		f.printf("\n%sMEMORY USAGE:\n%[1]sMAX MEM: %s;  AVG MEM: %s\n", indent, measured(u.PeakKiB), measured(u.MeanKiB))
	}
}

func (f longForm) bjobs(withGPUs bool) {
	j := f.Job
	f.title(true)
	f.eventf(j.SubmittedAt, "Submitted from host <%s>%s;", j.Spec.FromHost, f.submission())
	f.limits()
	if p := f.Plan; p != nil {
		f.eventf(now(), "%s %s%s, %s;", either(p.Reserved, "Reserved", "Expected to start on"), p.Where,
			clause("After Jobs", joined(p.Blockers[:min(len(p.Blockers), 32)], " ")),
			either(p.Start == 0, "Planned Start <unknown>", "Planned Start <"+f.style.longTime(p.Start)+">"))
	}
	f.reasons("PENDING", !dispatched(f.JobInfo))
	if dispatched(f.JobInfo) {
		f.eventf(j.Allocation.At, "Started %s%s;", f.allocation(), ifSet(j.Start, func(s *job.Start) string {
			return clause("Execution Home", s.Home) + clause("Execution CWD", s.Dir) + clause("Output Kept In", keptOutput(j))
		}))
	}
	if u := f.Usage; u != nil {
		f.eventf(now(), "Resource usage collected.")
		f.printf("%21sThe CPU time used is %d seconds.\n%21[1]sMEM: %[3]s;  SWAP: %s;  NTHREAD: %d\n", "", u.CPUMillis/1000, bytesOf(u.MemoryKiB), bytesOf(u.SwapKiB), u.Threads)
		f.linef("%21sPIDs: %s", "", joined(u.PIDs, " "))
	}
	f.reasons("SUSPENDING", dispatched(f.JobInfo))
	if f.ending("."); withGPUs {
		f.gpuUsage()
	}
	f.memoryUsage(" ")
	f.printf("\n SCHEDULING PARAMETERS:\n%s", indented(noThresholds))
	f.externalMessages()
	f.details("RESOURCE", f.Requirements.Combined+" ", f.Requirements.Effective+" ")
	if f.Requirements.GPU != "" {
		f.details("GPU", f.Requirements.GPU, f.Requirements.GPU)
	}
	if withGPUs {
		f.gpuAllocation("\n ")
	}
}

func (f longForm) reasons(kind string, apply bool) {
	for i := 0; apply && i < len(f.Reasons); i++ {
		f.printf("%s", either(i == 0, " "+kind+" REASONS:\n", ""))
		f.linef(" %s;", f.Reasons[i])
	}
}

const noThresholds = `          r15s   r1m  r15m   ut      pg    io   ls    it    tmp    swp    mem
loadSched   -     -     -     -       -     -    -     -     -      -      -
loadStop    -     -     -     -       -     -    -     -     -      -      -
`

func indented(lines string) string {
	return " " + strings.TrimSuffix(strings.ReplaceAll(lines, "\n", "\n "), " ")
}

// ending writes how the job ended. The commands differ in their full stop.
func (f longForm) ending(stop string) {
	if kill := f.Job.Kill; kill != nil {
		f.eventf(kill.At, "Signal <%s> requested by user or administrator <%s>%s;", either(kill.Requeue, "REQUEUE", "KILL"), kill.By, clause("Reason", kill.Comment))
	}
	if f.Status == job.Unknown {
		f.eventf(now(), "Unknown; unable to reach the execution host;")
	}
	end := f.Job.End
	if end == nil {
		return
	}
	cpu := fmt.Sprintf("The CPU time used is %.1f seconds%s", float64(end.Usage.CPUMillis)/1000, stop)
	switch {
	case end.Succeeded():
		f.eventf(end.At, "Done successfully. %s", cpu)
	case end.Code == job.NoCode:
		f.eventf(end.At, "Exited%s", stop)
	default:
		f.eventf(end.At, "Exited with exit code %d. %s", end.Code, cpu)
	}
	if !end.Succeeded() {
		f.completed(stop)
	}
	if end.PostExecFailed {
		f.eventf(end.At, "Post job process failed%s", stop)
	}
}

func (f longForm) completed(stop string) {
	end := f.Job.End
	f.eventf(end.At, "Completed <%s>%s%s", either(end.Succeeded(), "done", "exit"), either(end.Reason == "", "", "; "+string(end.Reason)), stop)
}

func (f longForm) details(kind, combined, effective string) {
	f.printf("\n %s REQUIREMENT DETAILS:\n", kind)
	f.linef(" Combined: %s", combined)
	f.linef(" Effective: %s", either(dispatched(f.JobInfo), effective, "-"))
}

func (f longForm) externalMessages() {
	var messages []job.Event
	if message := f.gpuMessage(); message != "" {
		messages = append(messages, job.Event{At: f.Job.Allocation.At, Text: message})
	}
	if f.Job.Message != nil {
		messages = append(messages, *f.Job.Message)
	}
	const row = " %-6v %-10s %-14s %-35s %s\n"
	for i, m := range messages {
		if i == 0 {
			f.printf("\n EXTERNAL MESSAGES:\n"+row, "MSG_ID", "FROM", "POST_TIME", "MESSAGE", "ATTACHMENT")
		}
		f.printf(row, i, printable(f.Job.Spec.User), f.style.shortTime(m.At), printable(m.Text), "    N")
	}
}
