package history

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

func serialsTo(last uint64) (serials []uint64) {
	for serial := range last {
		serials = append(serials, serial+1)
	}
	return serials
}

// answers asks through each index and the sums.
func answers(t *testing.T, s *Store) (string, error) {
	var text strings.Builder
	accounts, err := s.Account(t.Context(), "", api.Period{}, func(Kind) bool { return true })
	fmt.Fprintln(&text, accounts, s.Missing(10))
	for _, q := range []Query{{}, {ID: 2}, {User: "ann", Name: "job-*"}, {EndedFrom: 1}} {
		err = errors.Join(err, s.Scan(t.Context(), q, func(r job.Record) error {
			fmt.Fprintf(&text, "%d %x\n", r.Serial, codec.Marshal(r.Job))
			return nil
		}))
	}
	return text.String(), err
}

func TestAScrubFindsEveryFlippedBitThatChangesAnAnswer(t *testing.T) {
	dir := t.TempDir()
	s, path := opened(t, dir, 1, 2, 3), filepath.Join(dir, databaseFile)
	_, sumErr := s.sumNext(t.Context(), 2)
	want, err := answers(t, s)
	if err := errors.Join(sumErr, err, s.Scrub(t.Context()), s.Close()); err != nil {
		t.Fatal(err)
	}
	sound, _ := os.ReadFile(path)
	found := 0
	const headerSize, versionsLastByte = 100, 63 // a flip in that byte is taken for a later format
	for at := range sound {
		if at == versionsLastByte || at >= headerSize && (sound[at] == 0 || at < 4096 && at%5 != 0) {
			continue
		}
		spoilt := bytes.Clone(sound)
		spoilt[at] ^= 1 << (at % 8)
		if err := os.WriteFile(path, spoilt, 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := Open(dir)
		got := ""
		if err == nil {
			if err = s.Scrub(t.Context()); err == nil {
				got, err = answers(t, s)
			}
			_ = s.Close()
		}
		if errors.As(err, new(DamageError)) {
			found++
		} else if err != nil || got != want {
			t.Errorf("byte %d: %v\n%s", at, err, got)
		}
	}
	if found == 0 {
		t.Error("no flip was damage")
	}
}

func TestWhatIsSoundInADamagedStoreIsSalvaged(t *testing.T) {
	const records = 1000
	for name, tc := range map[string]struct {
		harm     func(path string) error
		mostLost uint64
	}{
		"files deleted": {func(path string) error { return os.RemoveAll(filepath.Dir(path)) }, 0},
		"a page zeroed": {func(path string) error {
			content, _ := os.ReadFile(path)
			at := bytes.Index(content, codec.Marshal("job-500")) / 4096 * 4096
			clear(content[at:][:4096])
			return os.WriteFile(path, content, 0o600)
		}, 100},
	} {
		dir := t.TempDir()
		s := opened(t, dir, serialsTo(records)...)
		if err := tc.harm(filepath.Join(dir, databaseFile)); err != nil || s.Scrub(t.Context()) == nil {
			t.Fatalf("%s: no damage is found (%v)", name, err)
		}
		s, err := s.Renew()
		if err != nil {
			t.Fatal(err)
		}
		err = errors.Join(s.Salvage(t.Context(), s.Missing(records)), s.Scrub(t.Context()), s.Close())
		if lost := records - s.Count(); err != nil || lost > tc.mostLost {
			t.Errorf("%s: %d records are lost, %v", name, lost, err)
		}
	}
}

// The first release decodes a row as a job, and stores one as that.
func TestRowsAreSharedWithTheFirstRelease(t *testing.T) {
	r := record(7)
	plain := codec.Marshal(r.Job)
	var old job.Job
	if err := codec.Unmarshal(encodeRecord(r), &old); err != nil || !bytes.Equal(codec.Marshal(&old), plain) {
		t.Errorf("it reads %+v, %v", old, err)
	}
	if got, err := decodeRecord(7, plain); err != nil || !bytes.Equal(codec.Marshal(got.Job), plain) {
		t.Errorf("its row is read as %+v, %v", got.Job, err)
	}
}
