package mig

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for written, want := range map[string]string{
		"4": "4/1", "4/4": "4/4", "7/3": "7/3", "3G.40GB": "3g.40gb", "1c.3g.40gb": "1c.3g.40gb", "1g.10gb+me": "1g.10gb+me",
		"4/3": "", "7/5": "", "7/6": "", "5/1": "", "2/3": "", "0": "", "-1": "", "3g": "", "3c.4g.40gb": "", "1/1/1": "", "": "",
	} {
		size, err := ParseSize(written)
		if want == "" && (err == nil || !strings.Contains(err.Error(), "1/1, 2/1, 2/2")) || want != "" && size.String() != want {
			t.Errorf("%q: got %v, %v; want %q", written, size, err, want)
		}
	}
}

func TestModelsHaveNVIDIAsProfileNames(t *testing.T) {
	want := map[string]string{
		"A100-40GB": "1g.5gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb 1g.5gb+me 1g.10gb",
		"A100-80GB": "1g.10gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb 1g.10gb+me 1g.20gb",
		"A30":       "1g.6gb 2g.12gb 4g.24gb 1g.6gb+me 2g.12gb+me",
		"H100-80GB": "1g.10gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb 1g.10gb+me 1g.20gb",
		"H200":      "1g.18gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb 1g.18gb+me 1g.35gb",
		"B200":      "1g.23gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb 1g.23gb+me 1g.45gb",
		"RTX-PRO-6000": "1g.24gb 2g.48gb 4g.96gb 1g.24gb+me 1g.24gb+gfx 2g.48gb+gfx 4g.96gb+gfx " +
			"1g.24gb-me 2g.48gb-me 1g.24gb+me.all 2g.48gb+me.all",
	}
	for _, m := range Models() {
		var names []string
		for _, p := range m.Profiles {
			names = append(names, p.Name)
		}
		if got := strings.Join(names, " "); got != want[m.Name] {
			t.Errorf("%s has %s", m.Name, got)
		}
	}
}

func TestArrangeBacktracks(t *testing.T) {
	a100, _ := FindModel("a100-80gb")
	for layout, want := range map[string]string{
		"3g+2g+1g+1g": "[3g@4 2g@0 1g@2 1g@3]", "1g+1g+2g+3g": "[1g@0 1g@1 2g@2 3g@4]", "3g+4g": "[3g@4 4g@0]", "4g+4g": "[]", "3g+3g+1g": "[]",
	} {
		if places, _ := a100.Arrange(layout); fmt.Sprint(places) != want {
			t.Errorf("%s: got %v, want %s", layout, places, want)
		}
	}
}
