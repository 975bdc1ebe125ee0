package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// withResources gives each host 4 of scratch, all of them 4 of lic together, and a queue high that preempts normal.
func withResources(t fatal, hw Hardware, queueLine string) Cluster {
	return cluster(t, hw, map[string]string{
		"lsf.shared": section("Cluster", "ClusterName", "replay") +
			section("Resource", "RESOURCENAME TYPE", "scratch Numeric", "lic Numeric"),
		"lsf.cluster.replay": section("Host", append([]string{"HOSTNAME"}, hw.names()...)...) +
			section("ResourceMap", "RESOURCENAME LOCATION", "scratch (4@[default])", "lic (4@[all])"),
		"lsb.queues": section("Queue", "QUEUE_NAME=normal", "PRIORITY=1", queueLine) +
			section("Queue", "QUEUE_NAME=high", "PRIORITY=2", "PREEMPTION=PREEMPTIVE", queueLine),
	})
}

// overbooked names a resource of which more is reserved than there is, or returns "".
func overbooked(s *state.State) string {
	if s.PoolUse(s.Config.Pools[0].Name) > 4000 {
		return "lic"
	}
	for h := range s.Hosts() {
		for resource, most := range map[string]int64{"mem": 1000, "swp": 1000, "tmp": 1000, "scratch": 4000} {
			if h.Reserved(resource) > most {
				return resource + " on " + h.Name
			}
		}
	}
	return ""
}

// playAudited also returns the labels of the jobs that were evicted.
func playAudited(t fatal, c Cluster, rows ...string) (outcomes []Outcome, victims []string) {
	p := &player{}
	p.audit = func(s *state.State, _ *sched.Outlook) {
		if resource := overbooked(s); resource != "" {
			t.Fatal("too much is reserved of ", resource, rows)
		}
		for j := range s.Unfinished() {
			if label := p.outcomes[j.ID-1].Label; j.Kill != nil && !slices.Contains(victims, label) {
				victims = append(victims, label)
			}
			if limit := s.Config.Queue(j.Spec.Queue).HostsPerJob; limit > 0 && j.Booked() && len(j.Allocation.Shares) > limit {
				t.Fatal("job ", j.ID, " has too many hosts", rows)
			}
		}
	}
	outcomes, err := p.play(c, trace(t, c, rows...))
	if err != nil {
		t.Fatal(err)
	}
	return outcomes, victims
}

func TestPreemptionFreesAllThatAJobNeedsAndNoMore(t *testing.T) {
	for _, tc := range []struct{ holds, wants string }{
		{"rusage[tmp=800]", "rusage[tmp=800]"},
		{"rusage[swp=800]", "rusage[swp=800]"},
		{"rusage[mem=800]", "rusage[mem=800]"},
		{"rusage[scratch=4]", "rusage[scratch=1]"},
		{"rusage[lic=4]", "rusage[lic=1]"},
		{"rusage[mem=800]", "select[mem>500]"},
		{"rusage[scratch=4]", "select[scratch>0]"},
	} {
		for _, gpus := range []int{2, 3} { // with 2, the holder's GPU is needed too
			outcomes, victims := playAudited(t, withResources(t, hardware(1, 8, 0, gpus), ""), "job,submit,run,queue,gpu,resreq",
				"holder,0,5000,normal,num=1,"+tc.holds, "bystander,50,5000,normal,num=1,", "heir,100,100,high,num=1,"+tc.wants)
			if wait := waitOf(outcomes, "heir"); !slices.Equal(victims, []string{"holder"}) || wait == 0 || wait > 2*time.Minute {
				t.Errorf("%v on %d GPUs: the victims are %v, and the heir waited %v", tc, gpus, victims, wait)
			}
		}
	}
}

func TestALicenceIsTakenFromAVictimOnAnotherHostButNotFromOneThatWouldOnlyBeSuspended(t *testing.T) {
	for gpu, want := range map[string]int{"num=1": 1, "": 0} {
		outcomes, victims := playAudited(t, withResources(t, hardware(2, 8, 0, 1), ""), "job,submit,run,queue,gpu,resreq",
			"holder,0,5000,normal,"+gpu+",host1 rusage[lic=4]", "heir,100,100,high,num=1,host2 rusage[lic=4]",
			"next,101,9000,normal,,rusage[lic=1]")
		if wait := waitOf(outcomes, "heir"); len(victims) != want || (wait < 2*time.Minute) != (want == 1) {
			t.Errorf("with -gpu %q the victims are %v, and the heir waited %v", gpu, victims, wait)
		}
	}
}

func TestSmallJobsDoNotStarveALargeOneOfAnyResource(t *testing.T) {
	for _, tc := range []struct{ small, large string }{
		{",rusage[tmp=250]", ",rusage[tmp=1000]"},
		{",rusage[swp=250]", ",rusage[swp=1000]"},
		{",rusage[scratch=1]", ",rusage[scratch=4]"},
		{",rusage[lic=1]", ",rusage[lic=4]"},
		{",rusage[lic=1]", "num=1,rusage[lic=4]"},
		{",rusage[mem=250]", "num=1,select[mem>900]"},
	} {
		rows := []string{"job,submit,run,gpu,resreq", "gpu,0,400,num=1,", "large,200,10," + tc.large}
		for at := 2; at < 4000; at += 10 {
			rows = append(rows, fmt.Sprintf("small,%d,%d,%s", at, 80+at*37%31, tc.small))
		}
		outcomes, _ := playAudited(t, withResources(t, hardware(1, 64, 0, 1), ""), rows...)
		if wait := waitOf(outcomes, "large"); wait == 0 || wait > 1000*time.Second {
			t.Errorf("%v: it waited for %v", tc, wait)
		}
	}
}

func TestOnlyAJobThatEndsInTimeBackfillsOnAReservedResource(t *testing.T) {
	for _, usage := range []string{"rusage[tmp=800]", "rusage[scratch=4]", "rusage[lic=4]"} {
		outcomes, _ := playAudited(t, withResources(t, hardware(1, 8, 0, 1), ""), "job,submit,run,limit,gpu,resreq",
			"gpu,0,600,600,num=1,", "reserves,10,10,,num=1,"+usage, "long,20,5000,6000,,"+usage, "short,30,50,60,,"+usage)
		if waitOf(outcomes, "short") != 0 || waitOf(outcomes, "reserves") != 590*time.Second {
			t.Errorf("%s: the short job waited %v, and the one ahead %v", usage, waitOf(outcomes, "short"), waitOf(outcomes, "reserves"))
		}
	}
}

func TestNoResourceIsOverbookedAndNoJobIsLeftBehind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hw := hardware(rapid.IntRange(1, 3).Draw(t, "hosts"), 4, 1, 1)
		c := withResources(t, hw, maybe(t, "HOSTLIMIT_PER_JOB=1", "HOSTLIMIT_PER_JOB=2"))
		rows, now := []string{"job,submit,run,limit,queue,slots,gpu,resreq"}, 0
		for i := range rapid.IntRange(1, 40).Draw(t, "jobs") {
			now += rapid.SampledFrom([]int{0, 0, 5, 40}).Draw(t, "gap")
			rows = append(rows, fmt.Sprintf("%d,%d,%d,%s,%s,%s,%s,%s", i, now, rapid.IntRange(0, 400).Draw(t, "run"), maybe(t, "120", "600"),
				maybe(t, "high"), maybe(t, "", "2", "5", `"1,9"`),
				maybe(t, "mig=1/1", "mig=2/2", "mig=3/3", "num=2:mig=2/2", "mig=2/1:mode=shared", "num=1"),
				maybe(t, "rusage[tmp=600]", "rusage[scratch=3]", "rusage[lic=1]", "rusage[lic=3]", "rusage[lic=1/task]",
					"rusage[mem=600]", "select[mem>500]")))
		}
		outcomes, _ := playAudited(t, c, rows...)
		for _, o := range outcomes {
			impossible := sched.Impossible(NewState(c), o.Spec)
			if (o.Shares == nil) != (impossible != "") {
				t.Fatalf("job %s ran on %v, with the warning %q and the reasons %v", o.Label, o.Shares, impossible, o.Reasons)
			}
		}
	})
}

func TestAHostLimitTakesTheHostsThatAreEnough(t *testing.T) {
	c := withResources(t, hardware(3, 4, 0, 0), "HOSTLIMIT_PER_JOB=2")
	outcomes, _ := playAudited(t, c, "job,submit,run,slots,resreq", "busy,0,100,3,host1 span[hosts=1]",
		"ordered,1,1,8,order[-slots] span[block=1]", `range,10,1,"1,99",span[ptile=1]`,
		"striped,20,1,6,span[stripe]", "parts,30,1,,4*{span[stripe]}+2*{-}")
	for _, o := range outcomes[1:] {
		if len(o.Shares) != 2 || o.Start != o.Submit {
			t.Errorf("%s got %v after %v", o.Label, o.Shares, o.Start.Sub(o.Submit))
		}
	}
}

func TestEachGroupOfAnAffinityHasASocketOfItsOwnChoosing(t *testing.T) {
	c := cluster(t, hardware(1, 4, 0, 0), nil) // two sockets of two cores
	outcomes := mustPlay(t, c, trace(t, c, "job,submit,run,resreq", `groups,0,1,"affinity[core(2,same=socket)*2]"`))
	if shares := outcomes[0].Shares; len(shares) != 1 || len(shares[0].CPUs[0]) != 4 {
		t.Errorf("it got %v: %v", shares, outcomes[0].Reasons)
	}
}

func TestAWarningNamesWhatIsReallyInTheWay(t *testing.T) {
	for _, tc := range []struct{ queue, limit, job, want string }{
		{"", "RESOURCE=[ngpus_physical,2]", "3,num=1,span[ptile=1]", "needs more than a limit allows"},
		{"", "MEM=250", "3,,span[ptile=1] rusage[mem=100]", "Resource (mem) limit"},
		{"HJOB_LIMIT=1", "", "4,,", "per-host job slot limit"},
		{"HJOB_LIMIT=1", "", "2,,span[hosts=1]", "per-host job slot limit"},
		{"HOSTLIMIT_PER_JOB=1", "", "5,,", "HOSTLIMIT_PER_JOB of 1"},
		{"", "", "5,,same[hname]", "as same[] asks"},
		{"", "", "13,,", "together can never give 13 slots"},
		{"", "", "5,,span[ptile=8]", "can ever give 5 slots"},
		{"", "", "3,,rusage[mem=2000/task]", "can ever give 2000 MB"},
		{"", "", "5,,{rusage[mem=2000]} || {span[hosts=1]}", "with the requirement {"},
		{"", "", "1,,select[mem>2000 && r1m<1]", "requirements not satisfied"},
		{"", "", "1,,select[mem>10 && it>5]", ""},
		{"", "", "1,,select[slots<2 && mem<100]", ""},
	} {
		files := map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", tc.queue)}
		if tc.limit != "" {
			files["lsb.resources"] = section("Limit", tc.limit)
		}
		c := cluster(t, hardware(3, 4, 0, 1), files)
		got := sched.Impossible(NewState(c), trace(t, c, "job,submit,run,slots,gpu,resreq", "j,0,1,"+tc.job)[0].Spec)
		if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%v: the warning is %q", tc, got)
		}
	}
}

func TestAPendingReasonNamesWhatIsReallyInTheWay(t *testing.T) {
	for _, tc := range []struct {
		queue string
		rows  []string // the last job is asked about
		want  string
	}{
		{"HJOB_LIMIT=2", []string{"a,0,99,,2,,span[ptile=1]", "j,1,9,,3,,"}, "Queue's per-host job slot limit reached"},
		{"", []string{"a,0,99,,,,rusage[lic=2]", "j,1,9,,2,,span[ptile=1] rusage[lic=2/host]"},
			"Job's requirements for reserving resource (lic) not satisfied"},
		{"", []string{"a,0,99,,,,rusage[lic=2]", "b,1,9,,,,rusage[lic=4]", "j,2,9,,,,rusage[lic=1]"},
			"Free resources are reserved for job <2>: 2 hosts"},
		{"HOSTLIMIT_PER_JOB=1", []string{"a,0,99,,2,,host1", "b,0,99,,2,,host2", "j,1,9,,3,,"},
			"The job would need more hosts than the queue's HOSTLIMIT_PER_JOB of 1; Not enough job slot(s): 2 hosts"},
		{"", []string{"a,0,99,,3,,host1", "b,0,99,,4,,host2", "j,1,9,,2,,span[ptile=1]"},
			"Not enough hosts to meet the job's spanning requirement; Not enough job slot(s): 1 host"},
		{"", []string{"a,0,99,,4,,host1", "b,1,99,high,1,,host1", "j,2,9,,1,,host1"}, "Free slots are kept for the preempted job <1>"},
	} {
		c, p := withResources(t, hardware(2, 4, 0, 0), tc.queue), &player{}
		jobs := trace(t, c, append([]string{"job,submit,run,queue,slots,gpu,resreq"}, tc.rows...)...)
		p.prepare(c)
		for len(jobs) > 0 {
			var err error
			if jobs, err = p.step(jobs); err != nil {
				t.Fatal(err)
			}
		}
		last := p.state.Job(job.Key{ID: job.ID(len(tc.rows))})
		if got := strings.Join(sched.NewExplainer(p.input(), p.scheduler.Outlook()).Reasons(last), "; "); got != tc.want {
			t.Errorf("%v: the reasons are %q", tc, got)
		}
	}
}
