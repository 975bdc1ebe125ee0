package lsf

import (
	"errors"
	"fmt"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
)

// auditing is the option of badmin hist and its kin.
type auditing struct{ period api.Period }

func (a *auditing) option() option.Option {
	return periodOption("t", &a.period, "with hist: only what happened then, such as 2026/10/22/09:00, or .-2,")
}

func (a *auditing) show(subject string) func(*console, []string) error {
	return func(c *console, names []string) error {
		deeds, err := call(c, api.Audit, api.AuditQuery{Subject: subject, Names: names, Period: a.period})
		style := c.style()
		for _, d := range deeds {
			rest := d.Action
			if d.User != "" {
				rest += fmt.Sprintf(" by administrator <%s> from <%s>", d.User, d.From)
			}
			if d.Comment != "" {
				rest += fmt.Sprintf(" %q", d.Comment)
			}
			for _, name := range d.Names {
				c.printf("%s: %s <%s> %s.\n", style.longTime(d.At), d.Subject, printable(name), printable(rest))
			}
		}
		if err == nil && len(deeds) == 0 {
			return errors.New("No matching event found") //nolint:staticcheck // LSF's sentence
		}
		return err
	}
}
