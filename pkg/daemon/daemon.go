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
	"syscall"

	"github.com/urfave/cli/v2"

	"basalt/pkg/client"
	"basalt/pkg/conf"
)

// The daemons.
const (
	Master = "mbatchd"
	Lim    = "lim"
)

// Main runs a daemon in the foreground until SIGTERM or SIGINT, and exits.
func Main(name, usage string, flags []cli.Flag, run func(*cli.Context, *conf.Settings) error) {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	syscall.Umask(0o022)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	app := &cli.App{
		Name: name, Usage: usage, HideHelpCommand: true,
		Flags: append(flags, &cli.StringFlag{Name: "host", Usage: "act as the host `NAME`, not as this machine"}),
		Action: func(c *cli.Context) error {
			settings, err := readSettings(c.String("host"))
			if err != nil {
				return err
			}
			held, err := claim(settings.Dirs(settings.Host), name)
			if err != nil {
				return err
			}
			defer held.Close()
			profileOnSignal(filepath.Join(settings.Dirs(settings.Host).Local, name))
			return run(c, settings)
		},
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := app.RunContext(ctx, os.Args)
	if stop(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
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
