package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"basalt/pkg/cgroup"
	"basalt/pkg/conf"
	"basalt/pkg/launch"
)

// shutdownPatience bounds the wait for processes that the kernel will not let go.
const shutdownPatience = 30 * time.Second

// LoseJobs kills the host's jobs as it shuts down, before their file systems are unmounted.
// Each res dies first, so that no end is recorded: the next lim reports the jobs as lost, and the rerunnable ones run again.
func LoseJobs(settings *conf.Settings) error {
	spool, err := launch.OpenSpool(settings.Dirs(settings.Host).Local, "")
	if err != nil {
		return err
	}
	records, err := spool.Runs()
	var groups []*cgroup.Group
	for _, record := range records {
		if record.Plan != nil && record.Plan.Cgroup != nil && record.End == nil && record.Order.Boot == spool.Boot() {
			killRes(record.Plan.Cgroup.PIDs())
			groups = append(groups, record.Plan.Cgroup)
		}
	}
	for began := time.Now(); len(groups) > 0 && time.Since(began) < shutdownPatience; time.Sleep(10 * time.Millisecond) {
		groups = slices.DeleteFunc(groups, func(g *cgroup.Group) bool { return g.Signal(syscall.SIGKILL) == 0 })
	}
	return err
}

// killRes finds a job's res as the parent of its processes that is not one of them.
func killRes(members []int) {
	for _, pid := range members {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		stat, err := process.Stat()
		if err != nil || slices.Contains(members, stat.PPID) {
			continue
		}
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", stat.PPID))
		if filepath.Base(strings.TrimSuffix(program, " (deleted)")) == "res" {
			_ = syscall.Kill(stat.PPID, syscall.SIGKILL) // it may have gone
		}
	}
}
