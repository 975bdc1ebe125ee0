package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/text"
)

// family is a job or an array that a dependency names.
type family struct {
	id        job.ID
	spec      *job.Spec
	submitted job.Time
	past      []*job.Job // its records by index, if only history has them
}

// families returns the jobs that an ID or a name means, by ID.
func (d *draft) families(name string, quoted bool) ([]family, error) {
	if target, err := job.ParseTarget(name); err == nil && !quoted {
		return d.withID(target.ID)
	}
	return d.withName(name)
}

// isSelf reports whether a job is the one that is being changed, which cannot wait for itself.
func (d *draft) isSelf(id job.ID) bool { return d.Before != nil && d.Before.ID == id }

func (d *draft) withID(id job.ID) ([]family, error) {
	if d.isSelf(id) {
		return nil, nil
	}
	if records := d.State.FamilyFrom(job.Key{ID: id}, 1); len(records) > 0 {
		return []family{{id: id, spec: records[0].Spec}}, nil
	}
	return d.addPast(nil, PastQuery{ID: id})
}

// withName returns the owner's jobs of each name that matches, whether the state or only history has them.
// It leaves out those of an earlier use of a name: they had ended more than CLEAN_PERIOD before the newest of that name was submitted.
func (d *draft) withName(name string) (found []family, err error) {
	var newest job.Time
	err = d.byName(name, func(j *job.Job) {
		if last := len(found) - 1; !d.isSelf(j.ID) && (last < 0 || found[last].id != j.ID) {
			found = append(found, family{id: j.ID, spec: j.Spec, submitted: j.SubmittedAt})
			newest = max(newest, j.SubmittedAt)
		}
	})
	if err != nil {
		return nil, err
	}
	params, pattern := &d.config.Params, strings.Contains(name, "*")
	query := PastQuery{Name: name}
	if !pattern && newest != 0 {
		query.EndedFrom = newest.Add(-params.CleanPeriod)
	}
	if found, err = d.addPast(found, query); err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b family) int { return cmp.Compare(a.id, b.id) })
	found = slices.CompactFunc(found, func(a, b family) bool { return a.id == b.id })
	if params.DependOnLast && !pattern {
		return found[max(len(found)-1, 0):], nil
	}
	latest := map[string]job.Time{}
	for _, f := range found {
		latest[f.spec.BareName()] = f.submitted
	}
	return slices.DeleteFunc(found, func(f family) bool { return d.endedBefore(f, latest[f.spec.BareName()].Add(-params.CleanPeriod)) }), nil
}

func (d *draft) endedBefore(f family, cutoff job.Time) bool {
	if f.submitted >= cutoff {
		return false
	}
	records := f.past
	if records == nil {
		records = d.State.Family(f.id)
	}
	return !slices.ContainsFunc(records, func(j *job.Job) bool { return j.End == nil || j.End.At >= cutoff })
}

// maxPast bounds the records that one condition reads from history.
const maxPast = 4 << 20

// addPast adds the jobs that a query finds and only history has.
func (d *draft) addPast(found []family, query PastQuery) ([]family, error) {
	records, warning, err := d.Past(query)
	switch d.search.past += len(records); {
	case err != nil:
		return nil, err
	case d.search.past > maxPast:
		return nil, fmt.Errorf("its names match more than %d finished jobs, which is the limit; use narrower names, or IDs", maxPast)
	case warning != "" && len(found)+len(records) == 0:
		return nil, errors.New(warning)
	case warning != "":
		d.warn("%s", warning)
	}
	for len(records) > 0 {
		first := records[0]
		count := slices.IndexFunc(records, func(j *job.Job) bool { return j.ID != first.ID })
		if count < 0 {
			count = len(records)
		}
		own := records[:count]
		records = records[count:]
		switch {
		case d.State.Tally(job.Key{ID: first.ID}).Total > 0:
		case query.ID == 0 && first.Spec.Array != nil && elementsOf(own) < first.Spec.Array.Indices.Len():
			// Its other elements ended earlier, or under another name.
			if found, err = d.addPast(found, PastQuery{ID: first.ID}); err != nil {
				return nil, err
			}
		default:
			found = append(found, family{first.ID, first.Spec, first.SubmittedAt, own})
		}
	}
	return found, nil
}

func elementsOf(records []*job.Job) (count int) {
	for _, j := range records {
		count += j.Count()
	}
	return count
}

// maxPatterns bounds a condition's names with *, each of which is compared with all of the owner's jobs.
const maxPatterns = 64

// byName visits the owner's jobs in the state that a name matches.
func (d *draft) byName(name string, visit func(*job.Job)) error {
	pattern := strings.Contains(name, "*")
	if pattern {
		if d.search.patterns++; d.search.patterns > maxPatterns {
			return fmt.Errorf("it has more than %d names with *, which is the limit; use wider patterns, or IDs", maxPatterns)
		}
	}
	if pattern || d.search.names == 0 {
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

// tally counts one element of a family that only history has, or with 0 all of it.
func (f family) tally(index int) (tally job.Tally) {
	if index == 0 {
		for _, j := range f.past {
			tally = tally.With(j, 1)
			tally.Single = j
		}
		return tally
	}
	at, own := slices.BinarySearchFunc(f.past, index, func(j *job.Job, index int) int { return j.Index - index })
	if own {
		return job.Tally{Single: f.past[at]}.With(f.past[at], 1)
	} else if shared := f.past[0]; len(shared.Indices) > 0 {
		element := shared.Element(index)
		return job.Tally{Single: element}.With(element, 1)
	}
	return tally
}
