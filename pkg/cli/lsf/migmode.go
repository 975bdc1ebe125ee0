package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/host"
)

// switchMIG waits for the result. The change goes ahead even if the command is interrupted.
func switchMIG(c *console, words []string) error {
	if len(words) != 3 || words[0] != "mig" || words[1] != "on" && words[1] != "off" {
		return fmt.Errorf("%q: want badmin gpu mig on|off host[:gpu,...]", strings.Join(words, " "))
	}
	name, list, listed := strings.Cut(words[2], ":")
	change := api.MIGChange{Host: name, On: words[1] == "on"}
	for number := range strings.SplitSeq(list, ",") {
		if index, err := strconv.ParseUint(number, 10, 16); err == nil {
			change.GPUs = append(change.GPUs, int(index))
		} else if listed {
			return fmt.Errorf("%q is no GPU's number; lshosts -gpu %s lists them", number, name)
		}
	}
	change.GPUs = slices.Compact(slices.Sorted(slices.Values(change.GPUs)))
	pending, err := call(c, api.SetMIG, change)
	var result error
	told := map[string]string{}
	for pause := time.Millisecond; err == nil && len(pending) > 0; pause = min(2*pause, time.Second) {
		time.Sleep(pause)
		var found []hostInfo
		found, _, err = hosts(c, api.HostQuery{Names: []string{name}}, false)
		rows := gpuRows(found...)
		pending = slices.DeleteFunc(pending, func(wanted host.MIGMode) bool {
			i := slices.IndexFunc(rows, func(g gpuRow) bool { return g.UUID == wanted.GPU })
			if i < 0 {
				err = cmp.Or(err, fmt.Errorf("%s no longer has the GPU %s", name, wanted.GPU))
				return true
			}
			g := rows[i]
			which, mode := fmt.Sprintf("%s:%d", name, g.Index), host.FindMode(g.on.Modes, g.UUID)
			switch obstacle := either(g.on.Up, g.jobList(""), "the host"); {
			case mode.On != wanted.On || !mode.Pending && mode.Failure != "":
				c.notef("MIG mode of <%s> is not %s: %s", which, words[1], cmp.Or(mode.Failure, "another command has changed it again"))
				result = exitCode(failure)
			case !mode.Pending:
				c.printf("MIG mode of <%s> is %s\n", which, words[1])
			case obstacle != "" && told[g.UUID] != obstacle:
				told[g.UUID] = obstacle
				c.notef("<%s> takes no new job, and waits for %s", which, either(g.on.Up, "job ", "")+obstacle)
				return false
			default:
				return false
			}
			return true
		})
	}
	return cmp.Or(err, result)
}
