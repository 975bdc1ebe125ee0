package conf

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"basalt/pkg/text"
)

type line struct {
	number int
	text   string
}

// lines yields a file's logical lines that are not blank or comments.
func (s source) lines(file []byte) iter.Seq[line] {
	return func(yield func(line) bool) {
		var pending line
		number := 0
		for raw := range strings.SplitSeq(text.Decode(file)+"\n", "\n") {
			number++
			raw = strings.TrimSpace(raw)
			if strings.HasPrefix(raw, "#") {
				s.checkComment(number, raw)
				continue
			}
			if pending.text == "" {
				pending.number = number
			}
			raw, continued := strings.CutSuffix(raw, `\`)
			if pending.text += raw; continued {
				pending.text += " "
				continue
			}
			if pending.text = strings.TrimSpace(text.Straighten(pending.text)); pending.text != "" && !yield(pending) {
				return
			}
			pending.text = ""
		}
	}
}

// checkComment catches the directives that look like comments.
func (s source) checkComment(number int, comment string) {
	word, rest, _ := strings.Cut(strings.ReplaceAll(comment, "\t", " "), " ")
	rest = strings.TrimSpace(rest)
	if strings.EqualFold(word, "#include") && strings.HasPrefix(text.Straighten(rest), `"`) ||
		strings.EqualFold(word, "#if") && strings.HasPrefix(rest, "time") {
		s.unimplemented(number, word, true)
	}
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
		l.text, _, _ = strings.Cut(l.text, "#")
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
				s.errorf(l.number, "%q does not match %q on line %d; give both one name", l.text, open.begin.text, open.begin.number)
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
	line  int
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

// rows reads a table. Cells that ask for the default are left out.
func (s section) rows(nameColumn string) [][]setting {
	if len(s.body) == 0 {
		return nil
	}
	header := strings.Fields(strings.ToUpper(s.body[0].text))
	if !slices.Contains(header, nameColumn) {
		s.errorf(s.body[0].number, "the header %q has no column %s; add it", s.body[0].text, nameColumn)
		return nil
	}
	cell := regexp.MustCompile(`\([^()]*(\([^()]*\)[^()]*)*\)|\S+`)
	var rows [][]setting
	for _, l := range s.body[1:] {
		cells := cell.FindAllString(l.text, -1)
		if len(cells) > len(header) || strings.Count(l.text, "(") != strings.Count(l.text, ")") {
			s.errorf(l.number, "%q does not fit the header's %d columns; put ( ) round a cell of several words", l.text, len(header))
			continue
		}
		var row []setting
		for i, value := range cells {
			if value = strings.Trim(value, "() \t"); value != "" && value != "-" {
				row = append(row, setting{l.number, header[i], value})
			}
		}
		if !slices.ContainsFunc(row, func(c setting) bool { return c.key == nameColumn }) {
			s.errorf(l.number, "%q has no %s; add it", l.text, nameColumn)
			continue
		}
		rows = append(rows, row)
	}
	return rows
}
