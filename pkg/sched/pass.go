package sched

import (
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/state"
)

// pass is the state plus what one plan has booked and reserved so far.
type pass struct {
	Input
	config     *conf.Config
	booked     map[string]*state.Host
	pools      map[string]int64
	planned    map[job.ID]int
	charged    map[state.Gauge]int64
	kept       map[state.Gauge]job.Key // limits whose rest is for a job that needs more of them
	claims     map[string][]*claim
	holds      []poolHold
	evicted    map[job.Key]bool
	atlas      *atlas                       // nil outside a Scheduler
	knownCards map[*state.Host][]state.Card // may stand in for it
	market     *market                      // nil where only geometry chooses among places
	trial      trial

	// ideal makes every host idle, open and well, and takes the first that fits.
	ideal bool
	// whatIf, if not nil, shows the hosts as they would be once some jobs had left.
	whatIf *whatIf
	// refused, if not nil, hears why each host does not fit.
	refused func(*state.Host, state.Obstacle)
}

// trial is the search for one job's place.
type trial struct {
	meters      []conf.Meter
	estimate    estimate
	profiles    []mig.Profile // those that serve profilesOf
	profilesOf  profileQuery
	bid         *bid
	cost        int            // of the best offer
	breadth     int            // how many offers are enough, or 0 for all
	refusing    []string       // the hosts that did not fit, if there is a breadth
	withheld    bool           // a host would fit but for a reservation
	together    state.Obstacle // what keeps it off hosts that would each take some of it
	short       []shortfall
	shortOfPool bool // so that no host is worth reserving yet
	limited     bool // by something that may change while its hosts do not, such as a limit on several
}

func newPass(in Input) *pass {
	in.Now = max(in.Now, in.State.Now)
	return &pass{
		Input: in, config: in.State.Config, booked: map[string]*state.Host{}, pools: map[string]int64{}, planned: map[job.ID]int{},
		charged: map[state.Gauge]int64{}, kept: map[state.Gauge]job.Key{}, claims: map[string][]*claim{}, evicted: map[job.Key]bool{},
	}
}

func (p *pass) host(name string) *state.Host {
	if p.whatIf != nil {
		return p.whatIf.host(name)
	} else if h := p.booked[name]; h != nil {
		return h
	} else if p.ideal {
		return idle(p.State.Host(name))
	}
	return p.State.Host(name)
}

func (p *pass) book(j *job.Job, placement state.Placement) {
	p.planned[j.ID]++
	for i := range placement.Shares {
		share := &placement.Shares[i]
		p.booked[share.Host] = p.host(share.Host).With(state.Booking{Job: j, Share: share}, 1)
	}
	for _, r := range drawnOn(placement.Shares...) {
		p.pools[r.Pool] += r.Amount
	}
}
