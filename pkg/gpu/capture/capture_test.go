package capture

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func sample(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("testdata/host.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	for name, saved := range map[string]string{
		"as written":         clean,
		"CRLF and a BOM":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs":               strings.ReplaceAll(clean, "  ", "\t"),
		"typographic quotes": regexp.MustCompile(`"([^"]*)"`).ReplaceAllString(clean, "“$1”"),
		"upper case":         strings.Replace(clean, `"mig": "on"`, `"MIG": "ON"`, 1),
	} {
		h, err := Decode([]byte(saved))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if content, err := h.Encode(); err != nil || string(content) != clean {
			t.Errorf("%s is written back as (%v):\n%s", name, err, content)
		}
	}
}

func TestAnErrorNamesThePlaceAndTheValue(t *testing.T) {
	clean := sample(t)
	for _, edit := range []struct{ from, to, want string }{
		{clean, "", "it does not begin with {, so it is no capture"},
		{clean, `{"gpus": []}`, "it has no basalt_capture"},
		{clean, `{"basalt_capture": 1}`, "it lists no GPU"},
		{clean, clean + strings.Repeat(" ", maxBytes), "it has more than 4 MiB"},
		{clean, clean[:200], "line 12: unexpected end"},
		{`"basalt_capture": 1`, `"basalt_capture": 2, "more": 1`, "it is of version 2, and this build reads up to 1"},
		{`"minor": 1,`, `"minor": 1`, "line 12: invalid character"},
		{`"minor": 1`, `"minor": "one"`, "line 11: gpus.minor cannot be that string"},
		{`"numa_node": 3`, `"node": 3`, `line 16: unknown field "node"`},
		{`"index": 0`, `"index": 32`, "GPU 32: index is 32; want 0 to 31"},
		{`"index": 0`, `"index": 1`, "GPU 1: index 1 is given twice"},
		{`Example X4`, `Example\u001b`, `GPU 0: product is "Example`},
		{`"mig": "on"`, `"mig": "yes"`, `GPU 0: mig is "yes"; want on, off or unsupported`},
		{`"mig": "on"`, `"mig": "off"`, "GPU 0: it has instances, and mig is off"},
		{`[0, 1, 2]`, `[0, 1, 16]`, `GPU 0: profile "1g.10gb": an item of starts is 16; want 0 to 15`},
		{`"span": 1`, `"span": 0`, `GPU 0: profile "1g.10gb": span is 0; want 1 to 16`},
		{`"profile_id": 31`, `"profile_id": 5`, "GPU 0: instance 0: profile_id is 5"},
		{`"start": 0`, `"start": 1`, "GPU 0: instance 0: start is 1; want one of [0]"},
		{`"profile_id": 2`, `"profile_id": 1`, "compute instance 0 matches none of the compute_profiles"},
	} {
		_, err := Decode([]byte(strings.Replace(clean, edit.from, edit.to, 1)))
		if err == nil || !strings.Contains(err.Error(), edit.want) {
			t.Errorf("got %v, want %q", err, edit.want)
		}
	}
}

func TestAnyTextSurvivesTheFile(t *testing.T) {
	h, err := Decode([]byte(sample(t)))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		h.Missing = rapid.StringOf(rapid.RuneFrom([]rune("[]1, \n\"'\\“”\u00a0é"))).Draw(t, "text")
		content, err := h.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if back, err := Decode(content); err != nil || back.Missing != h.Missing {
			t.Fatalf("%q comes back as %+v: %v", h.Missing, back, err)
		}
	})
}
