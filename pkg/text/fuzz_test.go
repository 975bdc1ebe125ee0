package text

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"basalt/test/fuzzing"
)

func FuzzText(f *testing.F) {
	f.Add(`a "b c" 'd\e' \"f # g`, "a*c*")
	f.Add("\ufeff“x”\u00a0'“y”'\r\nz\r\r\n", "*")
	f.Add("\xff\xfea\x00\n\x00\x00\xd8", "\x1b[2J\u202e")
	f.Add(`A='1,2', B="'", ,C`, "'it''s'")
	f.Fuzz(func(t *testing.T, s, pattern string) {
		fuzzing.Frugal(t, len(s)+len(pattern), func() {
			checkWords(t, s, pattern)
			checkDecode(t, s)
			if shown := Printable(s); !utf8.ValidString(shown) || strings.ContainsFunc(shown, isControl) || Printable(shown) != shown {
				t.Fatalf("%q is shown as %q", s, shown)
			}
			if plain := Straighten(s); len(plain) > len(s) || !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) && plain != s {
				t.Fatalf("%q is straightened to %q", s, plain)
			}
		})
		model, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if err == nil && utf8.ValidString(s) && Match(pattern, s) != model.MatchString(s) {
			t.Fatalf("Match(%q, %q) is %v", pattern, s, Match(pattern, s))
		}
	})
}

func checkWords(t *testing.T, line, other string) {
	words, _ := Words(line)
	words = append(words, line, other)
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, Quote(word))
	}
	if again, err := Words(strings.Join(quoted, " ")); err != nil || !slices.Equal(again, words) {
		t.Fatalf("%q come back as %q, %v", words, again, err)
	}
	if items := SplitList(line); !slices.Equal(SplitList(strings.Join(items, ",")), items) {
		t.Fatalf("the items %q of %q split another way", items, line)
	}
	if !strings.Contains(line, "'") && Unquote("'"+line+"'") != line {
		t.Fatalf("%q does not come out of its quotes", line)
	}
}

func checkDecode(t *testing.T, s string) {
	decoded := Decode([]byte(s))
	if !utf8.ValidString(s) || strings.HasPrefix(s, "\ufeff") {
		return
	}
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))
	saved := [][]byte{wide, []byte("\ufeff" + s)}
	if !strings.Contains(s, "\r") {
		saved = append(saved, []byte(strings.ReplaceAll(s, "\n", "\r\n")))
	}
	for _, file := range saved {
		if got := Decode(file); got != decoded {
			t.Fatalf("%q is read as %q, and not as %q", file, got, decoded)
		}
	}
}
