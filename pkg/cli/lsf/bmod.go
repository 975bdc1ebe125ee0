package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/job"
)

type bmod struct {
	jobOptions
	change api.JobChange
}

func (b *bmod) options() (all []option.Option) {
	for _, o := range b.jobOptions.options() {
		if slices.Contains([]string{"H", "I", "Ip", "Is"}, o.Name) {
			continue
		}
		if all = append(all, o); o.Name != "r" { // -rn is an option by itself
			all = append(all, option.Option{Name: o.Name + "n", Set: func(string) error {
				b.change.Drop = append(b.change.Drop, o.Name)
				return nil
			}})
		}
	}
	return append(all, option.Text("Z", "command", &b.change.Command, "run this command instead"))
}

func (*bmod) moreHelp() string {
	return "An n after an option's name takes that option away, as in -Wn or -gpun.\n-J \"%5\" changes how many elements of an array run at once."
}

func (b *bmod) run(c *console, operands []string) error {
	if len(b.given)+len(b.change.Drop)+len(b.change.Command) == 0 || len(operands) == 0 {
		return errors.New("no option or no job is given; write such as bmod -W 60 job_ID")
	} else if err := selectJobs(c, &b.change.Selection, operands); err != nil {
		return err
	}
	filtered := api.Submission{Command: b.change.Command}
	filters, warnings, err := findFilters(c, b.written("a"))
	if err == nil {
		err = runFilters(c, filters, &b.jobOptions, &filtered)
	}
	if err != nil {
		return err
	}
	c.warn(append(warnings, b.repeats...)...)
	b.change.Options, b.change.Command = b.given, filtered.Command
	outcomes, err := call(c, api.Modify, b.change)
	return cmp.Or(err, showOutcomes(c, outcomes, func(key job.Key) string { return fmt.Sprintf("Parameters of job <%v> are being changed", key) }, notModified))
}

const notModified = ". Job not modified."

func (*bmod) ending(err error) string {
	if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone {
		return ". The job may have been modified; bhist -l shows whether it was."
	}
	return notModified
}

type bswitch struct{ change api.JobChange }

func (b *bswitch) options() []option.Option {
	return filterOptions(&b.change.Selection.Filter, "J u q m")
}

func (*bswitch) moreHelp() string { return selectionHelp }

func (b *bswitch) run(c *console, operands []string) error {
	if len(operands) == 0 || len(strings.Fields(operands[0])) != 1 {
		return errors.New("no one queue is given; write bswitch queue job_ID")
	} else if err := selectJobs(c, &b.change.Selection, operands[1:]); err != nil {
		return err
	}
	b.change.Options = []job.Option{{Name: "q", Value: operands[0]}}
	outcomes, err := call(c, api.Modify, b.change)
	return cmp.Or(err, showOutcomes(c, outcomes, func(key job.Key) string { return fmt.Sprintf("Job <%v> is switched to queue <%s>", key, operands[0]) }, ""))
}
