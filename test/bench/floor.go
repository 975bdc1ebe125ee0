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
	commit, err := commitTime(filepath.Join(b.dir, "raft.db"))
	if err = errors.Join(copyErr, spawnErr, rateErr, err); err == nil {
		b.record(figure{Row: "Floor: an empty Go program, ms", Value: median(spawns)})
		b.record(figure{Row: "Floor: empty Go programs/s, 8 clients", Value: rate})
		b.record(figure{Row: "Floor: one commit by a lone raft node on raft-boltdb, ms", Value: commit})
		b.record(figure{Row: "Floor: both together, ms", Value: median(spawns) + commit})
	}
	return err
}

// discard is a state machine that keeps nothing.
type discard struct{}

func (discard) Apply(*raft.Log) any                 { return nil }
func (discard) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (discard) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

func commitTime(path string) (float64, error) {
	store, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return 0, err
	}
	defer store.Close()
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "alone", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
	address, transport := raft.NewInmemTransport("")
	node, err := raft.NewRaft(config, discard{}, store, store, raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		return 0, err
	}
	defer func() { _ = node.Shutdown().Error() }()
	if err := node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: config.LocalID, Address: address}}}).Error(); err != nil {
		return 0, fmt.Errorf("starting raft: %w", err)
	}
	<-node.LeaderCh()
	const jobSize = 256
	return medianOf(500, func() (float64, error) {
		began := time.Now()
		err := node.Apply(make([]byte, jobSize), 0).Error()
		return since(began), err
	})
}
