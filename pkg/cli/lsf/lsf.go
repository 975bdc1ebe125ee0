// Package lsf is LSF's commands, a file for each. They reach the cluster only through package client.
package lsf

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/text"
)

// action is one run of a command: options fills it in, and then it runs.
type action interface {
	options() []option.Option
	run(c *console, operands []string) error
}

type command struct {
	name, operands, summary string
	absent                  string // LSF's options that are refused by name
	create                  func() action
}

func commands() []command {
	return []command{
		{"badmin", "subcommand [name ...]", "administer the cluster", "i", func() action { return &badmin{} }},
		{"bhosts", "[host ...]", "show the hosts' job slots and GPUs", "R X a aff alloc attr e loc rc rconly s x", func() action { return &bhosts{} }},
		{"bjobs", "[job_ID ...]", "show jobs", bjobsAbsent, func() action { return &bjobs{} }},
		{"bkill", "[job_ID ... | 0]", "kill jobs", "C app b d g l r s sla stat", func() action { return &controller{verb: killing} }},
		{"bqueues", "[queue ...]", "show the queues", "alloc m r u", func() action { return &bqueues{} }},
		{"bresume", "[job_ID ... | 0]", "release jobs that were submitted with -H", "C app g sla", func() action { return &controller{verb: resuming} }},
		{"bsub", "[command [argument ...]]", "submit a job; with no command, a script is read from stdin", bsubAbsent, func() action { return &bsub{} }},
		{"lshosts", "[host ...]", "show what the hosts have", "R T a cname l s", func() action { return &lshosts{} }},
		{"lsid", "", "name the cluster and its leader", "", func() action { return lsid{} }},
		{"lsload", "[host ...]", "show the hosts' load", "E I N R a cname n s", func() action { return &lsload{} }},
	}
}

// Names returns the commands, each of which is a link to one program.
func Names() (names []string) {
	for _, c := range commands() {
		names = append(names, c.name)
	}
	return names
}

// failure is the exit code of nearly everything that goes wrong in LSF.
const failure = 255

// exitCode ends a command that has already said what it had to.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Main runs the command that the program is called as, and returns its exit code.
func Main(args []string) (code int) {
	// Without these settings the library would take -h and help for itself.
	cli.HelpFlag = nil
	app := &cli.App{HideHelp: true, HideHelpCommand: true, HideVersion: true, Action: func(*cli.Context) error {
		return errors.New("call this program through a link named " + strings.Join(Names(), ", "))
	}}
	name := filepath.Base(args[0])
	for _, cmd := range commands() {
		if cmd.name == name {
			app.Commands = []*cli.Command{{Name: name, SkipFlagParsing: true, HideHelp: true, Action: func(c *cli.Context) error {
				code = cmd.main(c.Context, args[1:])
				return nil
			}}}
		}
	}
	if err := app.Run([]string{"lsfcmd", name}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return failure
	}
	return code
}

func (cmd command) main(ctx context.Context, args []string) int {
	c := &console{ctx: ctx, command: cmd, args: args, in: os.Stdin, out: bufio.NewWriterSize(os.Stdout, 32<<10), errs: os.Stderr}
	a := cmd.create()
	operands, err := c.table(a).Scan(args)
	if err == nil {
		err = a.run(c, operands)
	}
	if errors.Is(err, option.ErrStop) {
		return 0
	}
	if flushErr := c.out.Flush(); err == nil {
		err = flushErr
	}
	if code, said := errors.AsType[exitCode](err); said || err == nil {
		return int(code)
	}
	c.report(a, err)
	return failure
}

// console is a command's surroundings.
type console struct {
	ctx     context.Context
	command command
	args    []string
	in      *os.File
	out     *bufio.Writer
	errs    io.Writer
	cluster *client.Client
}

// Build names this build. The Makefile sets it.
var Build = "dev"

// product gives LSF's version first, since tools take the first dotted number for it.
func product() string { return "Basalt, a scheduler for LSF 10.1.0.15 workloads, build " + Build }

func (c *console) table(a action) *option.Table {
	t := &option.Table{Command: c.command.name, Options: a.options()}
	_, t.TakesCommand = a.(*bsub)
	stopAfter := func(say func() string) func(string) error {
		return func(string) error {
			fmt.Fprintln(c.errs, strings.TrimSuffix(say(), "\n"))
			return option.ErrStop
		}
	}
	help := stopAfter(func() string {
		more := ""
		if a, ok := a.(interface{ moreHelp() string }); ok {
			more = "\n" + a.moreHelp()
		}
		return fmt.Sprintf("%s: %s\nUsage: %[1]s [options] %[3]s\n\n%s%s", t.Command, c.command.summary, c.command.operands, t.Help(), more)
	})
	t.Options = append(t.Options,
		option.Option{Name: "h", Help: "show this help", Set: help}, option.Option{Name: "help", Set: help}, option.Option{Name: "-help", Set: help},
		option.Option{Name: "V", Help: "show the version", Set: stopAfter(product)})
	t.Options = append(t.Options, option.Absent(c.command.absent)...)
	return t
}

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

func (c *console) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// notef writes a line to stderr, after all that has gone to stdout.
func (c *console) notef(format string, args ...any) {
	_ = c.out.Flush() // the last Flush reports a failure
	fmt.Fprintln(c.errs, text.Printable(fmt.Sprintf(format, args...)))
}

func (c *console) report(a action, err error) {
	ending := ""
	if a, ok := a.(interface{ ending(error) string }); ok {
		ending = a.ending(err)
	}
	c.notef("%s%s", strings.ReplaceAll(err.Error(), "\n", "; "), ending)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Advice != "" {
		c.notef("%s", refusal.Advice)
	}
}

func (c *console) connect() (*client.Client, error) {
	if c.cluster == nil {
		cluster, err := client.New()
		if err != nil {
			return nil, err
		}
		cluster.OnWait = func() { c.notef("LSF is down. Please wait ...") }
		c.cluster = cluster
	}
	return c.cluster, nil
}

func call[Args, Result any](c *console, method api.Method[Args, Result], args Args) (none Result, err error) {
	cluster, err := c.connect()
	if err != nil {
		return none, err
	}
	return client.Call(c.ctx, cluster, method, args)
}
