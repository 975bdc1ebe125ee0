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
	discover := &cli.BoolFlag{Name: "discover", Usage: "say which GPUs it finds, and exit"}
	daemon.Main(daemon.Lim, "vouch for this host's users, report its load and run its jobs", []cli.Flag{endJobs, discover},
		func(c *cli.Context, settings *conf.Settings) error {
			if endJobs.Get(c) {
				return agent.EndJobs(c.Context, settings)
			}
			if discover.Get(c) {
				checks, err := agent.Discover(settings)
				fmt.Print(host.Report(checks))
				return err
			}
			return agent.Run(c.Context, settings)
		})
}
