package lsf

import (
	"cmp"
	"fmt"
	"slices"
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
		interactiveMode(spec),
		clause("Job Priority", spec.Written("sp")), spec.Command, clause("Job Description", spec.Description))
}

func interactiveMode(spec *job.Spec) string {
	switch terminal := spec.Extras().Terminal; {
	case terminal == "":
		return ""
	case terminal == job.Pipes:
		return ", Interactive mode"
	case slices.ContainsFunc(spec.Options, func(o job.Option) bool { return o.Name == "Is" }):
		return ", Interactive pseudo-terminal shell mode"
	}
	return ", Interactive pseudo-terminal mode"
}

func notification(mail job.Mail) string {
	switch {
	case mail.AtStart && mail.AtEnd:
		return ", Notify when job begins/ends"
	case mail.AtStart:
		return ", Notify when job begins"
	case mail.AtEnd:
		return ", Notify when job ends"
	}
	return ""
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
		output("Output File", spec.Stdout) + output("Error File", spec.Stderr) + notification(setup.Mail) +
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

func (f longForm) limits() {
	writeBlocks(f.console, "", append(timeBlocks(f.Job.Spec.Limits), sizeBlock(f.Job.Spec.Limits)...))
}

// memoryUsage is left out if the memory was never read, as a very short job's is not.
func (f longForm) memoryUsage(indent string) {
	if u := usageOf(f.JobInfo); u != nil && u.PeakKiB > 0 {
		f.printf("\n%sMEMORY USAGE:\n%[1]sMAX MEM: %s;  AVG MEM: %s\n", indent, bytesOf(u.PeakKiB), bytesOf(cmp.Or(u.MeanKiB, u.PeakKiB)))
	}
}

// usageSoFar is several lines, which -UF joins.
func (f longForm) usageSoFar(u *job.Usage) {
	const collected = "Resource usage collected."
	cpu := fmt.Sprintf("The CPU time used is %d seconds.", u.CPUMillis/1000)
	memory := []string{"MEM: " + bytesOf(u.MemoryKiB), "SWAP: " + bytesOf(u.SwapKiB), fmt.Sprint("NTHREAD: ", u.Threads)}
	var processes []string
	if start := f.Job.Start; start != nil && len(u.PIDs) > 0 {
		processes = []string{fmt.Sprint("PGID: ", start.PID), "PIDs: " + joined(u.PIDs, " ")}
	}
	if !f.fold {
		f.eventf(now(), "%s %s %s;", collected, cpu, strings.Join(append(memory, processes...), "; "))
		return
	}
	f.eventf(now(), collected)
	f.printf("%21s%s\n%21[1]s%[3]s\n", "", cpu, strings.Join(memory, ";  "))
	if processes != nil {
		f.linef("%21s%s", "", strings.Join(processes, ";  "))
	}
}

func (f longForm) bjobs(withGPUs bool) {
	j := f.Job
	f.title(true)
	f.eventf(j.SubmittedAt, "Submitted from host <%s>%s;", j.Spec.FromHost, f.submission())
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
	if f.Usage != nil {
		f.usageSoFar(f.Usage)
	}
	f.reasons("SUSPENDING", dispatched(f.JobInfo))
	for _, e := range f.interruptions() {
		f.eventf(e.At, "%s;", e.Text)
	}
	for _, e := range f.ending() {
		f.eventf(e.At, "%s.", e.Text)
	}
	if withGPUs {
		f.gpuUsage()
	}
	f.limits()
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

// interruptions says who has asked for the run to end, and whether its host is silent.
func (f longForm) interruptions() (events []job.Event) {
	switch kill := f.Job.Kill; {
	case kill == nil:
	case kill.Reason == job.TermPreempt:
		events = append(events, job.Event{At: kill.At, Text: "Signal <REQUEUE> requested for preemption"})
	default:
		request := fmt.Sprintf("Signal <%s> requested by user or administrator <%s>", either(kill.Requeue, "REQUEUE", "KILL"), kill.By)
		events = append(events, job.Event{At: kill.At, Text: request + clause("Reason", kill.Comment)})
	}
	if f.Status == job.Unknown {
		events = append(events, job.Event{At: now(), Text: "Unknown; unable to reach the execution host"})
	}
	return events
}

// ending says how the run ended, if it has. The commands differ in their full stop, so it is left out.
func (f longForm) ending() (events []job.Event) {
	end := f.Job.End
	if end == nil {
		return nil
	}
	add := func(text string) { events = append(events, job.Event{At: end.At, Text: text}) }
	cpu := fmt.Sprintf("The CPU time used is %.1f seconds", float64(end.Usage.CPUMillis)/1000)
	switch {
	case end.Succeeded():
		add("Done successfully. " + cpu)
	case end.Code == job.NoCode:
		add("Exited")
	default:
		add(fmt.Sprintf("Exited with exit code %d. %s", end.Code, cpu))
	}
	if !end.Succeeded() {
		add(completion(end))
	}
	if end.PostExecFailed {
		add("Post job process failed")
	}
	return events
}

func completion(end *job.End) string {
	return "Completed <" + either(end.Succeeded(), "done", "exit") + ">" + either(end.Reason == "", "", "; "+string(end.Reason))
}

func (f longForm) details(kind, combined, effective string) {
	f.printf("\n %s REQUIREMENT DETAILS:\n", kind)
	f.linef(" Combined: %s", combined)
	f.linef(" Effective: %s", either(dispatched(f.JobInfo), effective, "-"))
}

// messages returns a job's messages by their IDs. The one from bpost is always 0, and the one that names its GPUs comes after it.
func messages(info *api.JobInfo) (all []job.Event) {
	if info.Job.Message != nil {
		all = append(all, *info.Job.Message)
	}
	if gpus := (longForm{JobInfo: info}).gpuMessage(); gpus != "" {
		all = append(all, job.Event{At: info.Job.Allocation.At, Text: gpus})
	}
	return all
}

func (f longForm) externalMessages() {
	const row = " %-6v %-10s %-14s %-35s %s\n"
	for i, m := range messages(f.JobInfo) {
		if i == 0 {
			f.printf("\n EXTERNAL MESSAGES:\n"+row, "MSG_ID", "FROM", "POST_TIME", "MESSAGE", "ATTACHMENT")
		}
		f.printf(row, i, printable(f.Job.Spec.User), f.style.shortTime(m.At), printable(m.Text), "    N")
	}
}
