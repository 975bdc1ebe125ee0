package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/job"
)

type scancel struct {
	*compat.Session
	filter
	action         job.Action
	verbose, quiet bool
}

func newScancel(s *compat.Session) compat.Action {
	return &scancel{Session: s, action: job.Action{Verb: job.Terminate}}
}

func (c *scancel) Options() []compat.Option {
	return append(c.options("t state"),
		compat.Option{Names: "s signal", Value: "signal", Help: "send this to all of the job's processes, and do not end it", Set: func(value string) (err error) {
			c.action, err = job.Signalling(value)
			return err
		}},
		compat.Flag("v verbose", &c.verbose, "also report jobs that have ended, or do not exist"),
		compat.Flag("Q quiet", &c.quiet, "do not report those, even with --signal"),
		compat.Always("f full"),
	)
}

func (c *scancel) Run(operands []string) error {
	refs, err := parseRefs(operands...)
	if err != nil {
		return err
	} else if len(refs) == 0 && (c.isEmpty() || len(operands) > 0) {
		return errors.New("No job identification provided") //nolint:staticcheck // Slurm's sentence
	}
	targets, err := c.Resolve(refs)
	if err == nil && !c.isEmpty() {
		targets, err = c.choose(targets)
	}
	if err != nil {
		return err
	}
	outcomes, err := c.Control(c.action, targets, c.statuses)
	return cmp.Or(err, complainOf(c.Session, "Kill job error on job id", refs, outcomes, c.verbose, c.action.Verb == job.Terminate || c.quiet))
}

// choose returns the unfinished jobs that pass the filter. Only root's reach to other users' unless those are named.
func (c *scancel) choose(named []job.Target) (targets []job.Target, err error) {
	c.mine = c.mine || len(named)+len(c.users) == 0 && os.Geteuid() != 0
	query, err := c.query(c.Session, named)
	if err != nil {
		return nil, err
	} else if query.ByID = true; len(c.accounts) == 0 {
		query.Detail = api.Brief
	}
	whole := len(named)+len(c.states)+len(c.nodes)+len(c.partitions) == 0
	err = c.EachJobs(query, func(part api.JobList) error {
		for info := range part.Records() {
			switch j := info.Job; {
			case !c.takes(info), whole && len(targets) > 0 && targets[len(targets)-1].ID == j.ID:
			case whole:
				targets = append(targets, job.Target{ID: j.ID})
			case j.Index > 0:
				targets = append(targets, job.TargetOf(j.Key()))
			default:
				targets = append(targets, job.Target{ID: j.ID, Indices: j.Indices})
			}
		}
		return nil
	})
	return targets, err
}

// complainOf reports each job once. If lenient, one that is gone is no failure, and is reported only if verbose.
func complainOf(s *compat.Session, what string, refs []compat.Ref, outcomes []job.Outcome, verbose, lenient bool) (err error) {
	said := map[string]bool{}
	for _, o := range outcomes {
		why := compat.WhyOf(o)
		excused := lenient && (why == compat.NoSuchJob || why == compat.Finished)
		if o.Refusal == "" || excused && !verbose {
			continue
		} else if !excused {
			err = compat.Failure{Code: 1}
		}
		name := fmt.Sprint(o.Job.ID)
		if i := slices.IndexFunc(refs, func(r compat.Ref) bool { return r.ID == o.Job.ID }); i >= 0 {
			name = refs[i].Written
		}
		complaint := fmt.Sprintf("%s %s: %s", what, name, cmp.Or(map[compat.Why]string{
			compat.NoSuchJob: "Invalid job id specified", compat.Finished: "Job/step already completing or completed", compat.Denied: "Access/permission denied",
		}[why], o.Refusal))
		if !said[complaint] {
			said[complaint] = true
			s.Complain(errors.New(complaint))
		}
	}
	return err
}
