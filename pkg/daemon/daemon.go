// Package daemon is what mbatchd and lim have in common: finding their
// settings, being the only one of their kind on a host, and their link.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"basalt/pkg/build"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/launch"
)

// The daemons.
const (
	Master = "mbatchd"
	Lim    = "lim"
)

// DiscoverFlag asks lim for the one task that changes nothing, and so may run beside the daemon.
const DiscoverFlag = "discover"

// Main runs a daemon in the foreground until SIGTERM or SIGINT, and exits. Any of its own flags asks for a task instead.
func Main(name, usage string, flags []cli.Flag, run func(*cli.Context, *conf.Settings) error) {
	slog.SetDefault(slog.New(slog.NewTextHandler(NewLogWriter(os.Stderr), nil)))
	syscall.Umask(0o022)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	restarts := make(chan os.Signal, 1)
	signal.Notify(restarts, RestartSignal)
	app := &cli.App{
		Name: name, Usage: usage, HideHelpCommand: true,
		Flags: append(flags, &cli.StringFlag{Name: "host", Usage: "act as the host `NAME`, not as this machine"},
			&cli.BoolFlag{Name: "start", Usage: "start this host's daemons in the background, and exit"},
			&cli.BoolFlag{Name: "V", Usage: "show the build"}, &cli.BoolFlag{Name: guardianFlag, Hidden: true}),
		Action: func(c *cli.Context) error {
			if c.Bool("V") {
				fmt.Fprintf(os.Stderr, "Basalt's %s, build %s\n", name, build.Number)
				return nil
			}
			settings, err := readSettings(c.String("host"))
			switch {
			case err != nil:
				return err
			case c.Bool("start"):
				return startHost(c.Context, settings)
			case c.Bool(DiscoverFlag):
				return run(c, settings)
			case c.Bool(guardianFlag) && !guard(c.Context, settings, name, restarts):
				return nil
			case slices.ContainsFunc(flags, func(f cli.Flag) bool { return c.IsSet(f.Names()[0]) }):
				restarts = nil
			}
			return serve(c.Context, settings, name, restarts, func(ctx context.Context) error {
				c.Context = ctx
				return run(c, settings)
			})
		},
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := app.RunContext(ctx, os.Args)
	if stop(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

var errRestart = errors.New("a restart was asked for")

// serve runs as the only daemon of its kind on the host.
func serve(ctx context.Context, settings *conf.Settings, name string, restarts <-chan os.Signal, run func(context.Context) error) error {
	held, err := claim(settings.Dirs(settings.Host), name)
	if err != nil {
		return err
	}
	defer held.Close()
	profileOnSignal(filepath.Join(settings.Dirs(settings.Host).Local, name))
	serving, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() {
		<-restarts
		AwaitLull()
		end(errRestart)
	}()
	if err = run(serving); ctx.Err() != nil || !errors.Is(context.Cause(serving), errRestart) {
		return err
	}
	slog.Info("restarting", "build", build.Number, "error", err)
	return becomeGuardian(settings.Host)
}

func startHost(ctx context.Context, settings *conf.Settings) error {
	err := launch.SealDescriptors()
	if err == nil && slices.Contains(settings.Policy.Masters, settings.Host) {
		err = Start(ctx, settings, Master)
	}
	return errors.Join(err, Start(ctx, settings, Lim))
}

func readSettings(host string) (*conf.Settings, error) {
	settings, problems, err := client.ReadSettings(client.EnvDir())
	if err != nil {
		return nil, err
	}
	if err := Report(problems); err != nil {
		return nil, err
	}
	if host != "" {
		if err := settings.Set("BASALT_HOST", host); err != nil {
			return nil, fmt.Errorf("--host %q: %w", host, err)
		}
	}
	return settings, nil
}

// Report logs a configuration's problems, and fails if one is fatal.
func Report(problems conf.Problems) error {
	for _, p := range problems {
		slog.Warn(p.String())
	}
	if problems.Fatal() {
		return errors.New("the configuration has errors; mend those above")
	}
	return nil
}
