package table

import (
	"bufio"
	"fmt"
	"strings"
	"unicode"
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

// WriteJSON writes records as LSF does, byte for byte, which encoding/json cannot.
func WriteJSON(w *bufio.Writer, command, countKey string, records [][]Member) {
	out := fmt.Appendf(nil, "{\n  \"COMMAND\":%q,\n  %q:%d,\n  \"RECORDS\":[", command, countKey, len(records))
	for i, record := range records {
		out = append(appendComma(out, i), "\n    {"...)
		for j, m := range record {
			out = appendString(append(appendComma(out, j), "\n      "...), m.Key)
			out = appendString(append(out, ':'), m.Value)
		}
		_, _ = w.Write(append(out, "\n    }"...)) // Flush reports a failure
		out = out[:0]
	}
	_, _ = w.Write(append(out, "\n  ]\n}\n"...))
}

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
			out = append(out, string(r)...)
		}
	}
	return append(out, '"')
}
