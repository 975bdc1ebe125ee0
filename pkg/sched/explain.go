package sched

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// Explainer says why jobs are pending or suspended. It asks the hosts once for each request, and only when it is asked.
type Explainer struct {
	in        Input
	outlook   *Outlook
	reasons   map[question][]string
	findings  map[inquiry]*finding
	claims    map[string]map[string][]*claim // by the reservations that are staked
	prospects Prospects
	foreseen  int
	queues    map[string]*conf.Queue

	// Of the hosts that run jobs, once they are needed.
	names []string
	hosts map[string]*state.Host
	cards map[*state.Host][]state.Card
}

// question is what jobs with the same reasons have in common.
type question struct {
	bucket state.Bucket
	own    *Reservation
}

// inquiry is what jobs that the hosts give the same answers have in common.
type inquiry struct {
	request digest
	bound   string // a byte for each reservation: whether it binds the job
}

// finding is the hosts' answers.
type finding struct {
	fits       bool
	reasons    []string
	fragmented bool
}

// NewExplainer returns an Explainer for one view of the state, and the scheduler's latest outlook.
func NewExplainer(in Input, outlook *Outlook) *Explainer {
	return &Explainer{
		in: in, outlook: outlook.Current(in.State), reasons: map[question][]string{}, findings: map[inquiry]*finding{},
		claims: map[string]map[string][]*claim{}, queues: map[string]*conf.Queue{},
	}
}

// Reasons returns why j is not running, or nil if it is or has ended.
func (e *Explainer) Reasons(j *job.Job) []string {
	if reason, settled := e.ownReason(j); settled {
		return slices.DeleteFunc([]string{reason}, func(s string) bool { return s == "" })
	}
	q := question{state.BucketOf(j), e.outlook.reservation(firstOf(j))}
	if e.reasons[q] == nil {
		e.reasons[q] = e.answer(j, q)
	}
	if e.reasons[q][0] == aboutToStart && e.outlook.deferred[state.KindsOf(j.Spec).Named] != 0 {
		return []string{"Waiting for MIG slices that are about to be free, so that larger ones stay whole"}
	}
	return e.reasons[q]
}

// Reserved returns the keys of the records that have a reservation, and so other reasons than their likes. None comes twice.
func (e *Explainer) Reserved() (keys []job.Key) {
	for _, r := range e.outlook.Reservations {
		key := e.in.State.KeyOfRecord(r.Job.Key())
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// GoesByName reports whether jobs that differ only in their names may have different reasons.
func (e *Explainer) GoesByName() bool { return len(e.outlook.deferred) > 0 }

const aboutToStart = "New job is waiting for scheduling"

// firstOf returns the first job that a record stands for.
func firstOf(j *job.Job) *job.Job {
	if len(j.Indices) > 0 {
		return j.Element(j.Indices.At(0))
	}
	return j
}

// maxForeseen bounds the work of one listing.
const maxForeseen = 64

// Plan returns the place that is reserved for a pending job. Failing that, the first job
// of a bucket gets the place that is expected to be free first, with nothing Held. It may be nil.
func (e *Explainer) Plan(j *job.Job) *Reservation {
	if _, settled := e.ownReason(j); settled {
		return nil
	} else if own := e.outlook.reservation(firstOf(j)); own != nil {
		return own
	} else if e.foreseen == maxForeseen {
		return nil
	} else if first := e.in.State.FirstInBucket(state.BucketOf(j)); first == nil || first.Key() != j.Key() {
		return nil
	}
	e.foreseen++
	p, queue := e.passFor(j), e.in.State.Config.Queue(j.Spec.Queue)
	if e.prospects.judge(e.in.State, j.Spec).impossible != "" {
		return nil
	}
	e.stakeAhead(p, j, nil)
	up := slices.DeleteFunc(slices.Clone(e.names), func(name string) bool { return p.Load(name) == nil })
	placement, found := p.foresee(firstOf(j), queue, p.candidates(firstOf(j), queue, up))
	expected := &Reservation{Placement: placement, Job: firstOf(j)}
	if !found || !p.stake(expected, queue) {
		return nil
	}
	expected.Held = nil
	return expected
}

// queue spares a search of them all, for each job and each reservation.
func (e *Explainer) queue(name string) *conf.Queue {
	if e.queues[name] == nil {
		e.queues[name] = e.in.State.Config.Queue(name)
	}
	return e.queues[name]
}

// ahead reports whether k's turn is taken to come before j's.
func (e *Explainer) ahead(k, j *job.Job) bool {
	queue, other := e.queue(j.Spec.Queue), e.queue(k.Spec.Queue)
	return other != nil && (other.Priority > queue.Priority ||
		other.Priority == queue.Priority && k.Key() != firstOf(j).Key() && (len(other.Shares)+len(queue.Shares) > 0 || k.Rank().Compare(j.Rank()) < 0))
}

// passFor returns a pass in which the jobs ahead of j have kept its limits.
func (e *Explainer) passFor(j *job.Job) *pass {
	p := newPass(e.in)
	p.trial.meters, p.trial.breadth = p.config.Meters(j.Spec), 1
	for _, m := range p.trial.meters {
		for _, kept := range e.outlook.keptLimits {
			if kept.Limit == m.Limit && kept.User == m.User && e.ahead(kept.job, j) {
				p.kept[kept.Gauge] = kept.job.Key()
			}
		}
	}
	for _, hold := range e.outlook.keptPools {
		if e.ahead(hold.job, j) {
			p.holds = append(p.holds, hold)
		}
	}
	return p
}

// binding yields the reservations that are in force when j's turn comes, with their places in the outlook.
func (e *Explainer) binding(j *job.Job, own *Reservation) iter.Seq2[int, *Reservation] {
	return func(yield func(int, *Reservation) bool) {
		reached := false
		for i, r := range e.outlook.Reservations {
			if reached = reached || r == own; r != own && (r.preempts || !reached && e.ahead(r.Job, j)) && !yield(i, r) {
				return
			}
		}
	}
}

// stakeAhead readies a pass for asking the hosts about j.
func (e *Explainer) stakeAhead(p *pass, j *job.Job, own *Reservation) {
	if e.hosts == nil {
		e.hosts, e.cards = make(map[string]*state.Host, len(p.config.Hosts)), map[*state.Host][]state.Card{}
		for h := range p.State.Hosts() {
			if h.Conf.Server {
				e.names, e.hosts[h.Name] = append(e.names, h.Name), h
			}
		}
	}
	p.booked, p.knownCards = e.hosts, e.cards
	staked := make([]byte, len(e.outlook.Reservations))
	for i, r := range e.binding(j, own) {
		staked[i] = 1
		p.holdPools(r)
	}
	if e.claims[string(staked)] == nil {
		for _, r := range e.binding(j, own) {
			p.stake(new(*r), p.config.Queue(r.Job.Spec.Queue))
		}
		e.claims[string(staked)] = p.claims
	}
	p.claims = maps.Clone(e.claims[string(staked)])
}

// ownReason returns the reason that does not lie with the hosts, if there is one.
func (e *Explainer) ownReason(j *job.Job) (reason string, settled bool) {
	switch status, queue := j.Status(), e.in.State.Queue(j.Spec.Queue); {
	case status == job.Held && j.StoppedByAdmin:
		return "Job was suspended by LSF admin or root while pending", true
	case status == job.UserSuspended && j.StoppedByAdmin:
		return "The job was suspended by LSF admin or root", true
	case status == job.Held:
		return "The job was suspended by the user while pending", true
	case status == job.UserSuspended:
		return "The job was suspended by user", true
	case status == job.SystemSuspended && j.DisplacedBy != nil:
		return fmt.Sprintf("The job was preempted by job <%v>", *j.DisplacedBy), true
	case status == job.SystemSuspended:
		return "The run windows of the queue are closed", true
	case status != job.Pending:
		return "", true
	case j.Booked():
		return "The job's hosts and GPUs are being prepared", true
	case j.Gate == job.Never:
		return "Dependency condition invalid or never satisfied", true
	case j.Gate == job.Unmet:
		return "Job dependency condition not satisfied", true
	case j.NotBefore != 0 && j.NotBefore != j.Spec.Begin:
		return "The job's pre-exec command exited with non-zero status", true
	case j.NotBefore != 0:
		return "The job has a specified start time", true
	case queue.Inactive:
		return "The queue is inactivated by the administrator", true
	case queue.OutsideWindow:
		return "The queue is inactivated by its time windows", true
	case e.in.State.Throttled(j, 0):
		return "The job array has reached its job slot limit", true
	}
	return "", false
}

func (e *Explainer) answer(j *job.Job, q question) (reasons []string) {
	p, own := e.passFor(j), q.own
	if g, over := p.limitOn(j.Spec, p.trial.meters); over {
		return []string{cmp.Or(e.prospects.judge(p.State, j.Spec).impossible, string(p.reached(g)))}
	}
	key := e.inquiryOf(p, j, own)
	if e.findings[key] == nil {
		e.stakeAhead(p, j, own)
		e.findings[key] = e.askHosts(p, j)
	}
	found := e.findings[key]
	if found.fits {
		return found.reasons
	}
	if reasons = slices.Clip(found.reasons); own != nil && own.preempts {
		reasons = slices.Insert(reasons, 0, "Waiting for preempted jobs to end: "+listJobs(own.Blockers))
	}
	if found.fragmented || own != nil && !own.preempts && wantsGPUs(j.Spec) {
		if own == nil {
			own = e.Plan(cmp.Or(p.State.FirstInBucket(q.bucket), j))
		}
		if own != nil && len(own.Blockers) > 0 {
			reasons = append(reasons, fmt.Sprintf("In the way on %s: %s", own.Where(), listJobs(own.Blockers)))
		}
	}
	return reasons
}

func (e *Explainer) inquiryOf(p *pass, j *job.Job, own *Reservation) inquiry {
	bound := make([]byte, len(e.outlook.Reservations))
	for i, r := range e.binding(j, own) {
		if !p.endsBy(j, r.backfill) {
			bound[i] = 2
		} else {
			bound[i] = 1
		}
	}
	for _, hold := range p.holds {
		bound = fmt.Append(bound, hold.job.Key(), ";")
	}
	// limitOn has judged the limits on all hosts for a job that can take only one thing.
	spec, terms := j.Spec, termsOfJob(p.State, j, p.trial.meters)
	settled := !maySpan(spec) && spec.MaxTasks+spec.WholeHosts == 0 && len(spec.Needs.Choices) < 2 &&
		!anyPart(spec, func(part *resreq.Part) bool { return part.GPU != nil && part.GPU.Devices(spec.Tasks) > 1 })
	if !settled || slices.ContainsFunc(p.trial.meters, func(m conf.Meter) bool { return len(p.config.Limits[m.Limit].Hosts.Words) > 0 }) {
		terms.Meters, bound = p.trial.meters, strconv.AppendInt(bound, int64(len(p.kept)), 10)
	}
	return inquiry{digestOf(&terms), string(bound)}
}

func (e *Explainer) askHosts(p *pass, j *job.Job) *finding {
	refusals, asked, refusing := make([]state.Obstacle, len(e.names)), 0, 0
	p.refused = func(_ *state.Host, obstacle state.Obstacle) {
		if refusals[asked] == "" { // that of the first choice
			refusals[asked], refusing = obstacle, refusing+1
		}
	}
	placement, fits := p.allocate(j, p.config.Queue(j.Spec.Queue), func(need) iter.Seq[string] {
		return func(yield func(string) bool) {
			for asked = 0; asked < len(e.names) && yield(e.names[asked]); {
				asked++
			}
		}
	})
	if fits {
		return &finding{fits: true, reasons: []string{cmp.Or(e.slotsKept(p, j, placement), aboutToStart)}}
	}
	var reasons []string
	if why := e.prospects.judge(p.State, j.Spec).impossible; why != "" {
		reasons = append(reasons, why)
	}
	together := p.trial.together
	if together == "" && refusing < len(e.names) {
		together = tooFewHosts
		if g, over := p.limitInTheWay(j, listed(e.names)); over {
			together = p.reached(g)
		}
	}
	if together != "" {
		reasons = append(reasons, string(together))
	}
	first := needOf(j, p.config.Queue(j.Spec.Queue), j.Spec.Needs.Alternatives()[0], 0, j.Spec.Tasks)
	lacksSlots := together == tooFewHosts || together == overHostLimit(first.queue)
	counts := map[state.Obstacle]int{}
	for i, obstacle := range refusals {
		if obstacle != "" {
			counts[obstacle]++
		} else if h := p.host(e.names[i]); lacksSlots && h.UsedSlots > 0 && h.UsedSlots+first.tasksOnAHost() > h.Slots() {
			counts[state.NoSlots]++ // it could take some of the tasks
		}
	}
	for _, obstacle := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, fmt.Sprintf("%s: %s", obstacle, countOf(counts[obstacle], "host")))
	}
	return &finding{reasons: reasons, fragmented: counts[fragmented] > 0}
}

// slotsKept names the suspended job that is to have the slots in which j fits, or returns "".
func (e *Explainer) slotsKept(p *pass, j *job.Job, placement state.Placement) string {
	queue, resumed := e.queue(j.Spec.Queue), *p
	resumed.booked, resumed.refused = map[string]*state.Host{}, nil
	var heir *job.Job
	for other := range p.State.Displaced() {
		if other.Leaving() || e.queue(other.Spec.Queue).Priority < queue.Priority {
			continue
		}
		for _, share := range other.Allocation.Shares {
			if share.Over {
				continue
			}
			h := *resumed.host(share.Host)
			h.UsedSlots += share.Tasks
			resumed.booked[h.Name] = &h
			if heir == nil && slices.ContainsFunc(placement.Shares, func(own job.Share) bool { return own.Host == h.Name }) {
				heir = other
			}
		}
	}
	if heir == nil {
		return ""
	}
	if _, fits := resumed.allocate(j, queue, listed(e.names)); fits {
		return ""
	}
	return fmt.Sprintf("Free slots are kept for the preempted job <%v>", heir.Key())
}

func listJobs(keys []job.Key) string {
	const most = 16
	var names []string
	for _, key := range keys[:min(len(keys), most)] {
		names = append(names, "<"+key.String()+">")
	}
	switch {
	case len(keys) == 0:
		return "those that an earlier job has preempted"
	case len(keys) == 1:
		return "job " + names[0]
	case len(keys) > most:
		names = append(names, fmt.Sprintf("and %d more", len(keys)-most))
	}
	return "jobs " + strings.Join(names, " ")
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
