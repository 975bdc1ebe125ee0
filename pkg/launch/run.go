package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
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
	spool  *Spool
	name   string
	offset int64   // up to which the journal has been read
	res    *worker // nil if an earlier lim started it
	cell   Cell    // likewise
}

func (r *Run) path(suffix string) string { return filepath.Join(r.spool.dir.Name(), r.name+suffix) }

func (s *Spool) address(run string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: api.SocketPath(s.dir, run+socketSuffix)}
}

// open opens the journal. O_NONBLOCK means nothing to a plain file, and saves package os four calls.
func (r *Run) open(flags int) (*os.File, error) {
	return os.OpenFile(r.path(journalSuffix), flags|syscall.O_NONBLOCK, 0o600)
}

func (r *Run) reload() error {
	file, err := r.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if size, err := file.Seek(0, io.SeekEnd); err != nil || size <= r.offset {
		r.Launching = r.Launching && (err != nil || size == r.offset) // res takes back a mark that it cannot sync
		return err
	}
	r.offset, err = r.read(file, r.offset)
	return err
}

// Cell provides a plan's cgroup.
type Cell interface {
	// Build makes it, once the journal would tell a later lim to remove it.
	Build() error
	// Vacate takes it back, empty.
	Vacate() error
}

// Launch hands the run to a res, which holds its socket until the run is over.
func (r *Run) Launch(plan *Plan, cell Cell) error {
	journal, err := r.open(os.O_RDWR | os.O_APPEND)
	if err != nil {
		return err
	}
	defer journal.Close()
	if err := codec.Write(journal, Journal{Plan: plan}); err != nil {
		return err
	}
	if r.offset, err = journal.Seek(0, io.SeekCurrent); err != nil {
		return err
	}
	r.Plan, r.cell = plan, cell
	if err := cell.Build(); err != nil {
		return err
	}
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	if err := cmp.Or(syscall.Bind(socket, &syscall.SockaddrUnix{Name: r.spool.address(r.name).Name}), syscall.Listen(socket, maxTasks)); err != nil {
		return fmt.Errorf("listening at %s: %w", r.path(socketSuffix), err)
	}
	r.res, err = r.spool.pool.give(journal, socket)
	return err
}

// Launched reports whether this lim started the run's res.
func (r *Run) Launched() bool { return r.res != nil }

// Follower is told how a run goes, and steers it.
type Follower struct {
	Steered <-chan struct{}
	// Steering returns the latest of each, or nil if there has been none since the plan.
	Steering func() (*api.Steering, *GPUNews)
	Started  func(*job.Start)
	Used     func(job.Usage)
}

// Follow waits until all of the run's processes are gone. It returns nil if the job never got to run, and never will.
func (r *Run) Follow(f Follower) *job.End {
	sameBoot := r.Order.Boot == r.spool.boot
	for r.catchUp(f); sameBoot && r.End == nil && r.attend(f); {
		r.catchUp(f)
	}
	r.catchUp(f)
	// An end without a start may be that of a res that gave up, just as the job forked.
	clean := r.End != nil && r.Start != nil && !r.Abandoned
	if r.res != nil && clean {
		r.spool.pool.put(r.res)
	} else if r.res != nil {
		r.res.dismiss()
	}
	if r.Plan != nil {
		if !clean && sameBoot {
			r.Plan.killStrays()
		}
		r.clearUp(clean)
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

func (r *Run) catchUp(f Follower) {
	known := r.Start != nil
	if r.End != nil {
		return
	} else if err := r.reload(); err != nil {
		slog.Error("cannot read a journal", "error", err)
		r.Launching = r.Plan != nil // it may have run, so it must not run again
	}
	if r.Start != nil && !known {
		f.Started(r.Start)
	}
}

// attend returns when its connection to res ends, or false if res has let go of the run.
func (r *Run) attend(f Follower) bool {
	conn := r.dial()
	if conn == nil {
		return false
	}
	defer conn.Close()
	notices := make(chan notice)
	go func() {
		defer close(notices)
		for n := (notice{}); codec.Read(conn, api.MaxRequest, &n) == nil; n = (notice{}) {
			notices <- n
		}
	}()
	steer := func() error {
		steering, news := f.Steering()
		return codec.Write(conn, request{Steering: steering, GPUNews: news})
	}
	// A write fails only if the run is over.
	for _ = steer(); ; {
		select {
		case <-f.Steered:
			_ = steer()
		case n, more := <-notices:
			if !more {
				return true
			}
			if n.Usage != nil {
				f.Used(*n.Usage)
			}
			if r.Start == nil {
				r.catchUp(f)
			}
		}
	}
}

// dial returns nil only if res has certainly let go.
func (r *Run) dial() net.Conn {
	for {
		conn, err := net.DialUnix("unix", nil, r.spool.address(r.name))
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

// Attach opens a stream to a run's res, which first answers with an api.Reply.
func (s *Spool) Attach(run job.RunID, a api.Attachment) (net.Conn, error) {
	conn, err := net.DialUnix("unix", nil, s.address(run.String()))
	if err != nil {
		return nil, err
	}
	if err := codec.Write(conn, request{Attachment: &a}); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// clearUp removes what the run needed. Removing never follows a link that the user left.
func (r *Run) clearUp(clean bool) {
	p := r.Plan
	for _, file := range p.Files {
		_ = syscall.Unlink(file.Path) // the job may never have started
	}
	if p.KeptOutput {
		if info, err := os.Lstat(p.Stdout.Path); err == nil && info.Size() == 0 {
			_ = os.Remove(p.Stdout.Path)
		}
	}
	if p.PrivateDir != "" {
		_ = syscall.Rmdir(p.PrivateDir) // most jobs have none, and one that holds files stays
	}
	if p.Cgroup == nil {
		return
	}
	vacate := p.Cgroup.Remove
	if clean && r.cell != nil {
		vacate = r.cell.Vacate
	}
	if err := vacate(); err != nil {
		slog.Warn("cannot remove a job's cgroup", "error", err)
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
