package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// lastSerial is beyond every record of history.
const lastSerial = 1 << 62

var errRestored = errors.New("a backup has been restored")

// restore brings back a backup's jobs and switches. It goes through the log, in parts,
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
	}
	deed.Action = "was restored from a backup"
	return restored, r.exclusively(func() error {
		live := r.state()
		if restored, err = r.resume(r.ctx, b.state, &b, state.Restart{Config: live.Config, Earlier: live, Current: true, Deed: deed}); err != nil {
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

// keepToFormat does for what a restart adds to the state as propose does for a command.
func keepToFormat(restart *state.Restart, s *state.State) error {
	format := s.Format()
	if restart.Earlier != nil {
		format = max(format, restart.Earlier.Format())
	}
	added, err := state.InFormat(&state.Command{Configure: restart.Config, Deed: &restart.Deed}, format)
	if late, ok := errors.AsType[*state.FormatError](err); ok { // finalizing takes a cluster that works
		return fmt.Errorf("%s needs format %d, and this state has format %d; take it out of the configuration for now", late.Feature, late.Needs, late.Holds)
	} else if err != nil {
		return err
	}
	restart.Config, restart.Deed = added.Configure, *added.Deed
	return nil
}

// resume makes a state that may be behind fit to go on from, with what history knows beyond it. from is its backup, or nil.
func (m *master) resume(ctx context.Context, s *state.State, from *backup, restart state.Restart) (restored api.Restored, err error) {
	if err := m.archive.Flush(); err != nil {
		return restored, err
	}
	gaps := m.archive.Missing(lastSerial)
	switch stored := gaps[len(gaps)-1].First - 1; {
	case from == nil:
	case from.foundation == m.foundation || stored == 0:
		err = from.addHistory(m.archive.Store)
	case from.foundation > m.foundation:
		err = fmt.Errorf("it is from after a recovery that this master missed; move raft and history out of %s, and try again", m.dirs.Local)
	default: // a recovery since then has given the same numbers to other records
		s.LastRecord = stored
	}
	if err == nil {
		err = m.archive.Scan(ctx, history.Query{Serials: history.Span{First: s.LastRecord + 1, Last: lastSerial}}, func(r job.Record) error {
			s.CatchUp(r)
			return nil
		})
	}
	if err == nil {
		err = keepToFormat(&restart, s)
	}
	if restart.Now = job.At(time.Now()); err == nil {
		restored.Held, err = s.Resume(restart)
	}
	for _, u := range s.Users() {
		restored.Jobs += u.Jobs.Total
	}
	restored.NextID = s.LastID + 1
	return restored, err
}
