// Package cgroup tracks and ends a job's processes with a cgroup of its own: in
// the unified hierarchy of version 2, or in the freezer of version 1.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Group is one cgroup.
type Group struct {
	Path    string `cbor:"1,keyasint,omitempty"`
	Unified bool   `cbor:"2,keyasint,omitempty"` // version 2
}

const mountPoint = "/sys/fs/cgroup"

// Own returns the calling process's cgroup.
func Own() (Group, error) {
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}, err
	}
	top, controller := mountPoint, ""
	if g, err := At(top); err != nil || !g.Unified {
		top, controller = mountPoint+"/freezer", "freezer"
	}
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), controller) {
			if g, err := At(filepath.Join(top, fields[2])); err == nil {
				return g, nil
			}
			return At(top) // a container is shown its own cgroup as the top
		}
	}
	return Group{}, errors.New("neither cgroup v2 nor the v1 freezer is mounted in " + mountPoint)
}

// At returns the cgroup in a directory.
func At(dir string) (Group, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Group{}, fmt.Errorf("%s: %w", dir, err)
	}
	if stat.Type != unix.CGROUP2_SUPER_MAGIC && stat.Type != unix.CGROUP_SUPER_MAGIC {
		return Group{}, fmt.Errorf("%s is not a cgroup", dir)
	}
	return Group{dir, stat.Type == unix.CGROUP2_SUPER_MAGIC}, nil
}

// Child names a cgroup inside g.
func (g Group) Child(name string) Group { return Group{filepath.Join(g.Path, name), g.Unified} }

// Create makes the cgroup, and any parent that has been removed.
func (g Group) Create() error { return os.MkdirAll(g.Path, 0o755) }

// Remove removes an empty cgroup with the empty ones inside it.
func (g Group) Remove() error {
	for _, dir := range slices.Backward(g.tree()) {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (g Group) tree() (dirs []string) {
	// A cgroup that goes during the walk has no processes.
	_ = filepath.WalkDir(g.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// PIDs lists the processes in the cgroup and in those inside it.
func (g Group) PIDs() (pids []int) {
	for _, dir := range g.tree() {
		list, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(list)) {
			// A process of another PID namespace is listed as 0, which kill would misread.
			if pid, _ := strconv.Atoi(field); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Signal sends a signal to every process, and returns how many there were.
// They are frozen meanwhile, so that none forks its way out.
func (g Group) Signal(signal syscall.Signal) int {
	file, frozen, thawed := "freezer.state", "FROZEN", "THAWED"
	if g.Unified {
		file, frozen, thawed = "cgroup.freeze", "1", "0"
	}
	_ = g.write(file, frozen) // a kernel before 5.2 has no v2 freezer, and the caller repeats until none is left
	pids := g.PIDs()
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have just ended
	}
	_ = g.write(file, thawed)
	return len(pids)
}

// Receive makes the next child of this locked thread start inside the cgroup.
// Moving a process would wait milliseconds for a global lock, and let it run outside first.
func (g Group) Receive(attr *syscall.SysProcAttr) (done func(), err error) {
	if !g.Unified {
		// In version 1 a thread can step in, fork and step out.
		home, err := Own()
		if err != nil {
			return nil, err
		}
		return func() { _ = home.write("tasks", "0") }, g.write("tasks", "0")
	}
	dir, err := os.Open(g.Path)
	if err != nil {
		return nil, err
	}
	attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
	return func() { dir.Close() }, nil
}

func (g Group) write(file, value string) error {
	return os.WriteFile(filepath.Join(g.Path, file), []byte(value), 0)
}
