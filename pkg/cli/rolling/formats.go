package rolling

import (
	"context"
	"fmt"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

// StoredFormat returns the format that the cluster writes. If neither the leader nor this machine's
// disk can say, it is the newest that the installed build could have written.
func StoredFormat(ctx context.Context, settings *conf.Settings) (int, error) {
	// One try is enough, since lim itself waits a moment for a leader.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if list, err := client.Call(ctx, connect(settings, 200*time.Millisecond), api.Daemons, api.DaemonQuery{}); err == nil {
		return list.Format, nil
	} else if noted, _ := daemon.NotedFormat(settings); noted > 0 {
		return noted, nil
	}
	current, err := patch.TopOf(settings.EnvDir).Current()
	if err != nil {
		return 0, err
	}
	return current.Formats.Newest, nil
}

// Finalize lets the cluster write the newest format of the installed build, unless confirm fails.
func Finalize(ctx context.Context, settings *conf.Settings, confirm func(format int) error) error {
	fmt.Println("Finalizing ends rollback to any build that cannot read the installed build's format.")
	current, err := patch.TopOf(settings.EnvDir).Current()
	if err != nil {
		return err
	}
	cluster, format := connect(settings, settings.Retry), current.Formats.Newest
	before, err := cluster.Survey(ctx, api.AllNames)
	if err != nil {
		return err
	} else if before.Format >= format {
		fmt.Printf("The cluster writes format %d already, so nothing has changed.\n", before.Format)
		return nil
	} else if err := confirm(format); err != nil {
		return err
	}
	absent, err := client.Call(ctx, cluster, api.Finalize, format)
	if err != nil {
		return err
	}
	// This host's note of it must outlast a shutdown that follows at once.
	for began := time.Now(); time.Since(began) < settling; time.Sleep(5 * time.Millisecond) {
		if noted, err := daemon.NotedFormat(settings); err != nil || noted >= format {
			break
		}
	}
	fmt.Printf("The cluster now writes format %d. Rollback to a build that cannot read it has ended.\n", format)
	if len(absent) > 0 {
		fmt.Printf("These hosts are down, and will take no job with the build that they last ran: %s.\n", text.Some(absent))
	}
	return nil
}
