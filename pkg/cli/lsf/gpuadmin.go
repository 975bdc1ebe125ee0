package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/host"
)

const gpuOperands = "mig on|mig off|close|open|reset host[:gpu,...]"

func (b *badmin) changeGPUs(c *console, words []string) error {
	last := max(len(words)-1, 0)
	what, known := map[string]struct {
		api.GPUChange
		subject, state string
	}{
		"mig on":  {api.GPUChange{On: true}, "MIG mode of", "on"},
		"mig off": {api.GPUChange{}, "MIG mode of", "off"},
		"close":   {api.GPUChange{Task: host.Close, Comment: b.comment}, "GPU", "closed"},
		"open":    {api.GPUChange{Task: host.Open}, "GPU", "open"},
		"reset":   {api.GPUChange{Task: host.Reset}, "GPU", "reset"},
	}[strings.Join(words[:last], " ")]
	if !known {
		return fmt.Errorf("%q: want badmin gpu %s", strings.Join(words, " "), gpuOperands)
	}
	name, list, listed := strings.Cut(words[last], ":")
	for number := range strings.SplitSeq(list, ",") {
		if index, err := strconv.ParseUint(number, 10, 16); err == nil {
			what.GPUs = append(what.GPUs, int(index))
		} else if listed {
			return fmt.Errorf("%q is no GPU's number; lshosts -gpu %s lists them", number, name)
		}
	}
	what.Host, what.GPUs = name, slices.Compact(slices.Sorted(slices.Values(what.GPUs)))
	cluster, err := c.connect()
	if err != nil {
		return err
	}
	var result error
	err = cluster.ChangeGPUs(c.ctx, what.GPUChange, func(p client.GPUProgress) {
		switch which := fmt.Sprintf("<%s:%d>", name, p.Index); {
		case !p.Done:
			c.notef("%s takes no new job, and waits for %s", which, p.Obstacle)
		case p.Failure != "":
			c.notef("%s %s is not %s: %s", what.subject, which, what.state, p.Failure)
			result = exitCode(failure)
		default:
			c.printf("%s %s is %s\n", what.subject, which, what.state)
		}
	})
	return cmp.Or(err, result)
}
