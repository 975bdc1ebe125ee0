package conf

import (
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"basalt/pkg/text"
)

type line struct {
	number place
	text   string
}

// lines yields a file's logical lines that are not blank or comments.
func (s source) lines(file []byte) iter.Seq[line] {
	return s.includedLines(file, &inclusion{total: new(int)})
}

func (s source) includedLines(file []byte, in *inclusion) iter.Seq[line] {
	return func(yield func(line) bool) {
		var pending []byte
		number, first := place{file: s.path}, place{}
		for raw := range strings.SplitSeq(text.Decode(file)+"\n", "\n") {
			number.line++
			raw = strings.TrimSpace(raw)
			if strings.HasPrefix(raw, "#") {
				for included := range s.directive(number, raw, in) {
					if !yield(included) {
						return
					}
				}
				continue
			}
			if len(pending) == 0 {
				first = number
			}
			raw, continued := strings.CutSuffix(raw, `\`)
			if continued {
				pending = append(append(pending, raw...), ' ')
				continue
			}
			if whole := strings.TrimSpace(text.Straighten(string(pending) + raw)); whole != "" && !yield(line{first, whole}) {
				return
			}
			pending = pending[:0]
		}
	}
}

// The bounds of #INCLUDE, from one file of LSF's.
const (
	maxIncludeDepth = 8
	maxIncludes     = 1024
)

// inclusion is how reading came to a file.
type inclusion struct {
	above []string // the files that lead to it
	total *int     // of the files that the first of those has included so far, directly or not
}

// open reads an included file.
func (s source) open(in *inclusion) ([]byte, error) {
	switch *in.total++; {
	case slices.Contains(in.above, s.path):
		return nil, errors.New("includes itself; take that line out")
	case s.depth > maxIncludeDepth:
		return nil, fmt.Errorf("is more than %d deep, which is the limit; include it from higher up", maxIncludeDepth)
	case *in.total > maxIncludes:
		return nil, fmt.Errorf("is one of more than %d, which is the limit; join some of them", maxIncludes)
	}
	content, err := s.read(s.path)
	if err != nil {
		return nil, errors.New(unreadable(s.path, err).Message)
	}
	return content, nil
}

// directive follows what only looks like a comment, and returns the lines that it stands for.
func (s source) directive(number place, comment string, in *inclusion) iter.Seq[line] {
	word, rest, _ := strings.Cut(strings.ReplaceAll(comment, "\t", " "), " ")
	rest = strings.TrimSpace(rest)
	if strings.EqualFold(word, "#if") && strings.HasPrefix(rest, "time") {
		s.unimplemented(number, word, true)
	}
	quoted := strings.Split(text.Straighten(rest), `"`)
	if !strings.EqualFold(word, "#include") || len(quoted) < 3 || quoted[0] != "" {
		return func(func(line) bool) {}
	}
	included, below := source{quoted[1], s.problems, s.read, s.depth + 1}, &inclusion{append(slices.Clip(in.above), s.path), in.total}
	if !path.IsAbs(included.path) {
		included.path = path.Join(path.Dir(s.path), included.path)
	}
	content, err := included.open(below)
	if err != nil {
		s.errorf(number, "the included file %s %v", included.path, err)
	}
	return included.includedLines(content, below)
}

// uncomment cuts a line at its first #, but for one in quotes or in gmodel=K80#12G.
func uncomment(s string) string {
	var quote rune
	inModel := false
	for i, r := range s {
		inModel = r != ' ' && r != '\t' && r != ':' && (inModel || strings.HasSuffix(s[:i], "gmodel="))
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\'') && strings.ContainsRune(s[i+1:], r):
			quote = r
		case r == '#' && quote == 0 && !inModel:
			return s[:i]
		}
	}
	return s
}

// section is the lines between Begin and End, without comments.
type section struct {
	source
	name  string // in lower case
	begin line
	body  []line
}

func (s source) sections(file []byte) []section {
	var all []section
	var open *section
	for l := range s.lines(file) {
		l.text = uncomment(l.text)
		words := strings.Fields(strings.ToLower(l.text))
		switch {
		case len(words) == 0:
		case words[0] == "begin" && len(words) == 2:
			if open != nil {
				open.unclosed()
			}
			open = &section{source: s, name: words[1], begin: l}
		case open == nil:
			s.errorf(l.number, "%q is outside any section; put it between Begin and End lines, or make it a comment", l.text)
		case words[0] == "end" && len(words) <= 2:
			if len(words) == 2 && words[1] != open.name {
				s.errorf(l.number, "%q does not match %q on line %d; give both one name", l.text, open.begin.text, open.begin.number.line)
			}
			all, open = append(all, *open), nil
		default:
			open.body = append(open.body, l)
		}
	}
	if open != nil {
		open.unclosed()
	}
	return all
}

func (s section) unclosed() {
	s.errorf(s.begin.number, "%q is never closed; add its End line", s.begin.text)
}

// skip names a section that Basalt does not read, unless it is an empty one.
func (s section) skip(guard bool) {
	if len(s.body) > 1 || len(s.body) == 1 && strings.Contains(s.body[0].text, "=") {
		s.unimplemented(s.begin.number, "the section "+strings.Fields(s.begin.text)[1], guard)
	}
}

// setting is a KEY = value line, or a cell of a table.
type setting struct {
	line  place
	key   string // in capitals
	value string
}

func (s source) setting(l line) (setting, bool) {
	key, value, ok := strings.Cut(l.text, "=")
	if key = strings.TrimSpace(key); !ok || key == "" || strings.ContainsAny(key, " \t") {
		s.errorf(l.number, "%q is not a setting; write KEY=value", l.text)
		return setting{}, false
	}
	return setting{l.number, strings.ToUpper(key), strings.TrimSpace(value)}, true
}

func (s section) settings() []setting {
	var all []setting
	for _, l := range s.body {
		if item, ok := s.setting(l); ok {
			all = append(all, item)
		}
	}
	return all
}

// cell returns a row's value in one column.
func cell(row []setting, key string) string {
	if c := find(row, func(c *setting) bool { return c.key == key }); c != nil {
		return c.value
	}
	return ""
}

func (s section) rowsIf(wanted bool, nameColumn string) [][]setting {
	if !wanted {
		return nil
	}
	return s.rows(nameColumn)
}

// splitCells splits a row at blanks. A cell in parentheses may hold blanks, and one more level of parentheses.
func splitCells(row string) (cells []string) {
	const blanks = " \t\r\f"
	for row = strings.TrimLeft(row, blanks); row != ""; row = strings.TrimLeft(row, blanks) {
		end := closingParenthesis(row) + 1
		if end == 0 {
			if end = strings.IndexAny(row, blanks); end < 0 {
				end = len(row)
			}
		}
		cells, row = append(cells, row[:end]), row[end:]
	}
	return cells
}

// closingParenthesis returns where the one that starts s is closed, or -1.
func closingParenthesis(s string) int {
	for i, depth := 0, 0; s[0] == '(' && i < len(s) && depth <= 2; i++ {
		switch s[i] {
		case '(':
			depth++
		case ')':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// rows reads a table. Cells that ask for the default are left out. nameColumn may be "".
func (s section) rows(nameColumn string) [][]setting {
	if len(s.body) == 0 {
		return nil
	}
	header := strings.Fields(strings.ToUpper(s.body[0].text))
	if nameColumn != "" && !slices.Contains(header, nameColumn) {
		s.errorf(s.body[0].number, "the header %q has no column %s; add it", s.body[0].text, nameColumn)
		return nil
	}
	var rows [][]setting
	for _, l := range s.body[1:] {
		cells := splitCells(l.text)
		if len(cells) > len(header) || strings.Count(l.text, "(") != strings.Count(l.text, ")") {
			s.errorf(l.number, "%q does not fit the header's %d columns; put ( ) round a cell of several words", l.text, len(header))
			continue
		}
		var row []setting
		for i, value := range cells {
			if strings.HasPrefix(value, "(") {
				value = strings.TrimSpace(strings.TrimSuffix(value[1:], ")"))
			}
			if value != "" && value != "-" {
				row = append(row, setting{l.number, header[i], value})
			}
		}
		if nameColumn == "" && len(row) == 0 {
			continue
		} else if nameColumn != "" && cell(row, nameColumn) == "" {
			s.errorf(l.number, "%q has no %s; add it", l.text, nameColumn)
			continue
		}
		rows = append(rows, row)
	}
	return rows
}
