package basalt

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"basalt/pkg/daemon"
)

// down stops the masters first, so that no job starts in the room that others leave.
func down(c *cli.Context) error {
	cluster, err := openCluster(c)
	if err != nil {
		return err
	} else if err := cluster.checkLocal(); err != nil {
		return err
	}
	unlock, err := cluster.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := each(cluster.everywhere(daemon.Master), cluster.stop); err != nil {
		return err
	}
	if err := each(cluster.everywhere(daemon.Lim), cluster.stop); err != nil {
		return err
	}
	err = each(cluster.everywhere(daemon.Lim), cluster.endJobs)
	if err == nil {
		fmt.Println("The cluster is down. Its state is kept.")
	}
	return err
}

func each(all []process, do func(process) error) (err error) {
	results := make(chan error)
	for _, p := range all {
		go func() { results <- do(p) }()
	}
	for range all {
		err = errors.Join(err, <-results)
	}
	return err
}

func (c *cluster) stop(p process) error { return daemon.Stop(c.settings.Dirs(p.host), p.daemon) }

func (c *cluster) endJobs(p process) error {
	cmd, ended, err := daemon.Launch(c.settings, p.daemon, p.host, "--end-jobs")
	if err != nil {
		return err
	}
	defer time.AfterFunc(daemon.StopTimeout, func() { _ = cmd.Process.Signal(syscall.SIGTERM) }).Stop()
	if err := cmd.Wait(); err != nil {
		return ended(err)
	}
	return os.Remove(c.settings.Dirs(p.host).PIDFile(p.daemon))
}
