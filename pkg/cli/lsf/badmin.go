package lsf

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/conf"
)

type badmin struct {
	comment string
}

func (b *badmin) options() []option.Option {
	return []option.Option{
		option.Text("C", "comment", &b.comment, "with hclose, why; bhosts -l shows it"),
		option.Flag("v", new(bool), "for LSF's scripts; every problem is always shown"),
		option.Flag("f", new(bool), "for LSF's scripts; no question is ever asked"),
	}
}

type subcommand struct {
	name, operands, help string
	run                  func(*console, []string) error
}

func (b *badmin) subcommands() []subcommand {
	const hosts, queues = "[host ... | all]", "[queue ... | all]"
	return []subcommand{
		{"hclose", hosts, "start no more jobs there", b.flip(conf.HostClosed, true, "Close <%s> ...... done")},
		{"hopen", hosts, "undo hclose", b.flip(conf.HostClosed, false, "Open <%s> ...... done")},
		{"qinact", queues, "take jobs and start none", b.flip(conf.QueueInactive, true, "Queue <%s> is inactivated")},
		{"qact", queues, "undo qinact", b.flip(conf.QueueInactive, false, "Queue <%s> is activated")},
		{"qclose", queues, "take no more jobs", b.flip(conf.QueueClosed, true, "Queue <%s> is closed")},
		{"qopen", queues, "undo qclose", b.flip(conf.QueueClosed, false, "Queue <%s> is opened")},
		{"ckconfig", "", "check the configuration files", checkConfig},
		{"reconfig", "", "check the leader's files and put them into force", reconfigure},
	}
}

func (b *badmin) moreHelp() string {
	help := "Subcommands:\n"
	for _, s := range b.subcommands() {
		help += fmt.Sprintf("  %-32s %s\n", s.name+" "+s.operands, s.help)
	}
	return help
}

func (b *badmin) run(c *console, words []string) error {
	var names []string
	for _, s := range b.subcommands() {
		switch names = append(names, s.name); {
		case len(words) == 0 || words[0] != s.name:
		case s.operands == "" && len(words) > 1:
			return fmt.Errorf("%q: badmin %s takes no argument", words[1], s.name)
		case b.comment != "" && s.name != "hclose" && s.name != "hopen":
			return errors.New("-C goes with hclose and hopen; leave it out")
		default:
			return s.run(c, words[1:])
		}
	}
	if len(words) == 0 {
		return errors.New("no subcommand is given; the subcommands are " + strings.Join(names, ", "))
	}
	return fmt.Errorf("%s: Unknown or not implemented; the subcommands are %s", words[0], strings.Join(names, ", "))
}

func (b *badmin) flip(which conf.Switch, on bool, done string) func(*console, []string) error {
	return func(c *console, names []string) error {
		flipped, err := call(c, api.Flip, api.Switch{Switch: which, On: on, Names: names, Comment: b.comment})
		for _, name := range flipped {
			c.printf(done+"\n", name)
		}
		return err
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
