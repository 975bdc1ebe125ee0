package sched

import (
	"math"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// estimate is what is expected of a job's run time, in seconds. It is a
// log-logistic distribution, whose tail is long enough for a job that overruns.
type estimate struct {
	logMedian float64
	steepness float64
	limit     float64 // 0 for none
	// bound is when the job will have ended, for sure or nine times in ten, or 0 if nothing of its own tells.
	// Others' run times may guide placement, but only this lets a job backfill.
	bound  float64
	byRule bool // only its limit tells
}

const (
	unknownRunTime = 20 * time.Minute
	// How many runs a wider kind's figures count for against a narrower kind's own.
	meanPrior, variancePrior = 0.5, 2
	// Users give limits about so many times their jobs' run times.
	limitSlack = 3
	// A name's runs are a bound once there are so many.
	trustedRuns = 3
	// A log-logistic distribution of this steepness is nearest to a log-normal one of variance 1.
	unitSteepness = 1.75
)

// learned converts to the natural logarithms of seconds.
func learned(r state.RunTimes) (mean, variance float64) {
	return float64(r.Mean)/state.LogUnit*math.Ln2 - math.Log(1000), float64(max(r.Variance, 0)) / state.LogUnit * math.Ln2 * math.Ln2
}

func (p *pass) estimate(j *job.Job) estimate {
	kinds := p.State.RunTimes(state.KindsOf(j.Spec))
	e := estimate{logMedian: math.Log(unknownRunTime.Seconds()), limit: float64(j.Spec.Limits[job.RunLimit]) / 1000}
	variance, stated, named := 1.0, j.Spec.Estimate.Seconds(), kinds[2].Count >= trustedRuns
	for level, kind := range kinds {
		if level == 1 && e.limit > 0 && (kinds[0].Count == 0 || e.logMedian > math.Log(e.limit/limitSlack)) {
			e.logMedian = math.Log(e.limit / limitSlack)
		}
		mean, spread := learned(kind)
		n := float64(kind.Count)
		e.logMedian = (n*mean + meanPrior*e.logMedian) / (n + meanPrior)
		variance = (n*spread + variancePrior*variance) / (n + variancePrior)
	}
	e.steepness = unitSteepness / math.Sqrt(variance+0.001)
	switch {
	case stated > 0:
		e.logMedian, e.bound = math.Log(stated), stated
	case named:
		e.bound = e.capped(math.Exp(e.logMedian + math.Log(9)/e.steepness))
	default:
		e.bound, e.byRule = e.limit, e.limit > 0
	}
	return e
}

// trialEstimate is estimate for the job on trial.
func (p *pass) trialEstimate(j *job.Job) estimate {
	if p.trial.estimate == (estimate{}) {
		p.trial.estimate = p.estimate(j)
	}
	return p.trial.estimate
}

func (e estimate) capped(seconds float64) float64 {
	if e.limit > 0 {
		return min(seconds, e.limit)
	}
	return seconds
}

// odds are those that the job ends within so long, were it not for its limit.
func (e estimate) odds(seconds float64) float64 {
	return math.Exp(min(e.steepness*(math.Log(seconds)-e.logMedian), 600))
}

// outlasts returns the chance that the job runs for longer than that.
func (e estimate) outlasts(seconds float64) float64 {
	if e.limit > 0 && seconds >= e.limit {
		return 0
	}
	return 1 / (1 + e.odds(seconds))
}

// remaining returns how much longer a job of that age is expected to run. The longer one
// of which nothing is known has run, the longer it is taken to go on.
func (e estimate) remaining(age float64) float64 {
	if e.byRule {
		return max(e.limit-age, 0)
	}
	median := e.capped(math.Exp(e.logMedian+math.Log(1+2*e.odds(age))/e.steepness)) - age
	if e.bound == 0 {
		return max(median, age)
	}
	return max(median, 0)
}

// age returns for how many seconds a job has run, which is 0 if the plan has only just placed it.
func (p *pass) age(j *job.Job) float64 {
	spent := j.SpentBy(p.Now)
	return max(j.RunTime(p.Now)-spent.UserSuspended-spent.SystemSuspended, 0).Seconds()
}

func (p *pass) after(seconds float64) job.Time { return p.Now + job.Time(min(seconds, 1e9)*1000) }

// endsBy reports whether the job on trial would have ended by then, if it started now.
func (p *pass) endsBy(j *job.Job, at job.Time) bool {
	bound := p.trialEstimate(j).bound
	return bound > 0 && p.after(bound) <= at
}

func (p *pass) leaving(j *job.Job) bool { return j.Leaving() || p.evicted[j.Key()] }

// end returns when a job on a host is expected to end, and whether that is more than a guess.
func (p *pass) end(j *job.Job) (at job.Time, known bool) {
	if p.leaving(j) {
		return p.Now, true
	}
	e := p.estimate(j)
	if j.Stopped || j.Paused || j.DisplacedBy != nil {
		e.bound, e.byRule, e.limit = 0, false, 0
	}
	return p.after(e.remaining(p.age(j))) + 1, e.bound > 0
}
