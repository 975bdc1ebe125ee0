package lsf

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// arraysForm is bjobs -A.
func arraysForm(c *console, l *listing) jobsForm {
	const row = "%-8v %-10s  %-7s %5v %4v %4v %4v %4v %5v %5v %5v\n"
	return jobsForm{begin: func(int) {
		if !l.noHeader {
			c.printf(row, "JOBID", "ARRAY_SPEC", "OWNER", "NJOBS", "PEND", "DONE", "RUN", "EXIT", "SSUSP", "USUSP", "PSUSP")
		}
	}, part: func(part api.JobList) {
		for _, a := range part.Jobs {
			name, t := []rune(printable(a.Job.Spec.FullName())), a.Tally
			if !l.wide {
				name = name[:min(len(name), 8)]
			}
			c.printf(row, a.Job.ID, string(name), printable(a.Job.Spec.User), t.Total, t.Pending, t.Done, t.Running, t.Exited, t.SystemSuspended, t.UserSuspended, t.Held)
		}
	}}
}

// stateSums is bjobs -sum.
func stateSums(c *console) jobsForm {
	slots := map[job.Status]int{}
	return jobsForm{part: func(part api.JobList) {
		for _, sum := range part.Sums {
			slots[sum.Status] += sum.Slots
		}
	}, end: func() {
		const row = "%-10v %-10v %-10v %-10v %-10v %v\n"
		c.printf(row, "RUN", "SSUSP", "USUSP", "UNKNOWN", "PEND", "FWD_PEND")
		c.printf(row, slots[job.Running], slots[job.SystemSuspended], slots[job.UserSuspended], slots[job.Unknown], slots[job.Pending]+slots[job.Held], 0)
	}}
}

// reasonSums is bjobs -psum. A job counts once, under its first reason.
func reasonSums(c *console) jobsForm {
	jobs, total := map[string]int{}, 0
	return jobsForm{part: func(part api.JobList) {
		for _, sum := range part.Sums {
			if sum.Reason != "" {
				jobs[sum.Reason] += sum.Jobs
				total += sum.Jobs
			}
		}
	}, end: func() {
		c.printf("Pending reason summary: %s\nSummarizing %d pending jobs:\n\n", c.style().longTime(now()), total)
		for _, reason := range slices.SortedFunc(maps.Keys(jobs), func(a, b string) int { return cmp.Or(jobs[b]-jobs[a], strings.Compare(a, b)) }) {
			c.printf("  %s: %d job%s\n", printable(reason), jobs[reason], either(jobs[reason] == 1, "", "s"))
		}
	}}
}
