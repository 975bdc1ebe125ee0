package sched

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"sort"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// backlog is what the scheduler knows of the waiting jobs from one pass to the next.
type backlog struct {
	buckets  map[state.Bucket]*bucket
	requests map[digest]*request
	parties  map[partyKey]*party
	levels   []*level // by falling priority
	accounts map[accountKey]*account
	gates    map[conf.Meter]*gate
	shut     []*gate
	onLoad   int // requests

	migBuckets map[*bucket]struct{}
	migCounts  map[migClass]int // of those
}

// level is the parties of the queues of one priority.
type level struct {
	priority int
	queues   []*switches
	parties  []*party
	fronts   []scopeFront // of all its shelves, and perhaps of some buckets that have gone
	frontOf  map[*scope]int
	summedAt job.Time
	line     line // of the latest pass, for its memory
}

// switches is a queue's, as of the latest pass.
type switches struct {
	name   string
	starts bool
}

// bucket is the jobs of one party with one request and run limit.
type bucket struct {
	key     state.Bucket
	rank    job.Rank // of its first job
	request *request
	party   *party
	planAt  job.Time // no place could be foreseen for it, and none is looked for until then
	turnIn  serial   // the latest pass in which it had a turn
	depth   int32    // its jobs, as far as the market counts them, or 0 until it asks
	sawRoom bool     // some host had a free slot, so others could overtake it
}

// request is what jobs that fit in the same places have in common, whoever's they are.
type request struct {
	key        digest
	scope      *scope
	failed     serial // the latest pass in which it fitted nowhere. Only hosts that have changed since are tried
	buckets    int
	floor      floor
	reserving  reserving
	migSize    uint8
	spans      bool
	preferring bool // it ranks hosts by name
	onLoad     bool // a new reading of the load could let it fit
}

// party is the buckets that have the same queue, accounts, limits and scope, in the order of their first jobs.
type party struct {
	key        partyKey
	queue      *conf.Queue
	switches   *switches
	tier       int // among queues of one priority, each with fair share is served by itself
	meters     []conf.Meter
	gates      []*gate // of those
	accounts   []*account
	level      *level
	place      int // in its level
	shelves    []*shelf
	first      job.Rank // of its first bucket
	migBuckets int
	scout      scout
}

type partyKey struct {
	account accountKey // the last of its path, whose name has those before it
	meters  digest
	scope   *scope
}

// shelf is a run of a party's buckets, with a summary by which a pass can skip them all. The summary may count some that have gone.
type shelf struct {
	entries   []entry
	front     front
	reserving [reservings]bool
	loose     bool // some have gone
}

const maxShelf = 256

// entry has beside a bucket all that it takes to pass it by.
type entry struct {
	floor   floor
	request *request
	bucket  *bucket
}

type migClass struct {
	queue          *conf.Queue
	priority, size int
}

// digest stands for a value that may be long.
type digest [16]byte

func digestOf(v any) digest {
	sum := sha256.Sum256(codec.Marshal(v))
	return digest(sum[:])
}

func newBacklog(c *conf.Config) *backlog {
	b := &backlog{
		buckets: map[state.Bucket]*bucket{}, requests: map[digest]*request{}, parties: map[partyKey]*party{}, accounts: map[accountKey]*account{},
		gates: map[conf.Meter]*gate{}, migBuckets: map[*bucket]struct{}{}, migCounts: map[migClass]int{},
	}
	for _, q := range slices.SortedFunc(slices.Values(c.Queues), func(x, y conf.Queue) int { return y.Priority - x.Priority }) {
		if len(b.levels) == 0 || b.levels[len(b.levels)-1].priority != q.Priority {
			b.levels = append(b.levels, &level{priority: q.Priority, frontOf: map[*scope]int{}})
		}
		last := b.levels[len(b.levels)-1]
		last.queues = append(last.queues, &switches{name: q.Name})
	}
	return b
}

// fileAll goes in the order of the jobs, which is that of the state's memory and of each party's shelves.
func (r *round) fileAll() {
	type head struct {
		bucket state.Bucket
		rank   job.Rank
	}
	var heads []head
	for bucket, rank := range r.State.FirstRanks() {
		heads = append(heads, head{bucket, rank})
	}
	slices.SortFunc(heads, func(a, b head) int { return a.rank.Compare(b.rank) })
	r.backlog.buckets = make(map[state.Bucket]*bucket, len(heads))
	for _, h := range heads {
		r.file(h.bucket, h.rank)
	}
}

// file notes the rank of a bucket's first record, which is zero if none is left.
func (r *round) file(key state.Bucket, rank job.Rank) {
	all := r.backlog
	b, empty := all.buckets[key], rank == job.Rank{}
	switch {
	case b == nil && empty:
		return
	case b == nil:
		stored := r.State.Stored(rank.Key)
		first := stored.Open(&r.scheduler.scratch)
		queue, meters := r.config.Queue(first.Spec.Queue), r.config.Meters(first.Spec)
		b = &bucket{key: key, request: r.requestOf(first, stored.Shape(), queue, meters)}
		b.party, all.buckets[key] = r.partyOf(first.Spec, queue, meters, b.request.scope), b
	case b.rank == rank:
		b.depth = 0
		return
	default:
		b.party.remove(b)
		all.countMIG(b, -1)
	}
	for _, g := range b.party.gates {
		g.bars = bars{} // a job may have come ahead of the one that keeps a limit, or that one have gone
	}
	if !empty {
		b.rank, b.depth = rank, 0
		b.party.insert(b)
		all.countMIG(b, 1)
		return
	}
	delete(all.buckets, key)
	all.releaseRequest(b.request)
	all.releaseParty(b.party)
}

func (all *backlog) countMIG(b *bucket, sign int) {
	class := migClass{b.party.queue, b.rank.Priority, int(b.request.migSize)}
	if class.size == 0 {
		return
	}
	if b.party.migBuckets += sign; sign > 0 {
		all.migBuckets[b] = struct{}{}
	} else {
		delete(all.migBuckets, b)
	}
	if all.migCounts[class] += sign; all.migCounts[class] == 0 {
		delete(all.migCounts, class)
	}
}

// requestTerms is all that decides on which hosts a job fits, but for reservations and the limits that count on several hosts.
type requestTerms struct {
	_                           struct{} `cbor:",toarray"`
	Queue                       string
	User                        string // only if it matters: the job shares GPUs, or some host refuses its owner
	Tasks, MaxTasks, WholeHosts int
	Exclusive                   bool
	Needs                       resreq.Request
	Hosts                       []job.HostChoice
	Avoid                       []string
	Meters                      []conf.Meter
}

// termsOf returns those that do not depend on a job's owner or past.
func termsOf(spec *job.Spec) requestTerms {
	return requestTerms{
		Queue: spec.Queue, Tasks: spec.Tasks, MaxTasks: spec.MaxTasks, WholeHosts: spec.WholeHosts, Exclusive: spec.Exclusive, Needs: spec.Needs, Hosts: spec.Hosts,
	}
}

func termsOfJob(s *state.State, j *job.Job, meters []conf.Meter) requestTerms {
	spec, terms := j.Spec, termsOf(j.Spec)
	terms.Avoid = j.Avoid
	if anyPart(spec, func(p *resreq.Part) bool { return p.GPU != nil && p.GPU.Shares() }) || len(s.RefusingHosts(spec.User)) > 0 {
		terms.User = spec.User
	}
	for _, m := range meters {
		if s.Config.Limits[m.Limit].Hosts.Each {
			terms.Meters = append(terms.Meters, m)
		}
	}
	return terms
}

func anyPart(spec *job.Spec, is func(*resreq.Part) bool) bool {
	for _, choice := range spec.Needs.Choices {
		for i := range choice.Parts {
			if is(&choice.Parts[i]) {
				return true
			}
		}
	}
	return false
}

func (r *round) requestOf(j *job.Job, shape state.Shape, queue *conf.Queue, meters []conf.Meter) *request {
	terms := termsOfJob(r.State, j, meters)
	anybodys := shape != state.Shape{} && terms.User == "" && len(terms.Meters) == 0
	if q := r.requests[shape]; anybodys && q != nil && q.buckets > 0 {
		q.buckets++
		return q
	}
	key := digestOf(new(terms))
	q := r.backlog.requests[key]
	if q == nil {
		q = &request{
			key: key, scope: r.scopeOf(j.Spec, queue), floor: floorOf(j.Spec), reserving: reservingOf(j.Spec),
			migSize: uint8(migSize(j.Spec)), spans: maySpan(j.Spec), preferring: prefersHosts(j.Spec, queue), onLoad: r.dependsOnLoad(j.Spec),
		}
		if r.backlog.requests[key] = q; q.onLoad {
			r.backlog.onLoad++
		}
	}
	if q.buckets++; anybodys {
		r.requests[shape] = q
	}
	return q
}

func (all *backlog) releaseRequest(q *request) {
	if q.buckets--; q.buckets > 0 {
		return
	}
	if delete(all.requests, q.key); q.onLoad {
		all.onLoad--
	}
}

func (r *round) partyOf(spec *job.Spec, queue *conf.Queue, meters []conf.Meter, sc *scope) *party {
	all := r.backlog
	key := partyKey{account: accountKey{queue: queue.Name}, scope: sc}
	if path := r.config.SharePath(spec); len(path) > 0 {
		key.account.share = path[len(path)-1]
	}
	if len(meters) > 0 {
		key.meters = digestOf(meters)
	}
	if p := all.parties[key]; p != nil {
		return p
	}
	p := r.partyAlone(spec, queue)
	for _, a := range p.accounts {
		a.parties, all.accounts[a.accountKey] = a.parties+1, a
	}
	for _, m := range meters {
		g := cmp.Or(all.gates[m], &gate{})
		g.parties, all.gates[m], p.gates = g.parties+1, g, append(p.gates, g)
	}
	p.key, p.meters, p.place = key, meters, len(p.level.parties)
	p.level.parties, all.parties[key] = append(p.level.parties, p), p
	return p
}

// partyAlone returns a party that gives a job its place in the line, and that the backlog does not hold.
func (r *round) partyAlone(spec *job.Spec, queue *conf.Queue) *party {
	all := r.backlog
	p := &party{queue: queue, level: all.levels[slices.IndexFunc(all.levels, func(l *level) bool { return l.priority == queue.Priority })]}
	p.switches = p.level.queues[slices.IndexFunc(p.level.queues, func(q *switches) bool { return q.name == queue.Name })]
	if len(queue.Shares) > 0 {
		p.tier = 1 + slices.IndexFunc(r.config.Queues, func(q conf.Queue) bool { return q.Name == queue.Name })
	}
	for _, share := range r.config.SharePath(spec) {
		key := accountKey{queue.Name, share}
		p.accounts = append(p.accounts, cmp.Or(all.accounts[key], &account{accountKey: key}))
	}
	return p
}

func (all *backlog) releaseParty(p *party) {
	if len(p.shelves) > 0 {
		return
	}
	delete(all.parties, p.key)
	for _, a := range p.accounts {
		if a.parties--; a.parties == 0 {
			delete(all.accounts, a.accountKey)
		}
	}
	for i, g := range p.gates {
		if g.parties--; g.parties == 0 {
			delete(all.gates, p.meters[i])
		}
	}
	last := len(p.level.parties) - 1
	p.level.parties[p.place] = p.level.parties[last]
	p.level.parties[p.place].place = p.place
	p.level.parties = slices.Delete(p.level.parties, last, last+1)
}

// find returns where a bucket stands, or would.
func (p *party) find(b *bucket) (shelf, at int) {
	notAhead := func(e entry) bool { return e.bucket.rank.Compare(b.rank) >= 0 }
	shelf = sort.Search(len(p.shelves)-1, func(i int) bool { return notAhead(p.shelves[i].entries[len(p.shelves[i].entries)-1]) })
	entries := p.shelves[shelf].entries
	return shelf, sort.Search(len(entries), func(i int) bool { return notAhead(entries[i]) })
}

func (p *party) insert(b *bucket) {
	if len(p.shelves) == 0 {
		p.shelves = append(p.shelves, &shelf{})
	}
	i, at := len(p.shelves)-1, len(p.shelves[len(p.shelves)-1].entries)
	if at > 0 && p.shelves[i].entries[at-1].bucket.rank.Compare(b.rank) >= 0 { // most come last
		i, at = p.find(b)
	}
	s, e := p.shelves[i], entry{b.request.floor, b.request, b}
	if s.entries = slices.Insert(s.entries, at, e); i == 0 && at == 0 {
		p.first = b.rank
	}
	p.level.note(p.key.scope, e.floor)
	if s.note(e); len(s.entries) == maxShelf {
		upper := &shelf{entries: slices.Clone(s.entries[maxShelf/2:])}
		s.entries, p.shelves = slices.Clone(s.entries[:maxShelf/2]), slices.Insert(p.shelves, i+1, upper)
		s.summarize()
		upper.summarize()
	}
}

func (p *party) remove(b *bucket) {
	i, at := p.find(b)
	// Until all the news is in, a job that has changed buckets may head two of them.
	for p.shelves[i].entries[at].bucket != b {
		if at++; at == len(p.shelves[i].entries) {
			i, at = i+1, 0
		}
	}
	s := p.shelves[i]
	if s.entries, s.loose = slices.Delete(s.entries, at, at+1), true; len(s.entries) == 0 {
		p.shelves = slices.Delete(p.shelves, i, i+1)
	}
	if i == 0 && at == 0 && len(p.shelves) > 0 {
		p.first = p.shelves[0].entries[0].bucket.rank
	}
}

func (s *shelf) note(e entry) {
	s.front.add(e.floor)
	s.reserving[e.request.reserving] = true
}

func (s *shelf) summarize() {
	s.front, s.reserving, s.loose = s.front[:0], [reservings]bool{}, false
	for _, e := range s.entries {
		s.note(e)
	}
}
