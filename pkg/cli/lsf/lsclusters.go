package lsf

import (
	"fmt"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
)

type lsclusters struct{}

func (*lsclusters) options() []option.Option {
	return []option.Option{option.Flag("w", new(bool), "for LSF's scripts; no value is ever cut")}
}

func (*lsclusters) run(c *console, names []string) error {
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	for _, name := range names {
		if name != d.Config.Cluster {
			return fmt.Errorf("%s: Invalid cluster name; the only cluster is %s", name, d.Config.Cluster)
		}
	}
	const row = "%-14s %-8s %-15s %15s %8v %8v\n"
	c.printf(row, "CLUSTER_NAME", "STATUS", "MASTER_HOST", "ADMIN", "HOSTS", "SERVERS")
	c.printf(row, d.Config.Cluster, "ok", d.Leader, printable(append(d.Config.Admins, "root")[0]), d.Hosts, d.Servers)
	return nil
}
