package table

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func written(write func(*bufio.Writer)) string {
	var out strings.Builder
	w := bufio.NewWriter(&out)
	write(w)
	_ = w.Flush()
	return out.String()
}

func TestFormats(t *testing.T) {
	same := func(s string) string { return s }
	fields := Registry[string]{Of("jobid", 7, same), Of("job_name name", 10, same), Of("user", 3, same)}
	for _, tc := range [][3]string{
		{"user user: user:-7", "sévén", "sévén sév   sévén"},
		{"jobid:3 NAME:4 delimiter=','", "12345", "12345,*345"},
		{"user", "", "-"},
		{"user", "a\n\x1b[2J", `a\n\x1b[2J`},
	} {
		layout, err := fields.Parse(tc[0])
		if err != nil {
			t.Fatal(err)
		}
		if got := written(func(w *bufio.Writer) { layout.Row(w, tc[1]) }); got != tc[2]+"\n" {
			t.Errorf("%s: got %q, want %q", tc[0], got, tc[2])
		}
	}
}

func TestJSONHoldsAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text") + "\u202e\u2028\u009b"
		out := written(func(w *bufio.Writer) {
			out := StartJSON(w, "bjobs", "JOBS", 2)
			out.Add([]Member{{"A", want}, {"B", ""}})
			out.Add(nil)
			out.End()
		})
		var got struct{ Records []struct{ A string } }
		if err := json.Unmarshal([]byte(out), &got); err != nil || len(got.Records) != 2 || got.Records[0].A != want || strings.ContainsAny(out, "\u202e\u2028\u009b") {
			t.Fatalf("%s: %v", out, err)
		}
	})
}

func TestAFoldedLineUnfoldsAndKeepsItsKeywords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		line := "Job <" + rapid.StringMatching(`[a-cé ,]{0,200}`).Draw(t, "name") + ">, Project <default>, Done successfully."
		folded := Wrap(line, 21)
		if strings.ReplaceAll(folded, "\n"+strings.Repeat(" ", 21), "") != line || !strings.Contains(folded, "Project <default>") ||
			!strings.Contains(folded, "Done successfully") {
			t.Fatalf("got\n%s", folded)
		}
		for part := range strings.SplitSeq(folded, "\n") {
			if utf8.RuneCountInString(part) > 79 {
				t.Fatalf("too long: %s", part)
			}
		}
	})
}
