package master

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/state"
)

var errRestored = errors.New("a backup has been restored")

// restore puts a backup's jobs in the place of the cluster's. It goes through the log, in parts,
// since raft's own Restore leaves a leader that is deposed meanwhile with a state of its own.
func (r *reign) restore(from io.Reader, request api.Stewardship, deed state.Deed) (restored api.Restored, err error) {
	file, err := os.CreateTemp(r.raftDir(), "restore")
	if err != nil {
		return restored, err
	}
	defer file.Close()
	if _, err := io.CopyN(file, from, request.Size); errors.Join(err, os.Remove(file.Name())) != nil {
		return restored, fmt.Errorf("the leader cannot take the backup in: %w", err)
	}
	b, err := openBackup(file, request.Size)
	if err != nil {
		return restored, err
	} else if !b.authority.Equal(r.authority) {
		return restored, fmt.Errorf("it is of the cluster %s, whose keys are not this one's; use basalt recover on a master of that cluster", b.authority.Cluster())
	} else if err := b.addHistory(r.archive.Store); err != nil {
		return restored, err
	}
	deed.Action = "was restored from a backup"
	return restored, r.exclusively(func() error {
		live := r.state()
		if restored, err = r.resume(r.ctx, b.state, state.Restart{Config: live.Config, Live: live, Deed: deed}); err != nil {
			return err
		}
		var saved bytes.Buffer
		if err := b.state.Save(&saved); err != nil {
			return err
		}
		defer r.end(errRestored)
		part := state.Replace{First: true, Size: saved.Len()}
		for part.Data = range slices.Chunk(saved.Bytes(), maxEntry) {
			if results, err := r.append(codec.Marshal(state.Command{Replace: &part})); err != nil {
				return fmt.Errorf("the leader was lost, so the backup may not be in force (%w); see badmin mbdhist", err)
			} else if results[0].Refusal != "" {
				return errors.New(results[0].Refusal)
			}
			part.First = false
		}
		return nil
	})
}
