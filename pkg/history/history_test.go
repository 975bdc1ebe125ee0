package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/job"
)

func record(serial uint64) job.Record {
	return job.Record{Serial: serial, Job: &job.Job{
		ID: job.ID(serial), Spec: &job.Spec{User: "ann", Name: fmt.Sprint("job-", serial), Tasks: 1}, End: &job.End{At: job.Time(1000 * serial)},
	}}
}

func opened(t *testing.T, dir string, serials ...uint64) *Store {
	t.Helper()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, serial := range serials {
		s.Add([]job.Record{record(serial)})
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if s, err = Open(dir); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSpansHoldExactlyWhatWasIncluded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, seen := &Store{}, map[uint64]bool{}
		for _, serial := range rapid.SliceOf(rapid.Uint64Range(1, 12)).Draw(t, "serials") {
			var fresh bool
			if s.have, fresh = include(s.have, serial); fresh == seen[serial] {
				t.Fatalf("%d: fresh is %v", serial, fresh)
			}
			seen[serial] = true
		}
		for serial := uint64(1); serial <= 12; serial++ {
			if missing := slices.ContainsFunc(s.Missing(12), func(g Span) bool { return g.First <= serial && serial <= g.Last }); missing == seen[serial] {
				t.Fatalf("%d: missing is %v in %v", serial, missing, s.have)
			}
		}
	})
}

func TestQueries(t *testing.T) {
	s := opened(t, t.TempDir(), 12, 1, 2, 2, 3)
	for want, q := range map[string]Query{
		"[1 2 3 12]": {User: "ann"}, "[]": {User: "bo"}, "[2]": {ID: 2}, "[1 12]": {User: "ann", Name: "*-1*"}, "[2 3]": {EndedFrom: 2000, EndedBefore: 12000},
	} {
		var got []uint64
		err := s.Scan(t.Context(), q, func(r job.Record) error {
			got = append(got, r.Serial)
			return nil
		})
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%+v: got %v, %v; want %s", q, got, err, want)
		}
	}
}

func TestAccountingFileHasEachRecordOnceWhateverBefellIt(t *testing.T) {
	line := func(serial uint64) string { return string(finishRecord(nil, record(serial).Job)) }
	old := strings.Repeat("a line of the site's\n", 100)
	for name, tc := range map[string]struct{ found, want string }{
		"untouched":           {line(1), line(1) + line(2) + line(3)},
		"cut short in a line": {line(1) + line(2)[:9], line(1) + line(2) + line(3)},
		"cursor not saved":    {line(1) + line(2) + line(3), line(1) + line(2) + line(3)},
		"torn by a power cut": {line(1) + line(2)[:9] + strings.Repeat("\x00", len(line(2))) + line(3)[9:], line(1) + line(2) + line(3)},
		"rotated":             {"", line(2) + line(3)},
		"joined to old lines": {old + line(1), old + line(1) + line(2) + line(3)},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "lsb.acct")
		// The second store is another master's, which lacks record 4.
		err := errors.Join(opened(t, t.TempDir(), 1).Export(t.Context(), dir, false), os.WriteFile(path, []byte(tc.found), 0o644),
			opened(t, t.TempDir(), 1, 2, 3, 5).Export(t.Context(), dir, false))
		if got, _ := os.ReadFile(path); err != nil || string(got) != tc.want {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestARewoundExportAddsTheRecordsThatTakeOldNumbers(t *testing.T) {
	dir := t.TempDir()
	s := opened(t, t.TempDir(), 1, 2, 3)
	err := errors.Join(s.Export(t.Context(), dir, false), RewindExport(dir, 5), s.Export(t.Context(), dir, false), RewindExport(dir, 2), s.Export(t.Context(), dir, false))
	if got, _ := os.ReadFile(filepath.Join(dir, "lsb.acct")); err != nil || strings.Count(string(got), "\n") != 4 {
		t.Errorf("%v\n%s", err, got)
	}
}

func TestACursorThatWasTornAtItsFirstWriteIsEmpty(t *testing.T) {
	for _, torn := range []string{"0000000000000000000", strings.Repeat("\x00", 42)} {
		dir, want := t.TempDir(), finishRecord(nil, record(1).Job)
		path := filepath.Join(dir, "lsb.acct")
		err := errors.Join(os.WriteFile(path, want, 0o644), os.WriteFile(filepath.Join(dir, ".lsb.acct.cursor"), []byte(torn), 0o600),
			opened(t, t.TempDir(), 1).Export(t.Context(), dir, false))
		if got, _ := os.ReadFile(path); err != nil || string(got) != string(want) {
			t.Errorf("%q: %v\n%s", torn, err, got)
		}
	}
}
