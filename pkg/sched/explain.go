package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// Explainer says why jobs are pending or suspended. It judges each bucket once, and only when asked.
type Explainer struct {
	in       Input
	outlook  *Outlook
	reasons  map[question][]string
	foreseen int
}

// question is what jobs with the same reasons have in common.
type question struct {
	bucket state.Bucket
	own    *Reservation
}

// NewExplainer returns an Explainer for one view of the state, and the scheduler's latest outlook.
func NewExplainer(in Input, outlook *Outlook) *Explainer {
	return &Explainer{in: in, outlook: outlook.Current(in.State), reasons: map[question][]string{}}
}

// Reasons returns why j is not running, or nil if it is or has ended.
func (e *Explainer) Reasons(j *job.Job) []string {
	if reason, settled := e.ownReason(j); settled {
		return slices.DeleteFunc([]string{reason}, func(s string) bool { return s == "" })
	}
	q := question{state.BucketOf(j), e.outlook.reservation(firstOf(j))}
	if e.reasons[q] == nil {
		e.reasons[q] = e.byHost(j, q.own)
	}
	if e.reasons[q][0] == aboutToStart && e.outlook.deferred[state.KindsOf(j.Spec).Named] != 0 {
		return []string{"Waiting for MIG slices that are about to be free, so that larger ones stay whole"}
	}
	return e.reasons[q]
}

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
	} else if e.foreseen == maxForeseen || e.in.State.FirstInBucket(state.BucketOf(j)) != j {
		return nil
	}
	e.foreseen++
	p, queue := e.passFor(j, nil), e.in.State.Config.Queue(j.Spec.Queue)
	placement, found := p.foresee(firstOf(j), queue, p.candidates(firstOf(j), queue, p.allHosts()))
	expected := &Reservation{Placement: placement, Job: firstOf(j)}
	if !found || !p.stake(expected, queue) {
		return nil
	}
	expected.Held = nil
	return expected
}

// passFor returns a pass as it stands when a job's turn comes: with the reservations that are ahead of it.
func (e *Explainer) passFor(j *job.Job, own *Reservation) *pass {
	p := newPass(e.in)
	p.trial.meters = p.config.Meters(j.Spec)
	queue := p.config.Queue(j.Spec.Queue)
	ahead := func(k *job.Job) bool {
		other := p.config.Queue(k.Spec.Queue)
		return other.Priority > queue.Priority ||
			other.Priority == queue.Priority && k.Key() != firstOf(j).Key() && (len(other.Shares)+len(queue.Shares) > 0 || k.Rank().Compare(j.Rank()) < 0)
	}
	reached := false
	for _, r := range e.outlook.Reservations {
		if reached = reached || r == own; r != own && (r.preempts || !reached && ahead(r.Job)) {
			p.stake(new(*r), p.config.Queue(r.Job.Spec.Queue))
		}
	}
	for _, kept := range e.outlook.keptLimits {
		if p.config.Queue(kept.job.Spec.Queue) != nil && ahead(kept.job) {
			p.kept[kept.Gauge] = kept.job.Key()
		}
	}
	return p
}

// ownReason returns the reason that does not lie with the hosts, if there is one.
func (e *Explainer) ownReason(j *job.Job) (reason string, settled bool) {
	switch status, queue := j.Status(), e.in.State.Queue(j.Spec.Queue); {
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

func (e *Explainer) byHost(j *job.Job, own *Reservation) (reasons []string) {
	p, refusals := e.passFor(j, own), map[string]state.Obstacle{}
	if g, over := p.limitOn(j.Spec, p.trial.meters); over {
		if why := Impossible(e.in.State, j.Spec); why != "" {
			return []string{why}
		}
		return []string{string(p.reached(g))}
	}
	p.refused = func(h *state.Host, obstacle state.Obstacle) {
		if refusals[h.Name] == "" { // that of the first choice
			refusals[h.Name] = obstacle
		}
	}
	hosts := p.allHosts()
	if _, fits := p.allocate(j, p.config.Queue(j.Spec.Queue), listed(hosts)); fits {
		return []string{aboutToStart}
	}
	if own != nil && own.preempts {
		reasons = append(reasons, "Waiting for preempted jobs to end: "+listJobs(own.Blockers))
	}
	if why := Impossible(e.in.State, j.Spec); why != "" {
		reasons = append(reasons, why)
	}
	if p.trial.overLimit != "" {
		reasons = append(reasons, string(p.trial.overLimit))
	} else if len(refusals) < len(hosts) {
		reasons = append(reasons, "Not enough hosts to meet the job's spanning requirement")
	}
	counts := map[state.Obstacle]int{}
	for _, name := range hosts {
		if h := p.host(name); refusals[name] == "" && p.trial.overLimit == "" && h.UsedSlots > 0 && h.UsedSlots+j.Spec.Tasks > h.Slots() {
			counts[state.NoSlots]++ // it could take some of the tasks
		}
	}
	for _, obstacle := range refusals {
		counts[obstacle]++
	}
	for _, obstacle := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, fmt.Sprintf("%s: %s", obstacle, countOf(counts[obstacle], "host")))
	}
	if counts[fragmented] > 0 || own != nil && !own.preempts && wantsGPUs(j.Spec) {
		if own == nil {
			own = e.Plan(e.in.State.FirstInBucket(state.BucketOf(j)))
		}
		if own != nil && len(own.Blockers) > 0 {
			reasons = append(reasons, fmt.Sprintf("In the way on %s: %s", own.Where(), listJobs(own.Blockers)))
		}
	}
	return reasons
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
