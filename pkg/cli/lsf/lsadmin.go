package lsf

import "basalt/pkg/cli/option"

type lsadmin struct{ debugging }

func (l *lsadmin) options() []option.Option { return append(configOptions(), l.debugging.options()...) }

func (l *lsadmin) subcommands() subcommands {
	return append(configSubcommands("lim"), subcommand{"limdebug", "[host ...]", "make lim log more, until it restarts", l.tellLims})
}

func (l *lsadmin) moreHelp() string                     { return l.subcommands().help() }
func (l *lsadmin) run(c *console, words []string) error { return l.subcommands().run(c, words) }
