package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
)

type bhist struct {
	query                            api.JobQuery
	long, unfolded, brief, wide, gpu bool
	earlier                          map[job.Key][]jobInfo // every run that has ended, of the jobs that ran more than once
}

func (b *bhist) options() []option.Option {
	wanted := &b.query.Statuses
	return slices.Concat([]option.Option{
		statusOption("a", wanted, "every job; the default is those that have not ended", append(unfinished(), job.Done, job.Exited)...),
		statusOption("d", wanted, "jobs that have ended", job.Done, job.Exited),
		statusOption("e", wanted, "jobs that failed", job.Exited),
		statusOption("p", wanted, "pending jobs", job.Pending, job.Held),
		statusOption("r", wanted, "running jobs", job.Running),
		statusOption("s", wanted, "suspended jobs", suspended()...),
		option.Flag("l", &b.long, "each event of each job"),
		option.Flag("UF", &b.unfolded, "as -l, with no line folded"),
		option.Flag("b", &b.brief, "as -l, without the summaries"),
		option.Flag("gpu", &b.gpu, "with -l, the GPUs and MIG devices"),
		option.Flag("w", &b.wide, "cut no value short"),
		option.Text("n", "count", new(string), "for LSF's scripts; all of history is always searched"),
	}, periodOptions(&b.query.Filter), filterOptions(&b.query.Filter, everyFilter))
}

func (b *bhist) run(c *console, operands []string) error {
	q, long := &b.query, b.long || b.unfolded || b.brief
	if err := narrow(&q.Filter, operands); err != nil {
		return err
	} else if b.gpu && !long {
		return errors.New("-gpu goes with -l; add it")
	}
	if f := q.Filter; q.Statuses == nil && (f.Name != "" || cmp.Or(f.Ended, f.Submitted, f.Started) != api.Period{}) {
		q.Statuses = append(unfinished(), job.Done, job.Exited)
	}
	q.History, q.ByID, q.Detail = true, true, either(long, api.Long, api.Whole)
	write, none := either(long, longForms(c, !b.unfolded, b.describe), b.table(c)), true
	err := c.eachJobs(*q, func(part api.JobList) error {
		if none = none && part.Empty(); none {
			return nil
		}
		if long {
			if err := b.findEarlierRuns(c, part); err != nil {
				return err
			}
		}
		write(part)
		sayNotFound(c, part.Missing)
		return nil
	})
	if err == nil && none {
		return &api.Error{Message: "No matching job found"}
	}
	return err
}

// findEarlierRuns asks once for each job or array, since the master reads an array's whole history for any of its elements.
func (b *bhist) findEarlierRuns(c *console, list api.JobList) error {
	indices := map[job.ID]job.Ranges{}
	for _, info := range list.Jobs {
		j := info.Job
		if j.Run <= 1 && !j.Revived && (j.Run == 0 || !j.Queued()) {
			continue
		}
		indices[j.ID] = append(indices[j.ID], j.Indices...)
		if j.Index != 0 {
			indices[j.ID] = append(indices[j.ID], job.Range{From: j.Index, To: j.Index, Step: 1})
		}
	}
	b.earlier = map[job.Key][]jobInfo{}
	if len(indices) == 0 {
		return nil
	}
	q := api.JobQuery{History: true, EveryRun: true, Detail: api.Long}
	for _, id := range slices.Sorted(maps.Keys(indices)) {
		q.Filter.Targets = append(q.Filter.Targets, job.Target{ID: id, Indices: indices[id]})
	}
	runs, err := c.jobs(q)
	for i, run := range runs.Jobs {
		b.earlier[run.Job.Key()] = append(b.earlier[run.Job.Key()], &runs.Jobs[i])
	}
	return err
}

// isEarlier reports whether a record of history precedes the job as it was listed, which history may have by now too.
func isEarlier(record, listed *job.Job) bool {
	switch {
	case record.Run != listed.Run:
		return record.Run < listed.Run
	case listed.End != nil:
		return record.End.Noted < listed.End.Noted || record.End.Requeued && !listed.End.Requeued
	}
	return listed.Queued()
}

// timesSpent is in whole seconds. The masters do not record when a host was silent, so UNKWN is 0.
func timesSpent(j *job.Job) []any {
	s := j.SpentBy(now())
	return []any{
		seconds(s.Pending), seconds(s.Held), seconds(s.Running), seconds(s.UserSuspended), seconds(s.SystemSuspended), 0,
		seconds(s.Pending + s.Held + s.Running + s.UserSuspended + s.SystemSuspended),
	}
}

func (b *bhist) table(c *console) func(api.JobList) {
	fields := append(identityFields(), table.Of(".jobid", 0, func(i jobInfo) string { return i.Job.Key().String() }),
		table.Of(".times", 0, func(i jobInfo) string { return fmt.Sprintf("%-7d %-7d %-7d %-7d %-7d %-7d %d", timesSpent(i.Job)...) }))
	layout := fields.Fixed(".jobid:7 user:7| job_name:9| .times=PEND")
	layout.Wide, layout.HeaderEnd = b.wide, "    PSUSP   RUN     USUSP   SSUSP   UNKWN   TOTAL"
	return jobRows(c, "Summary of time in seconds spent in various states:\n", layout)
}

func (b *bhist) describe(f longForm) {
	j := f.Job
	f.title(false)
	f.submitted()
	var earlier []longForm
	for _, run := range b.earlier[j.Key()] {
		if isEarlier(run.Job, j) {
			earlier = append(earlier, longForm{f.console, run, f.style, f.fold})
		}
	}
	for _, e := range timeline(append(earlier, f), j.Events) {
		f.eventf(e.At, "%s;", e.Text)
	}
	if b.gpu {
		for _, run := range earlier {
			run.gpuAllocation(fmt.Sprintf("\nRun %d:\n", run.Job.Run))
		}
		f.gpuUsage()
		f.gpuAllocation("\n")
	}
	if b.brief {
		return
	}
	f.limits()
	f.memoryUsage("")
	by := now()
	if j.End != nil {
		by = j.End.At
	}
	const row = "  %-8v %-8v %-8v %-8v %-8v %-8v %v\n"
	f.printf("\nSummary of time in seconds spent in various states by  %s\n", f.style.longTime(by))
	f.printf(row, "PEND", "PSUSP", "RUN", "USUSP", "SSUSP", "UNKWN", "TOTAL")
	f.printf(row, timesSpent(j)...)
}

// timeline puts a job's other events among those of its runs. One in the same millisecond as a run's
// start goes before that, and one in the same as its end after it, as a requeue does.
func timeline(runs []longForm, others []job.Event) (events []job.Event) {
	takeBefore := func(at job.Time) {
		for len(others) > 0 && others[0].At < at {
			events = append(events, others[0])
			others = others[1:]
		}
	}
	for i, run := range runs {
		if end := run.Job.End; i > 0 && end != nil && !dispatched(run.JobInfo) {
			takeBefore(end.At + 1) // an orphan ends in the same millisecond as its requeue
		}
		for _, e := range run.runEvents() {
			takeBefore(e.At + 1)
			events = append(events, e)
		}
		for _, e := range append(run.interruptions(), run.ending()...) {
			takeBefore(e.At)
			events = append(events, e)
		}
	}
	return append(events, others...)
}

// runEvents says where a run was placed, and on which devices.
func (f longForm) runEvents() (events []job.Event) {
	j := f.Job
	add := func(format string, args ...any) {
		events = append(events, job.Event{At: j.Allocation.At, Text: fmt.Sprintf(format, args...)})
	}
	if !dispatched(f.JobInfo) {
		return nil
	}
	add("%s", f.dispatch())
	if message := f.gpuMessage(); message != "" {
		add(`External Message "%sEFFECTIVE GPU REQ: %s;" was posted from "%s" to message box 0`, message, f.Requirements.GPU, j.Spec.User)
	}
	if s := j.Start; s != nil && s.PID != 0 {
		add("Starting (Pid %d)", s.PID)
		add("Running with execution home <%s>, Execution CWD <%s>, Execution Pid <%d>", s.Home, s.Dir, s.PID)
	}
	return events
}

func (f longForm) submitted() {
	f.eventf(f.Job.SubmittedAt, "Submitted from host <%s>, to Queue <%s>%s;", f.Job.Spec.FromHost, f.Job.Spec.Queue, f.submission())
}

func (f longForm) dispatch() string {
	return fmt.Sprintf("Dispatched %s, Effective RES_REQ <%s >", f.allocation(), f.Requirements.Effective)
}
