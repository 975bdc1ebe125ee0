package lsf

import (
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/resreq"
)

type lsinfo struct{ resources, types, models, long bool }

func (l *lsinfo) options() []option.Option {
	return []option.Option{
		option.Flag("r", &l.resources, "only the resources"),
		option.Flag("t", &l.types, "only the host types"),
		option.Flag("m", &l.models, "only the host models"),
		option.Flag("M", &l.models, "the same"),
		option.Flag("l", &l.long, "add whether a resource changes with the load"),
		option.Flag("w", new(bool), "for LSF's scripts; no value is ever cut"),
	}
}

func (l *lsinfo) run(c *console, names []string) error {
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	resources := slices.DeleteFunc(resreq.BuiltIn(), func(r resreq.Resource) bool { return d.Config.Resource(r.Name) != nil })
	resources = append(resources, d.Config.Resources...)
	if len(names) > 0 {
		resources, l.resources = nil, true
	}
	for _, name := range names {
		r, err := d.Config.Site().Find(name)
		if resources = append(resources, r); err != nil {
			return err
		}
	}
	all := !l.resources && !l.types && !l.models
	if all || l.resources {
		const row = "%-13s %7s  %5s  %s%s\n"
		c.printf(row, "RESOURCE_NAME", "TYPE ", "ORDER", either(l.long, "DYNAMIC  ", ""), "DESCRIPTION")
		for _, r := range resources {
			order := either(r.Kind != resreq.Numeric, "N/A ", either(r.Increasing, "Inc ", "Dec "))
			c.printf(row, r.Name, r.Kind, order, either(l.long, either(r.Dynamic, "Yes      ", "No       "), ""), printable(r.Description))
		}
	}
	if all || l.types {
		c.printf("%sTYPE_NAME\n%s\n", either(all, "\n", ""), strings.Join(d.Config.Types, "\n"))
	}
	if all || l.models {
		c.printf("%sMODEL_NAME      CPU_FACTOR      ARCHITECTURE\n", either(all, "\n", ""))
		for _, m := range d.Config.Models {
			c.printf("%-16s %9.2f      %s\n", printable(m.Name), m.CPUFactor, printable(m.Architecture))
		}
	}
	return nil
}
