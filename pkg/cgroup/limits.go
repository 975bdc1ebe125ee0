package cgroup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Open makes the cgroup that holds a host's jobs. It says why any controller is missing, and never changes the parent.
func Open(parent Group, name string) (g Group, missing map[Controller]error, err error) {
	g, missing = parent.Child(name), map[Controller]error{}
	if err := g.Create(); err != nil {
		return g, nil, err
	}
	for _, controller := range []Controller{Memory, CPU, CPUSet, Devices} {
		if dir, err := g.enable(controller, name); err != nil {
			missing[controller] = err
		} else {
			g.Dirs[controller] = dir
		}
	}
	return g, missing, nil
}

func (g Group) enable(controller Controller, name string) (dir string, err error) {
	switch {
	case g.Unified && controller == Devices:
		return g.Path, nil
	case g.Unified && !slices.Contains(strings.Fields(read(g.Path, "cgroup.controllers")), string(controller)):
		return "", fmt.Errorf("%s/cgroup.subtree_control lacks %s", filepath.Dir(g.Path), controller)
	case g.Unified:
		return g.Path, write(g.Path, "cgroup.subtree_control", "+"+string(controller))
	}
	parent, err := own(controller)
	if err != nil {
		return "", err
	}
	dir = filepath.Join(parent.Path, name)
	if err = (Group{Path: dir}).Create(); err == nil && controller == CPUSet {
		err = cmp.Or(inherit(dir, "cpuset.cpus"), inherit(dir, "cpuset.mems"))
	}
	return dir, err
}

// inherit is for a cpuset of version 1, which starts with nothing.
func inherit(dir, file string) error { return write(dir, file, read(filepath.Dir(dir), file)) }

// ShareCPU weighs the cgroup by its slots. That matters only while the CPUs are all busy.
func (g Group) ShareCPU(slots int) error {
	if g.Unified {
		return g.Write(CPU, "cpu.weight", strconv.Itoa(min(10*slots, 10000)))
	}
	return g.Write(CPU, "cpu.shares", strconv.Itoa(min(128*slots, 1<<18)))
}

// Bind keeps the cgroup on a list of CPUs, such as 0,2, whatever its processes ask for.
func (g Group) Bind(cpus string) error {
	if !g.Unified {
		// A memory node that comes online, as a Grace host's GPUs do, is added to the top cpuset alone.
		dir := g.Dirs[CPUSet]
		if err := cmp.Or(inherit(filepath.Dir(dir), "cpuset.mems"), inherit(dir, "cpuset.mems")); err != nil {
			return err
		}
	}
	return g.Write(CPUSet, "cpuset.cpus", cpus)
}

// LimitMemory bounds memory, and memory with swap. 0 lifts both. A kernel that does not count swap bounds memory alone.
func (g Group) LimitMemory(kib, withSwapKiB int64) error {
	amount := func(n int64, none string) string {
		if kib == 0 {
			return none
		}
		return strconv.FormatInt(n<<10, 10)
	}
	if g.Unified {
		_ = g.Write(Memory, "memory.swap.max", amount(withSwapKiB-kib, "max"))
		return g.Write(Memory, "memory.max", amount(kib, "max"))
	}
	// The sum may never be below its part, so it is lifted first.
	_ = g.Write(Memory, "memory.memsw.limit_in_bytes", "-1")
	err := g.Write(Memory, "memory.limit_in_bytes", amount(kib, "-1"))
	_ = g.Write(Memory, "memory.memsw.limit_in_bytes", amount(withSwapKiB, "-1"))
	return err
}

// OutOfMemory reports whether the kernel has killed a process for memory, and the most that the cgroup has had if it tells.
func (g Group) OutOfMemory() (killed bool, peakKiB int64) {
	events, peak := "memory.oom_control", "memory.max_usage_in_bytes"
	if g.Unified {
		events, peak = "memory.events", "memory.peak"
	}
	if _, count, found := strings.Cut(g.Read(Memory, events), "oom_kill "); !found || strings.HasPrefix(count, "0") {
		return false, 0
	}
	bytes, _ := strconv.ParseInt(g.Read(Memory, peak), 10, 64)
	return true, bytes >> 10
}
