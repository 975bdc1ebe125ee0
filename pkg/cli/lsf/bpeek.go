package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

type bpeek struct {
	filter api.Filter
	follow bool
	shown  [2]counter // of stdout and stderr
}

// counter passes a job's output on, and remembers how much.
type counter struct{ bytes int64 }

func (n *counter) Write(data []byte) (int, error) {
	n.bytes += int64(len(data))
	return os.Stdout.Write(data)
}

func (b *bpeek) options() []option.Option {
	return append(filterOptions(&b.filter, "J q m"), option.Flag("f", &b.follow, "go on until the job ends"))
}

func (*bpeek) moreHelp() string { return "With no ID it shows your newest job that has not ended." }

func (b *bpeek) run(c *console, operands []string) (err error) {
	if b.filter.Targets, err = parseTargets(operands); err != nil {
		return err
	}
	list, err := c.jobs(api.JobQuery{Filter: b.filter, History: len(operands) > 0})
	switch {
	case err != nil:
		return err
	case len(list.Missing) > 0:
		return errors.New(notFound(list.Missing[0]))
	case len(list.Jobs) == 0:
		return &api.Error{Message: "No matching job found"}
	case len(operands) > 0 && (len(list.Jobs) > 1 || list.Jobs[0].Job.Count() > 1):
		return errors.New(`bpeek shows one job; name one, or an array's element as "12[3]"`)
	}
	j := slices.MaxFunc(list.Jobs, func(a, b api.JobInfo) int { return a.Job.Key().Compare(b.Job.Key()) }).Job
	switch {
	case j.Spec.Extras().Terminal != "":
		return &api.Error{Message: fmt.Sprintf("Job <%v> : Cannot bpeek an interactive job.", j.Key())}
	case j.End != nil && j.Start == nil:
		return &api.Error{Message: fmt.Sprintf("Job <%v> : Already finished.", j.Key())}
	case j.Allocation == nil:
		return &api.Error{Message: fmt.Sprintf("Job <%v> : Not yet started.", j.Key())}
	}
	return b.show(c, j)
}

func (b *bpeek) show(c *console, j *job.Job) error {
	apart := j.Spec.Stderr.Path != "" && j.Spec.Stderr.Path != j.Spec.Stdout.Path
	err := b.copyNew(c, j.Key(), 0, "<< output from stdout >>\n")
	if err == nil && b.follow && j.End == nil {
		err = b.copyUntilEnd(c, j.Key())
	}
	if err == nil && apart {
		err = b.copyNew(c, j.Key(), 1, "\n<< output from stderr >>\n")
	}
	return err
}

func (b *bpeek) copyUntilEnd(c *console, key job.Key) error {
	ended := make(chan error, 1)
	c.cluster.OnWait = nil
	waiter, cluster := *c, *c.cluster
	waiter.cluster = &cluster
	go func() {
		_, err := await(&waiter, fmt.Sprintf("ended(%v)", key))
		ended <- err
	}()
	for {
		select {
		case err := <-ended:
			return cmp.Or(b.copyNew(c, key, 0, ""), err)
		case <-time.After(250 * time.Millisecond):
			if err := b.copyNew(c, key, 0, ""); err != nil && !notRunning(err) {
				return err
			}
		}
	}
}

func (b *bpeek) copyNew(c *console, key job.Key, which int, title string) error {
	shown := &b.shown[which]
	conn, err := c.cluster.Attach(c.ctx, api.Attachment{Purpose: api.ToPeek, Job: key, Peek: &api.Peek{Stderr: which == 1, From: shown.bytes}})
	if err != nil {
		return err
	}
	fmt.Print(title)
	if _, ended := newRelay(shown, shown).serve(conn); !ended {
		return errors.New("the connection to the job's host broke; run bpeek again")
	}
	return nil
}
