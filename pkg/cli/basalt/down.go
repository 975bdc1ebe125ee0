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

const (
	stopGrace   = 10 * time.Second
	stopTimeout = time.Minute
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

func (c *cluster) stop(p process) error {
	dirs := c.settings.Dirs(p.host)
	for began, sent := time.Now(), syscall.Signal(0); time.Since(began) < stopTimeout; time.Sleep(2 * time.Millisecond) {
		pid, err := daemon.PID(dirs, p.daemon)
		if err != nil {
			return err
		} else if pid == 0 {
			_ = os.Remove(dirs.PIDFile(p.daemon)) // a daemon that never ran has none
			return nil
		}
		signal := syscall.SIGTERM
		if time.Since(began) > stopGrace {
			signal = syscall.SIGKILL
		}
		if signal != sent {
			sent = signal
			_ = syscall.Kill(pid, signal)
			_ = syscall.Kill(pid, syscall.SIGCONT) // either fails only if it has just ended
		}
	}
	return fmt.Errorf("%s on %s does not stop", p.daemon, p.host)
}

func (c *cluster) endJobs(p process) error {
	cmd, log, err := c.command(p, "--end-jobs")
	if err != nil {
		return err
	}
	defer log.Close()
	logged, _ := log.Stat()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Signal(syscall.SIGTERM) }).Stop()
	if err := cmd.Wait(); err != nil {
		return c.ended(p, err, logged.Size())
	}
	return os.Remove(c.settings.Dirs(p.host).PIDFile(p.daemon))
}
