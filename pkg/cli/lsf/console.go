package lsf

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/term"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/text"
)

// failure is the exit code of nearly everything that goes wrong in LSF.
const failure = 255

// exitCode ends a command that has already said what it had to.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// console is a command's surroundings.
type console struct {
	ctx     context.Context
	command command
	args    []string
	in      *os.File
	out     *bufio.Writer
	errs    io.Writer
	cluster *client.Client

	// These are looked up once for all the jobs of a pack.
	origin  *origin
	esub    string // its path
	hasEsub bool
}

func (cmd command) main(ctx context.Context, args []string) int {
	c := &console{ctx: ctx, command: cmd, args: args, in: os.Stdin, out: bufio.NewWriter(os.Stdout), errs: os.Stderr}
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

func (c *console) table(a action) *option.Table {
	t := &option.Table{Command: c.command.name, Options: a.options(), TakesCommand: c.command.name == "bsub" || c.command.name == "blaunch"}
	stopAfter := func(say func() string) func(string) error {
		return func(string) error {
			fmt.Fprintln(c.errs, strings.TrimSpace(say()))
			return option.ErrStop
		}
	}
	help := stopAfter(func() string {
		return fmt.Sprintf("%s: %s\nUsage: %[1]s [options] %[3]s\n\n%s\n%s", t.Command, c.command.summary, c.command.operands, t.Help(), moreHelp(a))
	})
	t.Options = append(t.Options,
		option.Option{Name: "h", Help: "show this help", Set: help}, option.Option{Name: "help", Set: help}, option.Option{Name: "-help", Set: help},
		option.Option{Name: "V", Help: "show the version", Set: stopAfter(product)})
	t.Options = append(t.Options, option.Absent(c.command.absent)...)
	return t
}

func moreHelp(a action) string {
	if a, ok := a.(interface{ moreHelp() string }); ok {
		return a.moreHelp()
	}
	return ""
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (c *console) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// notef writes a line to stderr, after all that has gone to stdout.
func (c *console) notef(format string, args ...any) {
	_ = c.out.Flush() // the last Flush reports a failure
	fmt.Fprintln(c.errs, text.Printable(fmt.Sprintf(format, args...)))
}

func (c *console) warn(warnings ...string) {
	for _, warning := range warnings {
		if warning != "" {
			c.notef("Warning: %s.", strings.TrimSuffix(warning, "."))
		}
	}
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

// setting returns a variable, or else lsf.conf's line of that name.
func (c *console) setting(name string) string {
	if value, set := os.LookupEnv(name); set {
		return value
	}
	if cluster, err := c.connect(); err == nil { // the command's call reports the error
		return cluster.Settings.ForCommands[name]
	}
	return ""
}

func (c *console) enabled(name string, byDefault bool) bool {
	if value := c.setting(name); value != "" {
		return strings.ContainsAny(value[:1], "yY1")
	}
	return byDefault
}

func call[Args, Result any](c *console, method api.Method[Args, Result], args Args) (none Result, err error) {
	cluster, err := c.connect()
	if err != nil {
		return none, err
	}
	return client.Call(c.ctx, cluster, method, args)
}

func (c *console) jobs(query api.JobQuery) (api.JobList, error) {
	cluster, err := c.connect()
	if err != nil {
		return api.JobList{}, err
	}
	list, err := cluster.Jobs(c.ctx, query)
	c.warn(list.Warning)
	return list, err
}

// expectMuch sets up for long output, in ways that would slow a short command.
func (c *console) expectMuch() {
	const size = 64 << 10
	if c.out.Size() < size && c.out.Flush() == nil {
		*c.out = *bufio.NewWriterSize(os.Stdout, size)
		debug.SetGCPercent(400) // so little stays in use that the collector would hardly rest
	}
}

// eachJobs passes on a listing part by part, and sends out what take has written before it waits for the next.
func (c *console) eachJobs(query api.JobQuery, take func(api.JobList) error) error {
	cluster, err := c.connect()
	if err != nil {
		return err
	}
	return cluster.EachJobs(c.ctx, query, func(part api.JobList) error {
		if part.Full() {
			c.expectMuch()
		}
		err := take(part)
		c.warn(part.Warning)
		return cmp.Or(err, c.out.Flush())
	})
}

func isOutage(err error) bool {
	_, outage := errors.AsType[*client.OutageError](err)
	return outage
}

func noOperands(c *console, operands []string) error {
	for _, word := range operands {
		if word != "" { // a known exporter passes one empty argument
			return fmt.Errorf("%q: %s takes no argument", word, c.command.name)
		}
	}
	return nil
}
