package master

import (
	"log/slog"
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
	unknown := errNoQueue
	switch s.Switch {
	case conf.HostClosed:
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
		defaults = config.Params.DefaultQueues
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
		return command, checkSize("comment", "", len(s.Comment), admit.MaxText)
	})
	if err != nil {
		return nil, err
	}
	slog.Info("an administrator has turned a switch", "user", c.Caller.User, "switch", s.Switch, "on", s.On, "names", s.Names, "comment", s.Comment)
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
	for _, card := range h.Cards(false) {
		if len(change.GPUs) == 0 || slices.Contains(change.GPUs, card.Index) {
			command.GPUs = append(command.GPUs, card.UUID)
		}
	}
	if len(command.GPUs) < max(len(change.GPUs), 1) {
		return nil, api.Errorf("%s has no such GPU; lshosts -gpu %[1]s lists those that it has", h.Name)
	}
	_, err = c.change(func() (state.Command, error) { return state.Command{ChangeGPUs: command}, nil })
	for _, uuid := range command.GPUs {
		pending = append(pending, host.GPUIntent{GPU: uuid, On: change.On, Task: change.Task})
	}
	return pending, err
}

func setDebug(_ *call, classes []api.DebugClass) (api.None, error) {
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
		sorted := func(c *conf.Config) []string { return slices.Sorted(slices.Values(c.Policy.Masters)) }
		switch old := c.view.Config; {
		case config.Cluster != old.Cluster:
			return state.Command{}, api.Errorf("lsf.shared names the cluster %s, but its keys say %s; put that name back", config.Cluster, old.Cluster)
		case !slices.Equal(sorted(config), sorted(old)):
			return state.Command{}, api.Errorf("LSF_MASTER_LIST cannot be changed; put back %v", old.Policy.Masters)
		}
		return state.Command{Configure: config}, nil
	})
	return problems, err
}
