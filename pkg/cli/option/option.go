// Package option scans LSF's command lines, which no flag library can: options
// are single-dash words, a value may be glued on, and flags may be bundled. One
// table drives the command line, #BSUB lines and help.
package option

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"basalt/pkg/text"
)

// Option is one row of a command's table.
type Option struct {
	Name  string
	Value string // the value's name in help; empty for a flag
	Help  string
	Set   func(value string) error // nil for an option of LSF's that is not implemented
}

// Flag is an option without a value.
func Flag(name string, to *bool, help string) Option {
	return Option{name, "", help, func(string) error {
		*to = true
		return nil
	}}
}

// Text is an option whose last value counts.
func Text(name, value string, to *string, help string) Option {
	return Option{name, value, help, func(s string) error {
		*to = s
		return nil
	}}
}

// File is the Value of an option that names a file. A word glued to such an
// option is more likely a misspelt option than a file.
const File = "file"

// Absent lists options of LSF's that are refused by name.
func Absent(names string) (options []Option) {
	for name := range strings.FieldsSeq(names) {
		options = append(options, Option{Name: name})
	}
	return options
}

// Table is a command's options.
type Table struct {
	Command string
	Options []Option
	// TakesCommand makes the first word that is no option end the options.
	TakesCommand bool
	// Last is the option that the latest scan ended with, if it had any.
	Last *Option

	count int // of the options in all its scans
}

// maxOptions is far above the cluster's limit, as a later option may replace an earlier one.
const maxOptions = 4096

// Scan sets the options in args, and returns the other words.
func (t *Table) Scan(args []string) (operands []string, err error) {
	t.Last = nil
	for len(args) > 0 {
		word, dashed := Undash(args[0])
		switch {
		case args[0] == "--":
			return append(operands, args[1:]...), nil
		case !dashed && t.TakesCommand:
			return args, nil
		case !dashed:
			operands, args = append(operands, args[0]), args[1:]
			continue
		}
		flags, last, value := t.split(word)
		if t.count += 1 + len(flags); t.count > maxOptions {
			return nil, fmt.Errorf("%s: There are more than %d options, which is the limit; leave some out", text.Shorten(args[0]), maxOptions)
		} else if last == nil {
			return nil, fmt.Errorf("%s: Unknown option; %s -h lists the options", text.Printable(args[0]), t.Command)
		}
		if args = args[1:]; last.Set == nil {
			return nil, fmt.Errorf("-%s: Basalt does not implement this option; leave it out", last.Name)
		}
		if last.Value != "" && value == "" {
			if len(args) == 0 || args[0] == "" || t.isOption(args[0]) {
				return nil, fmt.Errorf("-%s: The option needs a value; write -%[1]s %s", last.Name, last.Value)
			}
			value, args = args[0], args[1:]
		}
		for _, flag := range flags {
			err = errors.Join(err, flag.set(""))
		}
		if err = errors.Join(err, last.set(value)); err != nil {
			return nil, err
		}
		t.Last = last
	}
	return operands, nil
}

// ErrStop from an option's Set ends the scan without being a fault.
var ErrStop = errors.New("stop")

func (o *Option) set(value string) error {
	if err := o.Set(value); err != nil && o.Value != "" {
		return fmt.Errorf("-%s %q: %w", o.Name, value, err)
	} else if err != nil {
		return fmt.Errorf("-%s: %w", o.Name, err)
	}
	return nil
}

// Undash returns an option's word without its dash, even one that a word processor has changed.
func Undash(arg string) (word string, dashed bool) {
	for _, dash := range []string{"-", "–", "—", "−", "‐", "‑"} {
		if word, dashed = strings.CutPrefix(arg, dash); dashed && word != "" {
			return word, true
		}
	}
	return arg, false
}

// isOption catches a value that was left out, as by an unset variable.
func (t *Table) isOption(arg string) bool {
	word, dashed := strings.CutPrefix(arg, "-")
	return dashed && slices.ContainsFunc(t.Options, func(o Option) bool { return o.Name == word })
}

// split reads a word as flags, then one last option, then that option's value.
func (t *Table) split(word string) (flags []*Option, last *Option, value string) {
	for len(flags) < maxOptions {
		var longest *Option
		for i := range t.Options {
			o := &t.Options[i]
			if rest, ok := strings.CutPrefix(word, o.Name); ok && o.admits(rest) && (longest == nil || len(o.Name) > len(longest.Name)) {
				longest = o
			}
		}
		if longest == nil {
			return nil, nil, ""
		}
		if word = word[len(longest.Name):]; word == "" || longest.Value != "" || longest.Set == nil {
			return flags, longest, word
		}
		flags = append(flags, longest)
	}
	return flags, nil, ""
}

// admits reports whether rest may follow the option in the same word.
func (o *Option) admits(rest string) bool {
	switch {
	case rest == "":
		return true
	case o.Set == nil, o.Value == File:
		return strings.ContainsFunc(rest, func(r rune) bool { return !unicode.IsLetter(r) })
	}
	return o.Value != "" || len(o.Name) == 1
}

// Help returns a line for each option.
func (t *Table) Help() string {
	var help strings.Builder
	for _, o := range t.Options {
		if o.Help != "" {
			fmt.Fprintf(&help, "  %-22s %s\n", "-"+o.Name+" "+o.Value, o.Help)
		}
	}
	return help.String()
}
