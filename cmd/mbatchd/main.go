// Command mbatchd is a Basalt master.
package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/master"
	"basalt/pkg/zone"
)

func main() {
	zone.Adopt()
	// These are how basalt recover calls it.
	from, skip, user := &cli.StringFlag{Name: "recover", Hidden: true}, &cli.Uint64Flag{Name: "skip", Hidden: true}, &cli.StringFlag{Name: "user", Hidden: true}
	daemon.Main(daemon.Master, "keep the cluster's jobs and decide where they run", []cli.Flag{from, skip, user},
		func(c *cli.Context, settings *conf.Settings) error {
			if !c.IsSet(from.Name) {
				return master.Run(c.Context, settings)
			}
			restored, err := master.Recover(c.Context, settings, master.Recovery{Backup: from.Get(c), Skip: job.ID(skip.Get(c)), User: user.Get(c)})
			if err == nil {
				fmt.Printf("%v\nStart mbatchd on %s. The other masters join it as they come back.\n", restored, settings.Host)
			}
			return err
		})
}
