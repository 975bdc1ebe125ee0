package history

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

func TestSumsAgreeWithTheRecords(t *testing.T) {
	s := opened(t, t.TempDir())
	moments := rapid.Map(rapid.IntRange(0, 14), func(n int) job.Time { return job.Time(n/3)*day + []job.Time{0, 1, day - 1}[n%3] })
	rapid.Check(t, func(rt *rapid.T) {
		_, err := s.db.Exec("DELETE FROM records; DELETE FROM sums; UPDATE summed SET last = 0")
		s.have, s.recent, s.summed = nil, nil, 0
		user := rapid.SampledFrom([]string{"", "ann"}).Draw(rt, "user")
		ended := api.Period{From: moments.Draw(rt, "from"), Before: moments.Draw(rt, "before")}
		var want api.Accounts
		for _, serial := range rapid.SliceOfNDistinct(rapid.Uint64Range(1, 10), 8, 10, rapid.ID).Draw(rt, "serials") {
			r := record(serial)
			j := r.Job
			j.End.At, j.End.Code, j.End.Usage.CPUMillis = max(moments.Draw(rt, "end"), 1), int(serial%2), int64(100*serial)
			j.Spec.User, j.Spec.Queue = rapid.SampledFrom([]string{"ann", "bo"}).Draw(rt, "owner"), rapid.SampledFrom([]string{"", "", "night"}).Draw(rt, "queue")
			if ended.Has(j.End.At) && j.Spec.Queue == "" && (user == "" || j.Spec.User == user) {
				want.Add(j)
			}
			s.Add([]job.Record{r})
			for more := s.Flush() == nil; more && err == nil; {
				more, err = s.sumNext(t.Context(), 3)
			}
		}
		got, readErr := s.Account(t.Context(), user, ended, func(k Kind) bool { return k.Queue == "" })
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); err != nil || readErr != nil || diff != "" {
			rt.Fatal(err, readErr, diff)
		}
	})
}

func TestAStoreWithoutSumsGainsThem(t *testing.T) {
	dir := t.TempDir()
	if _, err := opened(t, dir, 1, 2, 3).db.Exec("DROP TABLE sums; DROP TABLE summed"); err != nil {
		t.Fatal(err)
	}
	s := opened(t, dir)
	summed, err := s.sumNext(t.Context(), 2)
	if !summed || err != nil {
		t.Fatal(summed, err)
	}
	if got, err := opened(t, dir, 4).Account(t.Context(), "", api.Period{}, func(Kind) bool { return true }); err != nil || got.Done != 4 {
		t.Errorf("got %+v, %v", got, err)
	}
}
