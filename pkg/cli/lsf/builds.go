package lsf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/text"
)

// maxListed is the most daemons of one kind that get a line each.
const maxListed = 32

func showBuilds(c *console) error {
	list, err := call(c, api.Daemons, api.DaemonQuery{Hosts: []string{api.AllNames}, Masters: true})
	if err != nil {
		return err
	}
	c.printf("\nDaemon builds\n    %-28s %d\n", "Format in use:", list.Format)
	listBuilds(c, "mbatchd", list.Masters)
	listBuilds(c, "lim", list.Lims)
	return nil
}

func listBuilds(c *console, name string, daemons []api.Daemon) {
	hosts := map[string][]string{}
	for _, d := range daemons {
		build := either(d.Up, "build "+printable(cmp.Or(d.Build, "unknown")), "down")
		if hosts[build] = append(hosts[build], d.Host); len(daemons) <= maxListed {
			c.printf("    %-28s %s\n", name+" on "+d.Host+":", build)
		}
	}
	for _, build := range slices.Sorted(maps.Keys(hosts)) {
		if len(daemons) > maxListed {
			c.printf("    %-28s %s (%s)\n", fmt.Sprintf("%s on %d of %d hosts:", name, len(hosts[build]), len(daemons)), build, text.Some(hosts[build]))
		}
	}
}
