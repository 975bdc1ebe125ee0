package replay

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func waitOf(outcomes []Outcome, label string) time.Duration {
	o := outcomes[slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Label == label })]
	return o.Start.Sub(o.Submit)
}

func TestALargeJobDoesNotStarveBehindALimitOrOtherReservations(t *testing.T) {
	queue := func(line string) map[string]string {
		return map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", line)}
	}
	var crowd []string
	for i := range 8 {
		crowd = append(crowd, "long,0,90000,,7,", fmt.Sprintf("crowd,1,10,,7,u%d", i))
	}
	for name, tc := range map[string]struct {
		slots        int
		files        map[string]string
		small, large string // slots,gi
		others       []string
	}{
		"queue":  {64, queue("QJOB_LIMIT=8"), "1,", "8,", nil},
		"host":   {64, queue("HJOB_LIMIT=8"), "1,", "8,", nil},
		"slices": {64, map[string]string{"lsb.resources": section("Limit", "RESOURCE=[mig_slices,7]")}, ",1", ",7", nil},
		"crowd":  {20, nil, "1,", "8,", crowd},
	} {
		c := cluster(t, hardware(1, tc.slots, 8, 0), tc.files)
		rows := append([]string{"job,submit,run,slots,gi,user", "large,200,10," + tc.large + ","}, tc.others...)
		for at := 2; at < 4000; at += 10 {
			rows = append(rows, fmt.Sprintf("small,%d,%d,%s,", at, 80+at*37%31, tc.small))
		}
		if wait := waitOf(mustPlay(t, c, trace(t, c, rows...)), "large"); wait == 0 || wait > 1000*time.Second {
			t.Errorf("%s: it waited for %v", name, wait)
		}
	}
}

func TestAVictimDiesOnlyForAJobThatThenStarts(t *testing.T) {
	for name, tc := range map[string]struct {
		hw      Hardware
		limit   string
		rows    []string
		victims int
	}{
		"a limit lets one start": {hardware(1, 64, 1, 0), "UJOB_LIMIT=1", []string{
			"a,0,5000,3,normal", "b,0,5000,3,normal", "heir,100,9000,3,high", "second,100,9000,3,high",
		}, 1},
		"an older job wants its slot": {hardware(1, 1, 1, 0), "", []string{"a,0,9000,1,normal", "cpu,10,5000,,high", "heir,20,100,1,high"}, 1},
		"another job has reserved": {hardware(1, 64, 2, 0), "", []string{
			"a,0,20000,7,high", "b,0,50000,4,high", "c,1,90000,3,normal", "other,100,1000,4,high", "heir,200,1000,3,high",
		}, 1},
	} {
		queues := section("Queue", "QUEUE_NAME=normal", "PRIORITY=1") + section("Queue", "QUEUE_NAME=high", "PRIORITY=2", "PREEMPTION=PREEMPTIVE", tc.limit)
		c, p, victims := cluster(t, tc.hw, map[string]string{"lsb.queues": queues}), &player{}, map[string]bool{}
		p.audit = func(s *state.State, _ *sched.Outlook) {
			for j := range s.Unfinished() {
				if j.Kill != nil && s.Now < epoch.Add(1000*time.Second) {
					victims[j.RunID().String()] = true
				}
			}
		}
		outcomes, err := p.play(c, trace(t, c, append([]string{"job,submit,run,gi,queue"}, tc.rows...)...))
		if err != nil || len(victims) != tc.victims || waitOf(outcomes, "heir") > time.Minute {
			t.Errorf("%s: the victims are %v, and the heir waited %v: %v", name, victims, waitOf(outcomes, "heir"), err)
		}
	}
}

func TestManyRunLimitsWinNoLargerShare(t *testing.T) {
	c := cluster(t, hardware(2, 64, 8, 0), map[string]string{"lsb.queues": section("Queue", "QUEUE_NAME=normal", "FAIRSHARE=USER_SHARES[[ann,3] [bo,1]]")})
	rows := []string{"job,submit,run,user,gi,limit"}
	for i := range 3000 {
		if rows = append(rows, fmt.Sprintf("a,0,%d,ann,1,", 300+i*7%500)); i%8 == 0 {
			rows = append(rows, fmt.Sprintf("b,0,%d,bo,7,%d", 300+i*13%500, 1200+60*(i/8%12)))
		}
	}
	used := map[string]float64{}
	for _, o := range mustPlay(t, c, trace(t, c, rows...)) {
		if o.End < epoch.Add(4*time.Hour) {
			used[o.Spec.User] += o.Run.Seconds() * float64(state.SlicesOf(o.Shares))
		}
	}
	if ratio := used["ann"] / used["bo"]; ratio < 2.6 || ratio > 3.4 {
		t.Errorf("shares of 3 to 1 gave %.2f to 1", ratio)
	}
}

func TestOneUsersFailureHoldsUpNobodyWhoMayShareAnInstance(t *testing.T) {
	const shared = "mig=7/1:mode=shared"
	c := cluster(t, hardware(1, 4, 1, 0), nil)
	for _, o := range mustPlay(t, c, trace(t, c, "job,submit,run,limit,user,gpu", "runs,0,600,600,bo,"+shared, "waits,5,9,60,ann,"+shared, "runs,5,9,60,bo,"+shared)) {
		if (o.Label == "runs") != (o.Start == o.Submit) {
			t.Errorf("the job of %s that %s came at %v, and started at %v", o.Spec.User, o.Label, o.Submit, o.Start)
		}
	}
}
