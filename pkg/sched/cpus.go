package sched

import (
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// unit is a free thread, core, socket or NUMA node.
type unit struct {
	host.Thread // its first
	cpus        []int
}

func identity(t host.Thread, level resreq.ProcessorUnit) int {
	switch level {
	case resreq.Thread:
		return t.CPU
	case resreq.Core:
		return t.Core
	case resreq.Socket:
		return t.Socket
	case resreq.NUMA:
		return t.Node
	}
	return 0
}

// freeUnits returns the units of which no job with an affinity has any CPU, the near ones first.
func freeUnits(h *state.Host, level resreq.ProcessorUnit, near []int) (units []unit) {
	taken := map[int]bool{}
	for _, b := range h.Bookings {
		for _, cpu := range slices.Concat(b.CPUs...) {
			taken[cpu] = true
		}
	}
	places := map[int]int{}
	for _, t := range h.Inventory.Threads {
		id := identity(t, level)
		if _, known := places[id]; !known {
			places[id], units = len(units), append(units, unit{Thread: t})
		}
		units[places[id]].cpus = append(units[places[id]].cpus, t.CPU)
	}
	units = slices.DeleteFunc(units, func(u unit) bool { return slices.ContainsFunc(u.cpus, func(cpu int) bool { return taken[cpu] }) })
	distance := func(u unit) int {
		if slices.Contains(near, u.CPU) {
			return -1
		}
		return u.Socket
	}
	slices.SortStableFunc(units, func(a, b unit) int { return distance(a) - distance(b) })
	return units
}

// pickCPUs gives each task its own units, or returns nil.
func pickCPUs(h *state.Host, a *resreq.Affinity, tasks int, near []int) (cpus [][]int) {
	units := freeUnits(h, a.Unit, near)
	tasksOn := map[int]int{} // by socket
	groups := max(a.Groups, 1)
	for range tasks {
		if a.Balance {
			slices.SortStableFunc(units, func(x, y unit) int { return tasksOn[x.Socket] - tasksOn[y.Socket] })
		}
		var mine []int
		for k := range groups {
			var taken []unit
			taken, units = takeUnits(units, a.Count/groups, a.Within)
			if taken == nil {
				return nil
			}
			if k == 0 {
				tasksOn[taken[len(taken)-1].Socket]++
			}
			for _, u := range taken {
				mine = append(mine, u.cpus...)
			}
		}
		cpus = append(cpus, mine)
	}
	return cpus
}

// takeUnits takes the first so many units that share one of a level, if there are any.
func takeUnits(units []unit, count int, level resreq.ProcessorUnit) (taken, rest []unit) {
	counts := map[int]int{}
	for _, u := range units {
		group := identity(u.Thread, level)
		counts[group]++
		if counts[group] < count {
			continue
		}
		rest = slices.DeleteFunc(units, func(other unit) bool {
			take := len(taken) < count && identity(other.Thread, level) == group
			if take {
				taken = append(taken, other)
			}
			return take
		})
		return taken, rest
	}
	return nil, units
}
