// Package table prints records. One registry of fields feeds a command's fixed
// tables, its -o and its -json. Users' text is made printable here.
package table

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"basalt/pkg/text"
)

// Field is one fact about a record. An empty value is shown as a dash.
type Field[T any] struct {
	Names string // the name and then its aliases; a name that starts with a dot is for fixed tables alone
	Width int    // when -o asks for the recommended one
	Value func(T) string
	// InUnit, if not nil, returns Value for a unit that -o names.
	InUnit func(unit string) (func(T) string, error)
}

// Of returns a Field.
func Of[T any](names string, width int, value func(T) string) Field[T] {
	return Field[T]{Names: names, Width: width, Value: value}
}

// Registry is all the fields of one kind of record.
type Registry[T any] []Field[T]

func (f Field[T]) name() string {
	name, _, _ := strings.Cut(f.Names, " ")
	return name
}

type cut int

const (
	overflow cut = iota
	cutEnd
	cutStart // behind a *
)

type column[T any] struct {
	value  func(T) string
	header string
	key    []byte // what goes before its value in JSON
	width  int
	right  bool
	cut    cut
}

// Layout is a choice of columns.
type Layout[T any] struct {
	columns   []column[T]
	delimiter string
	// HeaderEnd follows the header: some of LSF's end in a blank.
	HeaderEnd string
	// Wide stops values from being cut.
	Wide bool
}

// Fixed returns one of LSF's own tables. It is written as for -o, except that
// name=HEADER renames a column, and only a width that ends in | cuts a value.
func (r Registry[T]) Fixed(format string) *Layout[T] {
	l := &Layout[T]{delimiter: " "}
	for item := range strings.FieldsSeq(format) {
		item, cuts := strings.CutSuffix(item, "|")
		item, width, _ := strings.Cut(item, ":")
		name, header, renamed := strings.Cut(item, "=")
		c, err := r.column(name, width, false)
		if err != nil {
			panic(err)
		}
		if renamed {
			c.header = header
		}
		if !cuts {
			c.cut = overflow
		}
		l.columns = append(l.columns, c)
	}
	return l
}

// Parse reads the argument of -o: "field[:[-][width]][:unit] ... [delimiter='c']".
func (r Registry[T]) Parse(format string) (*Layout[T], error) {
	l := &Layout[T]{delimiter: " "}
	format = text.Straighten(format)
	if before, after, found := strings.Cut(format, "delimiter="); found {
		chars := []rune(after)
		if len(chars) < 3 || chars[0] != chars[2] || chars[0] != '\'' && chars[0] != '"' {
			return nil, fmt.Errorf("delimiter=%s: want one character in quotes, such as delimiter=','", after)
		}
		l.delimiter, format = string(chars[1]), before+" "+string(chars[3:])
	}
	for item := range strings.FieldsSeq(strings.ToLower(format)) {
		name, width, sized := strings.Cut(item, ":")
		names := []string{name}
		if name == "all" {
			names = r.Names()
		}
		for _, name := range names {
			c, err := r.column(strings.TrimLeft(name, "."), width, sized)
			if err != nil {
				return nil, err
			}
			l.columns = append(l.columns, c)
		}
	}
	if len(l.columns) == 0 {
		return nil, fmt.Errorf("no field is named; the fields are %s", strings.Join(r.Names(), ", "))
	}
	return l, nil
}

// Names returns the fields that -o takes.
func (r Registry[T]) Names() (names []string) {
	for _, f := range r {
		if f.Names[0] != '.' {
			names = append(names, f.name())
		}
	}
	return names
}

const maxWidth = 4096

func (r Registry[T]) column(name, width string, recommended bool) (c column[T], err error) {
	i := slices.IndexFunc(r, func(f Field[T]) bool {
		return strings.Contains(f.Names, name) && slices.Contains(strings.Fields(f.Names), name)
	})
	if i < 0 {
		return c, fmt.Errorf("%q is not a field; the fields are %s", name, strings.Join(r.Names(), ", "))
	}
	f := r[i]
	c = column[T]{value: f.Value, header: strings.ToUpper(strings.TrimPrefix(f.name(), ".")), cut: cutEnd}
	switch c.header {
	case "JOBID":
		c.cut = overflow // half an ID is another job's
	case "JOB_NAME":
		c.cut = cutStart
	}
	if i := strings.IndexFunc(width, unicode.IsLetter); i >= 0 && f.InUnit != nil {
		if c.value, err = f.InUnit(width[i:]); err != nil {
			return c, fmt.Errorf("%s:%s: %w", name, width, err)
		}
		width, recommended = strings.CutSuffix(width[:i], ":")
	}
	if width, c.right = strings.CutPrefix(width, "-"); width != "" {
		if c.width, err = strconv.Atoi(width); err != nil || c.width < 0 || c.width > maxWidth {
			return c, fmt.Errorf("%s:%s: want a width from 0 to %d", name, width, maxWidth)
		}
	} else if recommended {
		c.width = f.Width
	}
	return c, nil
}

// Blank is a value that is shown as nothing, and not as a dash.
const Blank = "\x00"

// Header writes the columns' names.
func (l *Layout[T]) Header(w *bufio.Writer) {
	l.line(w, l.HeaderEnd, func(c *column[T]) string { return c.header })
}

// Row writes one record.
func (l *Layout[T]) Row(w *bufio.Writer, record T) {
	l.line(w, "", func(c *column[T]) string {
		switch value := c.value(record); value {
		case "":
			return "-"
		case Blank:
			return ""
		default:
			return text.Printable(value)
		}
	})
}

// Write writes a whole table.
func (l *Layout[T]) Write(w *bufio.Writer, records []T, header bool) {
	if header {
		l.Header(w)
	}
	for _, record := range records {
		l.Row(w, record)
	}
}

func (l *Layout[T]) line(w *bufio.Writer, end string, cell func(*column[T]) string) {
	line := w.AvailableBuffer()
	for i := range l.columns {
		c := &l.columns[i]
		if i > 0 {
			line = append(line, l.delimiter...)
		}
		value := cell(c)
		spare := c.width - utf8.RuneCountInString(value)
		switch {
		case spare >= 0 || c.width == 0 || l.Wide || c.cut == overflow:
		case c.cut == cutStart && value != c.header:
			value = "*" + string([]rune(value)[1-spare:])
		default:
			value = string([]rune(value)[:c.width])
		}
		if !c.right {
			line = append(line, value...)
		}
		for range spare {
			line = append(line, ' ')
		}
		if c.right {
			line = append(line, value...)
		}
	}
	_, _ = w.Write(append(append(line, end...), '\n')) // Flush reports a failure
}
