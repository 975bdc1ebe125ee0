package launch

import (
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// Run is lim's handle on one run. One goroutine uses it at a time.
type Run struct {
	Journal
	spool *Spool
	name  string
	res   *worker // nil if an earlier lim started it
}

func (r *Run) path(suffix string) string { return filepath.Join(r.spool.dir.Name(), r.name+suffix) }

func (r *Run) address() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: api.SocketPath(r.spool.dir, r.name+socketSuffix)}
}

func (r *Run) reload() error {
	file, err := os.Open(r.path(journalSuffix))
	if err != nil {
		return err
	}
	defer file.Close()
	// Decoding into fresh values leaves alone those that have been reported.
	var latest Journal
	err = latest.read(file)
	if latest.Order != nil {
		r.Journal = latest
	}
	return err
}

// Launch hands the run to a res, which holds its socket until the run is over.
func (r *Run) Launch(plan *Plan) error {
	journal, err := os.OpenFile(r.path(journalSuffix), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer journal.Close()
	if err := codec.Write(journal, Journal{Plan: plan}); err != nil {
		return err
	}
	if r.Plan = plan; plan.Cgroup != nil {
		if err := plan.Cgroup.Create(); err != nil {
			return err
		}
	}
	listener, err := net.ListenUnix("unix", r.address())
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	r.res, err = r.spool.pool.give(journal, socket)
	return err
}

// Launched reports whether this lim started the run's res.
func (r *Run) Launched() bool { return r.res != nil }

// Follow waits until all of the run's processes are gone. Meanwhile it passes a
// kill on to res, and calls started if the job starts. It returns nil if the
// job never got to run, and never will.
func (r *Run) Follow(kills <-chan api.Kill, started func(*job.Start)) *job.End {
	sameBoot := r.Order.Boot == r.spool.boot
	if sameBoot {
		r.attend(kills, started)
	}
	r.catchUp(started)
	// An end without a start may be that of a res that gave up, just as the job forked.
	clean := r.End != nil && r.Start != nil
	if r.res != nil && clean {
		r.spool.pool.put(r.res)
	} else if r.res != nil {
		r.res.dismiss()
	}
	if r.Plan != nil {
		if !clean && sameBoot {
			killAll(r.Plan.strays)
		}
		r.Plan.clearUp()
	}
	lost := &job.End{At: job.At(time.Now()), Code: job.NoCode, Reason: job.TermRes}
	switch {
	case r.End != nil:
		return r.End
	case !r.Launching:
		return nil
	case !sameBoot:
		lost.Reason = job.TermReboot
	}
	return lost
}

func (r *Run) catchUp(started func(*job.Start)) {
	known := r.Start != nil
	if err := r.reload(); err != nil {
		slog.Error("cannot read a journal", "error", err)
		r.Launching = r.Plan != nil // it may have run, so it must not run again
	}
	if r.Start != nil && !known {
		started(r.Start)
	}
}

// attend returns once res has let go of the run.
func (r *Run) attend(kills <-chan api.Kill, started func(*job.Start)) {
	conn := r.dial()
	if conn == nil {
		return
	}
	defer conn.Close()
	grown := make(chan struct{})
	go func() {
		defer close(grown)
		for buf := make([]byte, 8); ; grown <- struct{}{} {
			if _, err := conn.Read(buf); err != nil {
				return
			}
		}
	}()
	for {
		select {
		case kill := <-kills:
			_ = codec.Write(conn, request{Kill: &killRequest{kill.Reason, kill.Interval}}) // fails only if the run is over
		case _, more := <-grown:
			if !more {
				return
			}
			r.catchUp(started)
		}
	}
}

// dial returns nil only if res has certainly let go.
func (r *Run) dial() net.Conn {
	for {
		conn, err := net.DialUnix("unix", nil, r.address())
		if err == nil {
			return conn
		}
		if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		slog.Warn("cannot reach res", "run", r.name, "error", err)
		time.Sleep(time.Second)
	}
}

// clearUp removes what the run needed. Removing never follows a link that the user left.
func (p *Plan) clearUp() {
	if p.Script != nil {
		_ = os.Remove(p.JobFile) // the job may never have started
	}
	if p.KeptOutput {
		if info, err := os.Lstat(p.Stdout.Path); err == nil && info.Size() == 0 {
			_ = os.Remove(p.Stdout.Path)
		}
	}
	if p.Cgroup != nil {
		if err := p.Cgroup.Remove(); err != nil {
			slog.Warn("cannot remove a job's cgroup", "error", err)
		}
	}
}

// Forget removes the record of a run that is over.
func (r *Run) Forget() {
	for _, suffix := range []string{socketSuffix, journalSuffix} {
		if err := os.Remove(r.path(suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			slog.Warn("cannot clear the spool", "error", err)
		}
	}
}
