package master

import (
	"cmp"
	"slices"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func reboot(c *call, request api.RebootRequest) ([]string, error) {
	step := &state.RebootStep{To: host.Reboot{Stage: host.Queued, Reason: request.Reason}, Max: request.Max}
	switch request.Verb {
	case api.BeginReboot:
		step.From = []host.RebootStage{"", host.Queued, host.Halted, host.Failed}
	case api.ResumeReboot:
		step.From = []host.RebootStage{host.Halted}
	case api.CancelReboot:
		step.From, step.To = []host.RebootStage{host.Queued, host.Halted, host.Draining, host.Failed}, host.Reboot{}
	default:
		return nil, api.Errorf("A reboot cannot be %q", request.Verb)
	}
	if len(request.Names) == 0 && request.Verb != api.BeginReboot {
		request.Names = []string{api.AllNames}
	}
	names, err := c.hostsNamed(request.Names)
	if err = cmp.Or(err, checkSize("reason", request.Reason, len(request.Reason), admit.MaxText)); err != nil {
		return nil, err
	}
	// To begin, all means the hosts that run jobs, as it does for hclose.
	serversOnly := request.Verb == api.BeginReboot && slices.Contains(request.Names, api.AllNames)
	names = slices.DeleteFunc(names, func(name string) bool {
		return serversOnly && !c.view.Host(name).Conf.Server && !slices.Contains(request.Names, name)
	})
	result, err := c.change(func() (state.Command, error) {
		if request.Verb != api.CancelReboot && c.policy().RebootProgram == "" {
			return state.Command{}, api.Errorf("No reboot program is configured; set BASALT_REBOOT_PROGRAM in lsf.conf, and run badmin reconfig")
		} else if request.Max < 0 {
			return state.Command{}, api.Errorf("%d hosts cannot be out at once; want 1 or more", request.Max)
		}
		step.Hosts = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			h := c.view.Host(name)
			// It takes hopen to open one that has failed, and a host that runs no jobs has none.
			return h == nil || !slices.Contains(step.From, h.Stage()) || request.Verb == api.CancelReboot && h.Stage() == host.Failed && h.Conf.Server
		})
		if len(step.Hosts) == 0 {
			return state.Command{}, &api.Error{Message: state.NoneInStage}
		}
		return state.Command{Reboot: step, Deed: c.deed(state.OfHost, "had its reboot "+string(request.Verb), request.Reason, step.Hosts...)}, nil
	})
	return result.Hosts, err
}

func listReboots(c *call, _ api.None) (list []api.RebootInfo, _ error) {
	for h := range c.view.Hosts() {
		if r := h.Reboot; r != nil {
			info := api.RebootInfo{Host: h.Name, Reboot: r.Reboot, Since: r.Since, Awaited: h.Awaited(c.hosts.load(h.Name) != nil)}
			if info.Awaited == "" && r.Stage == host.Draining && slices.Contains(c.policy().Masters, h.Name) {
				info.Awaited = "the other masters"
			}
			list = append(list, info)
		}
	}
	return list, nil
}

// rebootPeriod is how often a roll-out is looked at. It waits for minutes on things of which no one event tells.
const rebootPeriod = 200 * time.Millisecond

// keepReboots takes the roll-out through its stages. All of it is in the state, so a new leader goes on.
func (r *reign) keepReboots() {
	watch := state.RebootWatch{Leading: job.At(r.hosts.began), Up: func(name string) bool { return r.hosts.load(name) != nil }, Spare: r.canSpare}
	for {
		watch.Now = job.At(time.Now())
		due, underWay := r.state().DueReboots(watch)
		for _, command := range due {
			_, _ = r.commit(command) // a failure ends the reign
		}
		var again <-chan time.Time
		if underWay {
			again = time.After(rebootPeriod)
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.rebootsChanged:
		case <-again:
		}
	}
}

// canSpare reports whether all other masters vote and answer. With none, the cluster is away while this one reboots.
func (r *reign) canSpare(master string) bool {
	c := r.takeCensus(r.state().Config.Policy.Masters)
	return !slices.ContainsFunc(c.wanted, func(name string) bool {
		return name != master && (c.status[name].err != nil || c.status[name].Novice || !slices.Contains(c.voters, name))
	})
}
