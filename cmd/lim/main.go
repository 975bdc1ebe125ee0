// Command lim is Basalt's daemon on every host.
package main

import (
	"github.com/urfave/cli/v2"

	"basalt/pkg/agent"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
)

func main() {
	endJobs := &cli.BoolFlag{Name: "end-jobs", Usage: "kill this host's jobs, free their GPUs, and exit"}
	daemon.Main(daemon.Lim, "vouch for this host's users, report its load and run its jobs", []cli.Flag{endJobs},
		func(c *cli.Context, settings *conf.Settings) error {
			if endJobs.Get(c) {
				return agent.EndJobs(c.Context, settings)
			}
			return agent.Run(c.Context, settings)
		})
}
