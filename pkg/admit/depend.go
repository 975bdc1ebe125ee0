package admit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/conf"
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
	var settled []job.DependStep
	for _, family := range families {
		if !d.mayTest(step, family.spec) {
			continue
		}
		more, err := d.stepsFor(step, family, list, indexed)
		if err != nil {
			return nil, err
		}
		// A job that yields no step has cost time all the same. Those that history settles become one step, however many they are.
		if family.past == nil || indexed {
			d.search.named += max(len(more), 1)
		}
		if d.search.named > job.MaxDependJobs {
			return nil, job.ErrTooManyJobs
		}
		if family.past == nil {
			steps = append(steps, more...)
		} else {
			settled = append(settled, more...)
		}
		if family.past != nil && len(families) > 1 && slices.ContainsFunc(more, job.DependStep.Fails) && len(d.Warnings) < 3 {
			d.warn("%s also means job <%d>, which has aged out and does not meet %s(); bhist -l %[2]d shows it", text.Shorten(written), family.id, step.Op)
		}
	}
	steps = append(steps, job.Conjoin(settled)...)
	d.search.names++
	if len(steps) == 0 {
		return nil, refuse(text.Shorten(written)+": No matching job found", "A dependency names jobs by ID, or your own by name.")
	}
	return steps, nil
}

// mayTest keeps a condition from confirming a guess about a job that the caller may not see.
func (d *draft) mayTest(step job.DependStep, spec *job.Spec) bool {
	if d.Sight == nil || spec.User == d.Owner.Name {
		return true
	}
	if step.Op == "external" || step.Op == "exit" && step.Compare != "" || strings.HasPrefix(step.Op, "post_") {
		return d.Sight(spec) >= conf.Details
	}
	return d.Sight(spec) >= conf.Summary
}

// maxPairs bounds elements times the conditions beside ID[*], with which each element waits by itself.
const maxPairs = 1 << 18

// search is what has been done so far to find one condition's jobs.
type search struct {
	names, patterns int                   // that have been looked up
	named           int                   // jobs and elements
	past            int                   // records that history has given
	own             map[string][]*job.Job // the owner's by name, from the second name on
	ahead           *job.Spec             // with -J alone
}

func checkPairs(spec *job.Spec) *Refusal {
	if spec.Array == nil || !spec.Depend.Paired() {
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
		step.Pairs = array.Indices
		if f.past != nil {
			step, err = step.SettledPairs(f.tally)
		}
		return []job.DependStep{step}, err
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
	return step.Settled(f.tally(step.Job.Index))
}
