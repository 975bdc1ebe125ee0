// Package admit turns bsub's options into a job's spec: it parses them, merges
// them with the application's and the queue's, and checks them against limits.
// It is pure, and serves bsub, bmod and bswitch alike.
package admit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

// Refusal says why a job is not taken.
type Refusal struct {
	Message string
	Advice  string     // the way out, where Message is LSF's own sentence
	Option  job.Option // the one at fault, if one is
}

func (r *Refusal) Error() string { return r.Message }

func refuse(message, advice string) *Refusal { return &Refusal{Message: message, Advice: advice} }

// Context is what a spec depends on besides its options.
type Context struct {
	State  *state.State
	Now    job.Time
	Owner  conf.Person
	Excuse bool // an administrator acts, so the owner's groups are not known and not checked
	// Past returns how each job or element that a query finds in history last ended, by key. The warning is for a history with gaps.
	Past func(PastQuery) (records []*job.Job, warning string, err error)
	// Sight says how much the caller may see of another user's job. If it is nil, they see all.
	Sight func(*job.Spec) conf.Sight
	// Before is the job that is being changed, if one is.
	Before *job.Job
}

// PastQuery asks history for the job with an ID, or else for the owner's with a name.
type PastQuery struct {
	ID        job.ID
	Name      string   // * matches any text
	EndedFrom job.Time // with Name
}

// Result is a job that may be submitted.
type Result struct {
	Spec     *job.Spec
	Held     bool
	Warnings []string
}

// draft is a spec while its options are being read.
type draft struct {
	Context
	Result
	config *conf.Config
	setup  job.Setup
	level  resreq.Level
	queues []string
	rerun  *bool
	orphan bool
	search *search // while -w is being read
}

// The bounds of a job's options.
const (
	MaxText    = 4094      // a name, a path or a comment
	MaxLine    = 120 << 10 // the kernel passes at most 128 KiB in one argument
	maxOptions = 256
)

// Resolve fills in a spec of which only the facts that come with no option are set, and its Options.
func Resolve(c Context, base job.Spec) (Result, error) {
	if len(base.Options) > maxOptions {
		return Result{}, tooManyOptions(len(base.Options))
	}
	base.App = c.State.Config.Params.DefaultApp
	d, err := resolve(c, base)
	if err != nil {
		return Result{}, err
	}
	return d.Result, nil
}

func tooManyOptions(count int) error {
	return fmt.Errorf("there are %d options, and the limit is %d; join or drop some", count, maxOptions)
}

// resolve is Resolve for a spec whose App is set too.
func resolve(c Context, base job.Spec) (*draft, error) {
	d := &draft{Context: c, Result: Result{Spec: &base}, config: c.State.Config}
	base.Project = d.config.Params.DefaultProject
	base.Priority = d.config.Params.MaxPriority / 2
	if base.UnixGroups = d.config.Named(c.Owner.Groups); c.Excuse && c.Before != nil {
		base.UnixGroups = c.Before.Spec.UnixGroups
	}
	for i, o := range base.Options {
		if (o.Name == "w" || o.Name == "m") && slices.ContainsFunc(base.Options[:i], func(other job.Option) bool { return other.Name == o.Name }) {
			return nil, blame(o, errors.New("it is given twice; join them")) // bsub sends only the last, and each may take long to read
		}
		if err := d.set(o); err != nil {
			return nil, blame(o, err)
		}
	}
	if err := d.checkTogether(); err != nil {
		return nil, err
	}
	queues := d.queues
	if len(queues) == 0 {
		queues = d.config.Params.DefaultQueues
	}
	var refused error
	for _, name := range queues {
		if d.config.Queue(name) == nil {
			return nil, d.blame("q", refuse(name+": No such queue", "bqueues lists the queues."))
		}
	}
	for i, name := range queues {
		if slices.Contains(queues[:i], name) {
			continue
		}
		attempt := *d
		if i < len(queues)-1 {
			attempt.Spec = new(base)
		}
		if refused = attempt.enter(d.config.Queue(name)); refused == nil {
			return &attempt, nil
		}
	}
	return nil, refused
}

// blame ties an error to an option. LSF's own sentences stay as they are.
func blame(o job.Option, err error) error {
	refusal, own := errors.AsType[*Refusal](err)
	if !own {
		refusal = &Refusal{Message: fmt.Sprintf("-%s %q: %v", o.Name, text.Shorten(o.Value), err)}
	}
	refusal.Option = o
	return refusal
}

// blame finds the option by its name.
func (d *draft) blame(name string, refusal *Refusal) error {
	for _, o := range d.Spec.Options {
		if o.Name == name {
			refusal.Option = o
		}
	}
	return refusal
}

func (d *draft) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(slices.Clip(d.Warnings), warning)
	}
}

// checkTogether refuses options that exclude each other.
func (d *draft) checkTogether() error {
	spec := d.Spec
	switch {
	case spec.Deadline != 0 && spec.Begin >= spec.Deadline:
		return d.blame("t", refuse("Start time is later than termination time", "Give -t a time after that of -b."))
	case spec.Deadline != 0 && spec.Deadline <= d.Now && (d.Before == nil || d.Before.Spec.Deadline != spec.Deadline):
		return d.blame("t", refuse("Bad time specification", "The time of -t has passed; give a later one."))
	case d.orphan && spec.Depend == nil:
		return d.blame("ti", refuse("-ti goes with -w; add a dependency, or leave it out", ""))
	case d.setup.Terminal != "" && spec.Array != nil:
		return refuse("An interactive job cannot be an array; leave out -I, or the indices", "")
	case spec.WholeHosts > 0 && spec.Tasks > 0 && spec.Tasks < spec.WholeHosts:
		return d.blame("n", refuse("-n asks for fewer tasks than -nnodes for hosts; leave -n out", ""))
	}
	if err := checkPairs(spec); err != nil {
		return d.blame("w", err)
	}
	if d.orphan {
		spec.Depend.KillIfNever = true
	}
	if (d.setup.WarnSignal == 0) != (d.setup.WarnBefore == 0) {
		d.warn("Without both -wa and -wt, no signal comes ahead of the run limit, unless the queue or application gives the other")
	}
	if mail := &d.setup.Mail; (mail.AtStart || mail.AtEnd || mail.IfFailed) && d.config.Policy.MailProgram == "" {
		d.warn("No mail is sent, since lsf.conf names no LSB_MAILPROG")
	}
	return nil
}

// Summarize returns the start of a script on one line, to stand for its command.
func Summarize(script []byte) string {
	const most = 512
	var lines []string
	for line := range strings.Lines(string(script[:min(len(script), most)])) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, ";")
}
