package text

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestDecode(t *testing.T) {
	for name, tc := range map[string][2]string{
		"CRLF and a BOM":               {"\xef\xbb\xbfa\r\nb\r\n", "a\nb\n"},
		"old Mac":                      {"a\rb\r", "a\nb\n"},
		"UTF-16":                       {"\xff\xfea\x00\r\x00\n\x00", "a\n"},
		"a Unix file keeps its CR":     {"a\nprintf 'x\r\n'\n", "a\nprintf 'x\r\n'\n"},
		"bytes that are no UTF-8 stay": {"caf\xe9\n", "caf\xe9\n"},
	} {
		if got := Decode([]byte(tc[0])); got != tc[1] {
			t.Errorf("%s: got %q, want %q", name, got, tc[1])
		}
	}
}

func TestWordsReadsWhatQuoteWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("ab '\"\\$`#\t“é")))).Draw(t, "words")
		var line string
		for _, word := range want {
			line += Quote(word) + " "
		}
		if got, err := Words(Straighten(line)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s gives %q, %v", line, got, err)
		}
	})
}

func TestPrintableLeavesNoControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := Printable(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
		if strings.ContainsFunc(got, unicode.IsControl) || strings.ToValidUTF8(got, "") != got {
			t.Fatalf("got %q", got)
		}
	})
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, s := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(s); Match(pattern, s) != want {
			t.Fatalf("want %v", want)
		}
	})
}
