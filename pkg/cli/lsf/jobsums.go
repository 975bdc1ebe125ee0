package lsf

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// writeArrays is bjobs -A.
func writeArrays(c *console, l *listing, arrays []api.JobInfo) {
	const row = "%-8v %-10s  %-7s %5v %4v %4v %4v %4v %5v %5v %5v\n"
	if !l.noHeader {
		c.printf(row, "JOBID", "ARRAY_SPEC", "OWNER", "NJOBS", "PEND", "DONE", "RUN", "EXIT", "SSUSP", "USUSP", "PSUSP")
	}
	for _, a := range arrays {
		name, t := []rune(printable(a.Job.Spec.FullName())), a.Tally
		if !l.wide {
			name = name[:min(len(name), 8)]
		}
		c.printf(row, a.Job.ID, string(name), printable(a.Job.Spec.User), t.Total, t.Pending, t.Done, t.Running, t.Exited, t.SystemSuspended, t.UserSuspended, t.Held)
	}
}

// sumStates is bjobs -sum.
func sumStates(c *console, list api.JobList) {
	slots := map[job.Status]int{}
	for r := range list.Records() {
		slots[r.Status] += r.Job.Count() * r.Job.Tasks()
	}
	const row = "%-10v %-10v %-10v %-10v %-10v %v\n"
	c.printf(row, "RUN", "SSUSP", "USUSP", "UNKNOWN", "PEND", "FWD_PEND")
	c.printf(row, slots[job.Running], slots[job.SystemSuspended], slots[job.UserSuspended], slots[job.Unknown], slots[job.Pending]+slots[job.Held], 0)
}

// sumReasons is bjobs -psum. A job counts once, under its first reason.
func sumReasons(c *console, list api.JobList) {
	jobs, total := map[string]int{}, 0
	for r := range list.Records() {
		if len(r.Reasons) > 0 {
			jobs[r.Reasons[0]] += r.Job.Count()
			total += r.Job.Count()
		}
	}
	c.printf("Pending reason summary: %s\nSummarizing %d pending jobs:\n\n", c.style().longTime(now()), total)
	for _, reason := range slices.SortedFunc(maps.Keys(jobs), func(a, b string) int { return cmp.Or(jobs[b]-jobs[a], strings.Compare(a, b)) }) {
		c.printf("  %s: %d job%s\n", printable(reason), jobs[reason], either(jobs[reason] == 1, "", "s"))
	}
}
