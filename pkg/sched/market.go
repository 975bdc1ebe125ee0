package sched

import (
	"math"
	"math/bits"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// market puts a price on a free place of each size at each step: the waiting that its loss
// is expected to cause, in slices. A place costs a job the prices of all the places that
// it overlaps, for as long as the job would run and they would otherwise be free.
type market struct {
	*pass
	*weather
	backlog *backlog

	open   bool            // what follows has been worked out, which only a MIG job that fits makes worth it
	all    []*hostForecast // of the hosts that are watched
	index  map[string]int
	weight float32 // the hosts that each of them stands for
	supply supply
	queued [sizes]float64 // jobs that wait
	lowest *standing      // of those

	scarcities [sizes]*scarcity // by the size of the job that bids
	starts     int              // since those were worked out

	bid   bid          // of the job on trial
	other cardForecast // the latest of a card that is not watched
}

// The figures of the price, here and below, were found by search on replays.
var (
	// worth is the price of a place when there is sure to be too few of its size.
	worth = [sizes]float64{1: 2, 2: 0.7, 3: 1.5, 4: 1.3, 7: 3.2}
	// spare is how many more places than the demand needs are wanted, since smaller jobs break into them.
	spare = [sizes]float64{3: 3, 7: 1.5}
)

const (
	// leastPrice packs well on an idle cluster too, and is too little to make a job wait.
	leastPrice = 0.001
	// growth leans towards more demand than there has lately been.
	growth = 1.17
	// A size's price goes with its part of the demand, to this power.
	mixPower = 0.75
	// The queue's demand is taken from so many records of each bucket, and of all.
	maxQueuedEach, maxQueued = 64, 512
	// The supply is taken from so many hosts, spread evenly over the cluster.
	maxWatched = 64
	// Prices are worked out again after a start for every so many GPUs.
	gpusPerStart = 512
)

func newMarket(p *pass, w *weather, all *backlog) *market {
	typical := unknownRunTime.Seconds()
	if runs := p.State.RunTimes(state.Kinds{Broad: state.MIGJobs})[0]; runs.Count > 0 {
		mean, _ := learned(runs)
		typical = math.Exp(mean)
	}
	w.rescale(typical)
	return &market{pass: p, weather: w, backlog: all}
}

// migSize returns the size of the GPU instance that a job asks for first, or 0.
func migSize(spec *job.Spec) int {
	if want := spec.Needs.Alternatives()[0].FirstGPU(); want != nil {
		return want.MIG.GI
	}
	return 0
}

func (m *market) survey() {
	if m.open {
		return
	}
	m.open, m.index = true, map[string]int{}
	hosts := 0
	for _, word := range m.atlas.withMIG {
		hosts += bits.OnesCount64(word)
	}
	if len(m.hosts) > 4*maxWatched {
		clear(m.hosts) // most are watched no longer
	}
	step, seen := (hosts+maxWatched-1)/maxWatched, 0
	for i := range m.atlas.withMIG.all() {
		if name := m.atlas.sites[i].name; seen%step == 0 && m.Load(name) != nil {
			m.index[name], m.all = len(m.all), append(m.all, m.forecast(m.weather, m.host(name)))
		}
		seen++
	}
	m.weight = 1
	if step > 1 {
		m.weight = float32(hosts) / float32(max(len(m.all), 1))
	}
	for _, f := range m.all {
		m.supply.add(&f.supply, m.weight)
	}
	m.countQueued()
}

// countQueued takes the demand from the first records of each bucket. In a long queue one of each will do.
func (m *market) countQueued() {
	starts := func(q *conf.Queue) bool { return m.State.Queue(q.Name).Starts() }
	long := len(m.backlog.migBuckets) > maxQueued
	for class, buckets := range m.backlog.migCounts {
		if !starts(class.queue) {
			continue
		}
		if s := (standing{class.queue.Priority, class.priority}); m.lowest == nil || s.below(*m.lowest) {
			m.lowest = &s
		}
		if long {
			m.queued[class.size] += float64(buckets)
		}
	}
	if long {
		return
	}
	total, counted := 0.0, 0.0
	for b := range m.backlog.migBuckets {
		if starts(b.party.queue) && m.depthOf(b) > 0 {
			m.queued[b.request.migSize] += float64(b.depth)
			total, counted = total+float64(b.depth), counted+1
		}
	}
	for size := 0; total > maxQueued+counted && size < sizes; size++ {
		m.queued[size] *= (maxQueued + counted) / total
	}
}

// depthOf returns how many of a bucket's jobs count as demand. None does while more than room keeps them waiting.
func (m *market) depthOf(b *bucket) int32 {
	first := m.State.FirstInBucket(b.key)
	if first == nil || m.State.Throttled(first, 0) {
		return 0
	}
	short := m.trial.short // this is not the job on trial
	_, over := m.limitOn(first.Spec, b.party.meters)
	if m.trial.short = short; over {
		return 0
	}
	if b.depth == 0 {
		for rank, found, n := first.Rank(), true, 0; found && n < maxQueuedEach; n++ {
			b.depth += int32(min(m.State.Count(rank.Key), maxQueuedEach))
			rank, found = m.State.NextRank(b.key, rank)
		}
	}
	return b.depth
}

// standing is the priority that someone has given a job, as against that which comes of use or age.
type standing struct{ queue, job int }

func (s standing) below(other standing) bool {
	return s.queue < other.queue || s.queue == other.queue && s.job < other.job
}

// started keeps the market up with a job that the plan has booked.
func (m *market) started(j *job.Job, shares []job.Share) {
	for _, share := range shares {
		for _, grant := range share.Grants {
			if grant.Place != nil && grant.Place.Slices < sizes {
				m.noteStart(m.Now, grant.Place.Slices, m.trialEstimate(j), m.Now.Sub(j.SubmittedAt))
			}
		}
		if i, known := m.index[share.Host]; known && len(share.Grants) > 0 {
			m.supply.add(&m.all[i].supply, -m.weight)
			m.all[i] = m.forecast(m.weather, m.host(share.Host))
			m.supply.add(&m.all[i].supply, m.weight)
		}
	}
	size := migSize(j.Spec)
	m.queued[size] = max(m.queued[size]-1, 0)
	if m.starts++; m.starts > m.atlas.migGPUs/gpusPerStart {
		m.starts, m.scarcities = 0, [sizes]*scarcity{}
	}
}

// bid is what one job would pay for a place of each size that is free at each step.
type bid [sizes]curve

func (m *market) bidOf(j *job.Job, own int) *bid {
	if m.survey(); m.scarcities[own] == nil {
		m.scarcities[own] = m.scarcityFor(own)
	}
	b, e := &m.bid, m.trialEstimate(j)
	for k := range steps {
		stay := e.outlasts(m.middles[k]) * float64(m.widths[k])
		for size := 1; size < sizes; size++ {
			b[size][k] = float32(stay * worth[size] * m.scarcities[own][size][k])
		}
	}
	return b
}

// scarcity is the part of its worth that a place of each size has at each step.
type scarcity [sizes][steps]float64

func (m *market) scarcityFor(own int) *scarcity {
	s, queued := &scarcity{}, m.queued
	queued[own] = max(queued[own]-1, 0)
	for k := range steps {
		var coming, demand [sizes]float64
		total := 1e-9
		for size := 1; size < sizes; size++ {
			coming[size] = growth * m.arrivals(size, k)
			demand[size] = coming[size] + queued[size]
			total += demand[size] * float64(size)
		}
		for size := 1; size < sizes; size++ {
			if s[size][k] = leastPrice; demand[size] == 0 {
				continue
			}
			// A larger job uses up as many places of this size as it has room for.
			shortfall, variance := spare[size]-float64(m.supply.mean[size][k]), max(float64(m.supply.variance[size][k]), 0)+0.1
			for larger := size; larger < sizes; larger++ {
				places := float64(larger / size)
				shortfall, variance = shortfall+places*demand[larger], variance+places*places*coming[larger]
			}
			short := 1 / (1 + math.Exp(-1.7*shortfall/math.Sqrt(variance))) // near the normal distribution
			s[size][k] += short * math.Pow(demand[size]*float64(size)/total, mixPower)
		}
	}
	return s
}

// cost returns what a place that is free costs, in slice-seconds. taken is what is spoken for besides the card's jobs.
func (b *bid) cost(card *cardForecast, at, taken mig.Mask) (cost float32) {
	for i := range card.places {
		if place := &card.places[i]; place.mask&at != 0 && place.mask&taken == 0 {
			for k, price := range &b[place.Slices] {
				cost += price * place.free[k]
			}
		}
	}
	return cost
}

// costOnceFree returns what a place would cost, given that its jobs have ended.
func (b *bid) costOnceFree(card *cardForecast, at *placeForecast) (cost float32) {
	for i := range card.places {
		if place := &card.places[i]; place.mask&at.mask != 0 {
			for k, price := range &b[place.Slices] {
				cost += price * min(place.free[k]/(at.free[k]+1e-12), 1)
			}
		}
	}
	return cost
}

// costUnit turns slice-seconds, in typical run times, into an offer's whole numbers.
const costUnit = 1e7

// price returns what the job on trial pays for a free place of a host's card.
func (m *market) price(claim state.Claim, host string, c *state.Card, at mig.Place) int {
	if m.trial.bid == nil {
		m.trial.bid = m.bidOf(claim.Job, claim.Want.MIG.GI)
	}
	card := m.forecastOf(host, c)
	return 1 + int(float64(m.trial.bid.cost(card, at.Mask(), c.Used()&^card.used))/m.typical*costUnit)
}

func (m *market) forecastOf(host string, c *state.Card) *cardForecast {
	if m.other.GPU == c.GPU && sameJobs(m.other.Holds, c.Holds) {
		return &m.other
	}
	i, watched := m.index[host]
	for k := 0; watched && k < len(m.all[i].cards); k++ {
		if card := &m.all[i].cards[k]; card.GPU == c.GPU && card.used&^c.Used() == 0 {
			return card
		}
	}
	m.other = m.forecastCard(m.weather, *c, m.other.places[:0])
	return &m.other
}

// patience returns for how long a MIG job's wait is left to prices. After that it takes
// any place, or reserves one. With few GPUs or little known, there is little to wait for.
func (m *market) patience() job.Time {
	const fewRuns, manyGPUs, longestLine = 16, 16, 4
	if !m.config.Policy.ManageMIG || m.State.RunTimes(state.Kinds{Broad: state.MIGJobs})[0].Count < fewRuns {
		return 0
	}
	m.survey()
	own := m.typical * float64(m.config.Params.MIGPatience) / 100
	// What all jobs wait is no sign that this one is being passed over.
	return job.Time(1000 * (own + min(m.waited, longestLine*own)) * min(float64(m.atlas.migGPUs-1)/manyGPUs, 1))
}

// patientUntil returns when a job's patience ends. Only a plain request for one
// MIG device has any, and only while no MIG job of a lower priority could take its place.
func (r *round) patientUntil(t *turn, j *job.Job) job.Time {
	choices := j.Spec.Needs.Alternatives()
	want := choices[0].FirstGPU()
	if want == nil || want.MIG.Whole() || want.Shares() || want.Pack || want.Devices(max(j.Spec.Tasks, j.Spec.MaxTasks)) > 1 || len(choices) > 1 ||
		t.request.spans || j.Spec.Exclusive || j.Spec.Extras().Terminal != "" {
		return 0
	}
	until, m := j.SubmittedAt+r.market.patience(), r.market
	if until <= r.Now || m.lowest != nil && m.lowest.below(standing{t.party.queue.Priority, j.Spec.Priority}) {
		return 0
	}
	return until
}

const (
	// A job waits if a second of that is expected to save so many seconds for each of its slices,
	// and more for each other job of its size that would compete for the better place.
	waitCost, rivalCost = 0.55, 0.4
	// maxCards bounds the search for better places.
	maxCards = 256
)

// defers reports whether a job that fits does better to wait for a place that is about to be free.
func (r *round) defers(t *turn, j *job.Job, placement state.Placement) bool {
	until, m, share := r.patientUntil(t, j), r.market, &placement.Shares[0]
	if until <= r.Now || r.trial.bid == nil {
		return false
	}
	at, now := *share.Grants[0].Place, float32(float64(r.trial.cost)/costUnit*m.typical)
	worthIt := float32(m.soon() * waitCost * float64(at.Slices) * (1 + rivalCost*max(m.queued[at.Slices]-1, 0)))
	if now*2*maxCards <= worthIt || r.owed(t) { // no card saves more than the place costs now
		return false
	}
	part, saving, cards := &j.Spec.Needs.Alternatives()[0].Parts[0], float32(0), 0
	for i := 0; i < len(m.all) && cards < maxCards && saving <= worthIt; i++ {
		f := m.all[i]
		if f.host.Obstacle(j, t.party.queue, 0) == "" && r.selects(f.host, part.Select) {
			saving, cards = saving+r.trial.bid.saving(f, share.GPU, at, now), cards+len(f.cards)
		}
	}
	if saving <= worthIt {
		return false
	}
	if r.next.deferred == nil {
		r.next.deferred = map[state.Kind]job.Time{}
	}
	r.next.deferred[state.KindsOf(j.Spec).Named] = until
	r.wakeAt(min(until, r.after(max(m.soon(), 0.1))))
	return true
}

// saving returns how much less than now a host's places of that shape would cost, times their chances of being free soon.
func (b *bid) saving(f *hostForecast, want *resreq.GPU, shape mig.Place, now float32) (total float32) {
	const slight = 0.002
	for i := range f.cards {
		card, best := &f.cards[i], float32(0)
		for k := range card.places {
			if place := &card.places[k]; place.Profile == shape.Profile && place.mask&card.used != 0 && place.soon > slight {
				best = max(best, place.soon*(now-b.costOnceFree(card, place)))
			}
		}
		if best > 0 && card.Suits(want) {
			total += best
		}
	}
	return total
}
