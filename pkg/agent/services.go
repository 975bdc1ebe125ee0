package agent

import (
	"cmp"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/launch"
)

// service is a program that lim runs on some devices as it would a job: under a res, confined, and outliving lim.
type service struct {
	name    string
	dir     string // its own, and its owner's
	stop    daemon.Bell
	stopped atomic.Bool
	ended   chan struct{}
	end     *job.End // once it has ended; nil if it never ran

	// For one that jobs use. The agent's lock guards users.
	users   int
	ready   chan struct{}
	failure error
}

// serviceOrder is what a service runs, and with what rights.
type serviceOrder struct {
	account launch.Account
	argv    []string
	env     []string
	grants  []job.Grant
	devices []job.Device
}

func (a *agent) newService(name string) *service {
	return &service{name: name, dir: filepath.Join(a.dirs.Run, "services", name), stop: daemon.NewBell(), ended: make(chan struct{}), ready: make(chan struct{})}
}

func (a *agent) startService(s *service, order serviceOrder) error {
	record, err := a.spool.Accept(launch.Order{Service: s.name})
	if err != nil {
		close(s.ended)
		return err
	}
	defer func() { go a.followService(s, record) }()
	access, err := a.gpus.Access(order.grants, order.devices)
	if err = cmp.Or(err, os.MkdirAll(s.dir, 0o711), os.Lchown(s.dir, int(order.account.UID), -1), os.Chmod(s.dir, 0o700)); err != nil {
		return err
	}
	cell := a.confinement.cell("service."+s.name, a.lax(), cell{owner: order.account.UID, access: access})
	plan := &launch.Plan{
		Account: order.account, Dir: "/", Umask: 0o077, Argv: order.argv, Stdout: job.Output{Path: filepath.Join(s.dir, "output")},
		Cgroup: cell.group, Marker: a.marker(s.name),
	}
	plan.Env = append([]string{plan.Marker, "PATH=/usr/bin:/bin", "CUDA_DEVICE_ORDER=PCI_BUS_ID"}, order.env...)
	return record.Launch(plan, cell)
}

func (a *agent) followService(s *service, record *launch.Run) {
	defer close(s.ended)
	s.end = record.Follow(launch.Follower{
		Steered: s.stop, Started: func(*job.Start) {}, Used: func(job.Usage) {},
		Steering: func() (*api.Steering, *launch.GPUNews) {
			if s.stopped.Load() {
				return &api.Steering{Kill: job.TermAdmin, Interval: time.Second}, nil
			}
			return nil, nil
		},
	})
	record.Forget()
}

func (s *service) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// output is read with the owner's rights, since the owner could put a link in its place.
func (s *service) output(account launch.Account) string {
	file, err := account.Open(filepath.Join(s.dir, "output"))
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return strings.Join(strings.Fields(string(content)), " ")
}

// close returns once all of the service's processes are gone.
func (s *service) close() {
	s.stopped.Store(true)
	s.stop.Ring()
	<-s.ended
	if err := os.RemoveAll(s.dir); err != nil {
		slog.Warn("cannot clear up after a service", "error", err)
	}
}
