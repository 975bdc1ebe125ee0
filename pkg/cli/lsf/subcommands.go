package lsf

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/conf"
)

// subcommand is one of badmin's or lsadmin's.
type subcommand struct {
	name, operands, help string
	run                  func(*console, []string) error
}

type subcommands []subcommand

// administrative is a command with subcommands.
type administrative interface{ subcommands() subcommands }

func (all subcommands) names() (names []string) {
	for _, s := range all {
		names = append(names, s.name)
	}
	return names
}

func (all subcommands) help() string {
	help := "Subcommands:\n"
	for _, s := range all {
		help += fmt.Sprintf("  %-32s %s\n", s.name+" "+s.operands, s.help)
	}
	return help
}

func (all subcommands) run(c *console, words []string) error {
	if len(words) == 0 {
		return errors.New("no subcommand is given; the subcommands are " + strings.Join(all.names(), ", "))
	}
	switch i := slices.Index(all.names(), words[0]); {
	case i < 0:
		return fmt.Errorf("%s: Unknown or not implemented; the subcommands are %s", words[0], strings.Join(all.names(), ", "))
	case all[i].operands == "" && len(words) > 1:
		return fmt.Errorf("%q: %s %s takes no argument", words[1], c.command.name, words[0])
	default:
		return all[i].run(c, words[1:])
	}
}

func configOptions(d *controlling) []option.Option {
	return []option.Option{
		option.Flag("v", new(bool), "for LSF's scripts; every problem is always shown"),
		d.forceOption(),
	}
}

// configSubcommands are alike in badmin and lsadmin, since one configuration serves every daemon.
func configSubcommands(daemons string) subcommands {
	return subcommands{
		{"ckconfig", "", "check the configuration files", checkConfig},
		{"reconfig", "", "check the leader's files and put them into force", reconfigure},
		{"showconf", daemons, "show lsf.conf as it is in force", func(c *console, words []string) error {
			if len(words) == 0 || !slices.Contains(strings.Split(daemons, "|"), words[0]) {
				return fmt.Errorf("no daemon is named; write %s showconf %s", c.command.name, daemons)
			}
			d, err := call(c, api.Describe, api.None{})
			if err == nil {
				c.printf("%s configuration at %s\n", strings.ToUpper(words[0]), c.style().longTime(now()))
				writeAssignments(c, d.Settings)
			}
			return err
		}},
	}
}

func checkConfig(c *console, _ []string) error {
	_, problems := conf.Load(os.ReadFile, client.EnvDir())
	return showProblems(c, problems, "")
}

func reconfigure(c *console, _ []string) error {
	problems, err := call(c, api.Reconfigure, api.None{})
	if err == nil {
		err = showProblems(c, problems, " Nothing was changed.")
	}
	if err == nil {
		c.printf("Reconfiguration initiated\n")
	}
	return err
}

func showProblems(c *console, problems conf.Problems, ifFatal string) error {
	c.printf("Checking configuration files ...\n\n")
	for _, p := range problems {
		c.notef("%s", p)
	}
	switch {
	case problems.Fatal():
		return errors.New("There are fatal errors." + ifFatal)
	case len(problems) > 0:
		c.printf("There are warning errors.\nNo fatal errors found.\n")
	default:
		c.printf("No errors found.\n")
	}
	return nil
}
