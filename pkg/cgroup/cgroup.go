// Package cgroup tracks, confines and ends a job's processes with a cgroup of its
// own: in the unified hierarchy of version 2, or in version 1's freezer and others.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Controller is a kind of confinement, by the kernel's name.
type Controller string

// The controllers that Basalt uses. Version 2 does the work of Devices with a program.
const (
	Memory  Controller = "memory"
	CPU     Controller = "cpu"
	CPUSet  Controller = "cpuset"
	Devices Controller = "devices"
	freezer Controller = "freezer"
)

// Group is one cgroup.
type Group struct {
	Path    string                `cbor:"1,keyasint,omitempty"`
	Unified bool                  `cbor:"2,keyasint,omitempty"` // version 2
	Dirs    map[Controller]string `cbor:"3,keyasint,omitempty"` // of the controllers that are in force; in version 2 each is Path
}

const mountPoint = "/sys/fs/cgroup"

// Default returns the cgroup under which jobs get theirs: the calling process's own.
// In version 2 a cgroup that has processes can pass on no controller, so root takes the top.
func Default() (Group, error) {
	top, err := At(mountPoint)
	switch {
	case err != nil || !top.Unified:
		return own(freezer)
	case os.Geteuid() == 0:
		return top, nil
	}
	return own("")
}

// own returns the calling process's cgroup in a hierarchy of version 1, or with no controller in that of version 2.
func own(controller Controller) (Group, error) {
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}, err
	}
	top := filepath.Join(mountPoint, string(controller))
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), string(controller)) {
			if g, err := At(filepath.Join(top, fields[2])); err == nil {
				return g, nil
			}
			return At(top) // a container is shown its own cgroup as the top
		}
	}
	return Group{}, errors.New("no cgroup hierarchy is mounted at " + top)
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
	return Group{Path: dir, Unified: stat.Type == unix.CGROUP2_SUPER_MAGIC}, nil
}

// Child names a cgroup inside g, with those of the wanted controllers that g has.
func (g Group) Child(name string, wanted ...Controller) Group {
	child := Group{filepath.Join(g.Path, name), g.Unified, map[Controller]string{}}
	for _, controller := range wanted {
		if g.Has(controller) {
			child.Dirs[controller] = filepath.Join(g.Dirs[controller], name)
		}
	}
	return child
}

// Has reports whether a controller is in force.
func (g Group) Has(controller Controller) bool { return g.Dirs[controller] != "" }

// dirs lists the cgroup's directory in each hierarchy.
func (g Group) dirs() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq([]string{g.Path}, maps.Values(g.Dirs)))))
}

// Create makes the cgroup. Its parent must exist, since a new one would lack the parent's settings.
func (g Group) Create() error {
	for _, dir := range g.dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Remove removes an empty cgroup with the empty ones inside it.
func (g Group) Remove() (err error) {
	for _, top := range g.dirs() {
		if failure := syscall.Rmdir(top); failure == nil || errors.Is(failure, fs.ErrNotExist) {
			continue
		}
		for _, dir := range slices.Backward(tree(top)) {
			if failure := removeOnceEmpty(dir); !errors.Is(failure, fs.ErrNotExist) {
				err = cmp.Or(err, failure)
			}
		}
	}
	return err
}

// removeOnceEmpty allows for a process that has ended, which the kernel may count for a moment longer.
func removeOnceEmpty(dir string) error {
	for pause := time.Millisecond; ; pause *= 2 {
		if err := os.Remove(dir); !errors.Is(err, syscall.EBUSY) || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}

func tree(top string) (dirs []string) {
	// A cgroup that goes during the walk has no processes.
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// openToWrite skips package os, whose attempt to poll each file would double the cost of starting a job.
func openToWrite(path string) (fd int, err error) {
	if fd, err = syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0); err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

func write(dir, file string, values ...string) error {
	path := filepath.Join(dir, file)
	fd, err := openToWrite(path)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	for _, value := range values {
		if _, failure := syscall.Write(fd, []byte(value)); failure != nil && err == nil {
			err = &fs.PathError{Op: "write " + value + " to", Path: path, Err: failure}
		}
	}
	return err
}

// Write gives a controller's file each value by itself, and returns the first failure.
func (g Group) Write(controller Controller, file string, values ...string) error {
	return write(g.Dirs[controller], file, values...)
}

func read(dir, file string) string {
	content, _ := os.ReadFile(filepath.Join(dir, file)) // a file that this kernel lacks is empty
	return strings.TrimSpace(string(content))
}

// Read returns the text of a controller's file.
func (g Group) Read(controller Controller, file string) string { return read(g.Dirs[controller], file) }
