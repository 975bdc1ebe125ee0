package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

type bacct struct {
	query                      api.JobQuery
	long, unfolded, brief, gpu bool
}

func (b *bacct) options() []option.Option {
	return slices.Concat([]option.Option{
		statusOption("d", &b.query.Statuses, "only jobs that are DONE", job.Done),
		statusOption("e", &b.query.Statuses, "only jobs that are EXIT", job.Exited),
		option.Flag("l", &b.long, "each run too"),
		option.Flag("UF", &b.unfolded, "as -l, with no line folded"),
		option.Flag("b", &b.brief, "a line for each run too"),
		option.Flag("gpu", &b.gpu, "add the GPU-hours and slice-hours of each user and project, and with -l the devices"),
		option.Flag("w", new(bool), "for LSF's scripts; no value is ever cut"),
	}, periodOptions(&b.query.Filter), filterOptions(&b.query.Filter, everyFilter))
}

func (*bacct) moreHelp() string {
	return `Each run of a job that was requeued counts by itself. -u, -q, -m and -P take several names, as in -u "ann bo".`
}

func (b *bacct) run(c *console, operands []string) (err error) {
	if err := narrow(&b.query.Filter, operands); err != nil {
		return err
	}
	var accounts api.Accounts
	if b.long = b.long || b.unfolded; b.long || b.brief {
		accounts, err = b.writeRuns(c)
	} else if accounts, err = call(c, api.Account, b.query); err == nil {
		c.warn(accounts.Warning)
		b.begin(c, accounts.Missing)
	}
	if err != nil {
		return err
	} else if accounts.Done+accounts.Exited == 0 {
		return &api.Error{Message: "No matching job found"}
	}
	c.printf("%s", either(b.long || b.brief, separator, ""))
	if writeSummary(c, accounts); b.gpu {
		writeCharges(c, accounts.Charges)
	}
	return nil
}

func (b *bacct) begin(c *console, missing []job.Target) {
	sayNotFound(c, missing)
	b.writeFilters(c)
}

// writeRuns is -l and -b, which sum up what they show.
func (b *bacct) writeRuns(c *console) (accounts api.Accounts, err error) {
	b.query.History, b.query.EveryRun, b.query.Detail = true, true, either(b.long, api.Long, api.Whole)
	write, first := either(b.long, longForms(c, !b.unfolded, b.describe), briefRuns(c)), true
	err = c.eachJobs(b.query, func(part api.JobList) error {
		if first {
			b.begin(c, part.Missing)
		} else {
			sayNotFound(c, part.Missing)
		}
		for _, record := range part.Jobs {
			accounts.Add(record.Job)
		}
		write(part)
		first = false
		return nil
	})
	return accounts, err
}

func (b *bacct) writeFilters(c *console) {
	f, s := b.query.Filter, c.style()
	line := func(format string, args ...any) { c.printf("  - %s.\n", printable(fmt.Sprintf(format, args...))) }
	which := func(kind, name string) string {
		return either(name == "" || name == api.AllUsers, "all "+kind, kind+" "+name)
	}
	c.printf("\nAccounting information about jobs that are:\n")
	line("submitted by %s", either(f.User == "" && len(f.Targets) == 0, "you", which("users", f.User)))
	line("accounted on %s", which("projects", f.Project))
	line("%s", either(len(b.query.Statuses) != 1, "completed normally or exited", either(slices.Contains(b.query.Statuses, job.Done), "completed normally", "exited")))
	line("executed on %s", which("hosts", f.Host))
	line("submitted to %s", which("queues", f.Queue))
	line("accounted on all service classes")
	for i, p := range []api.Period{f.Ended, f.Submitted, f.Started} {
		if p != (api.Period{}) {
			line("%s between %s and %s", []string{"completed", "submitted", "dispatched"}[i], cmp.Or(s.longTime(p.From), "the beginning"), cmp.Or(s.longTime(p.Before), "now"))
		}
	}
	c.printf("%s", separator)
}

func (b *bacct) describe(f longForm) {
	j := f.Job
	f.title(true)
	if f.submitted(); j.Allocation != nil {
		f.eventf(j.Allocation.At, "%s;", f.dispatch())
	}
	f.eventf(j.End.At, "%s.", completion(j.End))
	if b.gpu {
		f.gpuUsage()
		f.gpuAllocation("\n")
	}
	var a api.Accounts
	a.Add(j)
	f.printf("\nAccounting information about this job:\n     CPU_T     WAIT     TURNAROUND   STATUS     HOG_FACTOR    MEM    SWAP\n")
	f.printf("%10.2f %8.0f %14.0f %8s %14.4f %6s %7s\n", a.CPU.Total, a.Wait.Total, a.Turnaround.Total, either(a.Done > 0, "done", "exit"),
		a.Hog.Total, host.FormatMiB((j.End.Usage.PeakKiB+1023)/1024), host.FormatMiB(j.End.Usage.SwapKiB/1024))
}

func briefRuns(c *console) func(api.JobList) {
	cpu := ofEnd(".cpu_t", 0, func(e *job.End) string { return fmt.Sprintf("%.1f", float64(e.Usage.CPUMillis)/1000) })
	return jobRows(c, "", append(c.style().jobFields(), cpu).Fixed("jobid:7 user:8 queue:10 submit_time:12 .cpu_t:-9 pend_time=WAIT:-8 stat:5 exec_host:11 job_name"))
}

func writeSummary(c *console, a api.Accounts) {
	jobs := float64(a.Done + a.Exited)
	c.printf("\nSUMMARY:      ( time unit: second )\n")
	c.printf(" Total number of done jobs: %7d      Total number of exited jobs: %5d\n", a.Done, a.Exited)
	c.printf(" Total CPU time consumed: %9.1f      Average CPU time consumed: %7.1f\n", a.CPU.Total, a.CPU.Total/jobs)
	c.printf(" Maximum CPU time of a job: %7.1f      Minimum CPU time of a job: %7.1f\n", a.CPU.Most, a.CPU.Least)
	c.printf(" Total wait time in queues: %7.1f\n Average wait time in queue: %6.1f\n", a.Wait.Total, a.Wait.Total/jobs)
	c.printf(" Maximum wait time in queue: %6.1f      Minimum wait time in queue: %6.1f\n", a.Wait.Most, a.Wait.Least)
	c.printf(" Average turnaround time: %9.0f (seconds/job)\n", a.Turnaround.Total/jobs)
	c.printf(" Maximum turnaround time: %9.0f      Minimum turnaround time: %9.0f\n", a.Turnaround.Most, a.Turnaround.Least)
	c.printf(" Average hog factor of a job: %5.2f ( cpu time / turnaround time )\n", a.Hog.Total/jobs)
	c.printf(" Maximum hog factor of a job: %5.2f      Minimum hog factor of a job: %5.2f\n", a.Hog.Most, a.Hog.Least)
	c.printf(" Average expansion factor of a job: %5.2f ( turnaround time / run time )\n", a.Expansion.Total/jobs)
	c.printf(" Maximum expansion factor of a job: %5.2f\n Minimum expansion factor of a job: %5.2f\n", a.Expansion.Most, a.Expansion.Least)
	c.printf(" Total Run time consumed: %9.0f      Average Run time consumed: %7.0f\n", a.Run.Total, a.Run.Total/jobs)
	c.printf(" Maximum Run time of a job: %7.0f      Minimum Run time of a job: %7.0f\n", a.Run.Most, a.Run.Least)
	hours := max(a.Last.Sub(a.First), time.Second).Hours()
	c.printf(" Total throughput: %14.2f (jobs/hour)  during %6.2f hours\n", jobs/hours, hours)
	c.printf(" Beginning time: %18s      Ending time: %21s\n", c.style().shortTime(a.First), c.style().shortTime(a.Last))
}

func writeCharges(c *console, charges []api.Charge) {
	c.printf("\n%-12s %-15s %8s %12s %12s %12s\n", "USER", "PROJECT", "RUNS", "SLOT_HOURS", "GPU_HOURS", "SLICE_HOURS")
	for _, charge := range charges {
		c.printf("%-12s %-15s %8d %12.4f %12.4f %12.4f\n", printable(charge.User), printable(charge.Project), charge.Jobs, charge.SlotHours, charge.GPUHours, charge.SliceHours)
	}
}
