// Package agent is the daemon lim. It vouches for a host's users, reports the
// host's load and GPUs, and carries out the leader's orders. It may be killed at
// any moment: jobs belong to res, and what it knows is in the spool.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/cgroup"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/gpu"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/probe"
	"basalt/pkg/trust"
)

type agent struct {
	settings *conf.Settings
	dirs     conf.Dirs
	keys     *trust.Credentials
	spool    *launch.Spool
	cgroups  *cgroup.Group // nil if this lim cannot make any
	gpus     *gpu.Manager
	probe    *probe.Probe
	leader   leader
	trouble  daemon.Bell // something failed that a fresh look may find mended
	news     daemon.Bell // there is something to report
	modesDue daemon.Bell
	running  sync.WaitGroup

	programDir, serverDir string
	streamPort            int
	callers               cache[uint32, api.Caller]
	accounts              cache[string, launch.Account]

	mu                      sync.Mutex
	runs                    map[job.RunID]*run
	unsent                  map[job.RunID]bool
	forgotten               []*launch.Run // by the leader, and still in the spool
	load                    *host.Load
	indices                 map[string]map[string]string // by elim
	modeOrders, modeResults []host.MIGMode
	fault                   string // why no job can start at present
}

// Run serves until ctx ends. Jobs go on without it.
func Run(ctx context.Context, settings *conf.Settings) error {
	a, err := open(settings)
	if err != nil {
		return err
	}
	if err := a.leader.load(a.dirs); err != nil {
		return err
	}
	listener, err := a.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	streams, err := a.listenForStreams()
	if err != nil {
		return err
	}
	defer streams.Close()
	a.streamPort = streams.Addr().(*net.TCPAddr).Port
	a.measure()
	a.startElims(ctx)
	slog.Info("started", "host", settings.Host)
	go daemon.Accept(ctx, streams, a.keys, a.serveStream)
	go a.acceptUsers(listener)
	for _, master := range settings.Policy.Masters {
		go a.court(ctx, master)
	}
	a.watch(ctx)
	return nil
}

// EndJobs kills the host's jobs and frees what they hold. The next lim reports their ends.
func EndJobs(ctx context.Context, settings *conf.Settings) error {
	a, err := open(settings)
	if err != nil {
		return err
	}
	a.mu.Lock()
	for _, r := range a.runs {
		r.steer(api.Steering{Kill: job.TermAdmin})
	}
	a.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		a.running.Wait()
		close(ended)
	}()
	select {
	case <-ctx.Done():
		return errors.New("some jobs have not ended")
	case <-ended:
	}
	if a.cgroups != nil {
		return a.cgroups.Remove()
	}
	return nil
}

// open takes up the runs that an earlier lim left.
func open(settings *conf.Settings) (*agent, error) {
	a := &agent{
		settings: settings, dirs: settings.Dirs(settings.Host), trouble: daemon.NewBell(), news: daemon.NewBell(),
		modesDue: daemon.NewBell(), runs: map[job.RunID]*run{}, unsent: map[job.RunID]bool{}, indices: map[string]map[string]string{},
		load: &host.Load{},
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	a.programDir, a.serverDir = filepath.Dir(program), client.ServerDir(settings)
	if a.keys, err = trust.Load(a.dirs.Keys(), trust.Host); err != nil {
		return nil, err
	}
	if a.spool, err = launch.OpenSpool(a.dirs.Local, filepath.Join(a.programDir, "res")); err != nil {
		return nil, err
	}
	if a.probe, err = probe.New(); err != nil {
		return nil, err
	}
	if a.cgroups, err = a.openCgroups(); err != nil && settings.CgroupRoot != "" {
		return nil, errors.New("BASALT_CGROUP_ROOT: " + err.Error())
	} else if err != nil {
		slog.Warn("jobs get no cgroups, and are tracked as families of processes", "cause", err)
	}
	switch {
	case len(settings.GPUHosts) > 0 && !slices.Contains(settings.GPUHosts, settings.Host):
		a.gpus = gpu.None("the host is not in BASALT_GPU_HOSTS")
	case settings.SimulatedGPUs:
		a.gpus = gpu.Open(sim.New(a.dirs.Simulator()), true)
	default:
		a.gpus = gpu.OpenDriver()
	}
	return a, a.recover()
}

func (a *agent) openCgroups() (*cgroup.Group, error) {
	parent, err := cgroup.Own()
	if a.settings.CgroupRoot != "" {
		parent, err = cgroup.At(a.settings.CgroupRoot)
	}
	if err != nil {
		return nil, err
	}
	g := parent.Child("basalt." + a.keys.Cluster + "." + a.settings.Host)
	if err := g.Create(); err != nil {
		return nil, err
	}
	return &g, nil
}
