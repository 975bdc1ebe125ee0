package lsf

import (
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
)

type lsadmin struct {
	debugging
	daemons controlling
}

func (l *lsadmin) options() []option.Option {
	return append(configOptions(&l.daemons), l.debugging.options()...)
}

func (l *lsadmin) subcommands() subcommands {
	return slices.Concat(configSubcommands("lim"), subcommands{{"limdebug", "[host ...]", "make lim log more, until it restarts", l.tellLims}},
		l.daemons.subcommands("lim", api.LimService, "start lim, and on a master mbatchd; other hosts are reached by LSF_RSH or ssh", "stop those; jobs go on"),
		l.daemons.subcommands("res", api.TaskService, "undo resshutdown", "let blaunch start no more tasks there"))
}

func (l *lsadmin) moreHelp() string                     { return l.subcommands().help() }
func (l *lsadmin) run(c *console, words []string) error { return l.subcommands().run(c, words) }
