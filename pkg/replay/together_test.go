package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// legalMixes returns every list of profiles that one GPU can hold, in every order.
func legalMixes(profiles []mig.Profile) (mixes [][]mig.Profile) {
	var extend func(mix []mig.Profile, layouts []mig.Mask)
	extend = func(mix []mig.Profile, layouts []mig.Mask) {
		for _, p := range profiles {
			var next []mig.Mask
			for _, used := range layouts {
				for _, start := range p.Starts {
					if at := p.At(start).Mask(); at&used == 0 && !slices.Contains(next, used|at) {
						next = append(next, used|at)
					}
				}
			}
			if len(next) > 0 && !slices.ContainsFunc(mix, p.Excludes) {
				longer := append(slices.Clone(mix), p)
				mixes = append(mixes, longer)
				extend(longer, next)
			}
		}
	}
	extend(nil, []mig.Mask{0})
	return mixes
}

func oneGPU(t fatal, model mig.Model) Cluster {
	return cluster(t, Hardware{Hosts: 1, Slots: 16, MemoryMiB: 1000, GPUs: []GPU{{Model: model}}}, nil)
}

// startTogether submits the specs, and fails unless one pass starts every job.
func startTogether(t fatal, c Cluster, what string, specs []*job.Spec) {
	p := &player{}
	p.prepare(c)
	for _, spec := range specs {
		p.state.Do(epoch, state.Command{Submit: &state.Submit{Spec: spec}})
	}
	p.now = epoch
	plan := new(sched.Scheduler).Plan(p.input())
	p.state.Do(epoch, state.Command{Dispatch: &plan.Dispatch})
	for j := range p.state.Unfinished() {
		if !j.Booked() {
			t.Fatal(what, ": job ", j.Key(), " waits")
		}
	}
	if !slices.IsSortedFunc(plan.Placements, func(a, b state.Placement) int { return a.Job.Compare(b.Job) }) {
		t.Fatal(what, ": the jobs start out of order")
	}
}

func specFor(t fatal, c Cluster, gpu string) *job.Spec {
	return trace(t, c, "job,submit,run,gpu", "a,0,1,"+gpu)[0].Spec
}

// runsOf calls do for each run of equal profiles.
func runsOf(mix []mig.Profile, do func(p mig.Profile, count int)) {
	for len(mix) > 0 {
		count := 1
		for count < len(mix) && mix[count].ID == mix[0].ID {
			count++
		}
		do(mix[0], count)
		mix = mix[count:]
	}
}

func TestNoLegalMixIsSplitByTheOrderOfItsJobs(t *testing.T) {
	for _, model := range mig.Models() {
		c, specs := oneGPU(t, model), map[string]*job.Spec{}
		spec := func(p mig.Profile, count int) *job.Spec {
			gpu := fmt.Sprintf("num=%d:mig=%s", count, p.Name)
			if specs[gpu] == nil {
				specs[gpu] = specFor(t, c, gpu)
			}
			return specs[gpu]
		}
		for _, mix := range legalMixes(model.Profiles) {
			var single, arrays, several []*job.Spec
			name := model.Name
			runsOf(mix, func(p mig.Profile, count int) {
				array := *spec(p, 1)
				indices, _ := job.ParseRanges(fmt.Sprint("1-", count))
				array.Array = &job.Array{Indices: indices}
				single = append(single, slices.Repeat([]*job.Spec{spec(p, 1)}, count)...)
				arrays, several = append(arrays, &array), append(several, spec(p, count))
				name += fmt.Sprintf(" %d*%s", count, p.Name)
			})
			startTogether(t, c, name, single)
			if len(arrays) < len(single) {
				startTogether(t, c, name+" as arrays", arrays)
				startTogether(t, c, name+" as jobs with several devices", several)
			}
		}
	}
}

func TestAMixThatWaitsForABusyGPUStartsTogether(t *testing.T) {
	model := mig.Models()[0]
	c := oneGPU(t, model)
	mixes := legalMixes(slices.DeleteFunc(slices.Clone(model.Profiles), mig.Profile.Media))
	rapid.Check(t, func(t *rapid.T) {
		rows := []string{"job,submit,run,limit,gpu", "first,0,100,,mig=7/7"}
		for i, p := range rapid.SampledFrom(mixes).Draw(t, "mix") {
			run := rapid.IntRange(10, 999).Draw(t, "run")
			rows = append(rows, fmt.Sprintf("%s,%d,%d,%s,mig=%s", p.Name, i+1, run, maybe(t, "60", "6000"), p.Name))
		}
		for _, o := range mustPlay(t, c, trace(t, c, rows...))[1:] {
			if wait := o.Start.Sub(epoch).Seconds(); wait != 100 {
				t.Fatalf("%s starts at %v in\n%s", o.Label, wait, strings.Join(rows, "\n"))
			}
		}
	})
}

func TestAMixStartsTogetherOnEachHostOfALargeCluster(t *testing.T) {
	c := cluster(t, hardware(40, 16, 1, 0), nil)
	rows := []string{"job,submit,run,gi,resreq"}
	for _, size := range []int{1, 1, 2, 3} {
		for host := range 40 {
			rows = append(rows, fmt.Sprintf("j,0,9,%d,select[hname==host%d]", size, host+1))
		}
	}
	var specs []*job.Spec
	for _, j := range trace(t, c, rows...) {
		specs = append(specs, j.Spec)
	}
	startTogether(t, c, "1g 1g 2g 3g", specs)
}
