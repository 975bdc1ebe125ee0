package torque

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/job"
)

type qdel struct {
	*compat.Session
	action  job.Action
	indices []string
}

func newQdel(s *compat.Session) compat.Action {
	return &qdel{Session: s, action: job.Action{Verb: job.Terminate}}
}

func (q *qdel) Options() []compat.Option {
	return []compat.Option{
		compat.List("t", "indices", &q.indices, "only these elements of the arrays"),
		compat.Text("m", "reason", &q.action.Text, "why; bjobs -o kill_reason shows it"),
		compat.Flag("p", &q.action.Force, "end the job at once, without waiting for its hosts"),
	}
}

func (q *qdel) Run(operands []string) error {
	if len(operands) == 0 {
		return compat.Failure{Code: badUsage, Cause: errors.New("no job is named; give its ID, or all for all of yours")}
	} else if len(operands) == 1 && strings.EqualFold(operands[0], "all") && q.indices == nil {
		return q.deleteAll()
	}
	refs, err := parseRefs(operands)
	for i := 0; i < len(refs) && q.indices != nil && err == nil; i++ {
		refs[i], err = compat.NewRef(refs[i].Written, fmt.Sprint(refs[i].ID), strings.Join(q.indices, ","))
	}
	if err != nil {
		return err
	}
	targets, err := q.Resolve(refs)
	if err != nil {
		return err
	}
	outcomes, err := q.Control(q.action, targets, nil)
	var failure error
	for _, o := range slices.CompactFunc(outcomes, func(a, b job.Outcome) bool { return a.Job.ID == b.Job.ID && a.Refusal == b.Refusal }) {
		if o.Refusal != "" {
			code, complaint := refusalOf(o)
			q.Complain(errors.New(complaint + " " + refs[slices.IndexFunc(refs, func(r compat.Ref) bool { return r.ID == o.Job.ID })].Written))
			failure = compat.Failure{Code: code}
		}
	}
	return cmp.Or(err, failure)
}

func refusalOf(o job.Outcome) (code int, complaint string) {
	switch compat.WhyOf(o) {
	case compat.NoSuchJob:
		return unknownJob, "Unknown Job Id"
	case compat.Finished:
		return badState, "Request invalid for state of job MSG=invalid state for job - COMPLETE"
	case compat.Denied:
		return unauthorized, "Unauthorized Request"
	}
	return 1, o.Refusal
}

func (q *qdel) deleteAll() error {
	var targets []job.Target
	err := q.EachJobs(api.JobQuery{Detail: api.Brief, ByID: true}, func(part api.JobList) error {
		for info := range part.Records() {
			targets = append(targets, job.Target{ID: info.Job.ID})
		}
		return nil
	})
	if err == nil { // one that has ended meanwhile is no failure
		_, err = q.Control(q.action, slices.CompactFunc(targets, func(a, b job.Target) bool { return a.ID == b.ID }), nil)
	}
	return err
}
