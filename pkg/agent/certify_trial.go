package agent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/gpu"
	"basalt/pkg/gpu/capture"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// trialJob is what stands for one job in a trial.
type trialJob struct {
	id      job.RunID
	grants  []job.Grant // just one
	devices []job.Device
	access  gpu.Access
}

// trialRuns numbers the jobs of all trials.
var trialRuns atomic.Uint32

// nextTrialRun differs from every job's run, which has an ID, and from a self-test's, which has no index.
func nextTrialRun() job.RunID { return job.RunID{Key: job.Key{Index: 1}, Run: trialRuns.Add(1)} }

// try takes a trial's devices as its jobs would, checks them, and gives them back. The error names the stage that failed.
func (c *certification) try(t *trial) (step api.CertifyStep, err error) {
	step.Check = host.Check{Step: t.name, Verdict: host.Fine}
	if t.misfits != "" {
		return step, errors.New("plan: " + t.misfits)
	}
	var jobs []trialJob
	var layout []capture.Instance
	stage := func(name string, took *time.Duration, do func() error) {
		began := time.Now()
		if failure := do(); failure != nil {
			err = cmp.Or(err, fmt.Errorf("%s: %w", name, failure))
		}
		*took = time.Since(began)
	}
	stage("create", &step.Create, func() (err error) {
		jobs, err = c.acquire(t)
		if err == nil {
			layout, err = c.compareLayout(jobs)
		}
		return err
	})
	if err == nil {
		stage("use", &step.Use, func() (err error) {
			step.Check.Finding, err = c.use(jobs[len(jobs)-1])
			step.Check.Finding += unusedSizes(t, layout)
			return err
		})
	}
	stage("destroy", &step.Destroy, func() error { return c.release(jobs) })
	return step, err
}

// acquire returns the jobs that hold devices, even after an error.
func (c *certification) acquire(t *trial) (jobs []trialJob, err error) {
	for _, grant := range t.grants {
		j := trialJob{id: nextTrialRun(), grants: []job.Grant{grant}}
		j.devices, err = c.gpus.Acquire(j.id, "", j.grants, &resreq.GPU{Mode: t.mode})
		if err != nil {
			return jobs, err
		}
		j.access, err = c.gpus.Access(j.grants, j.devices)
		jobs = append(jobs, j)
		if err != nil {
			return jobs, err
		}
	}
	return jobs, nil
}

// unusedSizes names the compute instances that the driver offers and Basalt does not. No job can fail for that.
func unusedSizes(t *trial, layout []capture.Instance) (note string) {
	grant := t.grants[0]
	if len(layout) != 1 || grant.CI != grant.Place.Slices {
		return ""
	}
	for _, p := range layout[0].ComputeProfiles {
		if !slices.Contains(mig.CISizes(grant.Place.Slices), p.Slices) {
			note += fmt.Sprintf("; the driver also offers %dc, which no job can ask for", p.Slices)
		}
	}
	return note
}

// compareLayout returns what the driver lists, if that is just what the jobs have booked.
func (c *certification) compareLayout(jobs []trialJob) ([]capture.Instance, error) {
	if !c.found.MIG {
		return nil, nil
	}
	var booked []capture.Instance
	for _, j := range jobs {
		grant := j.grants[0]
		if len(booked) == 0 || booked[len(booked)-1].Start != grant.Place.Start {
			booked = append(booked, capture.Instance{Profile: grant.Place.Profile, Start: grant.Place.Start})
		}
		last := &booked[len(booked)-1]
		last.Computes = append(last.Computes, slices.Repeat([]capture.Compute{{Slices: grant.CI}}, grant.Count)...)
	}
	slices.SortFunc(booked, func(a, b capture.Instance) int { return a.Start - b.Start })
	layout, err := c.gpus.Layout(c.found.UUID)
	if err != nil {
		return nil, err
	}
	if got, want := gpu.Describe(c.found.Profiles, layout), gpu.Describe(c.found.Profiles, booked); got != want {
		return nil, fmt.Errorf("the driver lists %s, and the scheduler expects %s", got, want)
	}
	return layout, nil
}

func (c *certification) release(jobs []trialJob) (err error) {
	for _, j := range jobs {
		fate := c.gpus.Release(j.id, j.grants)
		if fate.Cause != "" {
			err = cmp.Or(err, errors.New(fate.Cause))
		} else if len(fate.XIDs) > 0 {
			err = cmp.Or(err, fmt.Errorf("the GPU raised XID %d", fate.XIDs[0]))
		}
	}
	if g := c.survey(); g.Stuck != 0 || g.Fault != "" {
		err = cmp.Or(err, errors.New(cmp.Or(g.Fault, g.WhyStuck)))
	}
	if err == nil {
		_, err = c.compareLayout(nil)
	}
	return err
}
