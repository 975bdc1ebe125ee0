package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"basalt/pkg/cli/compat"
	"basalt/pkg/job"
)

// scontrol has only what job scripts need, and what sbatch --hold does.
type scontrol struct{ *compat.Session }

func newScontrol(s *compat.Session) compat.Action { return scontrol{s} }

func (scontrol) Options() []compat.Option { return nil }

func (c scontrol) Run(words []string) error {
	verb := strings.ToLower(append(words, "")[0])
	switch {
	case verb == "show" && len(words) > 1 && strings.TrimSuffix(strings.ToLower(words[1]), "s") == "hostname":
		names, err := job.UnfoldHosts(cmp.Or(strings.Join(words[2:], ","), os.Getenv("SLURM_JOB_NODELIST")))
		for _, name := range names {
			c.Printf("%s\n", name)
		}
		if err == nil && len(names) == 0 {
			err = errors.New("the list of hosts is empty; give one, or run this in a job")
		}
		return err
	case verb == "hold":
		return c.control(job.Stop, words[1:], job.Pending, job.Held)
	case verb == "release":
		return c.control(job.Resume, words[1:], job.Held)
	case verb == "requeue":
		return c.control(job.Requeue, words[1:])
	}
	return fmt.Errorf("%q has no equivalent here; want %s. bjobs -l, bhosts -l and bmod do the rest", strings.Join(words[:min(len(words), 2)], " "), c.Operands)
}

func (c scontrol) control(verb job.Verb, named []string, only ...job.Status) error {
	refs, err := parseRefs(named...)
	if err != nil || len(refs) == 0 {
		return cmp.Or(err, errors.New("no job is named; give its ID"))
	}
	targets, err := c.Resolve(refs)
	if err != nil {
		return err
	}
	outcomes, err := c.Control(job.Action{Verb: verb}, targets, only)
	for i, o := range outcomes {
		if len(only) > 0 && compat.WhyOf(o) == compat.NoSuchJob {
			outcomes[i].Refusal = "No such job is " + either(verb == job.Stop, "pending", "held")
		}
	}
	return cmp.Or(err, complainOf(c.Session, "job", refs, outcomes, false, false))
}
