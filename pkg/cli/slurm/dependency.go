package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
)

// passDependency makes --dependency into bsub's -w. Commas mean that all items must hold, and question marks that any may.
func (a *allocation) passDependency() error {
	separator, operator := ",", " && "
	if strings.Contains(a.dependency, "?") {
		separator, operator = "?", " || "
	}
	var all []string
	for item := range strings.FieldsFuncSeq(a.dependency, func(r rune) bool { return string(r) == separator }) {
		conditions, err := a.conditions(strings.TrimSpace(item))
		if err != nil {
			return fmt.Errorf("Job dependency problem: --dependency %q: %w", item, err) //nolint:staticcheck // Slurm's sentence
		} else if len(conditions) == 0 && separator == "?" {
			return nil // that one holds already
		}
		all = append(all, conditions...)
	}
	if len(all) > 0 {
		if a.Imply("w", strings.Join(all, operator)); a.orphan {
			a.Imply("ti", "")
		}
	}
	return nil
}

func (a *allocation) conditions(item string) ([]string, error) {
	kind, list, _ := strings.Cut(strings.ToLower(item), ":")
	if kind == "singleton" {
		return a.namesakes()
	} else if strings.Trim(kind, "0123456789_") == "" { // IDs alone, as Slurm once wrote them
		kind, list = "afterany", item
	}
	form := map[string]string{
		"after": compat.AfterStart, "afterany": compat.AfterEnd, "afterok": compat.AfterSuccess, "afternotok": compat.AfterFailure, "aftercorr": "done(%[1]v[*])",
	}[kind]
	ids := strings.Split(list, ":")
	switch {
	case form == "" || list == "":
		return nil, errors.New("want after, afterany, afterok, afternotok or aftercorr with :job_ID, or singleton")
	case slices.ContainsFunc(ids, func(id string) bool { return strings.Trim(id, " \n,") == "" }):
		return nil, errors.New("a job's ID is missing, as when a variable is not set; write one after each colon")
	case strings.Contains(list, "+"):
		return nil, errors.New("a delay has no equivalent; use --begin, or leave it out")
	}
	refs, err := parseRefs(ids...)
	if err == nil && kind == "aftercorr" {
		err = a.checkCorresponds(refs)
	}
	if err != nil {
		return nil, err
	}
	return a.Conditions(form, refs)
}

// checkCorresponds makes sure that pairing by position, as the cluster does, is pairing by index.
func (a *allocation) checkCorresponds(refs []compat.Ref) error {
	for _, ref := range refs {
		specs, err := a.Specs(ref.ID)
		if spec := specs[ref.ID]; err != nil {
			return err
		} else if spec == nil || spec.Array.Indices.Shifted(-spec.Dialect().Shift).String() != a.Indices() {
			return fmt.Errorf("%s is no array with this job's indices; give both the same, or use afterok", ref.Written)
		}
	}
	return nil
}

// namesakes returns the conditions that the user's unfinished jobs of this name have ended.
func (a *allocation) namesakes() (conditions []string, err error) {
	err = a.EachJobs(api.JobQuery{Filter: api.Filter{Name: a.JobName}, Detail: api.Brief, ByID: true}, func(part api.JobList) error {
		for info := range part.Records() {
			condition := fmt.Sprintf(compat.AfterEnd, info.Job.ID)
			if info.Job.Spec.BareName() == a.JobName && (len(conditions) == 0 || conditions[len(conditions)-1] != condition) {
				conditions = append(conditions, condition)
			}
		}
		return nil
	})
	if len(conditions) == 0 {
		return nil, err
	}
	return []string{"(" + strings.Join(conditions, " && ") + ")"}, err
}
