package conf

import (
	"errors"
	"slices"
	"strings"
)

// Person is a user with the UNIX groups that the submitting host has looked up.
type Person struct {
	Name   string
	Groups []string
}

// UserGroup returns lsb.users' group of that name, or nil.
func (c *Config) UserGroup(name string) *Group {
	return find(c.UserGroups, func(g *Group) bool { return g.Name == name })
}

// Among reports whether a person is in a list of users, groups, UNIX groups and all, less those after ~.
func (c *Config) Among(who Person, words []string) (in bool) {
	for _, word := range words {
		word, without := strings.CutPrefix(strings.TrimRight(word, "/@"), "~")
		g := c.UserGroup(word)
		if isAll(word) || word == who.Name || g == nil && slices.Contains(who.Groups, word) || g != nil && c.inGroup(who, g) {
			if without {
				return false
			}
			in = true
		}
	}
	return in
}

// inGroup looks only at groups that are defined before g, so that no circle is possible.
func (c *Config) inGroup(who Person, g *Group) bool {
	earlier := Config{UserGroups: c.UserGroups[:slices.IndexFunc(c.UserGroups, func(other Group) bool { return other.Name == g.Name })]}
	return earlier.Among(who, g.Written)
}

func (l *loader) loadUsers(file string) {
	for _, s := range l.sections(file, false) {
		if s.name == "user" {
			defer l.loadUserLimits(s) // once the groups are known
			continue
		} else if s.name != "usergroup" {
			s.skip(false)
			continue
		}
		for _, row := range s.rows("GROUP_NAME") {
			var g Group
			s.apply(row, func(key, value string) (err error) {
				switch {
				case key == "GROUP_NAME" && (l.UserGroup(value) != nil || isAll(value)):
					return errors.New("another group has that name; choose another")
				case key == "GROUP_NAME":
					return setName(&g.Name, value)
				case key == "GROUP_MEMBER" && value == "!":
					return errGuard
				case key == "GROUP_MEMBER":
					g.Written = list(value)
					return nil
				case key == "USER_SHARES":
					g.Shares, err = parseShares(value)
					return err
				}
				return ErrUnimplemented
			})
			l.UserGroups = append(l.UserGroups, g)
		}
	}
}
