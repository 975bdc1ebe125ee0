package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	sparePrefix = "spare."
	spareLife   = 10 * time.Second
)

// Spares keeps empty cgroups for the next jobs of their kinds. In version 1 a cgroup is slow
// to make and to remove, and can be renamed. It is safe for concurrent use.
type Spares struct {
	mu     sync.Mutex
	idle   []spare // the oldest first
	serial int
}

type spare struct {
	Group
	kind  string
	since time.Time
}

// Retire removes an empty cgroup, or keeps it under another name. Its kind must stand for all of its settings.
func (s *Spares) Retire(g Group, kind string) error {
	if g.Unified || g.Has(Memory) || g.Has(CPUSet) { // memory keeps its charges, and a cpuset follows its CPUs
		return g.Remove()
	}
	s.mu.Lock()
	s.serial++
	kept := spare{g.sibling(fmt.Sprint(sparePrefix, s.serial)), kind, time.Now()}
	s.mu.Unlock()
	if g.Freeze(false); g.Has(CPU) {
		_ = g.Write(CPU, "cpuacct.usage", "0") // which is there if the two are mounted together
	}
	if !g.rename(kept.Group) {
		return g.Remove()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, kept)
	return nil
}

// Revive makes g of a spare of that kind, and reports whether it could.
func (s *Spares) Revive(g Group, kind string) bool {
	s.mu.Lock()
	i := slices.IndexFunc(s.idle, func(other spare) bool { return other.kind == kind })
	if i < 0 {
		s.mu.Unlock()
		return false
	}
	found := s.idle[i]
	s.idle = slices.Delete(s.idle, i, i+1)
	s.mu.Unlock()
	if !found.rename(g) {
		_ = found.Remove() // the next lim tries again
		return false
	}
	return true
}

// Trim removes those that no job has wanted for a while.
func (s *Spares) Trim() {
	s.mu.Lock()
	var old []spare
	for len(s.idle) > 0 && time.Since(s.idle[0].since) > spareLife {
		old, s.idle = append(old, s.idle[0]), s.idle[1:]
	}
	s.mu.Unlock()
	for _, g := range old {
		_ = g.Remove() // the next lim tries again
	}
}

// RemoveSpares removes those that an earlier process has left inside g.
func (g Group) RemoveSpares() {
	for _, dir := range g.dirs() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), sparePrefix) {
				_ = Group{Path: filepath.Join(dir, entry.Name())}.Remove() // one that stays is never used
			}
		}
	}
}

func (g Group) sibling(name string) Group {
	other := Group{filepath.Join(filepath.Dir(g.Path), name), g.Unified, map[Controller]string{}}
	for controller, dir := range g.Dirs {
		other.Dirs[controller] = filepath.Join(filepath.Dir(dir), name)
	}
	return other
}

// rename gives g the name of a sibling in every hierarchy. If it cannot, it leaves no part under that name.
func (g Group) rename(to Group) (done bool) {
	for _, dir := range g.dirs() {
		if syscall.Rename(dir, filepath.Join(filepath.Dir(dir), filepath.Base(to.Path))) != nil {
			_ = to.Remove() // it is empty
			return false
		}
	}
	return true
}
