package history

import (
	"errors"
	"testing"

	"basalt/pkg/job"
)

// A scrub compares each record with its columns. If a name could differ there, one job would make every master mend itself for ever.
func TestNoNameIsTakenForDamage(t *testing.T) {
	s := opened(t, t.TempDir())
	for i, name := range []string{"a\x00b", "\xff\xfe", "007", "1e3", " x ", "2026-01-02 03:04:05", "\xef\xbb\xbfx"} {
		r := record(uint64(i + 1))
		r.Job.Spec.Name, r.Job.Spec.User = name, name
		s.Add([]job.Record{r})
	}
	flushErr := s.Flush()
	_, sumErr := s.sumNext(t.Context(), s.Count())
	if err := errors.Join(flushErr, sumErr, s.Scrub(t.Context())); err != nil {
		t.Error(err)
	}
}
