package compat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Ref is a job or some of an array's elements, as a user of Slurm or Torque names them.
type Ref struct {
	Written string
	ID      job.ID
	raised  job.Ranges // each one higher than it was written
}

// NewRef reads an ID, and indices that may be empty.
func NewRef(written, id, indices string) (r Ref, err error) {
	number, err := strconv.ParseUint(id, 10, 63)
	if r.Written, r.ID = written, job.ID(number); err != nil || number == 0 {
		return r, errors.New("want the number of a job")
	} else if indices != "" {
		r.raised, err = parseIndices(indices)
	}
	return r, err
}

// Specs returns those of the jobs with these IDs that are arrays.
func (s *Session) Specs(ids ...job.ID) (map[job.ID]*job.Spec, error) {
	specs, query := map[job.ID]*job.Spec{}, api.JobQuery{Arrays: true, History: true}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		query.Filter.Targets = append(query.Filter.Targets, job.Target{ID: id})
	}
	if len(ids) == 0 {
		return specs, nil
	}
	return specs, s.EachJobs(query, func(part api.JobList) error {
		for info := range part.Records() {
			specs[info.Job.ID] = info.Job.Spec
		}
		return nil
	})
}

// Resolve returns a target for each Ref. Only an array's record says whether its indices are kept shifted.
func (s *Session) Resolve(refs []Ref) (targets []job.Target, err error) {
	var arrays []job.ID
	for _, r := range refs {
		if r.raised != nil {
			arrays = append(arrays, r.ID)
		}
	}
	specs, err := s.Specs(arrays...)
	for _, r := range refs {
		target := job.Target{ID: r.ID, Indices: r.raised}
		if spec := specs[r.ID]; spec != nil && r.raised != nil && spec.Dialect().Shift == 0 {
			// No index can stand for a 0 that the array lacks, so the highest does, which it lacks too.
			if target.Indices = r.raised.Without(1).Shifted(-1); len(target.Indices) == 0 {
				target = job.TargetOf(job.Key{ID: r.ID, Index: job.MaxIndex})
			}
		}
		targets = append(targets, target)
	}
	return targets, err
}

// Conditions returns bsub's condition on each of some jobs. In the form, %[1]v stands for a job.
func (s *Session) Conditions(form string, refs []Ref) (conditions []string, err error) {
	targets, err := s.Resolve(refs)
	for _, target := range targets {
		conditions = append(conditions, fmt.Sprintf(form, target))
	}
	return conditions, err
}

// The forms of the conditions that both systems have. An array has failed if any element has.
const (
	AfterStart   = "started(%[1]v)"
	AfterEnd     = "ended(%[1]v)"
	AfterSuccess = "done(%[1]v)"
	AfterFailure = "(ended(%[1]v) && !done(%[1]v))"
)

// Records returns what a query finds. The query must not be for columns.
func (s *Session) Records(query api.JobQuery) (records []api.JobInfo, missing []job.Target, err error) {
	err = s.EachJobs(query, func(part api.JobList) error {
		records, missing = append(records, part.Jobs...), append(missing, part.Missing...)
		return nil
	})
	return records, missing, err
}

// Control acts on jobs, a request's worth at a time.
func (s *Session) Control(action job.Action, targets []job.Target, only []job.Status) (all []job.Outcome, _ error) {
	const most = 1 << 15
	for some := range slices.Chunk(targets, most) {
		outcomes, err := lsf.Call(s.Door, api.Control, api.JobControl{Action: action, Selection: api.Selection{Filter: api.Filter{Targets: some}, Only: only}})
		if all = append(all, outcomes...); err != nil {
			return all, err
		}
	}
	return all, nil
}

// Why is the cluster's reason for not acting on a job.
type Why int

// The reasons that the other systems have words of their own for.
const (
	Other Why = iota
	NoSuchJob
	Finished
	Denied
)

// WhyOf reads a refusal.
func WhyOf(o job.Outcome) Why {
	refusal, _, _ := strings.Cut(o.Refusal, ":")
	return map[string]Why{"No matching job found": NoSuchJob, "Job has already finished": Finished, "User permission denied": Denied}[refusal]
}

// Hosts returns a job's, with its slots on each.
func Hosts(j *job.Job) (names []string, slots []int) {
	for i := 0; j.Allocation != nil && i < len(j.Allocation.Shares); i++ {
		names, slots = append(names, j.Allocation.Shares[i].Host), append(slots, j.Allocation.Shares[i].Tasks)
	}
	return names, slots
}

// GPUs returns what a job asks for, or nil.
func GPUs(j *job.Job) *resreq.GPU { return j.Spec.Needs.Alternatives()[0].FirstGPU() }

// HostNames refuses what bsub's -m would take for more than a name.
func HostNames(names []string) (string, error) {
	if i := slices.IndexFunc(names, func(name string) bool { return strings.ContainsAny(name, "~+!* ") }); i >= 0 {
		return "", fmt.Errorf("%q is no host's name", names[i])
	}
	return strings.Join(names, " "), nil
}
