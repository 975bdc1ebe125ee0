package master

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/state"
)

func flip(c *call, s api.Switch) (names []string, err error) {
	config := c.view.Config
	var all, defaults []string
	unknown, subject, on, off := errNoQueue, state.OfQueue, "closed", "opened"
	switch s.Switch {
	case conf.HostClosed:
		subject = state.OfHost
		for _, h := range config.Hosts {
			if h.Server {
				all = append(all, h.Name)
			}
		}
		defaults, unknown = []string{c.from}, func(name string) error {
			if config.Host(name) == nil {
				return errNoHost(name)
			}
			return api.Errorf("%s: The host runs no jobs; name one that bhosts lists", name)
		}
	case conf.QueueClosed, conf.QueueInactive:
		for _, q := range config.Queues {
			all = append(all, q.Name)
		}
		if defaults = config.Params.DefaultQueues; s.Switch == conf.QueueInactive {
			on, off = "inactivated", "activated"
		}
	default:
		return nil, api.Errorf("This cluster has no switch %q", s.Switch)
	}
	if names = s.Names; len(names) == 0 {
		names = defaults
	} else if slices.Contains(names, api.AllNames) {
		names = all
	} else if s.Switch == conf.HostClosed {
		if names, err = c.hostsNamed(names); err != nil {
			return nil, err
		}
	}
	_, err = c.change(func() (state.Command, error) {
		known := slices.Sorted(slices.Values(all))
		for _, name := range names {
			if _, found := slices.BinarySearch(known, name); !found {
				return state.Command{}, unknown(name)
			} else if !c.admin() && (s.Switch == conf.HostClosed || !slices.Contains(c.actor().Queues, name)) {
				return state.Command{}, c.notAdmin()
			}
		}
		command := state.Command{Switch: &state.Switch{Switch: s.Switch, On: s.On, Names: names, Comment: s.Comment}}
		if command.Deed = c.deed(subject, off, s.Comment, names...); s.On {
			command.Deed.Action = on
		}
		return command, checkSize("comment", "", len(s.Comment), admit.MaxText)
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func changeGPUs(c *call, change api.GPUChange) (pending []host.GPUIntent, err error) {
	h := c.view.Host(change.Host)
	if h == nil {
		return nil, errNoHost(change.Host)
	}
	command := &state.ChangeGPUs{Host: h.Name, On: change.On, Task: change.Task, Comment: change.Comment}
	if err := checkSize("comment or task", "", len(change.Comment)+len(change.Task), admit.MaxText); err != nil {
		return nil, err
	}
	var indices []int
	for _, card := range h.Cards(false) {
		if len(change.GPUs) == 0 || slices.Contains(change.GPUs, card.Index) {
			command.GPUs, indices = append(command.GPUs, card.UUID), append(indices, card.Index)
		}
	}
	if len(command.GPUs) < max(len(change.GPUs), 1) {
		return nil, api.Errorf("%s has no such GPU; lshosts -gpu %[1]s lists those that it has", h.Name)
	}
	task := cmp.Or(string(change.Task), "mig off")
	if change.On {
		task = "mig on"
	}
	deed := c.deed(state.OfHost, fmt.Sprintf("had <%s> asked of GPUs %v", task, indices), change.Comment, h.Name)
	_, err = c.change(func() (state.Command, error) {
		return state.Command{ChangeGPUs: command, Deed: deed}, checkCertification(c.view, command)
	})
	if err != nil {
		return nil, err
	}
	after := cmp.Or(c.state().Host(h.Name), h)
	for _, uuid := range command.GPUs {
		intent := host.GPUIntent{GPU: uuid, On: change.On, Task: change.Task}
		if now := host.FindMode(after.Modes, uuid); now.Task == change.Task {
			intent.Attempt = now.Attempt
		}
		pending = append(pending, intent)
	}
	return pending, nil
}

// checkCertification refuses one that could not run, before its GPU is drained for it. Any other task passes.
func checkCertification(s *state.State, command *state.ChangeGPUs) error {
	if command.Task != host.Certify {
		return nil
	}
	h := s.Host(command.Host)
	if h == nil || h.Inventory == nil {
		return errNoHost(command.Host)
	}
	lim := api.Daemon{Host: h.Name, Build: h.Inventory.Build, Format: h.Inventory.Format}
	if err := api.CheckCertifiable(lim, s.Format()); err != nil {
		return err
	}
	for _, g := range h.Inventory.GPUs {
		switch {
		case !slices.Contains(command.GPUs, g.UUID):
		case host.FindMode(h.Modes, g.UUID).Pending:
			return api.Errorf("GPU %d of %s has another task; wait for that, or end it with badmin gpu open %[2]s:%[1]d", g.Index, h.Name)
		case g.MIG && !s.Config.Policy.ManageMIG:
			return api.ErrUnmanaged
		}
	}
	return nil
}

func setDebug(c *call, classes []api.DebugClass) (api.None, error) {
	c.note(*c.deed(state.OfMaster, "had its logging changed", "", c.settings.Host))
	daemon.SetDebug(classes)
	return api.None{}, nil
}

// reconfigure commits the leader's files, so the masters cannot disagree. A fatal problem changes nothing.
func reconfigure(c *call, _ api.None) (conf.Problems, error) {
	config, problems := conf.Load(os.ReadFile, c.settings.EnvDir)
	if config == nil {
		return problems, nil
	}
	_, err := c.change(func() (state.Command, error) {
		if old := c.view.Config; config.Cluster != old.Cluster {
			return state.Command{}, api.Errorf("lsf.shared names the cluster %s, but its keys say %s; put that name back", config.Cluster, old.Cluster)
		} else if len(config.Policy.Masters) == 0 {
			return state.Command{}, api.Errorf("LSF_MASTER_LIST names no master; put back %v", old.Policy.Masters)
		}
		return state.Command{Configure: config, Deed: c.deed(state.OfMaster, "was reconfigured", "", c.settings.Host)}, c.checkMasters(config.Policy.Masters)
	})
	return problems, err
}
