package master

import (
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

func errNoHost(name string) error {
	return &api.Error{Message: name + ": Bad host name, host group name or cluster name", Advice: "lshosts lists the hosts."}
}

func errNoQueue(name string) error {
	return &api.Error{Message: name + ": No such queue", Advice: "bqueues lists the queues."}
}

func identify(c *call, _ api.None) (api.Identity, error) {
	return api.Identity{Cluster: c.view.Config.Cluster, Leader: c.settings.Host}, nil
}

func listHosts(c *call, names []string) (api.HostList, error) {
	list := api.HostList{Policy: c.policy()}
	if len(names) == 0 {
		for h := range c.view.Hosts() {
			list.Hosts = append(list.Hosts, c.describeHost(h))
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		h := c.view.Host(name)
		if h == nil {
			return list, errNoHost(name)
		}
		list.Hosts = append(list.Hosts, c.describeHost(h))
	}
	return list, nil
}

func (c *call) describeHost(h *state.Host) api.HostInfo {
	latest := c.hosts.of(h.Name)
	info := api.HostInfo{
		Conf: h.Conf, Up: latest.up, Closed: h.Closed, Comment: h.Comment, Slots: h.Slots(),
		UsedSlots: h.UsedSlots, ReservedMiB: h.UsedMiB, Inventory: h.Inventory, Load: latest.load,
	}
	if latest.up && c.policy().GPUAutoConfig {
		info.Inventory = latest.inventory
	}
	for _, j := range h.Jobs {
		for i, grant := range j.Allocation.Grants {
			want := j.Spec.Needs.GPU
			info.Holds = append(info.Holds, api.Hold{
				Job: j.ID, User: j.Spec.User, Grant: grant, Shares: want.Shares(), ReservedMiB: want.MemoryMiB, Devices: j.Start.DevicesOf(i),
				ExclusiveProcess: want.Mode == resreq.ExclusiveProcess,
			})
		}
	}
	return info
}

func listQueues(c *call, names []string) (queues []api.QueueInfo, err error) {
	config := c.view.Config
	for _, name := range names {
		if config.Queue(name) == nil {
			return nil, errNoQueue(name)
		}
	}
	for _, configured := range config.Queues {
		if q := c.view.Queue(configured.Name); len(names) == 0 || slices.Contains(names, q.Name) {
			queues = append(queues, api.QueueInfo{
				Conf: configured, Default: slices.Contains(config.DefaultQueues, q.Name),
				Inactive: q.Inactive, Closed: q.Closed, Waiting: q.Waiting, Held: q.Held, Running: q.Booked, PendingJobs: q.PendingJobs,
			})
		}
	}
	return queues, nil
}
