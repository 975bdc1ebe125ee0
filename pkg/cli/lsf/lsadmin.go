package lsf

import "basalt/pkg/cli/option"

type lsadmin struct{}

func (*lsadmin) options() []option.Option               { return configOptions() }
func (*lsadmin) subcommands() subcommands               { return configSubcommands("lim") }
func (l *lsadmin) moreHelp() string                     { return l.subcommands().help() }
func (l *lsadmin) run(c *console, words []string) error { return l.subcommands().run(c, words) }
