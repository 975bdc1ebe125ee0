package lsf

import (
	"errors"
	"strings"

	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

type bkill struct {
	*controller
	list bool
}

func newBkill() action {
	b := &bkill{controller: newController(job.Terminate, "is being terminated")}
	b.own = append(b.own,
		option.Option{Name: "s", Value: "signal", Help: "send this signal, by name or number, in place of INT, TERM and KILL", Set: b.setSignal},
		option.Flag("r", &b.Action.Force, "end the job at once, without waiting for its hosts"),
		option.Flag("d", &b.Action.AsDone, "record the job as DONE"),
		option.Text("C", "reason", &b.Action.Text, "why; bjobs -o kill_reason shows it"),
		option.Option{Name: "stat", Value: "run|pend|susp", Help: "every job in that state", Set: b.setStatus},
		option.Flag("b", new(bool), "for LSF's scripts; jobs are always killed in bulk"),
		option.Flag("l", &b.list, "list the signals"))
	return b
}

func (b *bkill) setSignal(value string) error {
	sent, err := job.Signalling(value)
	b.Action.Verb, b.Action.Signal, b.doing = sent.Verb, sent.Signal, "is being signaled"
	return err
}

func (b *bkill) setStatus(value string) error {
	b.Selection.Only = map[string][]job.Status{"run": {job.Running}, "pend": {job.Pending}, "susp": suspended()}[strings.ToLower(value)]
	if b.Selection.Only == nil {
		return errors.New("want run, pend or susp")
	}
	return nil
}

func (b *bkill) run(c *console, operands []string) error {
	switch {
	case b.list:
		c.printf("%s\n", strings.Join(job.SignalNames(), " "))
		return nil
	case b.Action.Verb != job.Terminate && (b.Action.Force || b.Action.AsDone):
		return errors.New("-r and -d end a job, and that signal does not; leave out -s")
	case b.Selection.Only != nil && len(operands) == 0:
		operands = []string{"0"}
	}
	return b.controller.run(c, operands)
}
