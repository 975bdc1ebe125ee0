package launch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// supervisor is res while it looks after one run. One goroutine uses it; others send it events.
type supervisor struct {
	file     *os.File
	plan     *Plan
	children <-chan os.Signal
	events   chan func()
	over     chan struct{}
	thread   thread      // that starts the job's processes, and holds its keyring
	notices  chan notice // to the latest lim
	lim      net.Conn

	files      *opened
	start      *job.Start
	began      time.Time
	waiters    map[int]func(syscall.WaitStatus) // by process ID
	anyChild   bool
	lastStep   int  // the process ID of the command, or of a pre-exec or post-exec command
	closing    bool // the command has ended, so no task may start
	hasKeyring bool
	spoiled    bool // that thread has changed for good
	abandoned  bool // a call on one of the job's files hangs
	terminal   *session
	tasks      map[string]*session
	watch
}

// supervise returns once the run's end is on disk. After an error res must take no other run.
// It replaces the thread that forks if another run could not use it.
func supervise(file *os.File, listener net.Listener, children <-chan os.Signal, forker *thread) error {
	defer file.Close()
	var journal Journal
	if _, err := journal.read(file, 0); err != nil {
		return err
	}
	if journal.Plan == nil {
		return errors.New("the journal holds no plan")
	}
	unwritten := journal.Plan.writeFiles()
	if isDisksFault(unwritten) {
		return unwritten // without the mark, the job may run elsewhere
	}
	size, _ := file.Seek(0, io.SeekEnd)
	if err := errors.Join(codec.Write(file, Journal{Launching: true}), unix.Fdatasync(int(file.Fd())), unix.Fsync(spoolFD)); err != nil {
		return errors.Join(err, file.Truncate(size))
	}
	s := &supervisor{
		file: file, plan: journal.Plan, children: children, events: make(chan func()), over: make(chan struct{}),
		began: time.Now(), waiters: map[int]func(syscall.WaitStatus){}, tasks: map[string]*session{},
	}
	s.thread, s.heldPipes = *forker, map[string]int{}
	defer s.releasePipes()
	s.steering.Limits = s.plan.Steering.Limits // lim has given them to the cgroup
	s.steer(s.plan.Steering)
	s.skipWarningAtStart()
	s.takeGPUNews(&GPUNews{})
	go s.accept(listener)
	end := s.run(unwritten)
	s.record(Journal{End: end, Abandoned: s.abandoned})
	// Closing tells lim. An exit would not, since a thread that hangs keeps every file open.
	close(s.over)
	listener.Close()
	if s.lim != nil {
		s.lim.Close()
	}
	if s.abandoned {
		return errAbandoned
	}
	if s.spoiled {
		close(*forker)
		*forker = newThread()
	}
	return nil
}

// post has the supervisor's goroutine run an event, and reports whether the run still goes on.
func (s *supervisor) post(event func()) bool {
	select {
	case s.events <- event:
		return true
	case <-s.over:
		return false
	}
}

// until deals with all that happens until a condition holds.
func (s *supervisor) until(done func() bool) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for !done() {
		timer.Reset(time.Until(s.nextDuty()))
		select {
		case <-s.children:
			s.reap()
		case event := <-s.events:
			event()
		case <-timer.C:
			s.doDuties()
		}
	}
}

// within is until with a time limit. It reports whether the condition holds.
func (s *supervisor) within(limit time.Duration, done func() bool) bool {
	late := false
	defer time.AfterFunc(limit, func() { s.post(func() { late = true }) }).Stop()
	s.until(func() bool { return late || done() })
	return done()
}

// reap collects the children that have ended. res is a subreaper, so with none left the job has no process.
func (s *supervisor) reap() {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
		if s.anyChild = !errors.Is(err, syscall.ECHILD); pid <= 0 {
			return
		}
		s.count(usage)
		if waiter := s.waiters[pid]; waiter != nil {
			delete(s.waiters, pid)
			waiter(status)
		}
	}
}

// sweep kills what is left. In a job that is being killed, that keeps its time to
// clear up, since the first process may be a script that dies at once.
func (s *supervisor) sweep() {
	s.until(func() bool { return !s.anyChild || s.reason == "" })
	for pause := time.Millisecond; s.anyChild; pause = min(2*pause, time.Second) {
		s.plan.offspring(syscall.SIGKILL)
		s.within(pause, func() bool { return !s.anyChild })
	}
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
	if entry.End == nil { // closing the connection tells of the end
		s.notify(notice{})
	}
}

// notify never waits. A lim that is behind reads the journal when it takes the notice before.
func (s *supervisor) notify(n notice) {
	select {
	case s.notices <- n:
	default:
	}
}

func (s *supervisor) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go s.serve(conn)
	}
}

// serve reads a connection from lim, whose first request says what it is for.
func (s *supervisor) serve(conn net.Conn) {
	for first := true; ; first = false {
		var req request
		if codec.Read(conn, api.MaxRequest, &req) != nil {
			break
		}
		if req.Attachment != nil && s.post(func() { s.admit(conn, req.Attachment) }) {
			return
		}
		if !s.post(func() { s.obey(conn, req, first) }) {
			break
		}
	}
	conn.Close()
}

func (s *supervisor) obey(conn net.Conn, req request, first bool) {
	if first {
		notices := make(chan notice, 1)
		if s.lim, s.notices = conn, notices; s.start != nil {
			s.notify(notice{}) // the journal has grown while nobody listened
		}
		go func() {
			for err := error(nil); err == nil; {
				select {
				case n := <-notices:
					err = codec.Write(conn, n)
				case <-s.over:
					return
				}
			}
		}()
	}
	if req.GPUNews != nil {
		s.takeGPUNews(req.GPUNews)
	}
	if req.Steering != nil && !reflect.DeepEqual(*req.Steering, s.steering) {
		s.steer(*req.Steering)
	}
}
