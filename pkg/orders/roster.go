package orders

import (
	"maps"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// Run is one order on a host, from its arrival until the leader says to forget it.
type Run interface {
	Progress() job.Progress
	Steer(api.Steering)
}

// Roster is a host's runs.
type Roster[R Run] map[job.RunID]R

// Obey ignores what it has done before. start begins a run, and forget clears away one that is over.
func (runs Roster[R]) Obey(orders api.Orders, start func(api.Start) R, forget func(R)) {
	for _, id := range orders.Forget {
		if r, known := runs[id]; known && (r.Progress().End != nil || r.Progress().Declined) {
			delete(runs, id)
			forget(r)
		}
	}
	for _, order := range orders.Start {
		if _, known := runs[order.Run]; !known {
			runs[order.Run] = start(order)
		}
	}
	for _, order := range orders.Steer {
		if r, known := runs[order.Run]; known {
			r.Steer(order.Steering)
		}
	}
}

// News returns how the runs stand that have changed, and clears that set. A link's first report has them all.
func (runs Roster[R]) News(changed map[job.RunID]bool, first bool) (news []job.Progress) {
	ids := maps.Keys(changed)
	if first {
		ids = maps.Keys(runs)
	}
	for _, id := range slices.SortedFunc(ids, compareRuns) {
		if r, known := runs[id]; known {
			news = append(news, r.Progress())
		}
	}
	clear(changed)
	return news
}
