package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/job"
)

// maxSimCallsPerUser is far more than the jobs that one host's simulated GPUs hold.
const maxSimCallsPerUser = 256

// serveSimUse lets every user's jobs use their own simulated devices, which only lim's user can change.
func (a *agent) serveSimUse() {
	listener, err := listenToAll(a.dirs.Run, sim.UseSocket)
	if err != nil {
		slog.Warn("basalt sim use will work for lim's own user alone", "error", err)
		return
	}
	calls := daemon.NewQuota[uint32](maxSimCallsPerUser)
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			time.Sleep(firstRetry)
			continue
		}
		go func() {
			defer conn.Close()
			refusal := ""
			if err := a.takeSimUse(conn, calls); err != nil {
				refusal = err.Error()
			}
			_ = codec.Write(conn, refusal) // the command may be gone
		}()
	}
}

func (a *agent) takeSimUse(conn *net.UnixConn, calls *daemon.Quota[uint32]) error {
	uid, err := api.PeerUID(conn)
	if err != nil {
		return err
	}
	if !calls.TryTake(uid, 1) {
		return fmt.Errorf("you have %d such commands running, which is the limit", maxSimCallsPerUser)
	}
	defer calls.Give(uid, 1)
	var use sim.Use
	if err := errors.Join(conn.SetDeadline(time.Now().Add(requestTimeout)), codec.Read(conn, sim.MaxUseSize, &use)); err != nil {
		return err
	}
	caller, err := a.callers.get(uid, Identify)
	if err != nil {
		return err
	}
	// A command that is the whole job has res for its parent, and so no shell to leave on the devices.
	alone := !ownsProcess(uid, use.Process.PID)
	inside := func(id job.RunID) bool { return alone || a.mayContain(id, use.Process.PID) }
	for _, name := range use.Devices {
		if !slices.ContainsFunc(a.gpus.RunsOn(name, caller.User), inside) {
			return fmt.Errorf("this job has no device %q on %s; run this inside a job that has one", name, a.settings.Host)
		}
	}
	if alone {
		return nil
	}
	return (&sim.File{Path: a.dirs.Simulator()}).Update(use.Apply)
}

func ownsProcess(uid uint32, pid int) bool {
	var stat syscall.Stat_t
	return syscall.Stat(fmt.Sprint("/proc/", pid), &stat) == nil && stat.Uid == uid
}

// mayContain reports whether a process is in a run's cgroup, or the run has none.
func (a *agent) mayContain(id job.RunID, pid int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.runs[id]
	return r != nil && (r.cgroup == nil || slices.Contains(r.cgroup.PIDs(), pid))
}
