package lsf

import (
	"context"
	"errors"
	"fmt"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

type bwait struct {
	condition string
	timeout   time.Duration
}

func (b *bwait) options() []option.Option {
	return []option.Option{
		option.Text("w", "condition", &b.condition, `as for bsub -w, such as "ended(12)"`),
		{Name: "t", Value: "minutes", Help: "give up after so long", Set: func(value string) (err error) {
			b.timeout, err = job.ParseMinutes(value)
			return err
		}},
	}
}

func (*bwait) moreHelp() string {
	return "The exit code is 0 once the condition holds, 1 after the timeout, and 2 if it never can."
}

func (b *bwait) run(c *console, operands []string) error {
	if err := noOperands(c, operands); err != nil {
		return err
	} else if b.condition == "" {
		return errors.New(`no condition is given; write such as bwait -w "ended(12)"`)
	}
	if b.timeout > 0 {
		var cancel func()
		c.ctx, cancel = context.WithTimeout(c.ctx, b.timeout)
		defer cancel()
	}
	switch verdict, err := await(c, b.condition); {
	case err != nil && c.ctx.Err() != nil:
		c.notef("%s: Wait timed out", b.condition)
		return exitCode(1)
	case verdict == job.Never:
		c.notef("%s: Wait condition is never satisfied", b.condition)
		return exitCode(2)
	default:
		return err
	}
}

// await outlasts any outage, since jobs do.
func await(c *console, condition string) (job.Verdict, error) {
	cluster, err := c.connect()
	if err != nil {
		return job.Unmet, err
	}
	cluster.OnWait = nil // the answer is meant to be slow
	for {
		awaited, err := call(c, api.Await, condition)
		if err == nil && awaited.Verdict != job.Unmet || err != nil && (!isOutage(err) || c.ctx.Err() != nil) {
			return awaited.Verdict, err
		}
	}
}

// awaitJob returns a job's records once a condition on it holds.
func awaitJob(c *console, id job.ID, condition string) ([]api.JobInfo, error) {
	for {
		if _, err := await(c, fmt.Sprintf("%s(%d)", condition, id)); err != nil {
			return nil, err
		}
		list, err := c.jobs(api.JobQuery{Filter: api.Filter{Targets: []job.Target{{ID: id}}}, History: true})
		if err == nil && len(list.Jobs) == 0 {
			err = errors.New(notFound(job.Target{ID: id}))
		}
		if !isOutage(err) || c.ctx.Err() != nil {
			return list.Jobs, err
		}
	}
}

func announceHost(c *console, j *job.Job) {
	if j.Allocation != nil {
		c.notef("<<Starting on %s>>", j.Allocation.Shares[0].Host)
	}
}

// awaitEnd is bsub -K. An array exits with the highest code of its elements.
func awaitEnd(c *console, id job.ID) error {
	if c.notef("<<Waiting for dispatch ...>>"); c.enabled("LSB_SUBK_SHOW_EXEC_HOST", false) {
		started, err := awaitJob(c, id, "started")
		if err != nil {
			return err
		}
		announceHost(c, started[0].Job)
	}
	records, err := awaitJob(c, id, "ended")
	if err != nil {
		return err
	}
	var worst exitCode
	for _, record := range records {
		end := record.Job.End
		if end == nil { // it has just been requeued
			return awaitEnd(c, id)
		}
		if end.Code == job.NoCode && len(records) == 1 {
			c.notef("%s.", end.Reason)
		}
		if !end.Succeeded() {
			worst = max(worst, codeOf(end.Code, string(end.Reason)))
		}
	}
	c.notef("<<Job is finished>>")
	return worst
}

// codeOf gives 126 for a job that has no code, or was killed and hid it.
func codeOf(code int, reason string) exitCode {
	if code <= 0 && reason != "" {
		return 126
	}
	return exitCode(code)
}
