package history

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// A stored value ends in a field that holds the checksum of its row's key and of all before it.
// The first release ignores that field and writes none, so it is no part of the format.

type sealedJob struct {
	job.Job
	Checksum []byte `cbor:"1000,keyasint"`
}

type sealedAccounts struct {
	api.Accounts
	Checksum []byte `cbor:"1000,keyasint"`
}

var (
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
	blankChecksum = make([]byte, crc32.Size)
)

func checksum(key, stored []byte) []byte {
	sum := crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, stored[:len(stored)-crc32.Size])
	return binary.BigEndian.AppendUint32(nil, sum)
}

// seal encodes a value whose checksum is blank, and fills that in.
func seal(key []byte, value any) []byte {
	stored := codec.Marshal(value)
	copy(stored[len(stored)-crc32.Size:], checksum(key, stored))
	return stored
}

func sealHolds(key, stored, found []byte) bool {
	return found == nil || len(found) == crc32.Size && bytes.Equal(found, checksum(key, stored))
}

func recordKey(serial uint64) []byte { return binary.BigEndian.AppendUint64(nil, serial) }

func encodeRecord(r job.Record) []byte {
	return seal(recordKey(r.Serial), &sealedJob{*r.Job, blankChecksum})
}

func decodeRecord(serial uint64, stored []byte) (job.Record, error) {
	var j sealedJob
	if codec.Unmarshal(stored, &j) != nil || !sealHolds(recordKey(serial), stored, j.Checksum) || j.Spec == nil || j.End == nil {
		return job.Record{}, DamageError{fmt.Errorf("record %d fails its checksum", serial)}
	}
	return job.Record{Serial: serial, Job: &j.Job}, nil
}

// sumRow is the key of a row of sums, as it is stored.
type sumRow struct {
	user string
	day  int64
	kind []byte
}

func (row sumRow) key() []byte { return fmt.Appendf(nil, "%q %d %s", row.user, row.day, row.kind) }

func (row sumRow) encode(sum *api.Accounts) []byte {
	return seal(row.key(), &sealedAccounts{*sum, blankChecksum})
}

func (row sumRow) decode(stored []byte) (kind Kind, _ *api.Accounts, _ error) {
	var sum sealedAccounts
	if codec.Unmarshal(row.kind, &kind) != nil || codec.Unmarshal(stored, &sum) != nil || !sealHolds(row.key(), stored, sum.Checksum) {
		return kind, nil, DamageError{fmt.Errorf("a sum of day %d fails its checksum", row.day)}
	}
	return kind, &sum.Accounts, nil
}
