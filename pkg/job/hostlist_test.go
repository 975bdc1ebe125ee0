package job

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFoldHosts(t *testing.T) {
	for hosts, want := range map[string]string{
		"gpu01": "gpu01", "gpu01 gpu02 gpu03 gpu07 login": "gpu[01-03,07],login", "n9 n10 n11": "n[9-11]", "n09 n10": "n[09-10]", "n2 n1": "n[2,1]",
		"n1 n02": "n[1,02]", "a1 b1 b2": "a1,b[1-2]", "": "",
	} {
		if got := FoldHosts(strings.Fields(hosts)); got != want {
			t.Errorf("FoldHosts(%q) = %q, want %q", hosts, got, want)
		}
	}
}

func TestFoldedHostsUnfoldToThemselves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOf(rapid.StringMatching(`(a|b-1x)(0?[0189]{0,2}|9{19,20})`)).Draw(t, "hosts")
		if got, err := UnfoldHosts(FoldHosts(hosts)); err != nil || !slices.Equal(got, hosts) {
			t.Fatalf("%q became %q: %v", FoldHosts(hosts), got, err)
		}
	})
}

func TestUnfoldHostsRefuses(t *testing.T) {
	for _, list := range []string{"n[1-", "n[2-1]", "n[]", "n[a]", "n[1]x[2]", "n[0-99999999]"} {
		if got, err := UnfoldHosts(list); err == nil {
			t.Errorf("UnfoldHosts(%q) gave %d hosts", list, len(got))
		}
	}
}
