package compat

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/option"
	"basalt/pkg/text"
)

// Marking is how a system marks the options in a script.
type Marking struct {
	Prefix string
	Loose  bool // a directive may be indented, and go on after a backslash
}

// Directives finds those before a script's first command. Warnings name the lines that look like directives and are not.
func (m Marking) Directives(script string) (directives []option.Directive, warnings []string, err error) {
	lines, begun := strings.Split(script, "\n"), false
	ignore := func(number int, why string) {
		if len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Sprintf("line %d of the script is a comment; %s to make it count", number, why))
		}
	}
	for i := 0; i < len(lines); i++ {
		number, line := i+1, strings.TrimRight(text.Straighten(lines[i]), " \t\r")
		bare := strings.TrimLeft(line, " \t")
		marker := bare[:min(len(bare), len(m.Prefix))]
		rest := strings.TrimSpace(bare[len(marker):])
		_, hasOption := option.Undash(rest)
		switch {
		case !strings.EqualFold(marker, m.Prefix):
			if begun = begun || bare != "" && bare[0] != '#'; begun && strings.Contains(bare, "<<") {
				return directives, warnings, nil // it may write another script
			}
		case !hasOption && (begun || marker != m.Prefix || bare != line && !m.Loose):
		case begun:
			ignore(number, "put it before the first command")
		case marker != m.Prefix:
			ignore(number, "write "+m.Prefix)
		case bare != line && !m.Loose:
			ignore(number, "remove the blanks before it")
		default:
			var joined strings.Builder
			for ; m.Loose && strings.HasSuffix(rest, `\`) && i+1 < len(lines); i++ {
				joined.WriteString(rest[:len(rest)-1])
				rest = strings.TrimRight(text.Straighten(lines[i+1]), " \t\r")
			}
			words, err := text.Words(joined.String() + rest)
			if err != nil {
				return nil, nil, fmt.Errorf("line %d of the script: %w", number, err)
			}
			directives = append(directives, option.Directive{Line: number, Words: words})
		}
	}
	return directives, warnings, nil
}

const maxWarnings = 10

// ReadScript reads a file, or with no name stdin.
func ReadScript(name string) (string, error) {
	var source io.Reader = os.Stdin
	if name != "" {
		file, err := os.Open(name)
		if cause, failed := errors.AsType[*fs.PathError](err); failed {
			return "", fmt.Errorf("Unable to open file %s: %w", name, cause.Err) //nolint:staticcheck // Slurm's sentence
		}
		defer file.Close()
		source = file
	}
	script, err := lsf.ReadScript(source)
	switch {
	case err != nil:
		return "", err
	case strings.TrimSpace(script) == "":
		return "", errors.New("the script is empty; name a file, or give one on stdin")
	case strings.Contains(script[:min(len(script), 512)], "\x00"):
		return "", errors.New("the script is a program, and no text; write a script that runs it")
	}
	return script, nil
}

// Obey sets a script's options, and then once more those that override them. The caller first gives the action its defaults back.
func (s *Session) Obey(script string, m Marking) (warnings []string, err error) {
	directives, warnings, err := m.Directives(script)
	if err != nil {
		return nil, Failure{s.UsageCode, err}
	}
	s.source = FromScript
	for _, d := range directives {
		s.line = d.Line
		rest, err := s.scan(d.Words)
		if err != nil {
			return nil, err
		} else if len(rest) > 0 {
			s.written = fmt.Sprintf("%q", text.Shorten(rest[0]))
			return nil, s.misuse(errors.New("it belongs to no option; put quotes round a value of several words, or # before a comment"))
		}
	}
	_, err = s.readSettings()
	return warnings, err
}
