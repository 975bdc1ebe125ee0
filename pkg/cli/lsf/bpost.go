package lsf

import (
	"cmp"
	"errors"
	"fmt"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

type bpost struct{ *controller }

func newBpost() action {
	b := bpost{&controller{doing: "has the message"}}
	b.Action.Verb = job.Post
	b.own = []option.Option{option.Text("d", "text", &b.Action.Text, `the message; bsub -w 'external(ID, "word")' waits for its first word`)}
	return b
}

func (bpost) moreHelp() string {
	return "A job keeps its latest message. bhist -l shows the earlier ones."
}

func (b bpost) run(c *console, operands []string) error {
	if b.Action.Text == "" {
		return errors.New(`no message is given; write bpost -d "text" job_ID`)
	}
	return b.controller.run(c, operands)
}

type bread struct{}

func (*bread) options() []option.Option {
	return []option.Option{option.Flag("w", new(bool), "for LSF's scripts; no message is ever cut")}
}

func (*bread) run(c *console, operands []string) error {
	targets, err := parseTargets(operands)
	if err != nil || len(targets) != 1 {
		return cmp.Or(err, errors.New("bread takes one job ID"))
	}
	list, err := c.jobs(api.JobQuery{Filter: api.Filter{Targets: targets}, History: true, Detail: api.Long})
	if err != nil || len(list.Jobs) == 0 {
		return cmp.Or(err, errors.New(notFound(targets[0])))
	}
	j, posted := list.Jobs[0].Job, messages(&list.Jobs[0])
	if len(posted) == 0 {
		return fmt.Errorf("Job <%v>: No message has been posted", targets[0]) //nolint:staticcheck // LSF's form
	}
	const row = "%-10v %-6s %-10s %-14s %s\n"
	c.printf(row, "JOBID", "MSG_ID", "FROM", "POST_TIME", "DESCRIPTION")
	c.printf(row, j.Key(), "0", printable(j.Spec.User), c.style().shortTime(posted[0].At), printable(posted[0].Text))
	return nil
}
