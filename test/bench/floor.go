package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// floor times what no submission in Go on raft can do without.
func (b *bench) floor() error {
	if err := b.median(figure{Row: "Floor: spawn /bin/true, ms"}, 500, "/bin/true"); err != nil || *inside != "lsf" {
		return err
	}
	built, empty := filepath.Join(b.dir, "built"), filepath.Join(b.dir, "empty")
	build := exec.Command("go", "build", "-o", built, "./test/bench/empty")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	// A copy starts sooner than what the linker wrote, and the commands are copies too.
	_, copyErr := run("cp", built, empty)
	spawns, _, spawnErr := timed(500, 1, empty)
	_, rate, rateErr := timed(2000, clients, empty)
	node, stop, err := loneNode(filepath.Join(b.dir, "raft.db"))
	if err != nil {
		return err
	}
	defer stop()
	const jobSize = 256
	commitOne := func() error { return node.Apply(make([]byte, jobSize), 0).Error() }
	commit, commitErr := medianOf(500, func() (float64, error) {
		began := time.Now()
		err := commitOne()
		return since(began), err
	})
	start, err := medianOf(scaled(15), func() (float64, error) {
		return b.timeDate(time.Second, func(line string) error {
			_, spawnErr := run(empty)
			commitErr := commitOne()
			_, err := run("/bin/sh -c", line)
			return errors.Join(spawnErr, commitErr, err)
		})
	})
	if err = errors.Join(copyErr, spawnErr, rateErr, commitErr, err); err == nil {
		b.record(figure{Row: "Floor: an empty Go program, ms", Value: median(spawns)})
		b.record(figure{Row: "Floor: empty Go programs/s, 8 clients", Value: rate})
		b.record(figure{Row: "Floor: one commit by a lone raft node on raft-boltdb, ms", Value: commit})
		b.record(figure{Row: "Floor: both together, ms", Value: median(spawns) + commit})
		b.record(figure{Row: "Floor: both after a pause, and then a shell to its first command, ms", Value: start})
	}
	return err
}

// discard is a state machine that keeps nothing.
type discard struct{}

func (discard) Apply(*raft.Log) any                 { return nil }
func (discard) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (discard) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

func loneNode(path string) (node *raft.Raft, stop func(), err error) {
	store, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return nil, nil, err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "alone", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
	address, transport := raft.NewInmemTransport("")
	if node, err = raft.NewRaft(config, discard{}, store, store, raft.NewDiscardSnapshotStore(), transport); err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	stop = func() { _ = errors.Join(node.Shutdown().Error(), store.Close()) }
	if err := node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: config.LocalID, Address: address}}}).Error(); err != nil {
		stop()
		return nil, nil, fmt.Errorf("starting raft: %w", err)
	}
	<-node.LeaderCh()
	return node, stop, nil
}
