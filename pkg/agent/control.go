package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/patch"
)

// control serves an errand that starts, stops or restarts a daemon of this host.
func (a *agent) control(stream net.Conn, c api.DaemonControl) error {
	conn := daemon.PatientConn{Conn: stream, Reads: replyTimeout, Writes: replyTimeout}
	// The caller takes silence for success, so an error must reach it however long this has taken.
	defer func() { _ = stream.SetWriteDeadline(time.Now().Add(replyTimeout)) }()
	if err := answer(conn, api.Pass{}); err != nil {
		return err
	}
	var ready api.Readiness
	if c.Verb == api.RestartDaemon {
		tree, err := a.equip(conn, c)
		if err != nil {
			return err
		}
		ready.Build = tree.Build
	}
	if err := answer(conn, ready); err != nil {
		return err
	} else if err := codec.Read(conn, api.MaxRequest, &api.None{}); err != nil {
		return fmt.Errorf("it was not told to go ahead (%w), and has done nothing; try again", err)
	}
	slog.Info("obeying an administrator", "verb", c.Verb, "daemon", c.Service)
	return a.act(conn, c)
}

func answer(conn net.Conn, result any) error {
	return codec.Write(conn, api.Reply{Result: codec.Marshal(result)})
}

func (a *agent) act(conn net.Conn, c api.DaemonControl) error {
	stop := c.Verb == api.StopDaemon
	switch {
	case c.Service == api.MasterService:
		return a.restartMaster()
	case c.Verb == api.RestartDaemon:
		return leave(conn, daemon.RestartSignal)
	case c.Service == api.TaskService:
		a.tasksOff.Store(stop)
	case c.Service == api.BatchService:
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.batchOff == api.BatchOff {
			a.batchOff = ""
		}
		if stop {
			a.batchOff = api.BatchOff
		}
		a.news.Ring()
	case stop:
		if err := daemon.Stop(a.dirs, daemon.Master); err != nil {
			return err
		}
		return leave(conn, syscall.SIGTERM)
	}
	return nil
}

// leave keeps the stream open, so that its end tells the caller that this lim has gone.
func leave(conn net.Conn, signal syscall.Signal) error {
	if err := syscall.Kill(os.Getpid(), signal); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, conn)
	return err
}

func (a *agent) restartMaster() error {
	if pid, err := daemon.PID(a.dirs, daemon.Master); err != nil {
		return err
	} else if pid != 0 {
		return syscall.Kill(pid, daemon.RestartSignal)
	}
	return daemon.Start(context.Background(), a.settings, daemon.Master)
}

// lockPatience is for hosts that share a disk which is not the master's. One of them installs for all.
const lockPatience = time.Minute

// equip returns the build that a restart will run, having installed the one that is asked for.
func (a *agent) equip(conn net.Conn, c api.DaemonControl) (*patch.Tree, error) {
	if _, problems, err := client.ReadSettings(a.settings.EnvDir); err != nil {
		return nil, err
	} else if i := slices.IndexFunc(problems, func(p conf.Problem) bool { return p.Fatal }); i >= 0 {
		return nil, fmt.Errorf("it would not start again: %v", problems[i])
	}
	top, content := patch.TopOf(a.settings.EnvDir), &io.LimitedReader{R: conn}
	// The caller reads no answer until it has sent all. The lock is not held for that.
	defer func() { _, _ = io.Copy(io.Discard, content) }()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		_, _ = os.ReadDir(top.Path("patch")) // opening it makes NFS look again
		tree, err := top.Current()
		if err != nil || c.Package == "" || tree.ID() == c.Package {
			return tree, err
		}
		installation, err := top.Lock()
		if err == nil {
			defer installation.Close()
			return a.install(conn, content, installation, c)
		} else if time.Since(began) > lockPatience {
			return nil, err
		}
	}
}

// install takes from the masters only what a key of this host's own has signed, or what it has run before.
func (a *agent) install(conn net.Conn, content *io.LimitedReader, installation *patch.Installation, c api.DaemonControl) (*patch.Tree, error) {
	format, err := daemon.NotedFormat(a.settings)
	if err != nil {
		return nil, err
	} else if previous, err := installation.Previous(); c.Back && err == nil && previous.ID() == c.Package {
		return installation.Rollback(format)
	}
	var size int64
	if err := cmp.Or(answer(conn, api.Readiness{Lacks: true}), codec.Read(conn, api.MaxRequest, &size)); err != nil {
		return nil, err
	} else if size < 0 || size > patch.MaxPackage {
		return nil, fmt.Errorf("a package of %d bytes was announced, and the limit is %d", size, int64(patch.MaxPackage))
	}
	content.N = size
	tree, err := installation.Stage(content, func(p *patch.Package) error {
		if p.ID() != c.Package {
			return fmt.Errorf("the package is %s, and %s was announced", p.ID(), c.Package)
		}
		return p.CheckSigned(patch.KeysDir(a.dirs))
	})
	if err == nil {
		err = installation.Install(tree, format)
	}
	if errors.Is(err, patch.ErrInstalled) {
		err = nil
	}
	return tree, err
}
