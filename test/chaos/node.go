package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
)

// node is a master or a host: a machine with its own processes, mounts, network, disk and clock.
type node struct {
	*cluster
	name    string
	number  int
	dirs    conf.Dirs
	daemons map[string]*service

	boot      atomic.Pointer[boot] // nil while it is off
	diskFault sync.Mutex           // held by a fault that fills the disk or cuts the power
	resFault  sync.Mutex
	wasFull   atomic.Pointer[time.Time] // when its disk last was
}

// boot is the time from power on to power off.
type boot struct {
	ctx     context.Context
	end     context.CancelFunc
	init    *exec.Cmd
	keepers sync.WaitGroup
}

// playInit is a node's first process. When it is killed, so are all the others.
func playInit(dir, name string) {
	t := top(dir)
	signal.Ignore(syscall.SIGCHLD) // so that the kernel reaps orphans
	check(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SLAVE, ""))
	check(syscall.Mount("proc", "/proc", "proc", 0, ""))
	local := t.path("cluster", "work", name, "share")
	check(errors.Join(os.MkdirAll(local, 0o755), os.WriteFile(t.path("nodes", name, "boot_id"), []byte(rand.Text()+"\n"), 0o644)))
	for from, to := range map[string]string{
		t.path("nodes", name, "boot_id"): "/proc/sys/kernel/random/boot_id", t.path("nodes", name, "clock"): clockFile,
		t.path("nodes", name, "passwd"): passwdFile,
		local:                           t.path("share"), // each master writes an lsb.acct on its own disk
	} {
		check(syscall.Mount(from, to, "", syscall.MS_BIND, ""))
	}
	os.Stdout.Close()
	for {
		time.Sleep(time.Hour)
	}
}

func (n *node) powerOn() {
	b := &boot{init: exec.Command("/proc/self/exe", n.name)}
	b.ctx, b.end = context.WithCancel(context.Background())
	b.init.Env, b.init.Stderr = []string{roleVariable + "=init:" + string(n.top)}, os.Stderr
	b.init.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	ready := must(b.init.StdoutPipe())
	check(b.init.Start())
	must(io.ReadAll(ready))
	n.plugIn(b)
	n.boot.Store(b)
	for _, s := range n.daemons {
		b.keepers.Go(func() { s.keep(b) })
	}
}

// powerOff leaves only what is on the disk. The wire goes first, so that no peer is told.
func (n *node) powerOff() {
	b := n.boot.Swap(nil)
	b.end()
	n.unplug()
	check(b.init.Process.Kill())
	b.keepers.Wait()
	_ = b.init.Wait() // it was killed
	check(errors.Join(os.RemoveAll(n.dirs.Run), removeCgroups(n.cgroups(n.name))))
}

// start starts a program on the node.
func (b *boot) start(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with this goroutine
		init, err := unix.PidfdOpen(b.init.Process.Pid, 0)
		if err == nil {
			defer syscall.Close(init)
			err = errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(init, namespaces))
		}
		if err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	return <-started
}

// Keeping the first thread for main means that start never leaves it, and so /proc/self, in a node.
func init() { runtime.LockOSThread() }

func (n *node) setClock(off time.Duration) {
	file := must(os.OpenFile(n.path("nodes", n.name, "clock"), os.O_CREATE|os.O_WRONLY, 0o644))
	defer file.Close()
	check(binary.Write(file, binary.NativeEndian, int64(off/time.Second)))
}

// service is a daemon that is started again whenever it ends, as systemd would.
type service struct {
	node *node
	name string

	mu      sync.Mutex
	process *os.Process
	ending  chan struct{} // set if it has been told to end, and closed once it may start again
}

func (s *service) String() string { return s.node.name + "/" + s.name }

func (s *service) keep(b *boot) {
	n := s.node
	log := must(os.OpenFile(n.path("cluster", "log", s.name+".log."+n.name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o640))
	defer log.Close()
	for b.ctx.Err() == nil {
		cmd := exec.Command(filepath.Join(n.programs, "etc", s.name), "--host", n.name)
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{"LSF_ENVDIR=" + n.path("cluster", "conf"), "PATH=/usr/bin:/bin"}, log, log
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err := b.start(cmd)
		if err == nil {
			s.set(cmd.Process)
			err = cmd.Wait()
		}
		if ending := s.set(nil); ending != nil {
			select {
			case <-ending:
			case <-b.ctx.Done():
			}
		} else if b.ctx.Err() == nil {
			n.ownExit(s, err)
			time.Sleep(200 * time.Millisecond)
		}
	}
}

func (s *service) set(process *os.Process) (ending chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ending, s.ending, s.process = s.ending, nil, process
	return ending
}

func (s *service) running() *os.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// end signals the daemon, and keeps it from starting again until release is called. It returns nil if none runs.
func (s *service) end(signal syscall.Signal) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil || s.ending != nil || s.process.Signal(signal) != nil {
		return nil
	}
	ending := make(chan struct{})
	s.ending = ending
	return func() { close(ending) }
}

// processes returns the node's processes of one name.
func (n *node) processes(name string) (pids []int) {
	b := n.boot.Load()
	if b == nil {
		return nil
	}
	namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", b.init.Process.Pid))
	for _, entry := range must(os.ReadDir("/proc")) {
		pid, _ := strconv.Atoi(entry.Name())
		if own, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid)); err != nil || own != namespace || status(pid, "Name") != name {
			continue
		}
		// A child has its parent's name until it calls exec.
		if parent, _ := strconv.Atoi(status(pid, "PPid")); status(parent, "Name") != name {
			pids = append(pids, pid)
		}
	}
	return pids
}

// status returns the first word of a line of a process's status, or "" if that has ended.
func status(pid int, key string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(append([]byte("\n"), content...), []byte("\n"+key+":"))
	return append(strings.Fields(string(rest)), "")[0]
}

func descriptors(pid int) []string {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	return links
}

const journalSuffix = ".journal"

// runOf returns the run that a res looks after, or "".
func runOf(pid int) string {
	for _, link := range descriptors(pid) {
		if path, _ := os.Readlink(link); strings.HasSuffix(path, journalSuffix) {
			return strings.TrimSuffix(filepath.Base(path), journalSuffix)
		}
	}
	return ""
}

func (n *node) spool() []string {
	files, _ := filepath.Glob(filepath.Join(n.dirs.Local, "spool", "*"))
	return files
}

func (n *node) isMaster() bool { return n.daemons[daemon.Master] != nil }
