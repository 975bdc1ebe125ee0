package replay

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func hardware(hosts, slots, migGPUs, wholeGPUs int) Hardware {
	hw := Hardware{Hosts: hosts, Slots: slots, MemoryMiB: 1000}
	for i := range migGPUs + wholeGPUs {
		hw.GPUs = append(hw.GPUs, GPU{mig.Models()[1], i >= migGPUs})
	}
	return hw
}

type fatal interface{ Fatal(...any) }

func cluster(t fatal, hw Hardware, files map[string]string) Cluster {
	config, problems := conf.Load(func(file string) ([]byte, error) {
		if content, ok := files[path.Base(file)]; ok {
			return []byte(content), nil
		}
		return hw.Files(file)
	}, "/")
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return hw.Under(config)
}

func trace(t fatal, c Cluster, rows ...string) []Job {
	jobs, err := ReadTrace(c, "trace", strings.NewReader(strings.Join(rows, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func mustPlay(t fatal, c Cluster, jobs []Job) []Outcome {
	outcomes, err := Play(c, jobs)
	if err != nil {
		t.Fatal(err)
	}
	return outcomes
}

func section(name string, lines ...string) string {
	return "Begin " + name + "\n" + strings.Join(lines, "\n") + "\nEnd " + name + "\n"
}

func maybe(t *rapid.T, choices ...string) string {
	return rapid.SampledFrom(append([]string{""}, choices...)).Draw(t, "setting")
}

func anyCluster(t *rapid.T) Cluster {
	hw := hardware(rapid.IntRange(1, 3).Draw(t, "hosts"), rapid.IntRange(2, 8).Draw(t, "slots"), rapid.IntRange(1, 3).Draw(t, "mig"), rapid.IntRange(0, 2).Draw(t, "whole"))
	return cluster(t, hw, map[string]string{
		"lsb.queues": section("Queue", "QUEUE_NAME=high", "PRIORITY=3", maybe(t, "PREEMPTION=PREEMPTIVE", "PREEMPTION=PREEMPTIVE[low]")) +
			section("Queue", "QUEUE_NAME=normal", "PRIORITY=2", maybe(t, "FAIRSHARE=USER_SHARES[[ann,3] [default,1]]"), maybe(t, "UJOB_LIMIT=4", "HJOB_LIMIT=3")) +
			section("Queue", "QUEUE_NAME=low", "PRIORITY=1", maybe(t, "PREEMPTION=PREEMPTABLE"), maybe(t, "FAIRSHARE=USER_SHARES[[default,1]]")),
		"lsb.resources": section("Limit", "SLOTS=9", maybe(t, "PER_USER=all", "HOSTS=host1"), maybe(t, "JOBS=3", "MEM=1200", "RESOURCE=[mig_slices,10]")),
	})
}

func anyJobs(t *rapid.T, c Cluster) []Job {
	rows, now := []string{"job,submit,run,limit,name,user,queue,slots,gpu,resreq"}, 0
	for i := range rapid.IntRange(1, 80).Draw(t, "jobs") {
		now += rapid.IntRange(0, 40).Draw(t, "gap")
		rows = append(rows, fmt.Sprintf("%d,%d,%d,%s,%s,%s,%s,%s,%s,%s", i, now, rapid.IntRange(0, 400).Draw(t, "run"), maybe(t, "120", "600"),
			maybe(t, "a", "b"), maybe(t, "ann", "bo"), maybe(t, "high", "low", "low"), maybe(t, "", "", "2", "4", `"1,3"`),
			maybe(t, "", "mig=1/1", "mig=1/1", "mig=2/2", "mig=3/3", "mig=4/4", "mig=7/7", "num=2:mig=2/2", "mig=4/1:mode=shared", "num=1", "num=2"),
			maybe(t, "", "rusage[mem=400]", "span[hosts=1]", "span[ptile=1]", "affinity[core(1)]")))
	}
	return trace(t, c, rows...)
}

func checkHosts(t *rapid.T, s *state.State) {
	for h := range s.Hosts() {
		slots := 0
		for _, b := range h.Bookings {
			if b.Job.Status() != job.SystemSuspended {
				slots += b.Tasks
			}
			others := h.Without(func(other state.Booking) bool { return other.Share == b.Share })
			if !others.AdmitsGrants(b, true) {
				t.Fatalf("job %v shares its GPUs with a job that it may not", b.Job.Key())
			}
		}
		if slots != h.UsedSlots || slots > h.Slots() || h.Reserved("mem") > h.Inventory.MemoryMiB {
			t.Fatalf("%s has %d tasks, counted as %d, in %d slots, and %d MiB reserved", h.Name, slots, h.UsedSlots, h.Slots(), h.Reserved("mem"))
		}
	}
	for g, used := range s.Gauges() {
		if used < 0 || used > s.Most(g) {
			t.Fatalf("%+v reads %d of %d", g, used, s.Most(g))
		}
	}
}

func saved(t *rapid.T, s *state.State) []byte {
	var snapshot bytes.Buffer
	if err := s.Save(&snapshot); err != nil {
		t.Fatal(err)
	}
	return snapshot.Bytes()
}

// checkSnapshot makes sure that a master which starts from a snapshot counts the same.
func checkSnapshot(t *rapid.T, s *state.State) {
	loaded, err := state.Load(bytes.NewReader(saved(t, s)))
	if err != nil || !bytes.Equal(saved(t, s), saved(t, loaded)) || !maps.Equal(maps.Collect(s.Gauges()), maps.Collect(loaded.Gauges())) {
		t.Fatal("the snapshot gives another state", err)
	}
	for _, q := range s.Config.Queues {
		for name := range s.Accounts(q.Name) {
			if a, b := s.Account(q.Name, name, s.Now+1e6), loaded.Account(q.Name, name, s.Now+1e6); a != b || a.Slots < 0 {
				t.Fatalf("the account is %+v, and after a snapshot %+v", a, b)
			}
		}
	}
}

func TestEveryPlanIsLegalAndEveryJobThatCanRunDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, p, plans := anyCluster(t), &player{}, 0
		jobs := anyJobs(t, c)
		p.audit = func(s *state.State, outlook *sched.Outlook) {
			if checkHosts(t, s); plans%16 == 0 {
				checkSnapshot(t, s)
			}
			plans++
			if len(outlook.Reservations) > 0 || outlook.Defers() || len(slices.Collect(s.Displaced())) > 0 {
				return
			}
			if missed := new(sched.Scheduler).Plan(p.input()); len(missed.Placements) > 0 && missed.Placements[0].Displaces == nil {
				t.Fatalf("job %v fits, and was left asleep", missed.Placements[0].Job)
			}
		}
		outcomes, err := p.play(c, jobs)
		if err != nil {
			t.Fatal(err)
		}
		for _, o := range outcomes {
			if o.Shares == nil && len(mustPlay(t, c, []Job{o.Job})[0].Shares) > 0 {
				t.Fatalf("job %s never ran, and does when it is alone: %v", o.Label, o.Reasons)
			}
		}
		if again := mustPlay(t, c, jobs); !reflect.DeepEqual(outcomes, again) {
			t.Fatal("a second replay differs")
		}
	})
}

// recurring returns Poisson arrivals of forty kinds of MIG job, at a load of 0.85.
func recurring(t fatal, c Cluster, gpus, count int) []Job {
	random, rows, now := rand.New(rand.NewPCG(1, 2)), []string{"job,submit,run,name,gi"}, 0.0
	sizes, typical, work := []int{1, 1, 1, 1, 2, 2, 3, 4, 7, 7}, make([]float64, 40), 0.0
	for kind := range typical {
		typical[kind] = 1000 * math.Exp(0.8*random.NormFloat64())
		work += typical[kind] * float64(sizes[kind%10]) / 40
	}
	for i := range count {
		kind := random.IntN(40)
		now += random.ExpFloat64() * work / (0.85 * 7 * float64(gpus))
		rows = append(rows, fmt.Sprintf("%d,%.0f,%.0f,k%d,%d", i, now, typical[kind]*math.Exp(0.3*random.NormFloat64()), kind, sizes[kind%10]))
	}
	return trace(t, c, rows...)
}

func meanWaitBySlice(outcomes []Outcome) float64 {
	var wait, weight float64
	for _, o := range outcomes {
		held := float64(state.SlicesOf(o.Shares))
		wait, weight = wait+held*o.Start.Sub(o.Submit).Seconds(), weight+held
	}
	return wait / weight
}

func TestWaitingForABetterPlaceShortensWaitsAndKeepsEqualJobsInOrder(t *testing.T) {
	patient := cluster(t, hardware(2, 64, 8, 0), nil)
	eager := cluster(t, hardware(2, 64, 8, 0), map[string]string{"lsb.params": section("Parameters", "BASALT_MIG_PATIENCE=0")})
	jobs := recurring(t, patient, 16, 4000)
	outcomes, latest := mustPlay(t, patient, jobs), map[string]job.Time{}
	if with, without := meanWaitBySlice(outcomes), meanWaitBySlice(mustPlay(t, eager, jobs)); with > 0.85*without {
		t.Errorf("the mean wait is %.0f s with patience, and %.0f s without", with, without)
	}
	for _, o := range outcomes {
		if o.Start < latest[o.Spec.Name] {
			t.Fatalf("job %s overtook an older one of its kind", o.Label)
		}
		latest[o.Spec.Name] = o.Start
	}
}

func TestAJobThatWaitsForABetterPlaceSaysSo(t *testing.T) {
	c, p, said := cluster(t, hardware(1, 64, 8, 0), nil), &player{}, false
	p.audit = func(s *state.State, outlook *sched.Outlook) {
		explainer := sched.NewExplainer(p.input(), outlook)
		for _, j := range s.Buckets() {
			reason := explainer.Reasons(j)[0]
			if said = said || strings.Contains(reason, "about to be free"); strings.HasPrefix(reason, "New job") && len(outlook.Reservations) == 0 {
				t.Fatalf("job %d fits, and has no reason to wait", j.ID)
			}
		}
	}
	if _, err := p.play(c, recurring(t, c, 8, 600)); err != nil || !said {
		t.Error("no job waited for a better place", err)
	}
}

func TestARunTimeIsNotSeenBeforeTheJobEnds(t *testing.T) {
	c := cluster(t, hardware(1, 64, 8, 0), nil)
	jobs := recurring(t, c, 8, 600)
	before, cut := mustPlay(t, c, jobs), jobs[400].Submit
	for i, o := range before {
		if o.End > cut {
			jobs[i].Run *= 3
		}
	}
	for i, o := range mustPlay(t, c, jobs) {
		if before[i].Start <= cut && (o.Start != before[i].Start || !reflect.DeepEqual(o.Shares, before[i].Shares)) {
			t.Fatalf("job %s was placed by run times that had not yet passed", o.Label)
		}
	}
}

func TestALargeJobDoesNotStarve(t *testing.T) {
	for _, tc := range []struct {
		name         string
		hw           Hardware
		small, large string // limit,slots,gpu,resreq
		endless      int    // jobs like the small ones that never end
		each         int    // seconds between small jobs
	}{
		{"slices", hardware(1, 64, 1, 0), ",,mig=1/1,", ",,mig=7/7,", 0, 10},
		{"slices with limits", hardware(1, 64, 1, 0), "600,,mig=1/1,", "600,,mig=7/7,", 0, 10},
		{"slices of many GPUs", hardware(2, 64, 8, 0), ",,mig=1/1,", ",,mig=7/7,", 0, 1},
		{"slices behind a job that never ends", hardware(1, 64, 2, 0), ",,mig=1/1,", ",,mig=7/7,", 1, 5},
		{"whole GPUs", hardware(2, 64, 0, 4), ",,num=1,", ",,num=4,", 1, 10},
		{"slots", hardware(3, 4, 0, 0), ",,,", ",10,,", 1, 5},
		{"memory", hardware(2, 64, 0, 0), ",,,rusage[mem=200]", ",,,rusage[mem=900]", 1, 10},
	} {
		t.Run(tc.name, func(t *testing.T) {
			const stream = 4000
			c, rows := cluster(t, tc.hw, nil), []string{"job,submit,run,limit,slots,gpu,resreq", "large,1000,10," + tc.large}
			for range tc.endless {
				rows = append(rows, "endless,0,100000,"+tc.small)
			}
			for at := 0; at < stream; at += tc.each {
				rows = append(rows, fmt.Sprintf("small,%d,%d,%s", at, 80+at*37%91, tc.small))
			}
			outcomes := mustPlay(t, c, trace(t, c, rows...))
			large := outcomes[slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Label == "large" })]
			if wait := large.Start.Sub(large.Submit); wait == 0 || wait > 2000*time.Second {
				t.Errorf("it waited for %v", wait)
			}
		})
	}
}

func TestSliceTimeFollowsSharesDownTheTree(t *testing.T) {
	c := cluster(t, hardware(1, 64, 4, 0), map[string]string{
		"lsb.queues": section("Queue", "QUEUE_NAME=normal", "FAIRSHARE=USER_SHARES[[lab,3] [default,1]]"),
		"lsb.users":  section("UserGroup", "GROUP_NAME GROUP_MEMBER USER_SHARES", "lab (ann bo) ([ann,2] [bo,1])"),
	})
	rows := []string{"job,submit,run,user,gi"}
	for i := range 1500 {
		rows = append(rows, fmt.Sprintf("a,0,%d,ann,1\nb,0,%d,bo,2\nc,0,%d,cy,7", 300+i*7%500, 200+i*11%300, 100+i*13%200))
	}
	outcomes, used, total := mustPlay(t, c, trace(t, c, rows...)), map[string]float64{}, 0.0
	for _, o := range outcomes {
		if sliceTime := o.Run.Seconds() * float64(state.SlicesOf(o.Shares)); o.End < epoch.Add(12*time.Hour) {
			used[o.Spec.User], total = used[o.Spec.User]+sliceTime, total+sliceTime
		}
	}
	for user, want := range map[string]float64{"ann": 0.5, "bo": 0.25, "cy": 0.25} {
		if got := used[user] / total; math.Abs(got-want) > 0.03 {
			t.Errorf("%s had %.3f of the slice time, and has %.2f of the shares", user, got, want)
		}
	}
}

// BenchmarkPass times the pass that follows the end of one job, on a full cluster with 100,000 jobs pending.
func BenchmarkPass(b *testing.B) {
	for _, tc := range []struct {
		name     string
		hw       Hardware
		requests []string // slots,gi,resreq
	}{
		{"5000 hosts, one slot", hardware(5000, 8, 0, 0), []string{",,"}},
		{"1000 hosts, slots and memory", hardware(1000, 16, 0, 0), []string{",,", ",,rusage[mem=300]", "4,,span[hosts=1]"}},
		{"1000 hosts, jobs that span", hardware(1000, 16, 0, 0), []string{",,", "4,,", "64,,"}},
		{"4000 GPUs", hardware(500, 64, 8, 0), []string{",1,", ",2,", ",3,", ",4,", ",7,"}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			c := cluster(b, tc.hw, map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", "FAIRSHARE=USER_SHARES[[default,1]]")})
			rows := []string{"job,submit,run,user,name,slots,gi,resreq"}
			for i := range 140_000 {
				rows = append(rows, fmt.Sprintf("j,0,%d,u%d,n%d,%s", 600+i*7919%100_000, i%49, i%101, tc.requests[i%len(tc.requests)]))
			}
			p, jobs := &player{}, trace(b, c, rows...)
			p.prepare(c)
			for jobs, _ = p.step(jobs); b.Loop(); {
				if _, err := p.step(jobs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
