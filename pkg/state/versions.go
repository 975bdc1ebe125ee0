package state

import (
	"io"

	"basalt/pkg/codec"
)

// FormatVersion is the latest version of entries and snapshots that this build knows.
const FormatVersion = 2

// Formats is what the cluster writes.
type Formats struct{}

// Finalize lets the cluster write newer formats.
type Finalize struct{}

// Format returns the version of the entries and snapshots that the cluster writes.
func (s *State) Format() int { return FormatVersion }

func (s *State) finalize(*Finalize) Result { return Result{} }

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
