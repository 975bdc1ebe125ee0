package launch

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pool is the idle res processes. Starting one costs more than all else in starting a job.
type pool struct {
	program string
	spool   *os.File

	mu    sync.Mutex
	freed sync.Cond // a res is idle, or a run no longer young
	idle  []*worker // the longest idle first
	young int       // runs
}

// A run is young while it may well be about to end. With enough of those to keep
// the CPUs busy, waiting for the res of one is quicker than starting another.
const (
	youth       = 25 * time.Millisecond
	youngPerCPU = 4
)

// worker is lim's handle on a res that it started.
type worker struct {
	process *os.Process
	control *os.File
	since   time.Time
	aging   *time.Timer // of its run
}

// give hands a run to a res.
func (p *pool) give(journal *os.File, socket int) (*worker, error) {
	for {
		var err error
		w := p.take()
		aging, fresh := time.AfterFunc(youth, p.age), w == nil
		if fresh {
			if w, err = p.start(); err != nil {
				return nil, err
			}
		}
		w.aging = aging
		if err = syscall.Sendmsg(int(w.control.Fd()), []byte{0}, syscall.UnixRights(int(journal.Fd()), socket), nil, syscall.MSG_NOSIGNAL); err == nil {
			return w, nil
		}
		if w.dismiss(); fresh {
			return nil, errors.New("res has ended at once: " + err.Error())
		}
	}
}

// take counts a run as young. It returns nil if that needs a new res.
func (p *pool) take() (w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) == 0 && p.young >= youngPerCPU*runtime.NumCPU() {
		p.freed.Wait()
	}
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	p.young++
	return w
}

func (p *pool) age() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.young--
	p.freed.Signal()
}

// While a Go program does anything, its runtime's monitor wakes every 20 µs, which would
// be a quarter of res's work. The slack of a thread's timers is the only way to slow it.
// A system call that blocks then holds up the rest of res for as long, so streams must be polled.
const (
	resSlack   = 20 * time.Millisecond
	usualSlack = 50 * time.Microsecond // the kernel's default, which jobs get
)

// setTimerSlack holds for this thread and its children. 0 restores what the thread was born with.
func setTimerSlack(slack time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // it cannot fail
}

func (p *pool) start() (*worker, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "res"), os.NewFile(uintptr(pair[1]), "lim")
	defer theirs.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setTimerSlack(resSlack)
	defer setTimerSlack(0)
	process, err := os.StartProcess(p.program, []string{"res"}, &os.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"}, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []*os.File{os.Stdin, os.Stderr, os.Stderr, controlFD: theirs, spoolFD: p.spool},
	})
	if err != nil {
		ours.Close()
		return nil, err
	}
	return &worker{process: process, control: ours}, nil
}

// idleLife is how long a res is kept for another job. The last one is kept for good.
const idleLife = 30 * time.Second

func (p *pool) put(w *worker) {
	w.since = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle = append(p.idle, w); w.aging.Stop() {
		p.young--
	}
	p.freed.Signal()
}

func (p *pool) trim() {
	p.mu.Lock()
	var old []*worker
	for len(p.idle) > 1 && time.Since(p.idle[0].since) > idleLife {
		old, p.idle = append(old, p.idle[0]), slices.Delete(p.idle, 0, 1)
	}
	p.mu.Unlock()
	for _, w := range old {
		w.dismiss()
	}
}

func (w *worker) dismiss() {
	w.control.Close()
	go func() { _, _ = w.process.Wait() }() // its journal and lim's log tell how it went
}
