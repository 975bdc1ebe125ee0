package master

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func errNoHost(name string) error {
	return &api.Error{Message: name + ": " + conf.ErrNoHost.Error(), Advice: "lshosts lists the hosts."}
}

func errNoQueue(name string) error {
	return &api.Error{Message: name + ": No such queue", Advice: "bqueues lists the queues."}
}

func (c *call) input() sched.Input {
	return sched.Input{State: c.view, Now: job.At(time.Now()), Load: c.hosts.load, WholeLoad: c.hosts.wholeLoad}
}

func identify(c *call, _ api.None) (api.Identity, error) {
	return api.Identity{Cluster: c.view.Config.Cluster, Leader: c.settings.Host}, nil
}

const maxPatterns = 256

// hostsNamed expands groups and patterns, and returns each host once, by name.
func (c *call) hostsNamed(words []string) (names []string, err error) {
	patterns := 0
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		if c.view.Host(word) == nil {
			if patterns++; patterns > maxPatterns || len(word) > admit.MaxText {
				return nil, api.Errorf("More than %d groups and patterns are named, or one has more than %d bytes; name fewer", maxPatterns, admit.MaxText)
			}
		}
		more, err := c.view.Config.HostsNamed(word)
		if err != nil {
			return nil, errNoHost(word)
		}
		names = append(names, more...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func listHosts(c *call, q api.HostQuery) (api.HostList, error) {
	config := c.view.Config
	list := api.HostList{Policy: config.Policy}
	if len(q.Names) == 0 {
		q.Names = []string{api.AllNames}
	}
	names, err := c.hostsNamed(q.Names)
	if err = cmp.Or(err, checkSize("requirement", "", len(q.Requirement), resreq.MaxLength)); err != nil {
		return list, err
	}
	wanted, err := config.Site().Resolve("", resreq.Level{ResReqs: []string{q.Requirement}})
	if err != nil {
		return list, err
	}
	for _, name := range names {
		h := c.view.Host(name)
		if !slices.ContainsFunc(wanted.Alternatives()[0].Parts[0].Select, func(s resreq.Condition) bool { return !s.Holds(sched.Facts(c.input(), h)) }) {
			list.Hosts = append(list.Hosts, c.describeHost(h))
		}
	}
	c.addReservations(list.Hosts)
	v := c.viewer()
	for i := range list.Hosts {
		v.hideHolders(&list.Hosts[i])
	}
	for i, pool := range config.Pools {
		list.Shared = append(list.Shared, api.SharedResource{
			Resource: pool.Resource, Total: sched.PoolTotal(c.input(), &config.Pools[i]), Reserved: c.view.PoolUse(pool.Name), Hosts: pool.Hosts,
		})
	}
	return list, nil
}

func (c *call) describeHost(h *state.Host) api.HostInfo {
	latest := c.hosts.of(h.Name)
	info := api.HostInfo{
		Conf: h.Conf, Up: latest.load != nil, Closed: h.Closed, Comment: h.Comment, Slots: h.Slots(), ReservedMiB: h.Reserved("mem"),
		Inventory: h.Inventory, Load: latest.wholeLoad(), Modes: h.Modes, Exclusive: h.Exclusive(), OutsideWindow: h.OutsideWindow,
		UserSlots: c.view.Config.SlotLimit(conf.HostUserSlots, conf.Person{Name: h.Name}),
	}
	info.LeftoverGPUs = h.LeftoverGPUs()
	if h.Reboot != nil {
		info.Reboot = h.Reboot.Reboot
	}
	if info.Up && c.policy().GPUAutoConfig {
		info.Inventory = latest.inventory
	}
	info.Inventory = c.showLeftovers(h, info.Inventory)
	for _, b := range h.Bookings {
		info.Used = info.Used.With(b.Job, b.Tasks)
		for i, grant := range b.Grants {
			info.Holds = append(info.Holds, api.Hold{
				Job: b.Job.Key(), User: b.Job.Spec.User, Grant: grant, Shares: b.GPU.Shares(), ReservedMiB: b.GPU.MemoryMiB,
				Devices: job.DevicesOf(b.Devices, i), ExclusiveProcess: b.GPU.Mode == resreq.ExclusiveProcess, Suspended: b.Job.Stopped || b.Job.Paused,
			})
		}
	}
	return info
}

func listQueues(c *call, query api.QueueQuery) (queues []api.QueueInfo, err error) {
	config := c.view.Config
	for _, name := range query.Names {
		if config.Queue(name) == nil {
			return nil, errNoQueue(name)
		}
	}
	hosts, err := c.hostsNamed([]string{cmp.Or(query.Host, api.AllNames)})
	who := c.person(query.User)
	for _, configured := range config.Queues {
		q := c.view.Queue(configured.Name)
		if (len(query.Names) == 0 || slices.Contains(query.Names, q.Name)) && slices.ContainsFunc(hosts, configured.UsesHost) &&
			(who.Name == "" || who.Name == api.AllUsers || len(configured.Users) == 0 || config.Among(who, configured.Users)) {
			if !query.Hosts {
				configured.Hosts = nil // HostsText says it in fewer words
			}
			q.Slots.Reserved = c.reservedSlots(func(spec *job.Spec) bool { return spec.Queue == q.Name })
			info := api.QueueInfo{
				Conf: configured, Default: slices.Contains(config.Params.DefaultQueues, q.Name),
				Inactive: q.Inactive, Closed: q.Closed, OutsideWindow: q.OutsideWindow, Slots: q.Slots, PendingJobs: q.PendingJobs,
			}
			c.addPolicy(&info, query.Shares)
			queues = append(queues, info)
		}
	}
	return queues, err
}

func describe(c *call, _ api.None) (api.Description, error) {
	d := api.Description{Config: *c.view.Config, Settings: c.settings.Shown(c.policy()), Leader: c.settings.Host, Since: job.At(c.hosts.began)}
	d.Config.Hosts, d.Config.Queues, d.Config.Types = nil, nil, slices.Clone(d.Config.Types)
	for h := range c.view.Hosts() {
		if d.Hosts++; h.Conf.Server {
			d.Servers, d.Slots = d.Servers+1, d.Slots+h.Slots()
		}
		if h.Conf.Server && c.hosts.load(h.Name) != nil {
			d.ServersUp++
		}
		if kind := sched.Facts(c.input(), h)("type").Text; kind != "" && !slices.Contains(d.Config.Types, kind) {
			d.Config.Types = append(d.Config.Types, kind)
		}
	}
	return d, nil
}

func count(c *call, by api.Grouping) (all []api.Counted, err error) {
	counts := map[string]api.Counted{}
	if by == api.ByUser {
		counts[c.Caller.User] = api.Counted{Name: c.Caller.User, Caller: true}
	}
	for name, u := range c.view.Users() {
		if by == api.ByUser {
			counts[name] = api.Counted{Name: name, Slots: u.Slots, Jobs: u.Jobs, Caller: name == c.Caller.User}
		}
	}
	for name, app := range c.view.Apps() {
		if by == api.ByApp {
			counts[name] = api.Counted{Name: name, Slots: app.Slots, Jobs: app.Jobs}
		}
	}
	for name, n := range counts {
		n.Slots.Reserved = c.reservedSlots(func(spec *job.Spec) bool {
			return by == api.ByUser && spec.User == name || by == api.ByApp && spec.App == name
		})
		counts[name] = n
	}
	if by == api.ByUser {
		c.viewer().mergeHidden(counts)
	}
	return slices.SortedFunc(maps.Values(counts), func(a, b api.Counted) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// mergeHidden counts the users whose jobs are hidden as one, so that the total stays true.
func (v *viewer) mergeHidden(counts map[string]api.Counted) {
	if !v.hidesJobs() {
		return
	}
	hidden := api.Counted{Name: api.Hidden}
	for name, n := range counts {
		if !v.seesUser(name) {
			hidden.Slots, hidden.Jobs = hidden.Slots.Plus(n.Slots), hidden.Jobs.Plus(n.Jobs)
			delete(counts, name)
		}
	}
	if hidden.Jobs.Total > 0 {
		counts[hidden.Name] = hidden
	}
}
