package history

import (
	"errors"
	"fmt"
	"testing"

	"basalt/pkg/job"
)

// BenchmarkEnd is all that history does for a job of one of 1,000 users, at 5,000 ends a second.
func BenchmarkEnd(b *testing.B) {
	s, err := Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	dir := b.TempDir()
	for serial := uint64(1); b.Loop(); serial++ {
		r := record(serial)
		j := r.Job
		j.End.At, j.Spec.User, j.Spec.Queue, j.Spec.Dir, j.Spec.Command = job.Time(serial), fmt.Sprint("user", serial%1000), "normal", "/home/somebody/work", "python train.py --seed 1"
		j.Allocation, j.Start = &job.Allocation{Shares: []job.Share{{Host: "host1", Tasks: 1}}}, &job.Start{PID: 1234, Dir: j.Spec.Dir}
		if s.Add([]job.Record{r}); serial%1000 > 0 {
			continue
		}
		flushErr := s.Flush()
		_, sumErr := s.sumNext(b.Context(), sumStep)
		if err := errors.Join(flushErr, sumErr, s.Export(b.Context(), dir, false)); err != nil {
			b.Fatal(err)
		}
	}
}
