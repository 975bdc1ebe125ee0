// Package patchinstall is LSF's patchinstall and pversions, which are links to basalt.
package patchinstall

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/build"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/option"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

type command struct {
	lsf.Reference
	run func(operands []string) error
}

func commands() []command {
	all := []command{new(installer).command(), new(versions).command()}
	for i := range all {
		c := &all[i]
		stopAfter := func(say func() string) func(string) error {
			return func(string) error {
				fmt.Println(say())
				return option.ErrStop
			}
		}
		help := stopAfter(func() string {
			return fmt.Sprintf("%s: %s\nUsage: %[1]s [options] %[3]s\n\n%s\n%s", c.Name, c.Summary, c.Operands, c.table().Help(), strings.Join(c.Notes, "\n"))
		})
		c.Options = append(c.Options, option.Option{Name: "h", Help: "show this help", Set: help}, option.Option{Name: "-help", Help: "the same", Set: help},
			option.Option{Name: "V", Help: "show the version", Set: stopAfter(func() string { return "Basalt, build " + build.Number })})
	}
	return all
}

func (c *command) table() *option.Table { return &option.Table{Command: c.Name, Options: c.Options} }

// References describes the commands.
func References() (all []lsf.Reference) {
	for _, c := range commands() {
		all = append(all, c.Reference)
	}
	return all
}

// Main runs the one of References that the program is called as.
func Main(args []string) error {
	all := commands()
	c := all[slices.IndexFunc(all, func(c command) bool { return c.Name == filepath.Base(args[0]) })]
	operands, err := c.table().Scan(args[1:])
	if errors.Is(err, option.ErrStop) {
		return nil
	} else if err != nil {
		return err
	}
	return c.run(operands)
}

// confirm asks only on a terminal.
func confirm(question string) error {
	if !lsf.Agrees(os.Stdin, func(prompt string) { fmt.Fprint(os.Stderr, prompt) }, question) {
		return errors.New("nothing was changed")
	}
	return nil
}

func checkPackage(path string) (*patch.Package, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is no plain file; name the package's .tar.gz", path)
	}
	p, err := patch.Check(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func describe(p *patch.Package) string {
	signed := "not signed"
	if p.Signed() {
		signed = "signed"
	}
	return text.Printable(fmt.Sprintf("build %s of %s for %s, %s; it reads state in formats %d to %d", p.Build, p.Built.Format(dateFormat), p.Platform, signed, p.Formats.Oldest, p.Formats.Newest))
}
