package raftstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// snapshotMeta is a snapshot's meta.json.
type snapshotMeta struct {
	raft.SnapshotMeta
	CRC []byte
}

func snapshotPath(dir, id, file string) string { return filepath.Join(dir, snapshotsDir, id, file) }

// positionIn reads a snapshot's name, which is TERM-INDEX-TIME.
func positionIn(id string) (p Position) {
	_, _ = fmt.Sscanf(id, "%d-%d-", &p.Term, &p.Index) // another name gives zero
	return p
}

// compareSnapshots is raft's order.
func compareSnapshots(a, b string) int {
	p, q := positionIn(a), positionIn(b)
	return cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Index, q.Index), cmp.Compare(a, b))
}

// readSnapshotMeta compares what raft has written twice, since its checksum covers only the state.
func readSnapshotMeta(dir, id string) (*snapshotMeta, error) {
	content, err := os.ReadFile(snapshotPath(dir, id, "meta.json"))
	if err != nil {
		return nil, err
	}
	meta := &snapshotMeta{}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	valid := decoder.Decode(meta) == nil && meta.Version == 1 && meta.ID == id &&
		positionOf(&meta.SnapshotMeta) == positionIn(id) && meta.ConfigurationIndex <= meta.Index
	var voters, peers []string
	for _, server := range meta.Configuration.Servers {
		valid = valid && string(server.ID) == string(server.Address) && server.Suffrage <= raft.Nonvoter
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.Address))
		}
	}
	if !valid || codec.NewDecoderBytes(meta.Peers, msgpack).Decode(&peers) != nil || !slices.Equal(voters, peers) {
		return nil, fmt.Errorf("the snapshot %s has a malformed meta.json", id)
	}
	return meta, nil
}

func checkSnapshot(dir, id string) (*raft.SnapshotMeta, error) {
	meta, err := readSnapshotMeta(dir, id)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(snapshotPath(dir, id, stateFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	size, err := io.Copy(sum, file)
	if err != nil {
		return nil, err
	}
	if size != meta.Size || !bytes.Equal(sum.Sum(nil), meta.CRC) {
		return nil, fmt.Errorf("the snapshot %s fails its checksum", id)
	}
	return &meta.SnapshotMeta, nil
}

// findSnapshot takes the latest that is sound, and returns the index of the latest, sound or not.
func (c *Contents) findSnapshot() (newest uint64, err error) {
	entries, err := os.ReadDir(filepath.Join(c.dir, snapshotsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return compareSnapshots(b.Name(), a.Name()) })
	for _, entry := range entries {
		id := entry.Name()
		if c.snapshot != nil || strings.HasSuffix(id, ".tmp") || positionIn(id).Index == 0 {
			continue
		}
		newest = max(newest, positionIn(id).Index)
		c.snapshot, err = checkSnapshot(c.dir, id)
		if err != nil && !isDamage(err) {
			return 0, err
		}
		c.Damage = cmp.Or(c.Damage, err)
	}
	return newest, nil
}

// SnapshotFile returns the path of the snapshot's state, or "" if there is none.
func (c *Contents) SnapshotFile() string {
	if c.snapshot == nil {
		return ""
	}
	return snapshotPath(c.dir, c.snapshot.ID, stateFile)
}

// Create begins a snapshot.
func (s *Store) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64,
	transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.snapshots.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	return &snapshotSink{SnapshotSink: sink, store: s}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	store  *Store
	closed bool
}

func (sink *snapshotSink) Close() error {
	if sink.closed {
		return nil
	}
	sink.closed = true
	if err := sink.SnapshotSink.Close(); err != nil {
		return err
	}
	s := sink.store
	meta, err := readSnapshotMeta(s.dir, sink.ID())
	if err != nil {
		return err
	}
	s.files.Lock()
	defer s.files.Unlock()
	if latest := s.snapshot.Load(); latest == nil || compareSnapshots(latest.ID, meta.ID) < 0 {
		s.snapshot.Store(&meta.SnapshotMeta)
		s.mark.Snapshot = meta.Index
		s.writeMark()
	}
	return nil
}

// List returns only the latest snapshot, so that raft never falls back to one that the log does not reach.
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	if latest := s.snapshot.Load(); latest != nil {
		return []*raft.SnapshotMeta{latest}, nil
	}
	return nil, nil
}

// Open returns a snapshot that is sound.
func (s *Store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, err := checkSnapshot(s.dir, id)
	if err != nil {
		return nil, nil, s.blameSnapshot(id, err)
	}
	file, err := os.Open(snapshotPath(s.dir, id, stateFile))
	if err != nil {
		return nil, nil, err
	}
	return meta, snapshotReader{file, positionOf(meta)}, nil
}

// blameSnapshot reports damage only in the latest, since raft removes earlier ones at any time.
func (s *Store) blameSnapshot(id string, err error) error {
	if isDamage(err) && s.snapshot.Load().ID == id {
		return s.fail(err)
	}
	return err
}

type snapshotReader struct {
	io.ReadCloser
	position Position
}

// PositionOf returns the last entry in a snapshot that raft gives to its state machine.
func PositionOf(snapshot io.ReadCloser) Position {
	if wrapper, wrapped := snapshot.(raft.ReadCloserWrapper); wrapped {
		snapshot = wrapper.WrappedReadCloser()
	}
	reader, _ := snapshot.(snapshotReader)
	return reader.position
}
