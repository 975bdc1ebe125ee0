package launch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// Main is the program res. It must be called on the process's first thread, locked.
func Main() error {
	if len(os.Args) != 2 {
		return errors.New("lim starts this program, once for each job")
	}
	if os.Args[1] == becomeArg {
		return become()
	}
	// A signal that is caught here, even one that was ignored, is at its default in the job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	if err := SealDescriptors(); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	s := &supervisor{file: os.NewFile(journalFD, "journal")}
	var journal Journal
	if err := journal.read(s.file); err != nil {
		return err
	}
	if s.plan = journal.Plan; s.plan == nil {
		return errors.New("the journal holds no plan")
	}
	return s.run()
}

// SealDescriptors keeps all that this process inherited, but for the standard three, from its children.
func SealDescriptors() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// supervisor is res while it looks after a job.
type supervisor struct {
	file *os.File
	plan *Plan
	pid  int

	mu     sync.Mutex
	lim    net.Conn
	reason job.Reason // why the job is being killed
}

func (s *supervisor) run() error {
	child, err := s.fork()
	if err != nil {
		return err
	}
	// The child starts up during the syncs, and does nothing until it has the plan.
	if err := errors.Join(codec.Write(s.file, Journal{Launching: true}), s.file.Sync(), unix.Fsync(spoolFD)); err != nil {
		return errors.Join(err, s.retract())
	}
	listener, err := net.FileListener(os.NewFile(socketFD, "socket"))
	if err != nil {
		return errors.Join(err, s.retract())
	}
	go s.serve(listener)
	failure := s.start(child)
	end := s.wait()
	if failure != nil && end.Reason == "" {
		end = job.NotStarted(end.At, failure)
	}
	s.record(Journal{End: end})
	return nil
}

// retract takes back the mark of a job that was given no plan, so that it may run elsewhere.
func (s *supervisor) retract() error { return s.file.Truncate(0) }

// fork starts this program again, to become the job.
func (s *supervisor) fork() (*os.File, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(pair[1])
	attr := &syscall.SysProcAttr{Setsid: true}
	if g := s.plan.Cgroup; g != nil && g.Unified {
		dir, err := os.Open(g.Path)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
	}
	s.pid, err = syscall.ForkExec("/proc/self/exe", []string{"res", becomeArg}, &syscall.ProcAttr{
		Env: privilegedEnv, Files: []uintptr{0, 1, 2, parentFD: uintptr(pair[1])}, Sys: attr,
	})
	return os.NewFile(uintptr(pair[0]), "child"), err
}

// start hands the child its plan, and hears from it until it has become the job or failed.
func (s *supervisor) start(child *os.File) error {
	defer child.Close()
	var outcome becoming
	err := codec.Write(child, s.plan)
	for err == nil {
		err = codec.Read(child, 64<<10, &outcome)
	}
	switch {
	case outcome.Failure != "":
		return errors.New(outcome.Failure)
	case outcome.Dir == "" || !errors.Is(err, io.EOF):
		return fmt.Errorf("its first process ended early: %w", err)
	}
	start := &job.Start{PID: s.pid, Home: s.plan.Account.Home, Dir: outcome.Dir, Devices: s.plan.Devices}
	if s.plan.KeptOutput {
		start.KeptOutput = s.plan.Stdout.Path
	}
	s.record(Journal{Start: start})
	return nil
}

// record adds to the journal and tells lim. On a full disk it waits for room, and loses nothing.
func (s *supervisor) record(entry Journal) {
	size, _ := s.file.Seek(0, io.SeekEnd)
	for told := false; ; told = true {
		err := codec.Write(s.file, entry)
		if err == nil && entry.End != nil {
			err = s.file.Sync()
		}
		if err == nil {
			break
		}
		if !told {
			fmt.Fprintf(os.Stderr, "res %s: %v; trying again every second\n", os.Args[1], err)
		}
		time.Sleep(time.Second)
		_ = s.file.Truncate(size) // if this fails, so will the write
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lim != nil && entry.End == nil { // res's own exit tells of the end
		_, _ = s.lim.Write([]byte{0}) // the next lim will read the journal
	}
}

// wait reaps until the job's first process ends, and then kills the rest. In a
// job that is being killed they keep their time to clear up, since the first
// process is often a shell that dies at once.
func (s *supervisor) wait() *job.End {
	var status syscall.WaitStatus
	for pid := 0; pid != s.pid; {
		pid, _ = syscall.Wait4(-1, &status, 0, nil) // with a child left, only a signal fails it
	}
	s.mu.Lock()
	end := &job.End{At: job.At(time.Now()), Code: status.ExitStatus(), Reason: s.reason}
	s.mu.Unlock()
	if status.Signaled() {
		end.Signal = int(status.Signal())
		end.Code = 128 + end.Signal
	}
	for err := error(nil); end.Reason != "" && !errors.Is(err, syscall.ECHILD); {
		_, err = syscall.Wait4(-1, nil, 0, nil)
	}
	killAll(func(signal syscall.Signal) int {
		if !reap() {
			return 0
		}
		return max(s.plan.offspring(signal), 1)
	})
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) == nil {
		end.CPUMillis = time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Milliseconds()
	}
	return end
}

// reap collects the children that have ended, and reports whether any is left.
func reap() (left bool) {
	for {
		switch pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid <= 0:
			return true
		}
	}
}

// serve listens to each lim in turn.
func (s *supervisor) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.mu.Lock()
		s.lim = conn
		_, _ = conn.Write([]byte{0}) // the journal may have grown while nobody listened
		s.mu.Unlock()
		for req := (request{}); codec.Read(conn, codec.Unlimited, &req) == nil; req = (request{}) {
			if req.Kill != nil {
				go s.kill(*req.Kill)
			}
		}
		conn.Close()
	}
}

// kill gives the job two chances to end by itself.
func (s *supervisor) kill(order killRequest) {
	s.mu.Lock()
	repeated := s.reason != ""
	if !repeated {
		s.reason = order.Reason
	}
	s.mu.Unlock()
	if repeated {
		return
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s.plan.offspring(signal)
		time.Sleep(order.Interval)
	}
	killAll(s.plan.offspring)
}
