package history

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/text"
)

// terminationCodes are LSF's numbers for the reasons.
var terminationCodes = map[string]int{
	"TERM_PREEMPT": 1, "TERM_RUNLIMIT": 5, "TERM_DEADLINE": 6, "TERM_PROCESSLIMIT": 7, "TERM_FORCE_OWNER": 8, "TERM_FORCE_ADMIN": 9,
	"TERM_REQUEUE_OWNER": 10, "TERM_REQUEUE_ADMIN": 11, "TERM_CPULIMIT": 12, "TERM_OWNER": 14, "TERM_ADMIN": 15, "TERM_MEMLIMIT": 16,
	"TERM_EXTERNAL_SIGNAL": 17, "TERM_ZOMBIE": 19, "TERM_SWAP": 20, "TERM_THREADLIMIT": 21, "TERM_ORPHAN_SYSTEM": 27, "TERM_PRE_EXEC_FAIL": 28,
}

// line is a record of lsb.acct being written.
type line []byte

func (l *line) add(fields ...any) {
	for _, field := range fields {
		switch field := field.(type) {
		case string:
			*l = append(append(append(*l, '"'), strings.ReplaceAll(text.Printable(field), `"`, `""`)...), '"')
		case int:
			*l = strconv.AppendInt(*l, int64(field), 10)
		case int64:
			*l = strconv.AppendInt(*l, field, 10)
		case job.Time:
			*l = strconv.AppendInt(*l, int64(field/1000), 10)
		case float64:
			*l = strconv.AppendFloat(*l, field, 'f', 6, 64)
		case []string:
			l.add(len(field))
			for _, item := range field {
				l.add(item)
			}
			continue
		default:
			*l = fmt.Append(*l, field)
		}
		*l = append(*l, ' ')
	}
}

// finishRecord appends a JOB_FINISH record with the fields of LSF 10.1. What Basalt does not know is "", 0 or -1.
func finishRecord(to []byte, j *job.Job) []byte {
	spec, setup, end, use := j.Spec, j.Spec.Extras(), j.End, j.End.Usage
	var started job.Time
	var slots, asked []string
	if a := j.Allocation; a != nil {
		started = a.At
		for _, share := range a.Shares {
			for range share.Tasks {
				slots = append(slots, share.Host)
			}
		}
	}
	for _, choice := range spec.Hosts {
		asked = append(asked, choice.Name)
	}
	const exited, done = 32, 64
	status, wait := exited, max(end.Code, 0)<<8
	if end.Succeeded() {
		status, wait = done, 0
	} else if end.Signal != 0 {
		wait = end.Signal
	}
	command, name := spec.Command, ""
	if spec.Script != "" {
		command = "(script)" // every user can read this file
	}
	if spec.Name != "" {
		name = j.Name()
	}
	runTime := int64(j.RunTime(end.At).Seconds())

	l := line(to)
	l.add("JOB_FINISH", "10.1", end.At, int64(j.ID), int64(spec.UID), 0, j.Tasks(), j.SubmittedAt, spec.Begin, spec.Deadline, started)
	l.add(spec.User, spec.Queue, spec.Written("R"), spec.Written("w"), spec.Written("E"), spec.FromHost, spec.Dir)
	l.add(setup.Stdin, spec.Stdout.Path, spec.Stderr.Path, fmt.Sprintf("%d.%d", j.SubmittedAt/1000, j.ID), asked, slots, status, 1.0, name, command)
	l.add(float64(use.CPUMillis-use.SystemMillis)/1000, float64(use.SystemMillis)/1000, use.PeakKiB)
	for range 16 { // the rest of getrusage's
		l.add(-1)
	}
	l.add(setup.Mail.To, spec.Project, wait, max(spec.Tasks, spec.MaxTasks), setup.LoginShell, "", j.Index, use.PeakKiB, use.SwapKiB)
	l.add("", "", "", "", 0, "", terminationCodes[end.Reason.Name()], "", -1, "/"+spec.User, "", spec.App, spec.Written("Ep"))
	l.add(cmp.Or(int64(spec.Estimate.Seconds()), -1), spec.Group, spec.Written("Q"), 0, "", started, "", spec.Description)
	l.add(0, 0, 0, cmp.Or(spec.Limits[job.RunLimit]/1000, -1), use.MeanKiB, j.Effective(0), "", -1, "", -1, 0, "", 0, 0, setup.OutDir)
	l.add(runTime, spec.Dir, 0, "", 0.0, 0.0, 0.0, 0.0, 0.0, slots, -1, 0, 0, 0)
	l[len(l)-1] = '\n'
	return l
}
