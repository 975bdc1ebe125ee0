package admit

import (
	"cmp"
	"maps"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// defaultMemory gives the queue's memory for each slot to a job that reserves none.
// Unless the job has a limit already, that is also the most that it may use.
func (d *draft) defaultMemory(q *conf.Queue) {
	spec := d.Spec
	if q.MemoryPerSlot == 0 {
		return
	} else if len(spec.Needs.Choices) == 0 {
		spec.Needs.Choices = []resreq.Choice{{Parts: []resreq.Part{{}}}}
	}
	onAHost, bounded := 0, spec.WholeHosts == 0
	for _, choice := range spec.Needs.Choices {
		for i := range choice.Parts {
			part := &choice.Parts[i]
			if slices.ContainsFunc(part.Usage, func(u resreq.Usage) bool { return u.Resource == "mem" }) {
				bounded = false
				continue
			}
			part.Usage = append(slices.Clip(part.Usage), resreq.Usage{Resource: "mem", Amount: q.MemoryPerSlot, Per: resreq.PerTask})
			tasks := cmp.Or(part.Tasks, spec.MaxTasks, spec.Tasks)
			if part.Span.Tile > 0 {
				tasks = min(tasks, part.Span.Tile)
			}
			onAHost = max(onAHost, tasks)
		}
	}
	if _, limited := spec.Limits[job.MemoryLimit]; bounded && !limited {
		limits := job.Limits{job.MemoryLimit: min(q.MemoryPerSlot*int64(onAHost), 1<<40) << 10}
		maps.Copy(limits, spec.Limits)
		spec.Limits = limits
	}
}
