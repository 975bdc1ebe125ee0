// Command lim is Basalt's daemon on every host.
package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"basalt/pkg/agent"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
)

func main() {
	endJobs := &cli.BoolFlag{Name: "end-jobs", Usage: "kill this host's jobs, free their GPUs, and exit"}
	shutdown := &cli.BoolFlag{Name: "host-shutdown", Usage: "kill this host's jobs as lost with it, and exit"}
	discover := &cli.BoolFlag{Name: daemon.DiscoverFlag, Usage: "say which GPUs it finds, and exit"}
	daemon.Main(daemon.Lim, "vouch for this host's users, report its load and run its jobs", []cli.Flag{endJobs, shutdown, discover},
		func(c *cli.Context, settings *conf.Settings) error {
			if endJobs.Get(c) {
				return agent.EndJobs(c.Context, settings)
			}
			if shutdown.Get(c) {
				return agent.LoseJobs(settings)
			}
			if discover.Get(c) {
				checks, err := agent.Discover(settings)
				fmt.Print(host.Report(checks))
				return err
			}
			return agent.Run(c.Context, settings)
		})
}
