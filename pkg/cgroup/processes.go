package cgroup

import (
	"cmp"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// PIDs lists the processes in the cgroup and in those inside it.
func (g Group) PIDs() (pids []int) {
	for _, dir := range tree(g.Path) {
		for field := range strings.FieldsSeq(read(dir, "cgroup.procs")) {
			// A process of another PID namespace is listed as 0, which kill would misread.
			if pid, _ := strconv.Atoi(field); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Freeze holds or releases every process. A kernel before 5.2 has no version 2 freezer, and then it does nothing.
func (g Group) Freeze(on bool) {
	file, states := "freezer.state", map[bool]string{true: "FROZEN", false: "THAWED"}
	if g.Unified {
		file, states = "cgroup.freeze", map[bool]string{true: "1", false: "0"}
	}
	_ = write(g.Path, file, states[on])
}

// Signal sends a signal to every process, and returns how many there were. They
// are frozen meanwhile, so that none forks its way out, and thawed afterwards.
func (g Group) Signal(signal syscall.Signal) int {
	g.Freeze(true)
	defer g.Freeze(false)
	pids := g.PIDs()
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have just ended
	}
	return len(pids)
}

// Receive makes the next child of this locked thread start inside the cgroup, which must not be frozen.
// Moving a process would wait milliseconds for a global lock, and let it run outside first.
// done is never nil. If it fails, the thread is still inside.
func (g Group) Receive(attr *syscall.SysProcAttr) (done func() error, err error) {
	if g.Unified {
		attr.UseCgroupFD = true
		attr.CgroupFD, err = syscall.Open(g.Path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
		return func() error {
			_ = syscall.Close(attr.CgroupFD) // it fails only if the opening did
			return nil
		}, err
	}
	// In version 1 a thread can step in, fork and step out.
	var left []int
	done = func() (err error) {
		for _, home := range left {
			_, failure := syscall.Write(home, []byte("0"))
			err = cmp.Or(err, failure)
		}
		return err
	}
	dirs := map[Controller]string{freezer: g.Path}
	maps.Copy(dirs, g.Dirs)
	for controller, dir := range dirs {
		home, err := homeIn(controller)
		if err == nil {
			left, err = append(left, home), write(dir, "tasks", "0")
		}
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

// homes has, for each Controller, a descriptor of the list of threads in this process's own cgroup.
var homes sync.Map

func homeIn(controller Controller) (fd int, err error) {
	if fd, known := homes.Load(controller); known {
		return fd.(int), nil
	}
	g, err := own(controller)
	if err == nil {
		fd, err = openToWrite(filepath.Join(g.Path, "tasks"))
	}
	if err == nil {
		homes.Store(controller, fd)
	}
	return fd, err
}
