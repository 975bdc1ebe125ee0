// Command mbatchd is a Basalt master.
package main

import (
	"github.com/urfave/cli/v2"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/master"
)

func main() {
	daemon.Main(daemon.Master, "keep the cluster's jobs and decide where they run", nil,
		func(c *cli.Context, settings *conf.Settings) error { return master.Run(c.Context, settings) })
}
