package sched

import (
	"math/bits"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// atlas is what the scheduler knows of the hosts from one pass to the next. They are numbered in the order of their names.
type atlas struct {
	numbers map[string]int
	sites   []site
	free    *rooms
	cleared map[*conf.Queue]*rooms // for a queue that preempts: as they would be without its victims
	scopes  map[digest]*scope

	freed    stamps // gained room
	stirred  stamps // that, or had its load read
	withMIG  hostSet
	migGPUs  int
	touched  []string // those whose rooms show a plan, and not the state
	reserved []string // those that a quick pass has left out
	edition  uint64   // counts changes of the rooms
	turns    uint64   // of the search, so that equal hosts take turns
}

type site struct {
	name    string
	host    *state.Host // that its rooms were taken from
	up      bool
	migGPUs int
	cardsOf
}

func newAtlas(p *pass) *atlas {
	a := &atlas{numbers: map[string]int{}, cleared: map[*conf.Queue]*rooms{}, scopes: map[digest]*scope{}}
	for h := range p.State.Hosts() {
		if h.Conf.Server {
			a.numbers[h.Name], a.sites = len(a.sites), append(a.sites, site{name: h.Name, host: &state.Host{}})
		}
	}
	n := len(a.sites)
	a.free, a.freed, a.stirred, a.withMIG = newRooms(n), newStamps(n), newStamps(n), newHostSet(n)
	for i := range p.config.Queues {
		q := &p.config.Queues[i]
		if slices.ContainsFunc(p.config.Queues, func(other conf.Queue) bool { _, may := q.Preempts(&other); return may }) {
			a.cleared[q] = newRooms(n)
		}
	}
	return a
}

// large reports whether there are too many hosts to compare them all for each job.
func (a *atlas) large() bool { return len(a.sites) > maxCompared }

// names returns those of some hosts that are up.
func (a *atlas) names(hosts hostSet) []string {
	names := make([]string, 0, len(a.sites))
	for i := range hosts.all() {
		if a.sites[i].up {
			names = append(names, a.sites[i].name)
		}
	}
	return names
}

// catchUp takes in what has happened since the last pass.
func (r *round) catchUp(everywhere bool) {
	a := r.atlas
	wake := func(i int) {
		a.freed.note(i, r.serial)
		a.stirred.note(i, r.serial)
		h := r.State.Host(a.sites[i].name)
		r.ease(a.sites[i].host, h)
		r.chart(i, h)
	}
	for i := 0; everywhere && i < len(a.sites); i++ {
		wake(i)
	}
	each := func(names []string, do func(int)) {
		for _, name := range names {
			if i, known := a.numbers[name]; known {
				do(i)
			}
		}
	}
	each(r.Freed, wake)
	each(r.Reloaded, func(i int) { a.stirred.note(i, r.serial) })
	each(a.reserved, wake) // time, or the end of a reservation, may let a job use the place
	each(slices.Concat(a.touched, r.Changed), func(i int) {
		// A host that was not freed, and has as many jobs as its room counts, has that room.
		if h := r.State.Host(a.sites[i].name); len(a.cleared) > 0 || !sameCounts(a.sites[i].host, h) {
			r.ease(a.sites[i].host, h)
			r.chart(i, h)
		}
	})
	a.touched, a.reserved = a.touched[:0], a.reserved[:0]
	for _, res := range r.before.reservations() {
		for _, share := range res.Shares {
			a.reserved = append(a.reserved, share.Host)
		}
	}
	if !r.quick {
		each(a.reserved, wake)
		a.reserved = a.reserved[:0]
		return
	}
	each(a.reserved, func(i int) {
		hidden := *a.sites[i].host
		hidden.OutsideWindow = true
		r.chart(i, &hidden)
	})
}

func sameCounts(a, b *state.Host) bool {
	return a.Inventory == b.Inventory && a.UsedSlots == b.UsedSlots && len(a.Bookings) == len(b.Bookings)
}

// chart brings a host's rooms up to date.
func (r *round) chart(i int, h *state.Host) {
	a, s := r.atlas, &r.atlas.sites[i]
	old, up := s.host, r.Load(h.Name) != nil
	if old == h && s.up == up {
		return
	}
	s.host, s.up, a.edition = h, up, a.edition+1
	if old.Inventory != h.Inventory {
		for _, sc := range a.scopes {
			sc.hosts.set(i, sc.admits(r.pass, h))
		}
	}
	a.migGPUs -= s.migGPUs
	s.migGPUs = 0
	for k := 0; up && !h.Shut() && h.Inventory != nil && k < len(h.Inventory.GPUs); k++ {
		if g := &h.Inventory.GPUs[k]; g.MIG && g.Fault == "" {
			s.migGPUs++
		}
	}
	a.migGPUs += s.migGPUs
	a.withMIG.set(i, s.migGPUs > 0)

	free := room{}
	if up && h.UsedSlots < h.Slots() {
		free = roomOf(h, r.cards(h))
	}
	a.free.set(i, free)
	for queue, cleared := range a.cleared {
		victim := func(b state.Booking) bool {
			_, may := queue.Preempts(r.config.Queue(b.Job.Spec.Queue))
			return may || b.Job.Leaving()
		}
		if !up || !slices.ContainsFunc(h.Bookings, victim) {
			cleared.set(i, free)
		} else {
			without := h.Without(victim)
			cleared.set(i, roomOf(without, without.Cards(r.config.Policy.ManageMIG)))
		}
	}
}

// rechart shows a host as the plan leaves it, and without its reserved room once that is closed to backfill.
func (r *round) rechart(name string) {
	if i, known := r.atlas.numbers[name]; known {
		h := r.host(name)
		if r.backfillClosed() {
			h = withClaims(h, r.claims[name])
		}
		r.chart(i, h)
		r.rerank(i)
		r.atlas.touched = append(r.atlas.touched, name)
	}
}

// scope is the hosts that some requests could use, whatever runs there.
type scope struct {
	scopeTerms
	hosts   hostSet
	cleared *rooms // nil unless its queue preempts

	lacking   [features]front // floors that have no room in the pass lackingIn, during which room only shrinks
	lackingIn serial
	roomy     [features]floor // the latest that had room, as of the edition roomyIn
	roomyIn   uint64
}

type scopeTerms struct {
	_       struct{} `cbor:",toarray"`
	Queue   string   // empty for all that use every host and preempt nobody
	Hosts   []job.HostChoice
	Model   string
	Selects []resreq.Condition
}

// maxScopes bounds those that are narrower than a queue.
const maxScopes = 1024

func (r *round) scopeOf(spec *job.Spec, queue *conf.Queue) *scope {
	a, wide := r.atlas, scopeTerms{}
	if len(queue.Hosts) > 0 || a.cleared[queue] != nil {
		wide.Queue = queue.Name
	}
	terms := wide
	terms.Hosts = spec.Hosts
	if choices := spec.Needs.Alternatives(); len(choices) == 1 && len(choices[0].Parts) == 1 {
		part := &choices[0].Parts[0]
		if terms.Selects = slices.DeleteFunc(slices.Clone(part.Select), r.fickle); len(terms.Selects) == 0 {
			terms.Selects = nil
		}
		if part.GPU != nil {
			terms.Model = part.GPU.Model
		}
	}
	key := digestOf(&terms)
	if a.scopes[key] == nil && len(a.scopes) >= maxScopes {
		terms, key = wide, digestOf(&wide)
	}
	if a.scopes[key] == nil {
		sc := &scope{scopeTerms: terms, hosts: newHostSet(len(a.sites)), cleared: a.cleared[queue]}
		for i := range a.sites {
			sc.hosts.set(i, sc.admits(r.pass, a.sites[i].host))
		}
		a.scopes[key] = sc
	}
	return a.scopes[key]
}

// fickle reports whether a condition may change on a host whose hardware does not.
func (p *pass) fickle(c resreq.Condition) bool {
	return c.OnLoad || slices.ContainsFunc(c.Steps, func(s resreq.Step) bool {
		own := p.config.Resource(s.Name)
		return s.Name == "slots" || own != nil && own.Kind == resreq.Numeric
	})
}

func (sc *scope) admits(p *pass, h *state.Host) bool {
	if _, asked := job.FindHost(sc.Hosts, h.Name); !asked || h.Inventory == nil || sc.Queue != "" && !p.config.Queue(sc.Queue).UsesHost(h.Name) {
		return false
	}
	accepted := sc.Model == ""
	for i := 0; !accepted && i < len(h.Inventory.GPUs); i++ {
		accepted = (&resreq.GPU{Model: sc.Model}).AcceptsModel(h.Inventory.GPUs[i].Model, h.Inventory.GPUs[i].MemoryMiB)
	}
	return accepted && p.selects(h, sc.Selects)
}

// roomsFor returns the rooms that a scope's jobs could have in this pass.
func (r *round) roomsFor(sc *scope) *rooms {
	if sc.cleared != nil && len(r.next.Reservations) < maxPreemptors {
		return sc.cleared
	}
	return r.atlas.free
}

// mayFit reports whether a scope has room for a floor.
func (r *round) mayFit(sc *scope, f floor) bool {
	if r.carvings.mayGain(f) {
		return true
	}
	if sc.lackingIn != r.serial {
		sc.lackingIn = r.serial
		for i := range sc.lacking {
			sc.lacking[i] = sc.lacking[i][:0]
		}
	}
	if sc.lacking[f.feature].covers(f) {
		return false
	} else if sc.roomyIn != r.atlas.edition {
		sc.roomyIn, sc.roomy = r.atlas.edition, [features]floor{}
	}
	known := &sc.roomy[f.feature]
	if f.within(*known) {
		return true
	} else if r.roomsFor(sc).suffice(f, sc.hosts) {
		*known = f
		return true
	}
	sc.lacking[f.feature].add(f)
	return false
}

// changesFor returns the stamps of all that could wake a request.
func (a *atlas) changesFor(q *request) *stamps {
	if q.onLoad {
		return &a.stirred
	}
	return &a.freed
}

// woken reports whether a host that could take some of a request has changed since it last failed.
func (r *round) woken(q *request) bool {
	changes := r.atlas.changesFor(q)
	if changes.latest <= q.failed {
		return false
	} else if q.failed == 0 || q.onLoad && len(r.config.Pools) > 0 || r.carvings.mayGain(q.floor) {
		return true
	}
	rooms := r.roomsFor(q.scope)
	s := rooms.sieve(q.floor, q.scope.hosts)
	for w := range s.among {
		for word := changes.after(q.failed, w, s.word(w)); word != 0; word &= word - 1 {
			if rooms.of[64*w+bits.TrailingZeros64(word)].holds(q.floor) {
				return true
			}
		}
	}
	return false
}
