package lsf

import (
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/conf"
)

type bparams struct{ all bool }

func (b *bparams) options() []option.Option {
	return []option.Option{option.Flag("a", &b.all, "every parameter, as NAME = value"), option.Flag("l", &b.all, "the same")}
}

func (b *bparams) run(c *console, operands []string) error {
	if err := noOperands(c, operands); err != nil {
		return err
	}
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	if params := d.Config.Params; b.all {
		c.printf("lsb.params configuration at %s\n", c.style().longTime(now()))
		writeAssignments(c, append(params.Settings(), conf.Setting{Key: "LSF_UNIT_FOR_LIMITS", Value: d.Config.Policy.Unit.String()}))
	} else {
		// Events wake the scheduler, so there are no intervals.
		c.printf("Default Queues:  %s\nMBD_SLEEP_TIME used for calculations:  0 seconds\nJob Checking Interval:  0 seconds\nJob Accepting Interval:  0 seconds\n",
			strings.Join(params.DefaultQueues, " "))
	}
	return nil
}

func writeAssignments(c *console, settings []conf.Setting) {
	for _, s := range settings {
		c.printf("\t%s = %s\n", s.Key, printable(s.Value))
	}
}
