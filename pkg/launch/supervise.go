package launch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// supervisor is res while it looks after one run.
type supervisor struct {
	file   *os.File
	plan   *Plan
	killed chan struct{} // closed by the first kill
	over   chan struct{}
	cpu    time.Duration

	mu       sync.Mutex
	lim      net.Conn
	reason   job.Reason    // why the job is being killed
	interval time.Duration // between its signals
	started  bool
}

// supervise returns once the run's end is on disk. After an error res must take no other run.
func supervise(file *os.File, listener net.Listener) error {
	defer file.Close()
	var journal Journal
	if err := journal.read(file); err != nil {
		return err
	}
	if journal.Plan == nil {
		return errors.New("the journal holds no plan")
	}
	if err := errors.Join(codec.Write(file, Journal{Launching: true}), unix.Fdatasync(int(file.Fd())), unix.Fsync(spoolFD)); err != nil {
		return errors.Join(err, file.Truncate(0)) // without the mark, the job may run elsewhere
	}
	s := &supervisor{file: file, plan: journal.Plan, killed: make(chan struct{}), over: make(chan struct{})}
	go s.serve(listener)
	end, err := s.run()
	s.record(Journal{End: end})
	if err != nil {
		return err // the exit tells lim, and comes before this res could be given more
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.over)
	if listener.Close(); s.lim != nil {
		s.lim.Close()
	}
	return nil
}

// startGrace is how long a kill waits for a job that is still opening its files.
const startGrace = time.Second

func (s *supervisor) run() (*job.End, error) {
	outcome := s.plan.spawn(s.over)
	var first spawned
	select {
	case first = <-outcome:
	case <-s.killed:
		select {
		case first = <-outcome:
		case <-time.After(startGrace):
			// Only the end of res ends a thread that hangs in a pipe or a dead mount.
			return &job.End{At: job.At(time.Now()), Code: job.NoCode, Reason: s.killReason()}, errAbandoned
		}
	}
	if first.err != nil {
		return job.NotStarted(job.At(time.Now()), first.err), nil
	}
	start := &job.Start{PID: first.pid, Home: s.plan.Account.Home, Dir: first.dir, Devices: s.plan.Devices}
	if s.plan.KeptOutput {
		start.KeptOutput = s.plan.Stdout.Path
	}
	s.record(Journal{Start: start})
	go s.escalate()
	return s.wait(first.pid), nil
}

var errAbandoned = errors.New("a job was killed while its files were being opened")

func (s *supervisor) killReason() job.Reason {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reason
}

// record adds to the journal and tells lim. On a full disk it waits for room, and loses nothing.
func (s *supervisor) record(entry Journal) {
	size, _ := s.file.Seek(0, io.SeekEnd)
	for told := false; ; told = true {
		err := codec.Write(s.file, entry)
		if err == nil && entry.End != nil {
			err = unix.Fdatasync(int(s.file.Fd()))
		}
		if err == nil {
			break
		}
		if !told {
			fmt.Fprintf(os.Stderr, "res: %v; trying again every second\n", err)
		}
		time.Sleep(time.Second)
		_ = s.file.Truncate(size) // if this fails, so will the write
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started = true; s.lim != nil && entry.End == nil { // closing the connection tells of the end
		_, _ = s.lim.Write([]byte{0}) // failing that, the next lim will read the journal
	}
}

// reap collects one child. It returns 0 if none has ended yet, and -1 if none is left.
func (s *supervisor) reap(options int) (int, syscall.WaitStatus) {
	var status syscall.WaitStatus
	var usage syscall.Rusage
	pid, err := syscall.Wait4(-1, &status, options, &usage)
	if err != nil && !errors.Is(err, syscall.ECHILD) {
		return 0, 0
	}
	s.cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return pid, status
}

// wait reaps until the job's first process ends, and then kills the rest. In a
// job that is being killed they keep their time to clear up, since the first
// process is often a shell that dies at once.
func (s *supervisor) wait(first int) *job.End {
	pid, status := s.reap(0)
	for pid != first {
		pid, status = s.reap(0)
	}
	end := &job.End{At: job.At(time.Now()), Code: status.ExitStatus(), Reason: s.killReason()}
	if status.Signaled() {
		end.Signal = int(status.Signal())
		end.Code = 128 + end.Signal
	}
	for end.Reason != "" && pid >= 0 {
		pid, _ = s.reap(0)
	}
	killAll(func(signal syscall.Signal) int {
		for pid = 1; pid > 0; {
			pid, _ = s.reap(syscall.WNOHANG)
		}
		if pid < 0 {
			return 0
		}
		return max(s.signal(signal), 1)
	})
	end.CPUMillis = s.cpu.Milliseconds()
	return end
}

// serve listens to each lim in turn.
func (s *supervisor) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.mu.Lock()
		if s.lim = conn; s.isOver() {
			conn.Close()
		} else if s.started {
			_, _ = conn.Write([]byte{0}) // the journal has grown while nobody listened
		}
		s.mu.Unlock()
		for req := (request{}); codec.Read(conn, codec.Unlimited, &req) == nil; req = (request{}) {
			s.obey(req)
		}
		conn.Close()
	}
}

func (s *supervisor) isOver() bool {
	select {
	case <-s.over:
		return true
	default:
		return false
	}
}

func (s *supervisor) obey(req request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.Kill != nil && s.reason == "" {
		s.reason, s.interval = req.Kill.Reason, req.Kill.Interval
		close(s.killed)
	} else if req.Kill != nil && req.Kill.Interval == 0 && s.started {
		go killAll(s.signal)
	}
}

// escalate gives a job that is killed two chances to end by itself.
func (s *supervisor) escalate() {
	select {
	case <-s.over:
		return
	case <-s.killed:
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s.signal(signal)
		select {
		case <-s.over:
			return
		case <-time.After(s.interval):
		}
	}
	killAll(s.signal)
}

// signal never reaches the next job of this res.
func (s *supervisor) signal(signal syscall.Signal) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isOver() {
		return 0
	}
	return s.plan.offspring(signal)
}
