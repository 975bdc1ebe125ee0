package table

import (
	"bufio"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Member is a key and its value in a JSON record.
type Member struct{ Key, Value string }

// Record returns a record's members in the layout's order.
func (l *Layout[T]) Record(record T) []Member {
	members := make([]Member, len(l.columns))
	for i, c := range l.columns {
		members[i] = Member{c.header, strings.TrimPrefix(c.value(record), Blank)}
	}
	return members
}

// JSON writes records as LSF does, byte for byte, which encoding/json cannot.
type JSON struct {
	w       *bufio.Writer // its Flush reports a failure
	written int
}

// StartJSON begins a document that will have count records.
func StartJSON(w *bufio.Writer, command, countKey string, count int) *JSON {
	fmt.Fprintf(w, "{\n  \"COMMAND\":%q,\n  %q:%d,\n  \"RECORDS\":[", command, countKey, count)
	return &JSON{w: w}
}

// Add writes one record.
func (j *JSON) Add(record []Member) {
	out := append(appendComma(j.w.AvailableBuffer(), j.written), "\n    {"...)
	for i, m := range record {
		out = appendString(append(appendComma(out, i), "\n      "...), m.Key)
		out = appendString(append(out, ':'), m.Value)
	}
	_, _ = j.w.Write(append(out, "\n    }"...))
	j.written++
}

// End closes the document.
func (j *JSON) End() { _, _ = j.w.WriteString("\n  ]\n}\n") }

func appendComma(out []byte, position int) []byte {
	if position > 0 {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, s string) []byte {
	out = append(out, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\' || r == '/':
			out = append(out, '\\', byte(r))
		case unicode.IsControl(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return append(out, '"')
}
