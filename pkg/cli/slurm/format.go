package slurm

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"basalt/pkg/cli/compat"
	"basalt/pkg/text"
)

// field is something that a listing can show: as %letter in -o, and by its names in -O.
type field[T any] struct {
	letter       byte
	names, title string
	get          func(T) string
	order        func(T) int64 // if its text does not sort as it should
}

// column is a field, or none, and the text that follows it.
type column[T any] struct {
	*field[T]
	width   int
	right   bool
	growing bool // it is as wide as its longest value
	suffix  string
}

// listing is the options that squeue and sinfo share.
type listing struct {
	format, longFormat, order string
	noHeader, long            bool
}

// options has variables that begin with prefix.
func (l *listing) options(prefix string) []compat.Option {
	format := func(names, value string, to *string, help string) compat.Option {
		return compat.Option{Names: names, Value: value, Help: help, Set: func(value string) error {
			l.format, l.longFormat = "", ""
			*to = value
			return nil
		}}
	}
	return []compat.Option{
		format("o format", "format", &l.format, `the columns, such as "%.10P %8T"`).From(prefix + "FORMAT"),
		format("O Format", "fields", &l.longFormat, `the columns by name, such as "partition:.10,state"`),
		compat.Text("S sort", "letters", &l.order, "the order, by the letters of -o; - before one reverses it").From(prefix + "SORT"),
		compat.Flag("h noheader", &l.noHeader, "leave out the header"),
		compat.Flag("l long", &l.long, "show more"),
		compat.Always("a all"), compat.Always("hide"), compat.Always("local"),
	}
}

const maxWidth = 4096

// size reads [.][width], and returns what follows.
func (c *column[T]) size(spec string) string {
	spec, c.growing = strings.CutPrefix(spec, "#")
	spec, c.right = strings.CutPrefix(strings.TrimPrefix(spec, "-"), ".")
	rest := strings.TrimLeft(spec, "0123456789")
	c.width, _ = strconv.Atoi(spec[:len(spec)-len(rest)])
	c.width = min(c.width, maxWidth)
	return rest
}

func byLetter[T any](fields []field[T], letter byte) (*field[T], error) {
	var letters []byte
	for i := range fields {
		if fields[i].letter == letter && letter != 0 {
			return &fields[i], nil
		} else if fields[i].letter != 0 {
			letters = append(letters, fields[i].letter)
		}
	}
	return nil, fmt.Errorf("%%%c has no equivalent; the letters are %s", letter, letters)
}

func columnsOf[T any](l *listing, fields []field[T], usual string) (columns []column[T], err error) {
	if l.longFormat != "" {
		return namedColumns(l.longFormat, fields)
	}
	format := cmp.Or(l.format, usual)
	for c := (column[T]{}); ; {
		var more bool
		c.suffix, format, more = strings.Cut(format, "%")
		if columns, c = append(columns, c), (column[T]{}); !more {
			return columns, nil
		}
		if format = c.size(format); format == "" {
			return nil, fmt.Errorf("--format %q: it ends after a %%; add a letter", l.format)
		} else if format[0] == '%' {
			columns[len(columns)-1].suffix += "%"
		} else if c.field, err = byLetter(fields, format[0]); err != nil {
			return nil, fmt.Errorf("--format %q: %w", l.format, err)
		}
		format = format[1:]
	}
}

// lettersOf has a 0 for a field that has only a name.
func lettersOf[T any](columns []column[T]) (letters string) {
	for _, c := range columns {
		if c.field != nil {
			letters += string(c.letter)
		}
	}
	return letters
}

func namedColumns[T any](list string, fields []field[T]) (columns []column[T], _ error) {
	for item := range strings.SplitSeq(list, ",") {
		name, size, sized := strings.Cut(item, ":")
		i := slices.IndexFunc(fields, func(f field[T]) bool { return slices.Contains(strings.Fields(f.names), strings.ToLower(name)) })
		if i < 0 {
			var names []string
			for _, f := range fields {
				names = append(names, strings.Fields(f.names)...)
			}
			return nil, fmt.Errorf("--Format: %q has no equivalent; the fields are %s", name, strings.Join(names, ", "))
		}
		c := column[T]{field: &fields[i], width: 20}
		if sized {
			c.suffix = c.size(size)
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// sortRows keeps the order of rows that the letters do not tell apart.
func sortRows[T any](rows []T, letters string, fields []field[T]) error {
	var keys []func(a, b T) int
	for _, item := range text.SplitList(letters) {
		for sign := 1; item != ""; item = item[1:] {
			if item[0] == '-' || item[0] == '+' {
				sign = either(item[0] == '-', -1, 1)
				continue
			}
			f, err := byLetter(fields, item[0])
			if err != nil {
				return fmt.Errorf("--sort %q: %w", letters, err)
			}
			keys, sign = append(keys, f.comparer(sign)), 1
		}
	}
	slices.SortStableFunc(rows, func(a, b T) (order int) {
		for i := 0; i < len(keys) && order == 0; i++ {
			order = keys[i](a, b)
		}
		return order
	})
	return nil
}

func (f *field[T]) comparer(sign int) func(a, b T) int {
	if f.order != nil {
		return func(a, b T) int { return sign * cmp.Compare(f.order(a), f.order(b)) }
	}
	return func(a, b T) int { return sign * compareNames(f.get(a), f.get(b)) }
}

// compareNames puts gpu9 before gpu10.
func compareNames(a, b string) int {
	if a == b {
		return 0
	}
	aText, bText := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
	return cmp.Or(strings.Compare(aText, bText), len(a)-len(b), strings.Compare(a, b))
}

func writeTable[T any](out *bufio.Writer, l *listing, columns []column[T], rows []T) {
	for i, c := range columns {
		if c.growing && c.field != nil {
			columns[i].width = len(c.title) + either(c.letter == 'N', 1, 0) // as Slurm leaves room after the nodes
			for _, row := range rows {
				columns[i].width = max(columns[i].width, len(c.get(row))+either(c.letter == 'N', 1, 0))
			}
		}
	}
	var line []byte
	if !l.noHeader {
		line = appendLine(line, columns, func(f *field[T]) string { return f.title })
	}
	_, _ = out.Write(line) // the last Flush reports a failure
	for _, row := range rows {
		line = appendRow(line[:0], columns, row)
		_, _ = out.Write(line)
	}
}

func appendRow[T any](line []byte, columns []column[T], row T) []byte {
	return appendLine(line, columns, func(f *field[T]) string { return f.get(row) })
}

func appendLine[T any](line []byte, columns []column[T], cell func(*field[T]) string) []byte {
	for i := range columns {
		c := &columns[i]
		if c.field != nil {
			line = c.appendCell(line, text.Printable(cell(c.field)))
		}
		line = append(line, c.suffix...)
	}
	return append(line, '\n')
}

func (c *column[T]) appendCell(line []byte, value string) []byte {
	gap := c.width - utf8.RuneCountInString(value)
	switch {
	case c.width == 0:
		return append(line, value...)
	case gap < 0:
		return append(line, string([]rune(value)[:c.width])...)
	case c.right:
		return append(append(line, strings.Repeat(" ", gap)...), value...)
	}
	return append(append(line, value...), strings.Repeat(" ", gap)...)
}

// orNull is how Slurm shows a text that is not there.
func orNull(s string) string { return cmp.Or(s, "(null)") }
