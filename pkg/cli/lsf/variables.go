package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/text"
)

// chooseVariables applies -env. Without it a job gets them all, except that a login shell starts afresh.
func chooseVariables(own []string, choice string, login bool) (chosen []string, err error) {
	if choice == "" && !login {
		return own, nil
	}
	for i, item := range text.SplitList(text.Straighten(cmp.Or(choice, "TERM,TZ"))) {
		name, value, assigned := strings.Cut(item, "=")
		name, without := strings.CutPrefix(strings.TrimSpace(name), "~")
		is := func(variable string) bool { return strings.HasPrefix(variable, name+"=") }
		switch keyword := strings.ToLower(item); {
		case i == 0 && keyword == "all":
			chosen = slices.Clone(own)
		case i == 0 && keyword == "none":
		case keyword == "all" || keyword == "none":
			return nil, fmt.Errorf("%s must come first", item)
		case name == "" || strings.ContainsAny(name, " \t") || without && assigned:
			return nil, fmt.Errorf("%q is none of NAME, ~NAME and NAME=value; put commas between them", item)
		case assigned:
			chosen = append(slices.DeleteFunc(chosen, is), name+"="+text.Unquote(strings.TrimSpace(value)))
		default:
			if chosen = slices.DeleteFunc(chosen, is); !without && slices.ContainsFunc(own, is) {
				chosen = append(chosen, own[slices.IndexFunc(own, is)])
			}
		}
	}
	return chosen, nil
}
