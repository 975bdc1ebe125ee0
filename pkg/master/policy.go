package master

import (
	"maps"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func (c *call) reservations() []*sched.Reservation {
	return c.outlook.Load().Current(c.view).Reservations
}

// reservedSlots counts those that are kept for some of the pending jobs.
func (c *call) reservedSlots(counts func(*job.Spec) bool) (slots int) {
	for _, r := range c.reservations() {
		for i := 0; i < len(r.Held) && counts(r.Job.Spec); i++ {
			slots += r.Held[i].Tasks
		}
	}
	return slots
}

// addReservations adds to hosts, which are by name, what is kept on them for pending jobs.
func (c *call) addReservations(hosts []api.HostInfo) {
	for _, r := range c.reservations() {
		for _, held := range r.Held {
			i, listed := slices.BinarySearchFunc(hosts, held.Host, func(h api.HostInfo, name string) int { return strings.Compare(h.Conf.Name, name) })
			if !listed {
				continue
			}
			h := &hosts[i]
			h.Used.Reserved, h.Used.Total = h.Used.Reserved+held.Tasks, h.Used.Total+held.Tasks
			for _, memory := range held.Reserved {
				h.ReservedMiB += memory.Amount
			}
			for _, grant := range held.Grants {
				h.Kept = append(h.Kept, api.GPUReservation{Job: r.Job.Key(), GPU: grant.GPU})
			}
		}
	}
}

func planOf(r *sched.Reservation) *api.Plan {
	if r == nil {
		return nil
	}
	return &api.Plan{Where: r.Where(), Start: r.Start, Reserved: r.Held != nil, Blockers: r.Blockers}
}

// addPolicy adds to a queue its slot limits, whom it preempts and, if wanted, its accounts.
func (c *call) addPolicy(q *api.QueueInfo, shares bool) {
	config := c.view.Config
	q.Limits = map[conf.LimitKey]*conf.Cap{}
	for _, key := range []conf.LimitKey{conf.QueueSlots, conf.QueueUserSlots, conf.QueueHostSlots, conf.QueueSlotsPerCPU} {
		if most := config.SlotLimit(key, conf.Person{Name: q.Conf.Name}); most != nil {
			q.Limits[key] = most
		}
	}
	for i := range config.Queues {
		if _, may := q.Conf.Preempts(&config.Queues[i]); may {
			q.Preempts = append(q.Preempts, config.Queues[i].Name)
		}
	}
	if shares {
		q.Shares = c.sharesOf(&q.Conf)
	}
}

// waitingShares returns the accounts that jobs wait on, by queue. It looks once for a whole call.
func (c *call) waitingShares() map[string]map[string]int {
	if c.waitedOn != nil {
		return c.waitedOn
	}
	c.waitedOn = map[string]map[string]int{}
	for _, first := range c.view.Buckets() {
		queue := first.Spec.Queue
		if c.waitedOn[queue] == nil {
			c.waitedOn[queue] = map[string]int{}
		}
		for _, share := range c.view.Config.SharePath(first.Spec) {
			c.waitedOn[queue][share.Name] = share.Count
		}
	}
	return c.waitedOn
}

// sharesOf lists the accounts that a queue has charged, or that its jobs wait on, or that it names.
func (c *call) sharesOf(q *conf.Queue) (infos []api.ShareInfo) {
	if len(q.Shares) == 0 {
		return nil
	}
	config, shares := c.view.Config, maps.Collect(c.view.Accounts(q.Name))
	maps.Copy(shares, c.waitingShares()[q.Name])
	for _, share := range q.Shares {
		if config.UserGroup(share.Name) != nil {
			shares[share.Name+"/"] = share.Count
		} else if _, group := shares[share.Name+"/"]; !group && share.Name != "default" && !strings.HasSuffix(share.Name, "@") {
			shares[share.Name] = share.Count
		}
	}
	v := c.viewer()
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		// An account's path ends in a user, in others, or in the slash of a group.
		if user := name[strings.LastIndexByte(name, '/')+1:]; user != "" && user != "others" && !v.seesUser(user) {
			continue
		}
		share := conf.Share{Name: name, Count: shares[name]}
		a, priority := sched.SharePriority(c.input(), q.Name, share)
		infos = append(infos, api.ShareInfo{
			Share: share, Priority: priority, Started: a.Slots, CPUTime: a.CPUTime, RunTime: a.SlotTime, GPUTime: a.SliceTime / state.SlicesPerGPU,
			Reserved: c.reservedSlots(func(spec *job.Spec) bool {
				return spec.Queue == q.Name && slices.Contains(config.SharePath(spec), share)
			}),
		})
	}
	return infos
}

// seesMeters returns a test for the counters that name no user or project of which the caller sees no job.
func (v *viewer) seesMeters() func(conf.Meter) bool {
	if !v.hidesJobs() {
		return func(conf.Meter) bool { return true }
	}
	projects := map[string]bool{"": true}
	v.view.Likes("", nil, func(j *job.Job, _ int) {
		if v.sight(j.Spec) != conf.Hidden {
			projects[j.Spec.Project] = true
		}
	})
	return func(m conf.Meter) bool { return projects[m.Project] && (m.User == "" || v.seesUser(m.User)) }
}

func listLimits(c *call, _ api.None) (api.LimitList, error) {
	list := api.LimitList{Limits: c.view.Config.Limits, Unit: c.policy().Unit}
	sees := c.viewer().seesMeters()
	for g := range c.view.Gauges() {
		if n := len(list.Uses); n > 0 && list.Uses[n-1].Meter == g.Meter || !sees(g.Meter) {
			continue
		}
		use := api.LimitUse{Meter: g.Meter}
		for g.Cap = range list.Limits[g.Limit].Caps {
			use.Used, use.Most = append(use.Used, c.view.Used(g)), append(use.Most, c.view.Most(g))
		}
		list.Uses = append(list.Uses, use)
	}
	return list, nil
}
