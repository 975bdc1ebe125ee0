package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

type sinfo struct {
	*compat.Session
	listing
	partitions, nodes, states          []string
	byNode, summary, reasons, dead, up bool
}

func newSinfo(s *compat.Session) compat.Action { return &sinfo{Session: s} }

func (i *sinfo) Options() []compat.Option {
	return append(i.options("SINFO_"),
		compat.List("p partition", "queues", &i.partitions, "only these queues").From("SINFO_PARTITION"),
		hostsOption("n nodes", &i.nodes, "only these nodes"),
		compat.List("t states state", "states", &i.states, "only nodes in these states: idle, mix, alloc, drain or down"),
		compat.Flag("N Node", &i.byNode, "a line for each node in each queue"),
		compat.Flag("s summarize", &i.summary, "a line for each queue"),
		compat.Flag("R list-reasons", &i.reasons, "the nodes that take no job, and why"),
		compat.Flag("d dead", &i.dead, "only nodes that do not answer"),
		compat.Flag("r responding", &i.up, "only nodes that do"),
		compat.Always("e exact"),
	)
}

// group is a line of sinfo: nodes that are alike in all that it shows.
type group struct {
	queue *api.QueueInfo
	hosts []*api.HostInfo
}

func (i *sinfo) usualFormat() string {
	switch {
	case i.reasons:
		return "%20E %9u %19H %N"
	case i.summary:
		return "%#P %.5a %.10l %.16F %N"
	case i.byNode && i.long:
		return "%#N %.6D %#.P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
	case i.byNode:
		return "%#N %.6D %#.P %6t"
	case i.long:
		return "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
	}
	return "%#P %.5a %.10l %.6D %.6t %N"
}

func (i *sinfo) Run(operands []string) error {
	if len(operands) > 0 {
		return fmt.Errorf("%q: sinfo takes no argument; -p names a partition", operands[0])
	}
	for n, name := range i.states {
		if i.states[n] = shortNodeState(strings.ToLower(name)); i.states[n] == "" {
			return fmt.Errorf("--states: %q has no equivalent; want idle, mix, alloc, drain, drng or down", name)
		}
	}
	fields := nodeFields()
	columns, formatErr := columnsOf(&i.listing, fields, i.usualFormat())
	queues, queuesErr := lsf.Call(i.Door, api.Queues, api.QueueQuery{Hosts: true})
	if err := errors.Join(formatErr, queuesErr); err != nil {
		return err
	}
	hosts, err := lsf.Call(i.Door, api.Hosts, api.HostQuery{})
	if err != nil {
		return err
	}
	slices.SortFunc(hosts.Hosts, func(a, b api.HostInfo) int { return compareNames(a.Conf.Name, b.Conf.Name) })
	groups := i.group(queues, hosts.Hosts, columns)
	if err := sortRows(groups, cmp.Or(i.order, either(i.byNode, "N", "")), fields); err != nil {
		return err
	} else if i.long && !i.noHeader {
		i.Printf("%s", heading())
	}
	writeTable(i.Out(), &i.listing, columns, groups)
	return nil
}

func (i *sinfo) takes(h *api.HostInfo) bool {
	state := strings.TrimSuffix(nodeState(h), "*")
	return h.Conf.Server && (i.nodes == nil || slices.Contains(i.nodes, h.Conf.Name)) && (!i.dead || !h.Up) && (!i.up || h.Up) && (!i.reasons || whyClosed(h) != "") &&
		(i.states == nil || slices.Contains(i.states, state) || state == "drng" && slices.Contains(i.states, "drain"))
}

// sums are the letters of the fields that take in all of a line's nodes.
const sums = "ACDFN"

// group gives a queue with no such node a line too, as Slurm does where lines are by queue.
func (i *sinfo) group(queues []api.QueueInfo, hosts []api.HostInfo, columns []column[group]) (groups []group) {
	type member struct {
		line int
		host *api.HostInfo
	}
	lines, counted := map[string]int{}, map[member]bool{}
	byQueue := !i.byNode && slices.ContainsFunc(columns, func(c column[group]) bool { return c.field != nil && c.title == "PARTITION" })
	for q := range queues {
		queue, before := &queues[q], len(groups)
		if i.partitions != nil && !slices.Contains(i.partitions, queue.Conf.Name) {
			continue
		}
		for h := range hosts {
			if !queue.Conf.UsesHost(hosts[h].Conf.Name) || !i.takes(&hosts[h]) {
				continue
			}
			key := either(i.byNode, queue.Conf.Name+" "+hosts[h].Conf.Name, "")
			for _, c := range columns {
				if c.field != nil && strings.IndexByte(sums, c.letter) < 0 {
					key += "\x00" + c.get(group{queue, []*api.HostInfo{&hosts[h]}})
				}
			}
			line, known := lines[key]
			if !known {
				line, lines[key], groups = len(groups), len(groups), append(groups, group{queue: queue})
			}
			if m := (member{line, &hosts[h]}); !counted[m] {
				counted[m], groups[line].hosts = true, append(groups[line].hosts, m.host)
			}
		}
		if byQueue && len(groups) == before {
			groups = append(groups, group{queue: queue})
		}
	}
	return groups
}

var longNodeStates = map[string]string{"idle": "idle", "mix": "mixed", "alloc": "allocated", "drain": "drained", "drng": "draining", "down": "down"}

func shortNodeState(name string) string {
	for short, long := range longNodeStates {
		if name == short || name == long {
			return short
		}
	}
	return ""
}

func whyClosed(h *api.HostInfo) string {
	switch {
	case h.Reboot.Stage.Closes():
		return strings.TrimSuffix(fmt.Sprintf("Reboot (%s): %s", h.Reboot.Stage, cmp.Or(h.Reboot.Trouble, h.Reboot.Reason)), ": ")
	case !h.Up:
		return "Not responding"
	case h.Closed:
		return cmp.Or(h.Comment, "Closed by an administrator")
	case h.OutsideWindow:
		return "Outside its dispatch window"
	case h.Inventory != nil:
		return h.Inventory.Fault
	}
	return ""
}

func nodeState(h *api.HostInfo) string {
	switch used := h.Used.Total; {
	case !h.Up:
		return "down*"
	case whyClosed(h) != "":
		return either(used > 0, "drng", "drain")
	case used == 0:
		return "idle"
	case used >= h.Slots || h.Exclusive:
		return "alloc"
	}
	return "mix"
}

// counts writes how many nodes, or slots, are allocated, idle, other and there in all.
func (g group) counts(ofSlots bool) string {
	var used, idle, all int
	for _, h := range g.hosts {
		size := either(ofSlots, h.Slots, 1)
		busy := either(h.Exclusive, size, min(h.Used.Total, size))
		if used, all = used+busy, all+size; whyClosed(h) == "" {
			idle += size - busy
		}
	}
	return fmt.Sprintf("%d/%d/%d/%d", used, idle, all-used-idle, all)
}

func (g group) names() string {
	var names []string
	for _, h := range g.hosts {
		names = append(names, h.Conf.Name)
	}
	slices.SortFunc(names, compareNames)
	return job.FoldHosts(names)
}

func gresOf(inventory *host.Inventory) string {
	counts := map[string]int{}
	for _, g := range inventory.GPUs {
		counts[g.Model]++
	}
	var items []string
	for _, model := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("gpu:%s:%d", model, counts[model]))
	}
	return orNull(strings.Join(items, ","))
}

func topologyOf(inventory *host.Inventory) string {
	sockets, cores := map[int]bool{}, map[[2]int]bool{}
	for _, t := range inventory.Threads {
		sockets[t.Socket], cores[[2]int{t.Socket, t.Core}] = true, true
	}
	return fmt.Sprintf("%d:%d:%d", len(sockets), len(cores)/max(len(sockets), 1), len(inventory.Threads)/max(len(cores), 1))
}

func featuresOf(h *api.HostInfo) string {
	names := slices.Sorted(maps.Keys(h.Conf.Resources))
	return orNull(strings.Join(slices.DeleteFunc(names, func(name string) bool { return h.Conf.Resources[name] != "1" }), ","))
}

func nodeFields() []field[group] {
	ofQueue := func(letter byte, names, title string, get func(*api.QueueInfo) string) field[group] {
		return field[group]{letter, names, title, func(g group) string { return get(g.queue) }, nil}
	}
	ofHost := func(letter byte, names, title string, get func(*api.HostInfo) string) field[group] {
		return field[group]{letter, names, title, func(g group) string {
			if len(g.hosts) == 0 {
				return "n/a"
			}
			return get(g.hosts[0])
		}, nil}
	}
	ofHardware := func(letter byte, names, title string, get func(*host.Inventory) string) field[group] {
		return ofHost(letter, names, title, func(h *api.HostInfo) string { return get(cmp.Or(h.Inventory, &host.Inventory{})) })
	}
	ofLoad := func(letter byte, names, title string, get func(*host.Load) string) field[group] {
		return ofHost(letter, names, title, func(h *api.HostInfo) string { return either(h.Load == nil, "N/A", get(cmp.Or(h.Load, &host.Load{}))) })
	}
	// What Basalt has no setting for is shown as Slurm shows its default.
	unset := func(letter byte, names, title, value string) field[group] {
		return field[group]{letter, names, title, func(group) string { return value }, nil}
	}
	return []field[group]{
		ofQueue('P', "partition", "PARTITION", func(q *api.QueueInfo) string { return q.Conf.Name + either(q.Default, "*", "") }),
		ofQueue('R', "partitionname", "PARTITION", func(q *api.QueueInfo) string { return q.Conf.Name }),
		ofQueue('a', "available", "AVAIL", func(q *api.QueueInfo) string {
			return either(q.Inactive || q.OutsideWindow, either(q.Closed, "inact", "down"), either(q.Closed, "drain", "up"))
		}),
		ofQueue('l', "time", "TIMELIMIT", func(q *api.QueueInfo) string { return formatLimit(q.Conf.Profile.Maxima, "infinite") }),
		ofQueue('L', "defaulttime", "DEFAULTTIME", func(q *api.QueueInfo) string { return formatLimit(q.Conf.Profile.Defaults, "n/a") }),
		ofQueue('g', "groups", "GROUPS", func(q *api.QueueInfo) string { return cmp.Or(strings.Join(q.Conf.Users, ","), "all") }),
		ofQueue('p', "prioritytier", "PRIO_TIER", func(q *api.QueueInfo) string { return strconv.Itoa(q.Conf.Priority) }),
		{'D', "nodes", "NODES", func(g group) string { return strconv.Itoa(len(g.hosts)) }, nil},
		{'N', "nodelist", "NODELIST", group.names, nil},
		{'F', "nodeaiot", "NODES(A/I/O/T)", func(g group) string { return g.counts(false) }, nil},
		{'A', "nodeai", "NODES(A/I)", func(g group) string { return strings.Join(strings.Split(g.counts(false), "/")[:2], "/") }, nil},
		{'C', "cpusstate", "CPUS(A/I/O/T)", func(g group) string { return g.counts(true) }, nil},
		ofHost('n', "nodehost", "HOSTNAMES", func(h *api.HostInfo) string { return h.Conf.Name }),
		ofHost('t', "statecompact", "STATE", nodeState),
		ofHost('T', "statelong", "STATE", func(h *api.HostInfo) string { return cmp.Or(longNodeStates[nodeState(h)], nodeState(h)) }),
		ofHost('E', "reason", "REASON", func(h *api.HostInfo) string { return cmp.Or(whyClosed(h), "none") }),
		ofHost('c', "cpus", "CPUS", func(h *api.HostInfo) string { return strconv.Itoa(h.Slots) }),
		ofHost('f', "features", "AVAIL_FEATURES", featuresOf),
		ofHost(0, "allocmem", "ALLOCMEM", func(h *api.HostInfo) string { return fmt.Sprint(h.ReservedMiB) }),
		ofHardware('m', "memory", "MEMORY", func(i *host.Inventory) string { return fmt.Sprint(i.MemoryMiB) }),
		ofHardware('d', "disk", "TMP_DISK", func(i *host.Inventory) string { return fmt.Sprint(i.TmpMiB) }),
		ofHardware('G', "gres", "GRES", gresOf),
		ofHardware('z', "socketcorethread", "S:C:T", topologyOf),
		ofLoad('e', "freemem", "FREE_MEM", func(l *host.Load) string { return fmt.Sprint(l.MemoryMiB) }),
		ofLoad('O', "cpusload", "CPU_LOAD", func(l *host.Load) string { return fmt.Sprintf("%.2f", l.Run1m) }),
		unset('s', "size", "JOB_SIZE", "1-infinite"), unset('r', "root", "ROOT", "no"), unset('h', "oversubscribe", "OVERSUBSCRIBE", "NO"),
		unset('w', "weight", "WEIGHT", "1"), unset('u', "user", "USER", "Unknown"), unset('H', "timestamp", "TIMESTAMP", "Unknown"),
	}
}
