package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
)

// showShared is the -s of bhosts, lshosts and lsload. Only bhosts takes reservations off the total.
func showShared(c *console, names []string, reservations bool) error {
	list, err := call(c, api.Hosts, api.HostQuery{})
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(list.Shared, func(r api.SharedResource) bool { return r.Resource == name }) {
			return fmt.Errorf("%s: No such shared resource; %s -s lists them", name, c.command.name)
		}
	}
	if len(list.Shared) == 0 {
		c.notef("No shared resource is configured")
		return nil
	}
	amount := func(thousandths int64) string { return strconv.FormatFloat(float64(thousandths)/1000, 'f', 1, 64) }
	fields := table.Registry[api.SharedResource]{
		table.Of("resource", 0, func(r api.SharedResource) string { return r.Resource }),
		table.Of("value", 0, func(r api.SharedResource) string { return amount(r.Total) }),
		table.Of("total", 0, func(r api.SharedResource) string { return amount(max(r.Total-r.Reserved, 0)) }),
		table.Of("reserved", 0, func(r api.SharedResource) string { return amount(r.Reserved) }),
		table.Of("location", 0, func(r api.SharedResource) string { return cmp.Or(strings.Join(r.Hosts, " "), "ALL") }),
	}
	shown := slices.DeleteFunc(list.Shared, func(r api.SharedResource) bool { return len(names) > 0 && !slices.Contains(names, r.Resource) })
	fields.Fixed("resource:20 "+either(reservations, "total:-10 reserved:-12", "value:-10")+" location").Write(c.out, shown, true)
	return nil
}

// hostChoice is the options with which bhosts, lshosts and lsload choose what to show.
type hostChoice struct {
	requirement string
	shared      bool
}

func (h *hostChoice) options() []option.Option {
	return []option.Option{
		option.Text("R", "requirement", &h.requirement, "only hosts that meet this select[]"),
		option.Flag("s", &h.shared, "the resources that hosts share, or those of them that are named"),
	}
}

func (h *hostChoice) query(names []string) api.HostQuery {
	return api.HostQuery{Names: names, Requirement: h.requirement}
}
