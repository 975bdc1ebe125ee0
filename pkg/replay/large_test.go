package replay

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// The scheduler finds hosts and jobs by its indexes, and an Explainer by asking every host. So each checks the other.
func TestALargeClusterLeavesNoJobWaitingThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hw := hardware(rapid.SampledFrom([]int{33, 66}).Draw(t, "hosts"), 3, 1, rapid.IntRange(0, 1).Draw(t, "whole"))
		c := cluster(t, hw, map[string]string{
			"lsb.queues": section("Queue", "QUEUE_NAME=high", "PRIORITY=2", maybe(t, "PREEMPTION=PREEMPTIVE"), maybe(t, "HOSTS=host1 host2+1 host33")) +
				section("Queue", "QUEUE_NAME=normal", "PRIORITY=1", maybe(t, "HJOB_LIMIT=2", "UJOB_LIMIT=40")),
			"lsb.params": section("Parameters", "DEFAULT_QUEUE=normal", "BASALT_MIG_PATIENCE=0"),
		})
		rows := []string{"job,submit,run,user,queue,slots,gpu,resreq"}
		for kind := range rapid.IntRange(1, 6).Draw(t, "kinds") {
			request := strings.Join([]string{
				maybe(t, "high"), maybe(t, "2", "3", "7", `"1,5"`), maybe(t, "mig=1/1", "mig=4/4", "mig=7/7", "mig=4/1:mode=shared", "num=1", "num=1:gmodel=A100"),
				maybe(t, "rusage[mem=400]", "span[hosts=1]", "span[ptile=2]", "select[hname!=host3]", "select[slots>1]", "order[slots]", "{rusage[mem=900]} || {affinity[core(1)]}"),
			}, ",")
			for i := range rapid.IntRange(1, 60).Draw(t, "count") {
				rows = append(rows, fmt.Sprintf("j,%d,%d,u%d,%s", 20*(kind%3), 50+50*(i%3), i%2, request))
			}
		}
		p, jobs := &player{}, trace(t, c, rows...)
		p.audit = func(s *state.State, outlook *sched.Outlook) {
			if checkHosts(t, s); p.again != 0 && p.again < p.now.Add(time.Second) || outlook.Defers() {
				return // it has put something off
			}
			explainer := sched.NewExplainer(p.input(), outlook)
			for _, j := range s.Buckets() {
				if strings.HasPrefix(explainer.Reasons(j)[0], "New job") && len(outlook.Reservations) == 0 && len(slices.Collect(s.Displaced())) == 0 {
					t.Fatalf("job %d fits, and was left waiting", j.ID)
				}
			}
		}
		outcomes, err := p.play(c, jobs)
		if err != nil {
			t.Fatal(err)
		}
		for _, o := range outcomes {
			if o.Shares == nil && sched.Impossible(p.state, o.Spec) == "" {
				t.Fatalf("a job with %v never ran: %v", o.Spec.Options, o.Reasons)
			}
		}
		if again := mustPlay(t, c, jobs); !reflect.DeepEqual(outcomes, again) {
			t.Fatal("a second replay differs")
		}
	})
}

// Each small job has a bucket of its own, so there are more than a pass looks at.
func TestALargeJobDoesNotStarveOnALargeCluster(t *testing.T) {
	for name, tc := range map[string]struct{ queue, large string }{
		"one host":   {"", "4,span[hosts=1]"},
		"many hosts": {"", "100,span[ptile=4]"},
		"fair share": {"FAIRSHARE=USER_SHARES[[default,1]]", "4,span[hosts=1]"},
		"a limit":    {"QJOB_LIMIT=100", "40,"},
	} {
		c := cluster(t, hardware(40, 4, 0, 0), map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", tc.queue)})
		rows := []string{"job,submit,run,user,limit,slots,resreq", "large,200,10,ann,," + tc.large}
		for i := range 2000 {
			rows = append(rows, fmt.Sprintf("small,%d,%d,u%d,%d,,rusage[mem=1]", i/20*10, 80+i*37%31, i%7, 6000+60*i))
		}
		if wait := waitOf(mustPlay(t, c, trace(t, c, rows...)), "large"); wait == 0 || wait > 400*time.Second {
			t.Errorf("%s: it waited for %v", name, wait)
		}
	}
}

func TestALargeClusterKeepsWholeGPUsAndHostsForTheJobsThatNeedThem(t *testing.T) {
	for name, tc := range map[string]struct {
		hw           Hardware
		small, large string
	}{
		"slices":     {hardware(70, 64, 4, 0), "mig=1/1", "mig=7/7"},
		"whole GPUs": {hardware(70, 64, 0, 4), "num=1", "num=4"},
	} {
		// The small jobs need 20 GPUs or 35 hosts, and the large ones all but a tenth of the rest.
		c, rows := cluster(t, tc.hw, nil), []string{"job,submit,run,gpu"}
		rows = append(rows, slices.Repeat([]string{"small,0,1000," + tc.small}, 140)...)
		rows = append(rows, slices.Repeat([]string{"large,10,1000," + tc.large}, map[string]int{"slices": 234, "whole GPUs": 31}[name])...)
		for _, o := range mustPlay(t, c, trace(t, c, rows...)) {
			if o.Start != o.Submit {
				t.Fatalf("%s: a %s job waited", name, o.Label)
			}
		}
	}
}

func TestPreferencesAndOrderHoldAmongAllHosts(t *testing.T) {
	c := cluster(t, hardware(200, 4, 0, 0), map[string]string{
		"lsb.queues": section("Queue", "QUEUE_NAME=normal") + section("Queue", "QUEUE_NAME=picky", "HOSTS=host177+1 others"),
	})
	outcomes := mustPlay(t, c, trace(t, c, "job,submit,run,queue,resreq", "a,0,100,picky,", "b,1,100,normal,order[-slots]", "c,1,100,normal,order[-slots]"))
	for _, o := range outcomes {
		if !slices.ContainsFunc(o.Shares, func(s job.Share) bool { return s.Host == "host177" }) {
			t.Errorf("job %s ran on %v", o.Label, o.Shares)
		}
	}
}

// Each user's first job never fits, so no scout may stop at the head of its party.
func TestManyUsersEachGetATurnBeforeAnyGetsTwo(t *testing.T) {
	const users = 100
	c := cluster(t, hardware(1, 30, 0, 0), map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", "FAIRSHARE=USER_SHARES[[default,1]]")})
	rows := []string{"job,submit,run,user,slots"}
	for user := range users {
		rows = append(rows, fmt.Sprintf("never,0,100,u%d,31\nfirst,0,100,u%[1]d,1\nsecond,0,100,u%[1]d,1", user))
	}
	ends, seen := map[bool][]job.Time{}, map[string]bool{}
	for _, o := range mustPlay(t, c, trace(t, c, rows...)) {
		if o.Shares != nil {
			again := seen[o.Spec.User]
			ends[again], seen[o.Spec.User] = append(ends[again], o.End), true
		}
	}
	if first, second := ends[false], ends[true]; len(first)+len(second) != 2*users || slices.Max(first) > slices.Min(second) || slices.Max(second) > epoch.Add(701*time.Second) {
		t.Errorf("the jobs end at %v", ends)
	}
}

// Beyond 64 users a pass first asks whether anybody's job has room, by a summary that must miss none.
func TestAmongManyUsersEachJobStartsAsSoonAsItFits(t *testing.T) {
	const users = 80
	c := cluster(t, hardware(40, 1, 0, 0), map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", "FAIRSHARE=USER_SHARES[[default,1]]")})
	rapid.Check(t, func(t *rapid.T) {
		rows := []string{"job,submit,run,user,resreq"}
		for user := range users {
			rows = append(rows, fmt.Sprintf("never,0,1,u%d,rusage[mem=99999999]", user))
		}
		rows = append(rows, "never,5,1,u0,rusage[mem=99999999]") // its pass makes the summary anew
		for range rapid.IntRange(1, 40).Draw(t, "jobs") {        // there is a slot for each
			rows = append(rows, fmt.Sprintf("fits,5,1,u%d,%s", rapid.IntRange(0, users).Draw(t, "user"), maybe(t, "rusage[mem=10]", "select[hname!=none]")))
		}
		jobs := trace(t, c, rows...)
		for i := range jobs[users:] { // in a burst, so that most passes are quick ones
			jobs[users+i].Submit += job.Time(20 * i)
		}
		for _, o := range mustPlay(t, c, jobs) {
			if (o.Label == "fits") != (o.Shares != nil && o.Start == o.Submit) {
				t.Fatalf("%s came at %v, and started at %v", o.Label, o.Submit, o.Start)
			}
		}
	})
}
