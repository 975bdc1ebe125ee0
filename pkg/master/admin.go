package master

import (
	"os"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/conf"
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
		defaults = config.DefaultQueues
	default:
		return nil, api.Errorf("This cluster has no switch %q", s.Switch)
	}
	if names = s.Names; len(names) == 0 {
		names = defaults
	} else if slices.Contains(names, api.AllNames) {
		names = all
	}
	_, err = c.change(func() (state.Command, error) {
		known := slices.Sorted(slices.Values(all))
		for _, name := range names {
			if _, found := slices.BinarySearch(known, name); !found {
				return state.Command{}, unknown(name)
			}
		}
		if len(s.Comment) > api.MaxText {
			return state.Command{}, api.Errorf("The comment has %d bytes, and the limit is %d; shorten it", len(s.Comment), api.MaxText)
		}
		return state.Command{Switch: &state.Switch{Switch: s.Switch, On: s.On, Names: names, Comment: s.Comment}}, nil
	})
	return names, err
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
