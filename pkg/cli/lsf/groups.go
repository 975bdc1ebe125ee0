package lsf

import (
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/conf"
	"basalt/pkg/names"
)

// groups is bmgroup or bugroup.
type groups struct {
	ofHosts, expand bool
	unix            map[string][]string // the members of the UNIX groups that lsb.users names
}

func newBmgroup() action { return &groups{ofHosts: true} }
func newBugroup() action { return &groups{} }

func (g *groups) options() []option.Option {
	return []option.Option{
		option.Flag("r", &g.expand, "spell out the groups inside groups"),
		option.Flag("w", new(bool), "for LSF's scripts; no value is ever cut"),
	}
}

func (g *groups) run(c *console, asked []string) error {
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	all, kind := either(g.ofHosts, d.Config.HostGroups, d.Config.UserGroups), either(g.ofHosts, "host", "user")
	for _, name := range asked {
		if findGroup(all, name) < 0 {
			return &api.Error{Message: name + ": No such " + kind + " group", Advice: c.command.name + " lists them."}
		}
	}
	if len(all) == 0 {
		c.notef("No %s group is defined", kind)
		return nil
	}
	if !g.ofHosts && g.expand {
		g.unix, err = names.Members(d.Config.UserWords)
		if err != nil {
			return err
		}
	}
	c.printf("%-12s  %sS\n", "GROUP_NAME", strings.ToUpper(kind))
	for i, group := range all {
		if len(asked) == 0 || slices.Contains(asked, group.Name) {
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
		case i < 0 && len(g.unix[strings.TrimSuffix(word, "/")]) > 0:
			members = slices.Compact(slices.Sorted(slices.Values(append(members, g.unix[strings.TrimSuffix(word, "/")]...))))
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
