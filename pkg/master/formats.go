package master

import (
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/raft"

	"basalt/pkg/raftstore"
	"basalt/pkg/state"
)

// inspectRaft reads the raft store, and refuses what a later build has stored before
// anything is written. Raft would hold an election before it applied an entry.
func (m *master) inspectRaft() (*raftstore.Contents, error) {
	contents, err := raftstore.Inspect(m.raftDir())
	if err != nil {
		return nil, err
	}
	if name := contents.SnapshotFile(); name != "" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(state.CheckSnapshot(file), file.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, entry := range contents.Entries {
		if err := state.CheckEntry(entry.Data); entry.Type == raft.LogCommand && err != nil {
			return nil, fmt.Errorf("%s: %w", m.raftDir(), err)
		}
	}
	return contents, nil
}
