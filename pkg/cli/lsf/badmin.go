package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/conf"
)

type badmin struct {
	debugging
	audit auditing
	controlling
	rollOut rollOut
}

func (b *badmin) options() []option.Option {
	return append(slices.Concat(configOptions(&b.controlling), b.debugging.options(), b.rollOut.options()), b.audit.option(), option.Text("C", "comment", &b.comment, "why; bhosts -l shows that of a host, and bhosts -gpu -l that of a GPU"),
		option.Flag("s", new(bool), "with mbdrestart, for LSF's scripts; the masters always restart one by one"), option.Flag("p", new(bool), "likewise"))
}

func (b *badmin) subcommands() subcommands {
	const hosts, queues = "[host ... | all]", "[queue ... | all]"
	return slices.Concat(subcommands{
		{"hclose", hosts, "start no more jobs there", b.flip(conf.HostClosed, true, "Close <%s> ...... done")},
		{"hopen", hosts, "undo hclose", b.flip(conf.HostClosed, false, "Open <%s> ...... done")},
		{"hreboot", "[host ... | all]", "drain and reboot hosts, a few at a time; with none, show how that stands", b.reboot},
		{"qinact", queues, "take jobs and start none", b.flip(conf.QueueInactive, true, "Queue <%s> is inactivated")},
		{"qact", queues, "undo qinact", b.flip(conf.QueueInactive, false, "Queue <%s> is activated")},
		{"qclose", queues, "take no more jobs", b.flip(conf.QueueClosed, true, "Queue <%s> is closed")},
		{"qopen", queues, "undo qclose", b.flip(conf.QueueClosed, false, "Queue <%s> is opened")},
		{"gpu", gpuOperands, "change GPUs; mig and reset wait for their jobs", b.changeGPUs},
		{"mbddebug", "", "make the leader log more, until it restarts", b.tellLeader},
		{"hist", "", "show what administrators and masters have done", b.audit.show("")},
		{"hhist", "[host ...]", "show that of hosts", b.audit.show("Host")},
		{"qhist", "[queue ...]", "show that of queues", b.audit.show("Queue")},
		{"mbdhist", "", "show that of the masters", b.audit.show("mbatchd")},
		{"masters", "", "show how each master stands", showMasters},
		{"revoke", "host ...", "shut a host's keys out", b.revoke},
		{"showstatus", "", "count the hosts, jobs and users, and show each daemon's build", showStatus},
		{"mbdrestart", "", "reconfig, and restart the masters with the installed build", b.restartMasters},
	}, b.controlling.subcommands("h", api.BatchService, "undo hshutdown", "start no more jobs there, until lim restarts"), configSubcommands("mbd|sbd"))
}

func (b *badmin) moreHelp() string { return b.subcommands().help() }

func (b *badmin) run(c *console, words []string) error {
	switch {
	case len(words) == 0:
	case b.comment != "" && !slices.Contains(strings.Fields("hclose hopen hreboot qclose qopen qinact qact gpu revoke hstartup hshutdown hrestart mbdrestart"), words[0]):
		return errors.New("-C goes with closing, opening, hreboot, qinact, qact, revoke and the control of daemons; leave it out")
	case b.audit.period != (api.Period{}) && !strings.HasSuffix(words[0], "hist"):
		return errors.New("-t goes with hist, hhist, qhist and mbdhist; leave it out")
	case b.rollOut != (rollOut{}) && words[0] != "hreboot":
		return errors.New("--max, --watch, --cancel and --resume go with hreboot; leave them out")
	}
	return b.subcommands().run(c, words)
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

func showStatus(c *console, _ []string) error {
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	users, err := call(c, api.Count, api.ByUser)
	if err != nil {
		return err
	}
	jobs := sumOf("", users, func(string) bool { return true }).Jobs
	c.printf("LSF runtime mbatchd information\n")
	for pair := range slices.Chunk([]any{
		"Number of hosts", d.Hosts, "Number of servers", d.Servers, "    Ok", d.ServersUp, "    Unavail", d.Servers - d.ServersUp, "    Slots", d.Slots,
		"Number of jobs", jobs.Total, "    Running", jobs.Running, "    Suspended", jobs.UserSuspended + jobs.SystemSuspended, "    Pending", jobs.Pending + jobs.Held,
		"Number of active users", len(slices.DeleteFunc(users, func(n api.Counted) bool { return n.Jobs.Total == 0 })),
		"Number of user groups", len(d.Config.UserGroups), "Active mbatchd", d.Leader, "Latest mbatchd start", c.style().longTime(d.Since),
	}, 2) {
		c.printf("    %-28s %v\n", fmt.Sprint(pair[0], ":"), pair[1])
	}
	return showBuilds(c)
}
