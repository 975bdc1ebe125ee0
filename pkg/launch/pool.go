package launch

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// pool is the idle res processes. Starting one costs more than all else in starting a job.
type pool struct {
	program string
	spool   *os.File

	mu   sync.Mutex
	idle []*worker // the longest idle first
}

// worker is lim's handle on a res that it started.
type worker struct {
	process *os.Process
	control *os.File
	since   time.Time
}

// give hands a run to a res.
func (p *pool) give(journal, socket *os.File) (*worker, error) {
	for {
		w, fresh, err := p.take()
		if err != nil {
			return nil, err
		}
		rights := syscall.UnixRights(int(journal.Fd()), int(socket.Fd()))
		if err = syscall.Sendmsg(int(w.control.Fd()), []byte{0}, rights, nil, syscall.MSG_NOSIGNAL); err == nil {
			return w, nil
		}
		if w.dismiss(); fresh {
			return nil, errors.New("res has ended at once: " + err.Error())
		}
	}
}

func (p *pool) take() (w *worker, fresh bool, err error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if w != nil {
		return w, false, nil
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, true, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "res"), os.NewFile(uintptr(pair[1]), "lim")
	defer theirs.Close()
	process, err := os.StartProcess(p.program, []string{"res"}, &os.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"}, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []*os.File{os.Stdin, os.Stderr, os.Stderr, controlFD: theirs, spoolFD: p.spool},
	})
	if err != nil {
		ours.Close()
		return nil, true, err
	}
	return &worker{process: process, control: ours}, true, nil
}

// idleLife is how long a res is kept for another job. The last one is kept for good.
const idleLife = 30 * time.Second

func (p *pool) put(w *worker) {
	w.since = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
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
