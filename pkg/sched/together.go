package sched

import (
	"fmt"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// The obstacles that lie in no one host, but in the hosts of a job together.
const (
	tooFewHosts state.Obstacle = "Not enough hosts to meet the job's spanning requirement"
	notAlike    state.Obstacle = "Not enough hosts or GPUs that are alike, as same[] asks"
	noFirstHost state.Obstacle = "None of the hosts that -m marks with ! can take the job"
)

func overHostLimit(queue *conf.Queue) state.Obstacle {
	return state.Obstacle(fmt.Sprintf("The job would need more hosts than the queue's HOSTLIMIT_PER_JOB of %d", queue.HostsPerJob))
}

func spreadOver(n need, offers []offer) []int {
	capacities := make([]int, len(offers))
	for i, o := range offers {
		capacities[i] = o.Tasks
	}
	return spread(n, capacities)
}

// spreadWithinLimit is spreadOver on no more hosts than a need may have: the best ones, or else the largest.
// It returns the offers that the counts are for.
func spreadWithinLimit(n need, offers []offer) ([]offer, []int) {
	counts := spreadOver(n, offers)
	if n.hosts == 0 || len(counts) <= n.hosts {
		return offers, counts
	}
	if unused := len(slices.DeleteFunc(slices.Clone(counts), func(tasks int) bool { return tasks > 0 })); len(counts)-unused <= n.hosts {
		return offers, counts
	}
	if counts = spreadOver(n, offers[:n.hosts]); counts != nil {
		return offers, counts
	}
	largest := slices.SortedStableFunc(slices.Values(offers), func(a, b offer) int { return b.Tasks - a.Tasks })
	largest = withFirstHost(n, largest)
	return largest, spreadOver(n, largest[:n.hosts])
}

// whyNotTogether says why no set of the offers serves a need, or returns "" if all of them together are too little.
func (p *pass) whyNotTogether(n need, offers []offer) state.Obstacle {
	enough := func(group []offer) bool {
		group = withFirstHost(n, group)
		return group != nil && spreadOver(n, group) != nil
	}
	switch {
	case withFirstHost(n, offers) == nil:
		return noFirstHost
	case !enough(offers):
		return ""
	case !slices.ContainsFunc(p.alike(n, offers), enough):
		return notAlike
	case n.hosts > 0:
		return overHostLimit(n.queue)
	}
	return ""
}

// limitInTheWay returns a limit that a job would pass in the place that it would have without any.
func (p *pass) limitInTheWay(j *job.Job, hosts finder) (g state.Gauge, found bool) {
	if len(p.trial.meters) == 0 {
		return g, false
	}
	unlimited, least, spec := *p, *j, *j.Spec
	unlimited.refused, unlimited.trial = nil, trial{breadth: p.trial.breadth}
	least.Spec, spec.MaxTasks = &spec, 0
	placement, fits := unlimited.allocate(&least, p.config.Queue(spec.Queue), hosts)
	if !fits {
		return g, false
	}
	return p.overLimit(p.trial.meters, placement.Shares)
}
