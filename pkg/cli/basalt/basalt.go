// Package basalt is the command for what LSF has none for.
package basalt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"basalt/pkg/build"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/patchinstall"
	"basalt/pkg/conf"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

// Main runs the command that the program is called as, and returns its exit code.
func Main(args []string) int {
	name, run := filepath.Base(args[0]), patchinstall.Main
	if !slices.ContainsFunc(patchinstall.References(), func(r lsf.Reference) bool { return r.Name == name }) {
		name, run = "basalt", newApp().Run
	}
	if err := run(args); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, name+":", text.Printable(line))
		}
		return 1
	}
	return 0
}

func newApp() *cli.App {
	dir := &cli.StringFlag{Name: "dir", Usage: "the cluster's directory, `D`"}
	app := &cli.App{
		Name: "basalt", Usage: "run, inspect and look after a Basalt cluster", Version: build.Number, DisableSliceFlagSeparator: true,
		Commands: []*cli.Command{
			{
				Name: "up", Usage: "create a cluster in D if there is none, and start the daemons that are not running", Action: up,
				Flags: []cli.Flag{
					dir,
					&cli.IntFlag{Name: "masters", Value: 1, Usage: "1, 3 or 5 masters"},
					&cli.IntFlag{Name: "hosts", Value: 1, Usage: "`N` hosts that run jobs"},
					&cli.IntFlag{Name: "slots", Usage: "`N` job slots on each host", DefaultText: "one for each core"},
					&cli.StringSliceFlag{Name: "gpus", Usage: "simulated GPUs on each host: `MODEL:COUNT[:LAYOUT]`, " +
						"where LAYOUT is mig, whole or such as 3g+2g+1g, or a file that basalt doctor --capture wrote"},
					&cli.StringSliceFlag{Name: "set", Usage: "a line of lsf.conf, `KEY=VALUE`"},
					&cli.StringFlag{Name: "conf", Usage: "take the lsb.* files from `DIR`"},
				},
			},
			{Name: "down", Usage: "stop the daemons and their jobs, and keep the state", Action: down, Flags: []cli.Flag{dir}},
			doctorCommand(),
			probeCommand(),
			replayCommand(),
			{Name: "sim", Usage: "see and change the simulated GPUs", Subcommands: []*cli.Command{
				{
					Name: "show", Usage: "list the compute instances that exist", Action: simShow,
					Flags: []cli.Flag{dir, &cli.BoolFlag{Name: "json", Usage: "write JSON"}},
				},
				{Name: "fault", Usage: "give a GPU a fault", Description: "The faults are " + sim.FaultNames() + ".", ArgsUsage: "HOST GPU FAULT", Action: simFault, Flags: []cli.Flag{dir}},
				{Name: "use", Usage: "inside a job, have the calling shell use the job's devices for as long as it lives", ArgsUsage: "HOST MIB PERCENT", Action: simUse, Flags: []cli.Flag{dir}},
				{Name: "layout", Usage: "reshape a GPU by hand, as with nvidia-smi", ArgsUsage: "HOST GPU LAYOUT", Action: simLayout, Flags: []cli.Flag{dir}},
			}},
		},
		Action: unknownCommand, OnUsageError: usageError,
	}
	app.Commands = slices.Concat(app.Commands, installCommands(), backupCommands(), joinCommands(), packageCommands(), webCommands())
	setHandlers(app.Commands)
	return app
}

func setHandlers(commands []*cli.Command) {
	for _, c := range commands {
		c.OnUsageError, c.HideHelpCommand = usageError, true
		if setHandlers(c.Subcommands); c.Action == nil {
			c.Action = unknownCommand
		}
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w; %s --help lists the options", err, c.Command.HelpName)
}

func unknownCommand(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("no command %q; %s --help lists the commands", c.Args().First(), c.Command.HelpName)
	}
	return cli.ShowSubcommandHelp(c)
}

// top is a cluster's directory.
type top struct{ patch.Top }

func (t top) String() string { return string(t.Top) }

func checkOperands(c *cli.Context) error {
	if want := len(strings.Fields(c.Command.ArgsUsage)); c.NArg() != want {
		return fmt.Errorf("%q: want %s", c.Args().Slice(), strings.TrimSpace(c.Command.HelpName+" [options] "+c.Command.ArgsUsage))
	}
	return nil
}

func topOf(c *cli.Context) (top, error) {
	if err := checkOperands(c); err != nil {
		return top{}, err
	}
	if c.String("dir") == "" {
		return top{}, errors.New("no directory is given; add --dir D")
	}
	dir, err := filepath.Abs(c.String("dir"))
	return top{patch.Top(dir)}, err
}

func (t top) exists() bool {
	_, err := os.Lstat(t.Path("conf", "lsf.conf"))
	return err == nil
}

// cluster is a local cluster that exists.
type cluster struct {
	top
	settings *conf.Settings
	hosts    []string // masters too
}

// open finds the hosts by their keys, so a cluster whose files are being edited can still be stopped.
func (t top) open() (*cluster, error) {
	if !t.exists() {
		return nil, fmt.Errorf("%s holds no cluster; basalt up makes one", t)
	}
	settings, _, err := conf.ReadSettings(os.ReadFile, t.EnvDir())
	if err != nil {
		return nil, err
	}
	if settings.RunDir != t.Path("run") && !sameFile(settings.EnvDir, settings.ConfDir) {
		return nil, fmt.Errorf("the cluster in %s was made in %s; move it back", t, filepath.Dir(settings.ConfDir))
	}
	entries, err := os.ReadDir(settings.LocalDir)
	c := &cluster{top: t, settings: settings}
	for _, entry := range entries {
		if _, err := os.Stat(settings.Dirs(entry.Name()).Keys()); err == nil {
			c.hosts = append(c.hosts, entry.Name())
		}
	}
	slices.SortStableFunc(c.hosts, func(a, b string) int { return len(a) - len(b) }) // host2 before host10
	return c, err
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func openCluster(c *cli.Context) (*cluster, error) {
	t, err := topOf(c)
	if err != nil {
		return nil, err
	}
	return t.open()
}
