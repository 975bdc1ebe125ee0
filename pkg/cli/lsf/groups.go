package lsf

import (
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/conf"
)

// groups is bmgroup or bugroup.
type groups struct {
	ofHosts, expand bool
}

func newBmgroup() action { return &groups{ofHosts: true} }
func newBugroup() action { return &groups{} }

func (g *groups) options() []option.Option {
	return []option.Option{
		option.Flag("r", &g.expand, "spell out the groups inside groups"),
		option.Flag("w", new(bool), "for LSF's scripts; no value is ever cut"),
	}
}

func (g *groups) run(c *console, names []string) error {
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	all, kind := either(g.ofHosts, d.Config.HostGroups, d.Config.UserGroups), either(g.ofHosts, "host", "user")
	for _, name := range names {
		if findGroup(all, name) < 0 {
			return &api.Error{Message: name + ": No such " + kind + " group", Advice: c.command.name + " lists them."}
		}
	}
	if len(all) == 0 {
		c.notef("No %s group is defined", kind)
		return nil
	}
	c.printf("%-12s  %sS\n", "GROUP_NAME", strings.ToUpper(kind))
	for i, group := range all {
		if len(names) == 0 || slices.Contains(names, group.Name) {
			c.printf("%-12s  %s\n", group.Name, printable(strings.Join(g.members(all[:i], group), " ")))
		}
	}
	return nil
}

func findGroup(all []conf.Group, name string) int {
	return slices.IndexFunc(all, func(g conf.Group) bool { return g.Name == name })
}

// members ends a group's name in a slash, as LSF does.
func (g *groups) members(earlier []conf.Group, group conf.Group) (members []string) {
	if g.expand && g.ofHosts {
		return group.Hosts
	}
	for _, word := range group.Written {
		switch i := findGroup(earlier, word); {
		case i < 0:
			members = append(members, word)
		case g.expand:
			members = slices.Compact(slices.Sorted(slices.Values(append(members, g.members(earlier[:i], earlier[i])...))))
		default:
			members = append(members, word+"/")
		}
	}
	return members
}
