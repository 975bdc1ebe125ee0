package compat

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/cli/option"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
)

// Option is one row of a command's table. Its syntax is that of getopt_long.
type Option struct {
	Names    string // with blanks between: a letter has one dash, and a word two
	Value    string // its name in help: empty for a flag, and in brackets if it may be left out
	Help     string
	Set      func(value string) error
	Variable string // of the environment, which sets it too
}

// From returns the option, with a variable that sets it.
func (o Option) From(variable string) Option {
	o.Variable = variable
	return o
}

// Flag is an option without a value.
func Flag(names string, to *bool, help string) Option {
	return Option{Names: names, Help: help, Set: option.Flag("", to, "").Set}
}

// Text is an option whose last value counts.
func Text(names, value string, to *string, help string) Option {
	return Option{Names: names, Value: value, Help: help, Set: option.Text("", "", to, "").Set}
}

// ErrEmpty refuses a value that would mean every job or none, as when a shell's variable is not set.
var ErrEmpty = errors.New("the value is empty; give one, or leave the option out")

// List is an option whose value has items with commas between them.
func List(names, value string, to *[]string, help string) Option {
	return Option{Names: names, Value: value, Help: help, Set: func(value string) error {
		if *to = text.SplitList(value); len(*to) == 0 {
			return ErrEmpty
		}
		return nil
	}}
}

// Always is an option that asks for what Basalt does anyway, if it has one of those values or is a flag.
func Always(names string, values ...string) Option {
	return Option{Names: names, Value: strings.Join(values, "|"), Help: "always so", Set: func(value string) error {
		if len(values) > 0 && !slices.Contains(values, strings.ToLower(value)) {
			return fmt.Errorf("Basalt has an equivalent only of %s; leave the option out", strings.Join(values, " and ")) //nolint:staticcheck // a name
		}
		return nil
	}}
}

// ParseCount reads a number of nodes, tasks, CPUs or GPUs.
func ParseCount(value string, least int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil || n < least || n > resreq.MaxTasks {
		return 0, fmt.Errorf("want a whole number from %d to %d", least, resreq.MaxTasks)
	}
	return n, nil
}

// Source is where an option was written. Each overrides those before it.
type Source int

// The sources.
const (
	FromScript Source = iota + 1
	FromEnvironment
	FromCommandLine
)

// Source returns that of the option that is being set.
func (s *Session) Source() Source { return s.source }

// Place returns the option that is being set, as and where it was written.
func (s *Session) Place() string {
	if s.source == FromScript {
		return fmt.Sprintf("line %d of the script: %s", s.line, s.written)
	}
	return s.written
}

// readSettings sets the options of the environment and then of the command line, and returns the other words.
func (s *Session) readSettings() (operands []string, err error) {
	s.source = FromEnvironment
	for i, o := range s.options {
		if value := os.Getenv(o.Variable); value != "" {
			if err := s.set(&s.options[i], o.Variable, value); err != nil {
				return nil, err
			}
		}
	}
	s.source = FromCommandLine
	return s.scan(s.args)
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// undash counts a word's dashes. A word processor makes one long dash of two short ones.
func undash(arg string) (word string, dashes int) {
	word, found := option.Undash(arg)
	if !found {
		return arg, 0
	} else if word, found = option.Undash(word); found {
		return word, 2
	}
	if name, _, _ := strings.Cut(word, "="); arg[0] != '-' && len(name) > 2 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-") == "" {
		return word, 2
	}
	return word, 1
}

// maxOptions is far above the cluster's limit, as a later option may replace an earlier one.
const maxOptions = 4096

func (s *Session) scan(args []string) (operands []string, err error) {
	for len(args) > 0 && err == nil {
		switch word, dashes := undash(args[0]); {
		case args[0] == "--":
			return append(operands, args[1:]...), nil
		case dashes == 0 && s.TakesCommand:
			return args, nil
		case dashes == 0:
			operands, args = append(operands, args[0]), args[1:]
		case dashes == 2:
			args, err = s.scanWord(word, args[1:])
		default:
			args, err = s.scanLetters(word, args[1:])
		}
	}
	return operands, err
}

func (s *Session) scanWord(word string, rest []string) ([]string, error) {
	name, value, glued := strings.Cut(word, "=")
	s.written = "--" + text.Shorten(name)
	name, err := s.complete(name)
	o := s.find(name)
	switch {
	case err != nil:
		return nil, s.misuse(err)
	case o == nil || len(name) == 1:
		return nil, s.refuse(name)
	case glued && o.Value == "":
		return nil, s.misuse(errors.New("the option takes no value; leave that out"))
	case glued:
		return rest, s.set(o, "--"+name, value)
	}
	return s.setFrom(o, "--"+name, rest)
}

func (s *Session) scanLetters(word string, rest []string) ([]string, error) {
	for i, letter := range word {
		s.written = "-" + string(letter)
		o := s.find(string(letter))
		if o == nil {
			return nil, s.refuse(string(letter))
		} else if o.Value == "" || i == len(word)-1 {
			if rest, err := s.setFrom(o, s.written, rest); err != nil || o.Value != "" {
				return rest, err
			}
			continue
		}
		return rest, s.set(o, s.written, word[i+1:])
	}
	return rest, nil
}

// setFrom takes the next word for a value, if the option needs one.
func (s *Session) setFrom(o *Option, name string, rest []string) ([]string, error) {
	switch {
	case o.Value == "" || o.Value[0] == '[':
		return rest, s.set(o, name, "")
	case len(rest) == 0:
		return nil, s.misuse(fmt.Errorf("the option needs a value; write %s %s", name, o.Value))
	}
	return rest[1:], s.set(o, name, rest[0])
}

func (s *Session) set(o *Option, name, value string) error {
	if s.written = name; value != "" {
		s.written += " " + strconv.Quote(text.Shorten(value))
	}
	if s.count++; s.count > maxOptions {
		return s.misuse(fmt.Errorf("there are more than %d options, which is the limit; leave some out", maxOptions))
	} else if err := o.Set(value); err != nil {
		return s.misuse(err)
	}
	return nil
}

func (s *Session) find(name string) *Option {
	for i, o := range s.options {
		for own := range strings.FieldsSeq(o.Names) {
			if own == name {
				return &s.options[i]
			}
		}
	}
	return nil
}

// complete returns the one name that begins so.
func (s *Session) complete(start string) (string, error) {
	if s.find(start) != nil {
		return start, nil
	}
	names := strings.Fields(s.Absent)
	for _, o := range s.options {
		names = append(names, strings.Fields(o.Names)...)
	}
	switch names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, start) }); {
	case len(names) == 1:
		return names[0], nil
	case len(names) == 0 || len(start) < 2 || slices.Contains(names, start):
		return start, nil
	}
	return "", fmt.Errorf("that could be --%s; write more of it", strings.Join(names, " or --"))
}

func (s *Session) refuse(name string) error {
	if slices.Contains(strings.Fields(s.Absent), name) {
		return s.misuse(errors.New("Basalt has no equivalent of this option; leave it out")) //nolint:staticcheck // a name
	}
	return s.misuse(fmt.Errorf("unrecognized option; %s --help lists the options", s.Name))
}

// misuse keeps an exit code that the error has already.
func (s *Session) misuse(err error) error {
	code := s.UsageCode
	if failure, ok := errors.AsType[Failure](err); ok {
		code = failure.Code
	}
	return Failure{code, fmt.Errorf("%s: %w", s.Place(), err)}
}
