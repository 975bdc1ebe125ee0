package sched

import (
	"fmt"
	"maps"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// Explainer says why jobs are pending or suspended. It judges each bucket once, and only when asked.
type Explainer struct {
	in      Input
	reasons map[state.Bucket][]string
}

// NewExplainer returns an Explainer for one view of the state.
func NewExplainer(in Input) *Explainer {
	return &Explainer{in, map[state.Bucket][]string{}}
}

// Reasons returns why j is not running, or nil if it is or has ended.
func (e *Explainer) Reasons(j *job.Job) []string {
	if reason, settled := e.ownReason(j); settled {
		return slices.DeleteFunc([]string{reason}, func(s string) bool { return s == "" })
	}
	bucket := state.BucketOf(j)
	if e.reasons[bucket] == nil {
		e.reasons[bucket] = e.byHost(j)
	}
	return e.reasons[bucket]
}

// ownReason returns the reason that does not lie with the hosts, if there is one.
func (e *Explainer) ownReason(j *job.Job) (reason string, settled bool) {
	switch status, queue := j.Status(), e.in.State.Queue(j.Spec.Queue); {
	case status == job.Held:
		return "The job was suspended by the user while pending", true
	case status == job.UserSuspended:
		return "The job was suspended by user", true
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

func (e *Explainer) byHost(j *job.Job) (reasons []string) {
	p, refusals := newPass(e.in), map[string]state.Obstacle{}
	p.refused = func(h *state.Host, obstacle state.Obstacle) {
		if refusals[h.Name] == "" { // that of the first choice
			refusals[h.Name] = obstacle
		}
	}
	hosts := p.allHosts()
	if _, fits := p.allocate(j, p.config.Queue(j.Spec.Queue), new(hosts)); fits {
		return []string{"New job is waiting for scheduling"}
	}
	if why := Impossible(e.in.State, j.Spec); why != "" {
		reasons = append(reasons, why)
	}
	if len(refusals) < len(hosts) {
		reasons = append(reasons, "Not enough hosts to meet the job's spanning requirement")
	}
	counts := map[state.Obstacle]int{}
	for _, obstacle := range refusals {
		counts[obstacle]++
	}
	for _, obstacle := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, fmt.Sprintf("%s: %s", obstacle, countOf(counts[obstacle], "host")))
	}
	return reasons
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
