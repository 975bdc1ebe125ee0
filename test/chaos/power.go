package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/gpu/sim"
)

// damage is what befalls a node's disk while it is off.
type damage func(fault, *node)

func (fault) loseUnsynced(n *node) { n.loseUnsynced() }

func (f fault) tearUnsynced(n *node) {
	torn := n.tearUnsynced(f.random)
	if n.isMaster() {
		torn = append(torn, n.tearNextWrites(f.random)...)
	}
	for _, path := range torn {
		f.count(tornTable, kindOfFile(path), 1)
	}
}

func (fault) loseState(n *node) {
	for _, dir := range []string{"raft", "history", "share"} {
		check(os.RemoveAll(filepath.Join(n.dirs.Local, dir)))
	}
}

func (f fault) reboot(harm damage) bool {
	n := f.node()
	if !n.diskFault.TryLock() {
		return false
	}
	f.cutPower(harm, n)
	return true
}

// blackout reboots every node at once, and lets the cluster work for a while before the next.
func (f fault) blackout() bool {
	if !f.blackedOut.TryLock() {
		return false
	}
	defer f.blackedOut.Unlock()
	for _, n := range f.nodes {
		n.diskFault.Lock()
	}
	f.cutPower(pick(f.random, fault.loseUnsynced, fault.tearUnsynced), f.nodes...)
	time.Sleep(3 * time.Second)
	return true
}

// loseDisk leaves a master nothing but its keys. Three masters survive that for one at a time.
func (f fault) loseDisk() bool {
	if !f.rebuilding.TryLock() {
		return false
	}
	defer f.rebuilding.Unlock()
	n := f.master()
	if eventually(10*time.Second, func() error { return f.whole(f.masters()...) }) != nil || !n.diskFault.TryLock() {
		return false
	}
	f.cutPower(fault.loseState, n)
	if err := eventually(*settle, func() error { return f.whole(n) }); err != nil {
		f.violate(recovers, "after it lost its disk, %v", err)
	}
	return true
}

// whole returns an error unless those masters vote and have all of history.
func (f fault) whole(masters ...*node) error {
	all, err := client.Call(context.Background(), f.leading.Load().client(time.Second), api.Masters, api.None{})
	for _, n := range masters {
		if !slices.ContainsFunc(all, func(m api.MasterInfo) bool {
			return m.Name == n.name && (m.Role == api.Leader || m.Role == api.Voter) && m.Trouble+m.Condition == "" && m.Lacks == 0
		}) {
			return errors.Join(err, fmt.Errorf("%v is not whole: %+v", n, all))
		}
	}
	return nil
}

// cutPower unlocks each node's diskFault once it is on again.
func (f fault) cutPower(harm damage, nodes ...*node) {
	length := f.length(nodes)
	var all sync.WaitGroup
	for _, n := range nodes {
		own := fault{f.ordeal, rand.New(rand.NewPCG(f.random.Uint64(), 0)), f.kind}
		all.Go(func() {
			defer n.diskFault.Unlock()
			n.powerOff()
			for _, path := range n.spool() {
				f.struck.Store(strings.TrimSuffix(filepath.Base(path), journalSuffix), true)
			}
			time.Sleep(length)
			harm(own, n)
			syncDisk(n.dirs.Local)
			n.changeGPUs(func(_ int, g *sim.GPU) { g.Instances = nil }) // they outlast no reboot
			n.powerOn()
		})
	}
	all.Wait()
}

func (n *node) changeGPUs(change func(int, *sim.GPU)) {
	if n.isMaster() {
		return
	}
	check((&sim.File{Path: n.dirs.Local + hardwareSuffix}).Update(func(m *sim.Machine) error {
		for i, g := range m.GPUs {
			change(i, g)
		}
		return nil
	}))
}
