package admit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/text"
)

// Condition reads the expression of bsub -w or bwait -w.
func Condition(c Context, written string) (*job.Dependency, error) {
	d := &draft{Context: c, Result: Result{Spec: &job.Spec{}}, config: c.State.Config}
	if err := errors.Join(checkText(job.Option{Name: "w", Value: written}), d.setDependency(written)); err != nil {
		return nil, err
	}
	return d.Spec.Depend, nil
}

func (d *draft) setDependency(written string) (err error) {
	if d.Before != nil && d.Before.Spec.Written("w") == written && d.Before.Spec.Depend != nil {
		d.Spec.Depend = &job.Dependency{Steps: d.Before.Spec.Depend.Steps} // its names keep the meaning that they had
		return nil
	}
	d.search = &search{}
	if d.Spec.Depend, err = job.ParseDependency(text.Straighten(written), d.resolve); errors.Is(err, job.ErrDependSyntax) {
		detail := strings.TrimLeft(strings.TrimPrefix(err.Error(), job.ErrDependSyntax.Error()), ": ")
		return refuse(job.ErrDependSyntax.Error(), fmt.Sprintf("In -w %q, %s.", text.Shorten(written), detail))
	}
	return err
}

func (d *draft) resolve(step job.DependStep, written string, quoted bool) (steps []job.DependStep, err error) {
	name, list, indexed := written, "", false
	if open := strings.LastIndexByte(written, '['); open > 0 && strings.HasSuffix(written, "]") && strings.Trim(written[open:], "[]0123456789-,:*") == "" {
		name, list, indexed = written[:open], written[open+1:len(written)-1], true
	}
	families, err := d.families(name, quoted)
	if err != nil {
		return nil, err
	}
	for _, family := range families {
		more, err := d.stepsFor(step, family, list, indexed)
		if err != nil {
			return nil, err
		}
		// A job that yields no step has cost time all the same.
		if steps, d.search.named = append(steps, more...), d.search.named+max(len(more), 1); d.search.named > job.MaxDependJobs {
			return nil, job.ErrTooManyJobs
		}
	}
	if len(steps) == 0 {
		return nil, refuse(text.Shorten(written)+": No matching job found", "A dependency names jobs by ID, or your own by name.")
	}
	return steps, nil
}

// The bounds of a condition, besides those of its syntax.
const (
	maxPatterns = 64      // names with *, each of which is compared with all of the owner's jobs
	maxPairs    = 1 << 18 // elements times the conditions beside ID[*], with which each element waits by itself
)

// search is what has been done so far to find one condition's jobs.
type search struct {
	named, patterns int
	own             map[string][]*job.Job // the owner's by name, from the second name on
	ahead           *job.Spec             // with -J alone
}

// byName visits the owner's jobs in the state that a name means.
func (d *draft) byName(name string, visit func(*job.Job)) error {
	pattern := strings.Contains(name, "*")
	if pattern {
		if d.search.patterns++; d.search.patterns > maxPatterns {
			return fmt.Errorf("it has more than %d names with *, which is the limit; use wider patterns, or IDs", maxPatterns)
		}
	}
	if pattern || d.search.named == 0 {
		for j := range d.State.Jobs() {
			if j.Spec.User == d.Owner.Name && text.Match(name, j.Spec.BareName()) {
				visit(j)
			}
		}
		return nil
	}
	if d.search.own == nil {
		d.search.own = map[string][]*job.Job{}
		for j := range d.State.Jobs() {
			if same := d.search.own[j.Spec.BareName()]; j.Spec.User == d.Owner.Name && (len(same) == 0 || same[len(same)-1].ID != j.ID) {
				d.search.own[j.Spec.BareName()] = append(same, j)
			}
		}
	}
	for _, j := range d.search.own[name] {
		visit(j)
	}
	return nil
}

func checkPairs(spec *job.Spec) *Refusal {
	if spec.Depend == nil || spec.Array == nil || !slices.ContainsFunc(spec.Depend.Steps, func(s job.DependStep) bool { return s.Pairs != nil }) {
		return nil
	}
	conditions := -1
	for _, step := range spec.Depend.Steps {
		conditions += int(min(step.Job.ID, 1))
	}
	if elements := spec.Array.Indices.Len(); elements*conditions > maxPairs {
		return refuse(fmt.Sprintf("-w gives each of %d elements %d conditions beside [*], and the limit is %d in all; split the array, or wait in stages", elements, conditions, maxPairs), "")
	}
	return nil
}

// family is the records of a job or an array.
type family struct {
	id   job.ID
	spec *job.Spec
	past []*job.Job // nil if the state has it
}

// families returns the jobs that an ID or a name means.
func (d *draft) families(name string, quoted bool) (found []family, err error) {
	target, notID := job.ParseTarget(name)
	add := func(j *job.Job) {
		if d.Before == nil || d.Before.ID != j.ID {
			found = append(found, family{id: j.ID, spec: j.Spec})
		}
	}
	if notID == nil && !quoted {
		if name = ""; d.State.Tally(job.Key{ID: target.ID}).Total > 0 {
			add(d.anyRecord(target.ID))
		}
	} else {
		target.ID = 0
		if err := d.byName(name, add); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(found, func(a, b family) int { return int(a.id - b.id) })
	if found = slices.CompactFunc(found, func(a, b family) bool { return a.id == b.id }); len(found) == 0 {
		past, err := d.Past(target.ID, name)
		if err != nil {
			return nil, err
		}
		for _, j := range past {
			if last := len(found) - 1; last >= 0 && found[last].id == j.ID {
				found[last].past = append(found[last].past, j)
			} else if d.Before == nil || d.Before.ID != j.ID {
				found = append(found, family{j.ID, j.Spec, []*job.Job{j}})
			}
		}
	}
	if d.config.Params.DependOnLast && !strings.Contains(name, "*") {
		found = found[max(len(found)-1, 0):]
	}
	return found, nil
}

func (d *draft) anyRecord(id job.ID) *job.Job {
	if j := d.State.Job(job.Key{ID: id}); j != nil {
		return j
	}
	return d.State.Family(id)[0]
}

func (d *draft) stepsFor(step job.DependStep, f family, list string, indexed bool) (steps []job.DependStep, err error) {
	step.Job = job.Key{ID: f.id}
	array := f.spec.Array
	switch {
	case indexed && array == nil:
		return nil, nil
	case array != nil && !indexed && (step.Op == "exit" && step.Compare != "" || step.Op == "external"):
		return nil, fmt.Errorf("%d is an array, and that condition is about one job; name an element, or use numexit", f.id)
	case list == "*":
		if own := d.ownArray(); own == nil || own.Indices.Len() != array.Indices.Len() {
			return nil, fmt.Errorf("%d[*] pairs this job's elements with that array's; give -J an array of %d too", f.id, array.Indices.Len())
		}
		if f.past != nil {
			return nil, fmt.Errorf("the array %d ended before CLEAN_PERIOD, so its elements cannot be paired; name the whole array", f.id)
		}
		step.Pairs = array.Indices
		return []job.DependStep{step}, nil
	case !indexed:
		return []job.DependStep{f.settle(step)}, nil
	}
	indices, err := job.ParseRanges(list)
	if err != nil {
		return nil, err
	} else if indices.Len() > job.MaxDependJobs {
		return nil, job.ErrTooManyJobs
	}
	for step.Job.Index = range indices.All() {
		if array.Indices.Position(step.Job.Index) < 0 {
			return nil, nil
		}
		steps = append(steps, f.settle(step))
	}
	return steps, nil
}

// ownArray reads -J ahead of its turn, since it may follow -w.
func (d *draft) ownArray() *job.Array {
	if d.search.ahead == nil {
		d.search.ahead = &job.Spec{Options: d.Spec.Options}
		ahead := &draft{Context: d.Context, Result: Result{Spec: d.search.ahead}, config: d.config}
		for _, o := range d.Spec.Options {
			if o.Name == "J" {
				_ = ahead.set(o) // a fault is reported in its turn
			}
		}
	}
	return d.search.ahead.Array
}

// settle judges at once a condition on a job that only history has.
func (f family) settle(step job.DependStep) job.DependStep {
	if f.past == nil {
		return step
	}
	var tally job.Tally
	for _, j := range f.past {
		if step.Job.Index > 0 && j.Indices.Position(step.Job.Index) >= 0 {
			j = j.Element(step.Job.Index)
		}
		if step.Job.Index == 0 || j.Index == step.Job.Index {
			tally = tally.With(j, 1)
			tally.Single = j
		}
	}
	return step.Settled(tally)
}
