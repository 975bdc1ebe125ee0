package torque

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

const (
	plainHeader = `Job ID                    Name             User            Time Use S Queue
------------------------- ---------------- --------------- -------- - -----
`
	wideHeader = `
%s: 
                                                                                  Req'd       Req'd       Elap
Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   Memory      Time    S   Time
----------------------- ----------- -------- ---------------- ------ ----- ------ --------- --------- - ---------
`
	queuesHeader = `
server: %s

Queue            Memory CPU Time Walltime Node  Run Que Lm  State
---------------- ------ -------- -------- ----  --- --- --  -----
`
	sumsHeader = `Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt
----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---
`
)

func (q *qstat) isWide() bool { return q.wide || q.nodes || q.running || q.idle || q.users != nil }

// show writes nothing if there is no job, as Torque does.
func (q *qstat) show(entries []entry) {
	switch {
	case len(entries) == 0, q.full:
	case q.isWide():
		q.Printf(wideHeader, q.server)
	default:
		q.Printf(plainHeader)
	}
	for _, e := range entries {
		_, _ = q.Out().Write(q.text[e.from:e.to]) // the last Flush reports a failure
	}
}

func (q *qstat) writef(format string, args ...any) { q.text = fmt.Appendf(q.text, format, args...) }

// write adds a line to the text, in the form that was asked for.
func (q *qstat) write(l line) {
	switch {
	case q.full:
		q.writeFull(l)
	case q.isWide():
		q.writeWide(l)
	default:
		used := "0"
		if l.Job.Allocation != nil && !l.whole {
			used = clock(l.usage().CPUMillis)
		}
		q.writef("%-25s %-16.16s %-15.15s %8s %s %-15s\n", q.id(l), text.Printable(l.name()), l.Job.Spec.User, used, l.state(), l.Job.Spec.Queue)
	}
}

func (q *qstat) writeWide(l line) {
	j, session, elapsed := l.Job, "-- ", "-- "
	if j.Start != nil && !l.whole {
		if elapsed = clock(j.RunTime(q.now).Milliseconds()); j.Start.PID != 0 {
			session = fmt.Sprint(j.Start.PID)
		}
	}
	q.writef("%-23.23s %-11.11s %-8.8s %-16.16s %6s %5d %6d %9s %9s %s %9s", q.id(l), j.Spec.User, j.Spec.Queue, text.Printable(l.name()), session,
		j.HostCount(), j.Tasks(), limit(j.Spec.Limits, job.MemoryLimit), limit(j.Spec.Limits, job.RunLimit), l.state(), elapsed)
	if q.nodes && !q.oneLine {
		q.writef("\n")
	}
	if q.nodes {
		q.writef("   %s", cmp.Or(l.hosts(), " -- "))
	}
	q.writef("\n")
}

// writeFull never folds a line.
func (q *qstat) writeFull(l line) {
	j, spec := l.Job, l.Job.Spec
	say := func(name string, value any) {
		if shown := fmt.Sprint(value); shown != "" && shown != "--" {
			q.writef("    %s = %s\n", name, text.Printable(shown))
		}
	}
	when := func(name string, at job.Time) { say(name, at.Local().Format(time.ANSIC)) }
	q.writef("Job Id: %s\n", q.id(l))
	say("Job_Name", l.name())
	say("Job_Owner", spec.User+"@"+spec.FromHost)
	ran := j.Allocation != nil && !l.whole
	if ran {
		say("resources_used.cput", clock(l.usage().CPUMillis))
		say("resources_used.mem", fmt.Sprint(l.usage().PeakKiB, "kb"))
		say("resources_used.walltime", clock(j.RunTime(q.now).Milliseconds()))
	}
	say("job_state", l.state())
	say("queue", spec.Queue)
	say("server", q.server)
	say("Account_Name", spec.Project)
	when("ctime", j.SubmittedAt)
	say("depend", spec.Written("w"))
	if stdout, stderr := j.Outputs(); stdout.Path != "" && !l.whole {
		say("Error_Path", spec.FromHost+":"+cmp.Or(stderr.Path, stdout.Path))
		say("Output_Path", spec.FromHost+":"+stdout.Path)
	}
	when("qtime", j.SubmittedAt)
	nodes := j.HostCount()
	request := fmt.Sprintf("%d:ppn=%d", nodes, compat.DivideUp(j.Tasks(), nodes))
	if g := compat.GPUs(j); g != nil {
		request += fmt.Sprint(":gpus=", g.Devices(compat.DivideUp(j.Tasks(), nodes)))
	}
	say("Resource_List.mem", limit(spec.Limits, job.MemoryLimit))
	say("Resource_List.nodect", nodes)
	say("Resource_List.nodes", request)
	say("Resource_List.walltime", limit(spec.Limits, job.RunLimit))
	say("comment", strings.Join(l.Reasons, "; "))
	if l.whole {
		say("job_array_request", spec.Array.Indices.Shifted(-spec.Dialect().Shift))
	}
	if ran {
		say("exec_host", l.hosts())
		when("start_time", j.Allocation.At)
	}
	if end := j.End; end != nil && !l.whole {
		say("comment", end.Reason)
		say("exit_status", exitStatus(end))
		when("comp_time", end.At)
	}
	q.writef("\n")
}

// exitStatus is 256 and the signal for a job that one ended. A job that was killed never has 0.
func exitStatus(end *job.End) int {
	const byTerm = 256 + 15
	switch {
	case end.Signal != 0:
		return 256 + end.Signal
	case end.Code == 0 && !end.Succeeded():
		return byTerm
	}
	return end.Code
}

// count leaves out the jobs that wait unless the held ones are shown apart, since they may be very many.
func (q *qstat) count(queue string) (map[job.Status]int, error) {
	query := api.JobQuery{Filter: api.Filter{User: api.AllUsers, Queue: queue}, Detail: api.Summed}
	if query.Statuses = []job.Status{job.Running, job.UserSuspended, job.SystemSuspended}; !q.queues {
		query.Statuses = append(query.Statuses, job.Held)
	}
	counts := map[job.Status]int{}
	return counts, q.EachJobs(query, func(part api.JobList) error {
		for _, sum := range part.Sums {
			counts[sum.Status] += sum.Jobs
		}
		return nil
	})
}

func (q *qstat) showQueues(names []string) error {
	if q.full {
		return compat.Failure{Code: badUsage, Cause: errors.New("-f has no equivalent for queues; bqueues -l shows all about them")}
	}
	queues, err := lsf.Call(q.Door, api.Queues, api.QueueQuery{Names: names})
	if err != nil {
		return err
	}
	if q.queues {
		q.Printf(queuesHeader, q.server)
	} else {
		q.Printf(sumsHeader)
	}
	word := func(yes bool, pair string) string { return strings.Fields(pair)[map[bool]int{false: 1}[yes]] }
	var allRunning, allWaiting int
	for _, queue := range queues {
		counts, err := q.count(queue.Conf.Name)
		if err != nil {
			return err
		}
		waiting, most, starts := queue.PendingJobs, queue.Conf.Profile.Maxima, !queue.Inactive && !queue.OutsideWindow
		running := counts[job.Running] + counts[job.UserSuspended] + counts[job.SystemSuspended] + counts[job.Unknown]
		if allRunning, allWaiting = allRunning+running, allWaiting+waiting; q.queues {
			q.Printf("%-16s %6s %8s %8s   --  %3d %3d --   %s %s\n", queue.Conf.Name, limit(most, job.MemoryLimit), limit(most, job.CPULimit), limit(most, job.RunLimit),
				running, waiting, word(!queue.Closed, "E D"), word(starts, "R S"))
		} else {
			q.Printf("%-16s %5d %6d %5s %5s %5d %5d %5d %5d %5d %5d E %5d\n", queue.Conf.Name, 0, running+waiting, word(!queue.Closed, "yes no"), word(starts, "yes no"),
				waiting-counts[job.Held], running, counts[job.Held], 0, 0, 0, 0)
		}
	}
	if q.queues {
		q.Printf("%46s----- -----\n%46[1]s%5d %5d\n", "", allRunning, allWaiting)
	}
	return nil
}
