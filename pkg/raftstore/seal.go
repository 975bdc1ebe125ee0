package raftstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/hashicorp/raft"
)

// A checksum goes where the first release ignores it, so masters of both builds share a log.
// What that release has stored has no checksum, and is taken as it is.

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(parts ...[]byte) []byte {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return binary.BigEndian.AppendUint32(nil, sum)
}

func entryChecksum(entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(nil, entry.Index)
	header = binary.BigEndian.AppendUint64(header, entry.Term)
	return checksum(append(header, byte(entry.Type)), entry.Data)
}

// sealEntry gives an entry its checksum, which raft then replicates with it.
func sealEntry(entry *raft.Log) {
	if len(entry.Extensions) == 0 {
		entry.Extensions = entryChecksum(entry)
	}
}

func checkEntry(index uint64, entry *raft.Log) error {
	sealed := len(entry.Extensions) > 0
	if entry.Index != index || entry.Type > raft.LogConfiguration || sealed && !bytes.Equal(entry.Extensions, entryChecksum(entry)) {
		return fmt.Errorf("entry %d fails its checksum", index)
	}
	return nil
}

// The keys under which raft stores its term and its vote.
const (
	TermKey     = "CurrentTerm"
	voteTermKey = "LastVoteTerm"
	voteKey     = "LastVoteCand"
)

// votes is raft's term and vote, by key.
type votes map[string][]byte

func (v votes) number(key string) uint64 {
	if v[key] == nil {
		return 0
	}
	return binary.BigEndian.Uint64(v[key])
}

func (v votes) setNumber(key string, n uint64) { v[key] = binary.BigEndian.AppendUint64(nil, n) }

// sealValue appends two zero bytes, so that one flip cannot hide it, and a checksum.
// The first release reads only a number's eight bytes, and takes a sealed vote to be for another master, which is safe.
func sealValue(key string, value []byte) []byte {
	return slices.Concat(value, []byte{0, 0}, checksum([]byte(key), value))
}

func unsealValue(key string, stored []byte) ([]byte, error) {
	const sealSize, numberSize = 2 + crc32.Size, 8
	isNumber := key == TermKey || key == voteTermKey
	if isNumber && len(stored) == numberSize || key == voteKey && !bytes.Contains(stored, []byte{0}) {
		return stored, nil
	}
	value := stored[:max(len(stored)-sealSize, 0)]
	if !bytes.Equal(stored, sealValue(key, value)) {
		return nil, fmt.Errorf("the value %q fails its checksum", key)
	}
	return value, nil
}
