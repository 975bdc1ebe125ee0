package table

import (
	"bufio"
	"fmt"
	"strings"
	"unicode/utf8"

	"basalt/pkg/text"
)

// Member is a key and its value in a JSON record.
type Member struct{ Key, Value string }

// Record returns a record's members in the layout's order.
func (l *Layout[T]) Record(record T) []Member {
	members := make([]Member, len(l.columns))
	for i, c := range l.columns {
		members[i] = Member{c.header, c.bare(record)}
	}
	return members
}

func (c *column[T]) bare(record T) string { return strings.TrimPrefix(c.value(record), Blank) }

// AddTo adds what Record returns, without making that.
func (l *Layout[T]) AddTo(j *JSON, record T) {
	out := j.open()
	for i := range l.columns {
		c := &l.columns[i]
		if c.key == nil {
			c.key = appendKey(nil, i, c.header)
		}
		out = appendString(append(out, c.key...), c.bare(record))
	}
	j.close(out)
}

// JSON writes records as LSF does, byte for byte, which encoding/json cannot.
type JSON struct {
	w       *bufio.Writer // its Flush reports a failure
	written int
	record  []byte
}

// StartJSON begins a document that will have count records.
func StartJSON(w *bufio.Writer, command, countKey string, count int) *JSON {
	fmt.Fprintf(w, "{\n  \"COMMAND\":%q,\n  %q:%d,\n  \"RECORDS\":[", command, countKey, count)
	return &JSON{w: w}
}

// Add writes one record.
func (j *JSON) Add(record []Member) {
	out := j.open()
	for i, m := range record {
		out = appendString(appendKey(out, i, m.Key), m.Value)
	}
	j.close(out)
}

func (j *JSON) open() []byte { return append(appendComma(j.record[:0], j.written), "\n    {"...) }

func (j *JSON) close(out []byte) {
	out = append(out, "\n    }"...)
	j.record, j.written = out, j.written+1
	_, _ = j.w.Write(j.record)
}

func appendKey(out []byte, position int, key string) []byte {
	return append(appendString(append(appendComma(out, position), "\n      "...), key), ':')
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
		case ' ' <= r && r <= '~':
			out = append(out, byte(r))
		case text.Printable(string(r)) != string(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return append(out, '"')
}
