package cgroup

import (
	"maps"
	"os"
	"strconv"
	"strings"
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
// done is never nil.
func (g Group) Receive(attr *syscall.SysProcAttr) (done func(), err error) {
	if g.Unified {
		dir, err := os.Open(g.Path)
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
		return func() { dir.Close() }, err
	}
	// In version 1 a thread can step in, fork and step out.
	var homes []string
	done = func() {
		for _, home := range homes {
			_ = write(home, "tasks", "0") // the thread ends with the job in any case
		}
	}
	dirs := map[Controller]string{freezer: g.Path}
	maps.Copy(dirs, g.Dirs)
	for controller, dir := range dirs {
		home, err := own(controller)
		if err == nil {
			homes, err = append(homes, home.Path), write(dir, "tasks", "0")
		}
		if err != nil {
			return done, err
		}
	}
	return done, nil
}
