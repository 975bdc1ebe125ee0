package raftstore

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
)

// mark is how far the store has come, in a file beside it. Without it, a log that has lost its end would look whole.
// It is written after each change and synced later, so it may be behind the store but is never ahead.
type mark struct {
	Transaction uint64 // bbolt's latest
	LastIndex   uint64 // of the log, after that transaction
	VoteTerm    uint64
	Snapshot    uint64 // the index of the latest
}

func (m mark) encode() []byte {
	fields, _ := binary.Append(nil, binary.BigEndian, m) // it has a fixed size
	return append(fields, checksum(fields)...)
}

// readMark returns zero for one that is missing or torn.
func readMark(dir string) mark {
	var m mark
	content, _ := os.ReadFile(filepath.Join(dir, markFile))
	if _, err := binary.Decode(content, binary.BigEndian, &m); err != nil || !bytes.Equal(content, m.encode()) {
		return mark{}
	}
	return m
}
