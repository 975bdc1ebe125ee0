// Package replay runs the production scheduler and state machine on a virtual clock.
// It plays the hosts: they start jobs at once, and tell of a run time only by ending the job.
package replay

import (
	"container/heap"
	"errors"
	"fmt"
	"slices"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// Cluster is the policy and hardware of a replay.
type Cluster struct {
	Config      *conf.Config
	Inventories map[string]*host.Inventory // by host
}

// Job is one submission.
type Job struct {
	Label  string // what its source calls it
	Submit job.Time
	Run    time.Duration
	Spec   *job.Spec
}

// Outcome is how a job fared: its last run.
type Outcome struct {
	Job
	Start, End job.Time
	Shares     []job.Share // nil if it never started
	Reasons    []string    // why it never did
}

// player is a replay under way.
type player struct {
	state     *state.State
	scheduler sched.Scheduler
	loads     map[string]*host.Load
	now       job.Time
	again     job.Time
	outcomes  []Outcome // by job ID, from 1
	ends      endings
	left      map[job.RunID]time.Duration // of the runs that are suspended
	changed   []string                    // the hosts and buckets of which the scheduler has yet to hear
	buckets   []state.Bucket

	// audit, if not nil, sees the state after each plan.
	audit func(*state.State, *sched.Outlook)
}

// Play submits the jobs, which must be in order of submission, and returns once nothing more can happen.
func Play(c Cluster, jobs []Job) ([]Outcome, error) { return new(player).play(c, jobs) }

// NewState returns the state of a cluster whose hosts have reported and are idle.
func NewState(c Cluster) *state.State {
	s := state.New()
	s.Do(0, state.Command{Finalize: &state.Finalize{Format: state.FormatVersion}})
	s.Do(0, state.Command{Configure: c.Config})
	for _, h := range c.Config.Hosts {
		s.Do(0, state.Command{Report: &state.Report{Host: h.Name, Inventory: c.Inventories[h.Name]}})
	}
	return s
}

func (p *player) prepare(c Cluster) {
	p.state, p.loads, p.left = NewState(c), map[string]*host.Load{}, map[job.RunID]time.Duration{}
	for name, has := range c.Inventories {
		p.loads[name] = &host.Load{MemoryMiB: has.MemoryMiB, SwapMiB: has.SwapMiB, TmpMiB: has.TmpMiB}
	}
}

// step plays the next moment at which anything happens, and returns the jobs that are still to come.
func (p *player) step(jobs []Job) ([]Job, error) {
	p.advance(jobs)
	for len(p.ends) > 0 && p.ends[0].at <= p.now {
		p.end(heap.Pop(&p.ends).(ending))
	}
	for ; len(jobs) > 0 && jobs[0].Submit <= p.now; jobs = jobs[1:] {
		if result := p.state.Do(p.now, state.Command{Submit: &state.Submit{Spec: jobs[0].Spec}}); result.Job == 0 {
			return nil, fmt.Errorf("job %s is refused: %s", jobs[0].Label, result.Refusal)
		}
		p.outcomes = append(p.outcomes, Outcome{Job: jobs[0]})
	}
	if tick := p.state.Due(p.now); tick != nil {
		p.state.Do(p.now, state.Command{Tick: tick})
	}
	return jobs, p.schedule()
}

func (p *player) play(c Cluster, jobs []Job) (_ []Outcome, err error) {
	for p.prepare(c); len(jobs) > 0 || len(p.ends) > 0 || p.scheduler.Outlook().Defers(); {
		if jobs, err = p.step(jobs); err != nil {
			return nil, err
		}
	}
	explainer := sched.NewExplainer(p.input(), p.scheduler.Outlook())
	for j := range p.state.Unfinished() {
		p.outcomes[j.ID-1].Shares, p.outcomes[j.ID-1].Reasons = nil, explainer.Reasons(j)
	}
	return p.outcomes, nil
}

// advance moves the clock to the next event. It ticks in whole seconds, as traces do.
func (p *player) advance(jobs []Job) {
	var times []job.Time
	if p.again != 0 {
		times = append(times, wholeSecond(p.again))
	}
	if len(jobs) > 0 {
		times = append(times, jobs[0].Submit)
	}
	if len(p.ends) > 0 {
		times = append(times, p.ends[0].at)
	}
	if at, set := p.state.NextTimer(); set {
		times = append(times, wholeSecond(at))
	}
	p.now = slices.Min(times)
}

func wholeSecond(t job.Time) job.Time { return (t + 999) / 1000 * 1000 }

func (p *player) input() sched.Input {
	return sched.Input{State: p.state, Now: p.now, Load: func(name string) *host.Load { return p.loads[name] }}
}

// schedule makes passes as the leader does: until one changes nothing that would wake it.
func (p *player) schedule() error {
	for due := true; ; {
		changes := p.state.TakeChanges()
		p.changed, p.buckets = append(p.changed, changes.Hosts...), append(p.buckets, changes.Buckets...)
		if !due && !changes.Everywhere && len(changes.Freed) == 0 {
			return nil
		} else if changes.Everywhere {
			p.scheduler.Reset()
		}
		in := p.input()
		in.Freed, in.Changed, in.Buckets = changes.Freed, p.changed, p.buckets
		p.changed, p.buckets = nil, nil
		plan := p.scheduler.Plan(in)
		p.again, due = plan.Again, plan.More
		p.state.Do(p.now, state.Command{Dispatch: &plan.Dispatch})
		if err := p.carryOut(plan.Dispatch); err != nil {
			return err
		}
		if p.audit != nil {
			p.audit(p.state, p.scheduler.Outlook())
		}
	}
}

var errStale = errors.New("the state machine refused a plan that nothing had made stale, which is a fault in Basalt")

func (p *player) carryOut(plan state.Dispatch) error {
	for _, run := range plan.Resumes {
		if p.state.Job(run.Key).DisplacedBy != nil {
			return fmt.Errorf("resuming job %s: %w", p.outcomes[run.Key.ID-1].Label, errStale)
		}
		heap.Push(&p.ends, ending{p.now.Add(p.left[run]), run, ""})
	}
	for _, e := range plan.Evictions {
		// The job is taken to use all of the time until the second signal.
		heap.Push(&p.ends, ending{p.now.Add(p.state.Config.Params.TerminateInterval), e.Run, job.TermPreempt})
	}
	for _, placement := range plan.Placements {
		j, outcome := p.state.Job(placement.Job), &p.outcomes[placement.Job.ID-1]
		if !j.Booked() {
			return fmt.Errorf("starting job %s: %w", outcome.Label, errStale)
		}
		for _, run := range placement.Displaces {
			p.left[run] = heap.Remove(&p.ends, slices.IndexFunc(p.ends, func(e ending) bool { return e.run == run })).(ending).at.Sub(p.now)
		}
		outcome.Start, outcome.Shares = p.now, placement.Shares
		p.report(j, job.Progress{Run: j.RunID(), Start: &job.Start{}})
		end := ending{p.now.Add(outcome.Run), j.RunID(), ""}
		if limit := job.Time(j.Spec.Limits[job.RunLimit]); limit > 0 && p.now+limit < end.at {
			end.at, end.reason = p.now+limit, job.TermRunLimit
		}
		heap.Push(&p.ends, end)
	}
	return nil
}

func (p *player) end(e ending) {
	if j := p.state.Job(e.run.Key); j != nil && j.Booked() && j.Run == e.run.Run {
		p.outcomes[j.ID-1].End = p.now
		p.report(j, job.Progress{Run: e.run, End: &job.End{At: p.now, Reason: e.reason}})
	}
}

func (p *player) report(j *job.Job, progress job.Progress) {
	for _, share := range j.Allocation.Shares {
		p.state.Do(p.now, state.Command{Report: &state.Report{Host: share.Host, Runs: []job.Progress{progress}}})
	}
}

type ending struct {
	at     job.Time
	run    job.RunID
	reason job.Reason
}

type endings []ending

func (es endings) Len() int      { return len(es) }
func (es endings) Swap(i, j int) { es[i], es[j] = es[j], es[i] }
func (es *endings) Push(e any)   { *es = append(*es, e.(ending)) }

func (es endings) Less(i, j int) bool {
	return es[i].at < es[j].at || es[i].at == es[j].at && es[i].run.Key.Compare(es[j].run.Key) < 0
}

func (es *endings) Pop() any {
	last := (*es)[len(*es)-1]
	*es = (*es)[:len(*es)-1]
	return last
}
