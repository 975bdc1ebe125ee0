package lsf

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
)

type bqueues struct {
	listing
	long bool
}

func (b *bqueues) options() []option.Option {
	return append([]option.Option{option.Flag("l", &b.long, "the long form")}, b.listing.options()...)
}

func queueFields() table.Registry[api.QueueInfo] {
	type queue = api.QueueInfo
	return table.Registry[queue]{
		table.Of("queue_name qname", 15, func(q queue) string { return q.Conf.Name }),
		table.Of("description desc", 50, func(q queue) string { return q.Conf.Description }),
		table.Of("priority prio", 10, func(q queue) string { return strconv.Itoa(q.Conf.Priority) }),
		table.Of(".prio", 0, func(q queue) string { return fmt.Sprintf("%3d", q.Conf.Priority) }),
		table.Of("status stat", 12, func(q queue) string {
			return either(q.Closed, "Closed:", "Open:") + either(q.Inactive, "Inact", "Active")
		}),
		table.Of("max", 10, always[queue]("")),
		table.Of("jl_u jlu", 10, always[queue]("")),
		table.Of("jl_p jlp", 10, always[queue]("")),
		table.Of("jl_h jlh", 10, always[queue]("")),
		table.Of("njobs", 10, func(q queue) string { return strconv.Itoa(q.Waiting + q.Held + q.Running) }),
		table.Of("pend", 10, func(q queue) string { return strconv.Itoa(q.Waiting + q.Held) }),
		table.Of("run", 10, func(q queue) string { return strconv.Itoa(q.Running) }),
		table.Of("susp", 10, always[queue]("0")),
		table.Of("ssusp", 10, always[queue]("0")),
		table.Of("ususp", 10, always[queue]("0")),
		table.Of("rsv", 10, always[queue]("0")),
		table.Of("nice", 6, always[queue]("0")),
		table.Of(".nice", 0, always[queue]("  0 ")),
		table.Of("pjobs", 10, func(q queue) string { return strconv.Itoa(q.PendingJobs) }),
		table.Of("users", 50, func(q queue) string { return cmp.Or(strings.Join(q.Conf.Users, " "), "all") }),
		table.Of("hosts", 50, func(q queue) string { return cmp.Or(strings.Join(q.Conf.Hosts, " "), "all") }),
	}
}

func (b *bqueues) run(c *console, names []string) error {
	if err := conflict(map[string]bool{"l": b.long, "o": b.format != ""}, "l", "o"); err != nil {
		return err
	}
	queues, err := call(c, api.Queues, names)
	if err != nil {
		return err
	}
	const counters = " status:14 max:-4 jl_u=JL/U:-4 jl_p=JL/P:-4 jl_h=JL/H:-4 njobs:-5 pend:-5 run:-5 "
	fields := queueFields()
	if !b.long {
		return show(c, &b.listing, fields, "queue_name:15| .prio:4"+counters+"susp:-5"+either(b.wide, " rsv:-5 pjobs:-5", ""), " ", "QUEUES", queues)
	}
	layout := fields.Fixed(".prio:4 .nice:4" + counters + "ssusp:-5 ususp:-5 rsv:-4 pjobs:-5")
	layout.HeaderEnd = " "
	for i, q := range queues {
		c.printf("%s\nQUEUE: %s\n  -- %s%s\n\nPARAMETERS/STATISTICS\n", either(i == 0, "", strings.Repeat("-", 79)+"\n"), q.Conf.Name,
			printable(cmp.Or(q.Conf.Description, "No description provided.")), either(q.Default, "  This is the default queue.", ""))
		layout.Write(c.out, []api.QueueInfo{q}, true)
		c.printf("\nSCHEDULING PARAMETERS\n%s\n", indented(noThresholds))
		lists := fields.Fixed("users hosts").Record(q)
		c.printf("USERS: %s  \nHOSTS:  %s \n", printable(lists[0].Value), lists[1].Value)
	}
	return nil
}
