package lsf

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/host"
)

// rollOut is the options of badmin hreboot.
type rollOut struct {
	max                   int
	watch, cancel, resume bool
}

func (r *rollOut) options() []option.Option {
	return []option.Option{
		{Name: "-max", Value: "N", Help: "with hreboot, have up to N hosts out at once, and not 1", Set: func(value string) (err error) {
			if r.max, err = strconv.Atoi(value); err != nil || r.max < 1 {
				return errors.New("want a number of hosts, from 1")
			}
			return nil
		}},
		option.Flag("-watch", &r.watch, "with hreboot, follow the roll-out to its end, and fail if a host does"),
		option.Flag("-cancel", &r.cancel, "with hreboot, spare the hosts whose reboot has not begun"),
		option.Flag("-resume", &r.resume, "with hreboot, go on after a host has failed"),
	}
}

func (b *badmin) reboot(c *console, names []string) error {
	r := b.rollOut
	if err := conflict(map[string]bool{"-cancel": r.cancel, "-resume": r.resume}, "-cancel", "-resume"); err != nil {
		return err
	}
	verb := either(r.cancel, api.CancelReboot, either(r.resume, api.ResumeReboot, api.BeginReboot))
	switch {
	case len(names) > 0 || verb != api.BeginReboot:
		reached, err := call(c, api.Reboot, api.RebootRequest{Verb: verb, Names: names, Reason: b.comment, Max: r.max})
		for _, name := range reached {
			c.printf("Reboot <%s> ...... %s\n", name, verb)
		}
		if err != nil || !r.watch {
			return err
		}
	case r.max > 0 || b.comment != "":
		return errors.New("no host is named; write badmin hreboot HOST, or all")
	case !r.watch:
		return showReboots(c)
	}
	return watchReboots(c)
}

func rebootDetail(r api.RebootInfo) string {
	return printable(cmp.Or(r.Reboot.Trouble, either(r.Awaited != "", "waits for "+r.Awaited, "")))
}

func showReboots(c *console) error {
	all, err := call(c, api.Reboots, api.None{})
	if err != nil {
		return err
	} else if len(all) == 0 {
		c.printf("No reboot is under way\n")
		return nil
	}
	const row = "%-18s %-10s %-19s  %-20s %s\n"
	c.printf(row, "HOST_NAME", "STAGE", "SINCE", "REASON", "DETAIL")
	for _, r := range all {
		c.printf(row, r.Host, r.Reboot.Stage, r.Since.Local().Format(time.DateTime), cmp.Or(printable(r.Reboot.Reason), "-"), cmp.Or(rebootDetail(r), "-"))
	}
	return nil
}

// watchReboots writes each change. Interrupting it leaves the roll-out alone.
func watchReboots(c *console) error {
	const period = 500 * time.Millisecond
	for before := map[string]string{}; ; time.Sleep(period) {
		all, err := call(c, api.Reboots, api.None{})
		if isOutage(err) { // a master, or this host's lim, is rebooting
			continue
		} else if err != nil {
			return err
		}
		say := func(name, state string) { c.printf("%s <%s> %s\n", time.Now().Format(time.TimeOnly), name, state) }
		now, stages := map[string]string{}, map[host.RebootStage]int{}
		for _, r := range all {
			now[r.Host] = strings.TrimSuffix(string(r.Reboot.Stage)+": "+rebootDetail(r), ": ")
			if stages[r.Reboot.Stage]++; now[r.Host] != before[r.Host] && r.Reboot.Stage != host.Queued {
				say(r.Host, now[r.Host])
			}
		}
		for _, name := range slices.Sorted(maps.Keys(before)) {
			if now[name] == "" {
				say(name, either(strings.HasPrefix(before[name], string(host.Rebooting)), "is back", "has left the roll-out"))
			}
		}
		switch before, err = now, c.out.Flush(); {
		case err != nil, len(all) == 0:
			return err
		case stages[host.Failed]+stages[host.Halted] == len(all):
			return errors.New("the roll-out has ended with " + strconv.Itoa(stages[host.Failed]) + " host(s) failed and " + strconv.Itoa(stages[host.Halted]) +
				" halted; badmin hopen opens a host that has failed, and badmin hreboot --resume goes on")
		}
	}
}
