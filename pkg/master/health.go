package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// condition is a master's status in badmin masters, unless that is ok.
type condition string

const (
	stalled condition = "stalled" // a disk hangs, or the leader's entries do not commit
	failing condition = "failing" // a disk refuses writes
	mending condition = "mending" // it is fetching history from the others
	damaged condition = "damaged" // it waits for a leader to replace its raft log
)

// ailment is a condition with its cause. Zero is none.
type ailment struct {
	condition condition
	cause     string
}

// health is what a master knows of its own disks.
type health struct {
	disks       atomic.Pointer[ailment]
	raftHangs   atomic.Bool
	withdrawn   atomic.Bool // it neither leads nor stands, since it ails and the others can do without it
	uncommitted atomic.Bool // it leads, and no majority stores its entries
}

const (
	healthTick = 250 * time.Millisecond
	probePause = time.Second
	// minStall is far beyond a sync on a busy disk, and leaves time for an election within 10 s.
	minStall = 4 * time.Second
)

var errWithdrawn = errors.New("this master has withdrawn until its disk is well")

func (m *master) ailment() ailment {
	if disks := m.health.disks.Load(); disks != nil && disks.condition != "" {
		return *disks
	}
	if m.health.uncommitted.Load() {
		return ailment{stalled, "no majority of the masters stores its entries"}
	}
	if lacks, lost := m.lacks(); lacks > 0 && !lost {
		return ailment{mending, fmt.Sprintf("it is fetching %d records of history", lacks)}
	}
	return ailment{}
}

// diskWatch probes one store's disk. It times the disk and not a commit, which a long apply or a large batch would also delay.
type diskWatch struct {
	store   string
	ticks   atomic.Int64 // for which the current probe has been under way, or -1 between probes
	failure atomic.Pointer[error]
}

func watchDisk(ctx context.Context, store string, probe func() error) *diskWatch {
	w := &diskWatch{store: store}
	w.failure.Store(new(error))
	go func() {
		for ctx.Err() == nil {
			w.ticks.Store(0)
			w.failure.Store(new(probe()))
			w.ticks.Store(-1)
			time.Sleep(probePause)
		}
	}()
	return w
}

// tick counts ticks and not time, so a process that was stopped does not blame its disk.
func (w *diskWatch) tick(limit int64) ailment {
	ticks := w.ticks.Load()
	if ticks >= 0 && w.ticks.CompareAndSwap(ticks, ticks+1) && ticks >= limit {
		return ailment{stalled, "the disk of its " + w.store + " does not answer"}
	}
	if err := *w.failure.Load(); err != nil {
		return ailment{failing, fmt.Sprintf("it cannot write its %s: %v", w.store, err)}
	}
	return ailment{}
}

// watchHealth keeps the master's condition up to date, and stops the master once damage is found.
func (m *master) watchHealth(ctx context.Context) {
	raftDisk, historyDisk := watchDisk(ctx, "raft log", m.store.Probe), watchDisk(ctx, "history", m.archive.Probe)
	go scrub(ctx, minScrubPause, func(context.Context) error { return m.store.Scrub() })
	go scrub(ctx, m.archive.firstScrub, m.archive.Scrub)
	go m.withdrawWhileAiling(ctx)
	limit := int64(max(minStall, 2*m.settings.ElectionTimeout) / healthTick)
	ticker := time.NewTicker(healthTick)
	defer ticker.Stop()
	var commits commitWatch
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.store.Damaged():
			m.stop(errDamaged)
		case <-m.archive.Damaged():
			m.stop(errDamaged)
		case <-ticker.C:
			ofRaft, ofHistory := raftDisk.tick(limit), historyDisk.tick(limit)
			m.health.raftHangs.Store(ofRaft.condition == stalled)
			m.health.uncommitted.Store(commits.tick(m.raft) >= limit)
			m.noteDisks(cmp.Or(ofRaft, ofHistory))
		}
	}
}

func (m *master) noteDisks(now ailment) {
	before := cmp.Or(m.health.disks.Swap(&now), &ailment{})
	switch now.condition {
	case before.condition:
	case "":
		slog.Info("this master's disks are well again")
	default:
		slog.Error("this master is "+string(now.condition), "cause", now.cause)
	}
}

// commitWatch counts the ticks for which a leader has had entries waiting, and has committed none.
type commitWatch struct {
	committed uint64
	ticks     int64
}

func (w *commitWatch) tick(node *raft.Raft) int64 {
	committed := node.CommitIndex()
	if committed != w.committed || committed >= node.LastIndex() || node.State() != raft.Leader {
		*w = commitWatch{committed: committed}
	} else {
		w.ticks++
	}
	return w.ticks
}

// withdrawWhileAiling leaves the cluster to the others, if they can elect a leader that is fit. Otherwise nothing would be gained.
func (m *master) withdrawWhileAiling(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(healthTick) {
		ails := m.ailment()
		withdraws := ails.condition != "" && m.othersAreFit(ctx)
		if !m.health.withdrawn.Swap(withdraws) && withdraws {
			slog.Warn("leaving the lead to the other masters", "cause", ails.cause)
		}
		if r := m.currentReign(); r != nil && withdraws {
			r.end(errWithdrawn)
		}
		if withdraws {
			time.Sleep(probePause - healthTick)
		}
	}
}

func (m *master) othersAreFit(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	voters, _ := m.members()
	fit := 0
	for _, other := range m.askAround(ctx, voters) {
		if other.fit() {
			fit++
		}
	}
	return fit > len(voters)/2
}
