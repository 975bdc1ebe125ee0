// Package agent is the daemon lim. It vouches for a host's users, reports the
// host's load and GPUs, and carries out the leader's orders. It may be killed at
// any moment: jobs belong to res, and what it knows is in the spool.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/gpu"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/orders"
	"basalt/pkg/probe"
	"basalt/pkg/trust"
)

type agent struct {
	settings                                    *conf.Settings
	dirs                                        conf.Dirs
	keys                                        *trust.Credentials
	spool                                       *launch.Spool
	confinement                                 *confinement
	policy                                      atomic.Pointer[api.HostPolicy] // the latest ordered
	gpus                                        *gpu.Manager
	probe                                       *probe.Probe
	masters                                     suitors
	leader                                      leader
	trouble                                     daemon.Bell // something failed that a fresh look may find mended
	news                                        daemon.Bell // there is something to report
	modesDue, refreshDue, usageDue, gpusChanged daemon.Bell
	running                                     sync.WaitGroup

	boot                  string
	rebootFailure         atomic.Pointer[host.RebootFailure]
	programDir, serverDir string
	current               currentSettings
	streamPort            int
	format                int         // as last noted; only the link to the leader uses it
	tasksOff              atomic.Bool // from lsadmin resshutdown until resstartup
	tickets               spentTickets
	callers               cache[uint32, api.Caller]
	accounts              cache[string, launch.Account]
	changedGroups         cache[identity, string]
	groupIDs              cache[string, uint32]
	refusals              refusals
	certifier             *certifier

	mu                      sync.Mutex
	runs                    orders.Roster[*run]
	services                map[string]*service // that jobs use, by name
	unsent                  map[job.RunID]bool
	forgotten               []*launch.Run // by the leader, and still in the spool
	load                    *host.Load
	indices                 map[string]map[string]string // by elim
	modeOrders, modeResults []host.GPUIntent
	fault                   string // why no job can start at present
	batchOff                string // why none will until an administrator acts
}

// Run serves until ctx ends. Jobs go on without it.
func Run(ctx context.Context, settings *conf.Settings) error {
	a, err := open(settings)
	if err != nil {
		return err
	}
	a.leader.load(a.dirs)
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
	a.courtMasters(ctx)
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
		r.Steer(api.Steering{Kill: job.TermAdmin})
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
	if g := a.confinement.host; g != nil {
		return g.Remove()
	}
	return nil
}

// open takes up the runs that an earlier lim left.
func open(settings *conf.Settings) (*agent, error) {
	a := &agent{
		settings: settings, dirs: settings.Dirs(settings.Host), trouble: daemon.NewBell(), news: daemon.NewBell(),
		modesDue: daemon.NewBell(), runs: orders.Roster[*run]{}, unsent: map[job.RunID]bool{}, indices: map[string]map[string]string{},
		load: &host.Load{}, refreshDue: daemon.NewBell(), usageDue: daemon.NewBell(), gpusChanged: daemon.NewBell(), services: map[string]*service{},
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	a.programDir, a.serverDir = filepath.Dir(program), client.ServerDir(settings)
	if dir, err := filepath.EvalSymlinks(filepath.Join(program, "../../etc")); err == nil { // an installed build's etc leads to 10.1/TYPE/etc
		a.programDir, a.serverDir = dir, cmp.Or(settings.ServerDir, dir)
	}
	if a.keys, err = trust.Load(a.dirs.Keys(), trust.Host); err != nil {
		return nil, err
	}
	if a.spool, err = launch.OpenSpool(a.dirs.Local, filepath.Join(program, "../res")); err != nil {
		return nil, err
	}
	if a.probe, err = probe.New(); err != nil {
		return nil, err
	}
	if a.confinement, err = openConfinement(settings.CgroupRoot, "basalt."+a.keys.Cluster+"."+settings.Host); err != nil {
		return nil, err
	}
	a.policy.Store(&api.HostPolicy{Unenforced: settings.Policy.Unenforced})
	a.boot = bootID(settings, a.spool.Boot())
	options := gpu.Options{HealthFile: filepath.Join(a.dirs.Local, "gpu-health"), Boot: a.boot, Changed: a.gpusChanged.Ring}
	if a.gpus, err = openGPUs(settings, options); err != nil {
		return nil, err
	}
	a.certifier = newCertifier(a)
	discovered := make(chan struct{}) // closed after the first look for GPUs
	if err := a.recover(discovered); err != nil {
		return nil, err
	}
	a.certifier.resume(discovered)
	return a, nil
}

func (a *agent) lax() conf.Unenforced { return a.policy.Load().Unenforced }

// marker is the item of the environment by which a host without cgroups finds a run's processes.
func (a *agent) marker(run string) string {
	return fmt.Sprintf("BASALT_RUN=%s/%s/%s", a.keys.Cluster, a.settings.Host, run)
}
