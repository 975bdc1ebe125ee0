// Package compat is what the commands of Slurm and Torque have in common: their syntax, and the
// translation of a job into bsub's options. They reach the cluster only through lsf.Door.
package compat

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
)

// Action is one run of a command: its options fill it in, and then it runs.
type Action interface {
	Options() []Option
	Run(operands []string) error
}

// Command is one name of the program.
type Command struct {
	Name, Operands, Summary string
	Absent                  string // the other system's options that have no equivalent
	TakesCommand            bool   // the first word that is no option ends the options
	UsageCode               int    // its exit code for a bad option; any other failure is 1
	ErrorMark               string // between its name and an error
	New                     func(*Session) Action
}

// Session is a command's surroundings.
type Session struct {
	lsf.Door
	Command
	args    []string
	options []Option
	source  Source
	line    int    // of the script
	written string // the option that is being set
	count   int    // of the options so far
}

// Failure ends a command with a code of its own. With no Cause, all has been said.
type Failure struct {
	Code  int
	Cause error
}

func (f Failure) Error() string { return fmt.Sprint(cmp.Or(f.Cause, errors.New("failed"))) }
func (f Failure) Unwrap() error { return f.Cause }

// Main runs the command that the program is called as, and returns its exit code. Under any other name it lists the links that it needs.
func Main(args []string, commands []Command) int {
	var names []string
	for _, cmd := range commands {
		if names = append(names, cmd.Name); cmd.Name == filepath.Base(args[0]) {
			return cmd.main(args[1:])
		}
	}
	if len(args) > 1 {
		fmt.Fprintln(os.Stderr, "call this program through a link named", strings.Join(names, ", "))
		return 1
	} else if _, err := fmt.Println(strings.Join(names, "\n")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// Start returns a session whose action has its defaults.
func (cmd Command) Start(args []string) (*Session, Action) {
	s := &Session{Door: lsf.Open(cmd.Name), Command: cmd, args: args}
	a := cmd.New(s)
	s.options = append(a.Options(),
		Option{Names: "h help usage", Help: "show this help", Set: func(string) error { return s.stopAfter(s.help()) }},
		Option{Names: "V version", Help: "show the version", Set: func(string) error { return s.stopAfter(lsf.Product() + "\n") }})
	return s, a
}

func (cmd Command) main(args []string) int {
	s, a := cmd.Start(args)
	operands, err := s.readSettings()
	if err == nil {
		err = a.Run(operands)
	}
	if errors.Is(err, option.ErrStop) {
		err = nil
	}
	if err = cmp.Or(err, s.Out().Flush()); err == nil {
		return 0
	}
	failure, own := errors.AsType[Failure](err)
	if !own || failure.Cause != nil {
		s.Complain(err)
	}
	if own {
		return failure.Code
	}
	return 1
}

// Args returns the command line as it was typed.
func (s *Session) Args() []string { return s.args }

// Printf writes to stdout.
func (s *Session) Printf(format string, args ...any) { fmt.Fprintf(s.Out(), format, args...) }

// Complain writes an error to stderr, with the cluster's advice.
func (s *Session) Complain(err error) {
	lines := strings.Split(err.Error(), "\n")
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Advice != "" {
		lines = append(lines, refusal.Advice)
	} else if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone {
		lines = append(lines, "The request may have been carried out; look before you repeat it.")
	}
	for _, line := range lines {
		s.Notef("%s: %s%s", s.Name, s.ErrorMark, line)
	}
}

// Warn writes warnings to stderr.
func (s *Session) Warn(warnings ...string) {
	for _, warning := range warnings {
		s.Notef("%s: warning: %s", s.Name, warning)
	}
}

func (s *Session) stopAfter(answer string) error {
	if s.source == FromScript {
		return errors.New("that is no option of a job; remove it")
	}
	s.Printf("%s", answer)
	return option.ErrStop
}

func (s *Session) help() string {
	help := fmt.Sprintf("%s: %s\nUsage: %[1]s [options] %[3]s\n\n", s.Name, s.Summary, s.Operands)
	for i := range s.options {
		var spellings []string
		for name := range strings.FieldsSeq(s.options[i].Names) {
			if s.find(name) == &s.options[i] {
				spellings = append(spellings, dashed(name))
			}
		}
		if o := s.options[i]; o.Help != "" {
			help += fmt.Sprintf("  %-34s %s\n", strings.Join(spellings, ", ")+" "+o.Value, o.Help)
		}
	}
	var absent []string
	for name := range strings.FieldsSeq(s.Absent) {
		absent = append(absent, dashed(name))
	}
	if len(absent) > 0 {
		help += "\nThese have no equivalent, and are refused: " + strings.Join(absent, " ") + "\n"
	}
	return help
}
