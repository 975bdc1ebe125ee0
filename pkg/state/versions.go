package state

import (
	"fmt"
	"io"

	"basalt/pkg/codec"
)

// FormatVersion is the latest version of entries and snapshots that this build knows.
const FormatVersion = 4

// firstPatched is the format of the first release that had patchinstall. It needs no
// Finalize, so a rollback to a build that reads less is refused.
const firstPatched = 3

// Formats is what the cluster writes. One number covers all: a new version of
// history, the spool or the wire comes with a new format, and waits for it.
type Formats struct {
	Finalized int `cbor:"1,keyasint,omitempty"`
}

// Finalize lets the cluster write a format that all of its daemons read. There is no way back.
type Finalize struct {
	Format int `cbor:"1,keyasint,omitempty"`
}

// Format returns the version of the entries and snapshots that the cluster writes.
// Whatever a later format adds must be refused or left out until this has reached it.
func (s *State) Format() int { return max(s.Formats.Finalized, firstPatched) }

func (s *State) finalize(c *Finalize) Result {
	s.Formats.Finalized = max(s.Formats.Finalized, c.Format)
	return Result{}
}

// keepFormat is for a state that is to take another's place. That must neither undo a Finalize nor stand in for one.
func (s *State) keepFormat(earlier *State, running bool) error {
	if running && s.Format() > earlier.Format() {
		return fmt.Errorf("it has format %d, and the cluster still writes %d; run patchinstall --finalize first", s.Format(), earlier.Format())
	}
	s.finalize(&Finalize{earlier.Formats.Finalized})
	return nil
}

// versioned is all that the entries and the snapshots of every format have in common.
type versioned struct {
	Version int `cbor:"1,keyasint"`
}

// CheckEntry refuses an entry that a later build wrote. Damage is for Apply to find.
func CheckEntry(data []byte) error {
	var v versioned
	_ = codec.Unmarshal(data, &v)
	return checkVersion("raft entry", max(v.Version, 1))
}

// CheckSnapshot refuses a snapshot that a later build wrote. Damage is for Load to find.
func CheckSnapshot(from io.Reader) error {
	var v versioned
	_ = codec.Read(from, codec.Unlimited, &v)
	return checkVersion("snapshot", max(v.Version, 1))
}
