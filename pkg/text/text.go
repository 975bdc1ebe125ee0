// Package text reads text as people save and type it, and makes users' text safe to show.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns a file into text with Unix line ends. The first line decides
// what a line end is, so a Unix file keeps any carriage returns that it embeds.
func Decode(file []byte) string {
	if len(file) > 0 && file[0] >= 0xef { // as each byte order mark begins
		file, _, _ = transform.Bytes(xunicode.BOMOverride(transform.Nop), file) // the decoders replace bad input and never fail
	}
	s := string(file)
	if end := strings.IndexAny(s, "\r\n"); end >= 0 && s[end] == '\r' {
		return lineEnds.Replace(s)
	}
	return s
}

var (
	lineEnds   = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
	typography = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'",
		"\u00a0", " ", "\u202f", " ", "\u200b", "", "\ufeff", "")
)

// Straighten undoes a word processor's quotes and blanks, except between ASCII
// quotes, where they were meant.
func Straighten(line string) string {
	if !strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII }) {
		return line
	}
	var out strings.Builder
	for {
		open := strings.IndexAny(line, `"'`)
		if open < 0 {
			break
		}
		length := strings.IndexByte(line[open+1:], line[open])
		if length < 0 {
			break
		}
		end := open + length + 2
		out.WriteString(typography.Replace(line[:open]) + line[open:end])
		line = line[end:]
	}
	return out.String() + typography.Replace(line)
}

// Printable escapes whatever could move a terminal's cursor or start a new line.
func Printable(s string) string {
	plain := 0
	for plain < len(s) && ' ' <= s[plain] && s[plain] <= '~' {
		plain++
	}
	if rest := s[plain:]; rest == "" || utf8.ValidString(rest) && !strings.ContainsFunc(rest, isControl) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if char := s[:size]; isControl(r) || !utf8.ValidString(char) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(char), `"`))
		} else {
			out.WriteString(char)
		}
		s = s[size:]
	}
	return out.String()
}

func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Shorten returns as much of a user's text as suits a message.
func Shorten(s string) string {
	const most = 200
	if len(s) > most {
		return s[:most] + "..."
	}
	return s
}

// Match reports whether s fits a pattern in which only * is special.
func Match(pattern, s string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, prefix)
	if !ok || !wild {
		return ok && s == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(s, part)
		}
		if _, s, ok = strings.Cut(s, part); !ok {
			return false
		}
		pattern = rest
	}
}
