package web

import (
	"encoding/json"
	"net/url"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

func TestAnyTextArrivesAsItWasSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(\\|ud800|udce9|"|\r|\n|😀)*`)).Draw(t, "text")
		body, _ := json.Marshal(submission{Command: text})
		var s submission
		if err := readJSON(append([]byte(rapid.SampledFrom([]string{"", "\ufeff", "\r\n\t"}).Draw(t, "start")), body...), &s); err != nil || s.Command != text {
			t.Fatalf("%s gives %q, %v", body, s.Command, err)
		}
		var q jobQuery
		if err := readQuery("name="+url.QueryEscape(text), &q); err != nil || q.Name != text {
			t.Fatalf("the query gives %q, %v", q.Name, err)
		}
	})
}

func TestAListIsSplitOutsideBrackets(t *testing.T) {
	var q jobQuery
	if err := readQuery("job=1[2,4-6],7&job=8&status=run,Done", &q); err != nil ||
		!slices.Equal(q.Jobs, []string{"1[2,4-6]", "7", "8"}) || !slices.Equal(q.Statuses, []job.Status{job.Running, job.Done}) {
		t.Errorf("got %+v, %v", q, err)
	}
}

func TestACursorReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := api.Cursor{Epoch: rapid.Uint32Min(1).Draw(t, "epoch"), At: job.Time(rapid.Int64Min(0).Draw(t, "at")), Record: rapid.Uint64().Draw(t, "record")}
		if got, err := api.ParseCursor(want.String()); got != want || err != nil {
			t.Fatalf("%v gives %v, %v", want, got, err)
		} else if _, err := api.ParseCursor(want.String() + "x"); err == nil {
			t.Fatal("what follows a cursor is passed over")
		}
	})
}
