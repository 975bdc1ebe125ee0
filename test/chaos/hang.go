package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The requests FIFREEZE and FITHAW.
const freeze, thaw = 0xc0045877, 0xc0045878

// controlDisk acts only on a file system that is mounted at dir, and so never on the machine's own.
func controlDisk(dir string, request uint) error {
	var own, parent syscall.Stat_t
	if err := errors.Join(syscall.Stat(dir, &own), syscall.Stat(filepath.Dir(dir), &parent)); err != nil || own.Dev == parent.Dev {
		return errors.Join(fmt.Errorf("%s is no disk of a node", dir), err)
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.IoctlSetInt(int(file.Fd()), request, 0)
}

// thawAll lets a trial end, since nothing kills a process that waits for a frozen disk. root is that of its namespace.
func (t top) thawAll(root string) {
	dirs, _ := filepath.Glob(filepath.Join(root, t.path("cluster", "work", "master*")))
	for _, dir := range dirs {
		_ = controlDisk(dir, thaw) // most are not frozen
	}
}

// whileHung holds up every write to a node's disk.
func (n *node) whileHung(wait func()) bool {
	if !n.diskFault.TryLock() {
		return false
	}
	defer n.diskFault.Unlock()
	check(controlDisk(n.dirs.Local, freeze))
	wait()
	check(controlDisk(n.dirs.Local, thaw))
	return true
}

// hangDisk lasts about as long as a master takes to notice, so that the thaw falls on either side of that.
func (f fault) hangDisk() bool {
	n := f.master()
	return n.whileHung(func() { time.Sleep(f.length(n) + pick(f.random, 0, 4*time.Second)) })
}

const (
	hungLeader  = "hung-leader"
	maxFailover = 10 * time.Second
)

// hangLeader is timed, so it strikes a cluster that is whole, and no other fault overlaps it.
func (f fault) hangLeader() bool {
	if eventually(10*time.Second, func() error { return f.whole(f.masters()...) }) != nil {
		return false
	}
	witness := f.host()
	leader, err := witness.leader(time.Second)
	return err == nil && leader.whileHung(func() {
		f.log.Info(f.kind, "victim", leader)
		began := time.Now()
		for time.Since(began) < maxFailover {
			if now, err := witness.leader(time.Second); err == nil && now != leader {
				f.log.Info("failed over", "after", time.Since(began))
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
		f.violate(failsOver, "no other master leads %v after the disk of %v hung", maxFailover, leader)
	})
}
