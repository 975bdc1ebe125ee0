package conf

import (
	"iter"
	"path"
	"regexp"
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
	return func(yield func(line) bool) {
		var pending line
		number := place{file: s.path}
		for raw := range strings.SplitSeq(text.Decode(file)+"\n", "\n") {
			number.line++
			raw = strings.TrimSpace(raw)
			if strings.HasPrefix(raw, "#") {
				for included := range s.directive(number, raw) {
					if !yield(included) {
						return
					}
				}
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

// maxIncludes ends a file that includes itself.
const maxIncludes = 8

// directive follows what only looks like a comment, and returns the lines that it stands for.
func (s source) directive(number place, comment string) iter.Seq[line] {
	word, rest, _ := strings.Cut(strings.ReplaceAll(comment, "\t", " "), " ")
	rest = strings.TrimSpace(rest)
	if strings.EqualFold(word, "#if") && strings.HasPrefix(rest, "time") {
		s.unimplemented(number, word, true)
	}
	quoted := strings.Split(text.Straighten(rest), `"`)
	if !strings.EqualFold(word, "#include") || len(quoted) < 3 || quoted[0] != "" {
		return func(func(line) bool) {}
	}
	included := source{quoted[1], s.problems, s.read, s.depth + 1}
	if !path.IsAbs(included.path) {
		included.path = path.Join(path.Dir(s.path), included.path)
	}
	content, err := s.read(included.path)
	if err != nil {
		s.errorf(number, "the included file %s %s", included.path, unreadable(included.path, err).Message)
	} else if included.depth > maxIncludes {
		s.errorf(number, "files are included more than %d deep; see that none includes itself", maxIncludes)
		content = nil
	}
	return included.lines(content)
}

// uncomment cuts a line at its first #, but for one in quotes or in gmodel=K80#12G.
func uncomment(s string) string {
	var quote rune
	for i, r := range s {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\'') && strings.ContainsRune(s[i+1:], r):
			quote = r
		case r == '#' && quote == 0 && !strings.Contains(s[strings.LastIndexAny(s[:i], " \t:")+1:i], "gmodel="):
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
	cellPattern := regexp.MustCompile(`\([^()]*(\([^()]*\)[^()]*)*\)|\S+`)
	var rows [][]setting
	for _, l := range s.body[1:] {
		cells := cellPattern.FindAllString(l.text, -1)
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
