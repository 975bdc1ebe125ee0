package state

import (
	"io"

	"basalt/pkg/codec"
)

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
