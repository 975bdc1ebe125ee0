package conf

import (
	"strings"
	"testing"
)

func TestOnlyTLSLeavesLoopback(t *testing.T) {
	const tls = "BASALT_WEB_CERTIFICATE=/c BASALT_WEB_KEY=/k"
	for _, tc := range []struct{ name, lines, own, want string }{
		{"a name is not loopback", "", "m1:6881", "127.0.0.1:16881 http://127.0.0.1:16881"},
		{"nor is a network's address", "BASALT_WEB_PORT=80", "192.0.2.1:6881", "127.0.0.1:80 http://127.0.0.1:80"},
		{"a local cluster keeps to its own address", "", "127.9.8.7:20001", "127.9.8.7:30001 http://127.9.8.7:30001"},
		{"and clear of the kernel's ports", "", "127.9.8.7:22768", "127.9.8.7:12768 http://127.9.8.7:12768"},
		{"a proxy changes only the link", "BASALT_WEB_URL=https://basalt.example/", "m1:6881", "127.0.0.1:16881 https://basalt.example"},
		{"TLS serves every address", tls, "m1:6881", ":16881 https://m1:16881"},
		{"unless the master has one", tls + " BASALT_WEB_URL=https://%H.example:1", "[2001:db8::1]:6881", "[2001:db8::1]:16881 https://m1.example:1"},
	} {
		var s Settings
		for line := range strings.FieldsSeq(tc.lines) {
			key, value, _ := strings.Cut(line, "=")
			if err := s.Set(key, value); err != nil {
				t.Fatal(err)
			}
		}
		if got := s.Web.Address(tc.own) + " " + s.Web.URL("m1", tc.own, "m1"); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
		_, elsewhere, _ := strings.Cut(tc.want, " ")
		if strings.HasPrefix(elsewhere, "http://127.0.0.1:") {
			elsewhere = ""
		}
		if got := s.Web.URL("m1", tc.own, "login1"); got != elsewhere {
			t.Errorf("%s: another host is sent to %q, and not %q", tc.name, got, elsewhere)
		}
	}
	for _, link := range []string{"http://m1", "https://m1/basalt", "https://m1; script-src *", "https://", "https://m1:0"} {
		if new(Settings).Set("BASALT_WEB_URL", link) == nil {
			t.Errorf("%q is taken", link)
		}
	}
}
