package sched

import (
	"math"
	"slices"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/state"
)

// The future is cut into steps that grow, in units of a typical run time.
const (
	steps      = 7
	firstStep  = 0.1
	stepGrowth = 2.2
	// A forecast is made again once it is so old.
	forecastLife = 0.05
	// recentStarts is about how many starts the expected demand is taken from.
	recentStarts = 300
	// recentWaits is the same for the usual wait, which changes faster.
	recentWaits = 50
	// sizes is one more than the compute slices of the largest GPU instance.
	sizes = 8
)

// curve is a value at the middle of each step.
type curve [steps]float32

func (c *curve) add(other *curve, times float32) {
	for k := range c {
		c[k] += other[k] * times
	}
}

// weather is what the scheduler expects of the MIG GPUs. It is kept between passes.
type weather struct {
	typical float64        // seconds: the geometric mean of MIG jobs' run times
	middles [steps]float64 // seconds from now
	widths  curve
	hosts   map[string]*hostForecast
	places  map[string][]mig.Place // by model

	// Of recent starts, how many of each size would be running at each step had they come one a second.
	running   [sizes]curve
	seconds   float64 // over which they came
	lastStart job.Time
	waited    float64 // the mean of their waits, in seconds
}

// rescale follows the typical run time once it has drifted, since that makes every forecast void.
func (w *weather) rescale(typical float64) {
	const drift = 1.25
	if typical < w.typical*drift && typical > w.typical/drift {
		return
	}
	for size := range w.running {
		for k := range steps {
			w.running[size][k] *= float32(typical / max(w.typical, 1e-3))
		}
	}
	w.typical, w.hosts, w.places = typical, map[string]*hostForecast{}, map[string][]mig.Place{}
	for k, from, to := 0, 0.0, firstStep*typical; k < steps; k, from, to = k+1, to, to*stepGrowth {
		w.middles[k], w.widths[k] = (from+to)/2, float32(to-from)
	}
}

func (w *weather) soon() float64 { return firstStep * w.typical }

// noteStart takes a job that starts as a sample of those to come.
func (w *weather) noteStart(now job.Time, size int, e estimate, waited time.Duration) {
	const kept = 1 - 1.0/recentStarts
	if w.lastStart != 0 {
		w.seconds = w.seconds*kept + min(now.Sub(w.lastStart).Seconds(), w.typical)
	}
	w.lastStart, w.waited = now, w.waited+(waited.Seconds()-w.waited)/recentWaits
	for other := range w.running {
		w.running[other].add(&w.running[other], kept-1)
	}
	var stay, from float64
	for k, to := range w.middles {
		stay, from = stay+(to-from)*e.outlasts((from+to)/2), to
		w.running[size][k] += float32(stay)
	}
}

// arrivals returns how many jobs of a size that have yet to come are expected to be running at a step.
func (w *weather) arrivals(size, step int) float64 {
	return float64(w.running[size][step]) / (w.seconds + w.typical/2)
}

// placeForecast is the chance that no job which now runs is on a place.
type placeForecast struct {
	mig.Place
	mask mig.Mask
	free curve
	soon float32 // within the first step
}

type cardForecast struct {
	state.Card
	used   mig.Mask
	places []placeForecast
}

// supply is the number of free places of each size: its mean and variance.
type supply struct{ mean, variance [sizes]curve }

func (s *supply) add(other *supply, sign float32) {
	for size := range sizes {
		s.mean[size].add(&other.mean[size], sign)
		s.variance[size].add(&other.variance[size], sign)
	}
}

type hostForecast struct {
	host  *state.Host // hosts are never changed in place, so this tells whether the forecast is of its present jobs
	at    job.Time
	cards []cardForecast // those that take MIG jobs
	supply
}

func (p *pass) forecast(w *weather, h *state.Host) *hostForecast {
	old := w.hosts[h.Name]
	fresh := old != nil && p.Now.Sub(old.at).Seconds() < forecastLife*w.typical
	if old != nil && old.host == h && (fresh || len(h.Bookings) == 0) {
		return old
	}
	f := &hostForecast{host: h, at: p.Now, cards: make([]cardForecast, 0, len(h.Inventory.GPUs))}
	if fresh {
		f.at = old.at
	}
	for _, c := range p.cards(h) {
		if !c.MIG || c.Fault != "" || h.Shut() {
			continue
		}
		if i := len(f.cards); fresh && i < len(old.cards) && old.cards[i].GPU == c.GPU && sameJobs(old.cards[i].Holds, c.Holds) {
			f.cards = append(f.cards, old.cards[i])
		} else {
			f.cards = append(f.cards, p.forecastCard(w, c, nil))
		}
		for places, i := f.cards[len(f.cards)-1].places, 0; i < len(places); i++ {
			mean, variance := &f.mean[places[i].Slices], &f.variance[places[i].Slices]
			for k, free := range &places[i].free {
				mean[k], variance[k] = mean[k]+free, variance[k]+free*(1-free)
			}
		}
	}
	w.hosts[h.Name] = f
	return f
}

func sameJobs(a, b []state.Hold) bool {
	for i := range a {
		if i == len(b) || a[i].Job.RunID() != b[i].Job.RunID() || !samePlace(a[i].Place, b[i].Place) {
			return false
		}
	}
	return len(a) == len(b)
}

func samePlace(a, b *mig.Place) bool { return a == b || a != nil && b != nil && *a == *b }

// forecastCard may reuse a list of places.
func (p *pass) forecastCard(w *weather, c state.Card, reused []placeForecast) cardForecast {
	if w.places[c.Model] == nil {
		w.places[c.Model] = mig.UsualPlaces(c.Profiles)
	}
	f := cardForecast{Card: c, used: c.Used(), places: slices.Grow(reused, len(w.places[c.Model]))}
	for _, at := range w.places[c.Model] {
		if at.Slices < sizes && at.Mask()&c.Stuck == 0 {
			f.places = append(f.places, placeForecast{at, at.Mask(), curve{1, 1, 1, 1, 1, 1, 1}, 1})
		}
	}
	for _, hold := range c.Holds {
		e, age := p.estimate(hold.Job), p.age(hold.Job)
		alive := e.outlasts(age) + math.SmallestNonzeroFloat64
		var gone curve
		for k, wait := range w.middles {
			gone[k] = float32(1 - e.outlasts(age+wait)/alive)
		}
		soon := float32(1 - e.outlasts(age+w.soon())/alive)
		for i := range f.places {
			if place := &f.places[i]; hold.Place == nil || place.mask&hold.Place.Mask() != 0 {
				for k := range gone {
					place.free[k] *= gone[k]
				}
				place.soon *= soon
			}
		}
	}
	return f
}
