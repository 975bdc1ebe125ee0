package lsf

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

// controller is a command that acts on jobs.
type controller struct {
	api.JobControl
	doing string
	own   []option.Option
}

func newController(verb job.Verb, doing string) *controller {
	k := &controller{doing: doing}
	k.Action.Verb = verb
	k.own = filterOptions(&k.Selection.Filter, "J u q m app g")
	return k
}

func (k *controller) options() []option.Option { return k.own }

func (*controller) moreHelp() string { return selectionHelp }

func (k *controller) run(c *console, operands []string) error {
	if err := selectJobs(c, &k.Selection, operands); err != nil {
		return err
	}
	outcomes, err := call(c, api.Control, k.JobControl)
	return cmp.Or(err, showOutcomes(c, outcomes, func(key job.Key) string { return fmt.Sprintf("Job <%v> %s", key, k.doing) }, ""))
}

func newBstop() action   { return newController(job.Stop, "is being stopped") }
func newBresume() action { return newController(job.Resume, "is being resumed") }

type brequeue struct{ *controller }

func newBrequeue() action {
	k := newController(job.Requeue, "is being requeued ")
	only := &k.Selection.Only
	k.own = append(k.own,
		statusOption("r", only, "jobs that have started, which is the default", started()...),
		statusOption("d", only, "jobs that are DONE", job.Done),
		statusOption("e", only, "jobs that are EXIT", job.Exited),
		statusOption("a", only, "all of those", append(started(), job.Done, job.Exited)...),
		option.Flag("H", &k.Action.Hold, "hold them until bresume"))
	return brequeue{k}
}

func started() []job.Status { return []job.Status{job.Running, job.UserSuspended, job.SystemSuspended} }

// run never runs a finished job again unless that is asked for.
func (b brequeue) run(c *console, operands []string) error {
	if err := selectJobs(c, new(b.Selection), operands); err != nil {
		return err
	} else if len(b.Selection.Only) == 0 {
		b.Selection.Only = started()
	}
	return b.controller.run(c, operands)
}

// mover is btop or bbot.
type mover struct{ *controller }

func newBtop() action {
	return mover{&controller{JobControl: api.JobControl{Action: job.Action{Verb: job.Top}}}}
}
func newBbot() action {
	return mover{&controller{JobControl: api.JobControl{Action: job.Action{Verb: job.Bottom}}}}
}

func (mover) moreHelp() string {
	return "An administrator moves it among all the jobs of its queue and priority."
}

func (m mover) run(c *console, operands []string) (err error) {
	if m.Action.Position = 1; len(operands) == 2 {
		m.Action.Position, err = strconv.Atoi(operands[1])
	}
	if err != nil || m.Action.Position < 1 || len(operands) == 0 || len(operands) > 2 || operands[0] == "0" {
		return fmt.Errorf("%q: want a job ID, and perhaps a position from 1", strings.Join(operands, " "))
	}
	m.doing = fmt.Sprintf("has been moved to position %d from %s.", m.Action.Position, m.Action.Verb)
	return m.controller.run(c, operands[:1])
}
