// Package names asks the host's name service who is in which UNIX group. It runs getent,
// since a static program cannot load the modules for NIS or LDAP.
package names

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	patience   = 10 * time.Second
	keysPerRun = 1000
)

// Groups returns the UNIX groups of those users that the name service knows. It takes three runs of getent for a thousand.
func Groups(users []string) (map[string][]string, error) {
	accounts, err := getent("passwd", users)
	if err != nil {
		return nil, err
	}
	ids := map[string][]string{} // of each user's groups
	for _, account := range records(accounts) {
		ids[account[0]] = []string{account[3]}
	}
	supplementary, err := getent("initgroups", slices.Collect(maps.Keys(ids)))
	if err != nil {
		return nil, err
	}
	for _, line := range supplementary {
		words := strings.Fields(line)
		if len(words) > 0 && ids[words[0]] != nil {
			ids[words[0]] = append(ids[words[0]], words[1:]...)
		}
	}
	return nameGroups(ids)
}

// nameGroups replaces each user's group IDs by their names. An ID that has none is left out.
func nameGroups(ids map[string][]string) (map[string][]string, error) {
	all := slices.Concat(slices.Collect(maps.Values(ids))...)
	slices.Sort(all)
	lines, err := getent("group", slices.Compact(all))
	if err != nil {
		return nil, err
	}
	nameOf := map[string]string{}
	for _, group := range records(lines) {
		nameOf[group[2]] = group[0]
	}
	groups := map[string][]string{}
	for user, own := range ids {
		groups[user] = []string{}
		for _, id := range own {
			if name := nameOf[id]; name != "" {
				groups[user] = append(groups[user], name)
			}
		}
	}
	return groups, nil
}

// Members returns the users of those names that are UNIX groups. A user whose primary group it is
// is found only if the name service lists all accounts.
func Members(groups []string) (map[string][]string, error) {
	lines, err := getent("group", groups)
	if err != nil || len(lines) == 0 {
		return nil, err
	}
	accounts, err := run("passwd")
	if err != nil {
		return nil, err
	}
	byPrimary := map[string][]string{}
	for _, account := range records(accounts) {
		byPrimary[account[3]] = append(byPrimary[account[3]], account[0])
	}
	members := map[string][]string{}
	for _, group := range records(lines) {
		listed := strings.FieldsFunc(group[3], func(r rune) bool { return r == ',' })
		members[group[0]] = append(listed, byPrimary[group[2]]...)
	}
	return members, nil
}

// records splits lines of passwd or group, which both have at least four fields.
func records(lines []string) (all [][]string) {
	for _, line := range lines {
		fields := strings.Split(line, ":")
		if len(fields) >= 4 {
			all = append(all, fields)
		}
	}
	return all
}

// getent returns the lines for those keys that a database has.
func getent(database string, keys []string) (lines []string, _ error) {
	for some := range slices.Chunk(keys, keysPerRun) {
		more, err := run(database, some...)
		if err != nil {
			return nil, err
		}
		lines = append(lines, more...)
	}
	return lines, nil
}

func run(database string, keys ...string) ([]string, error) {
	// Root's daemons run this, so PATH has no say.
	program := "/usr/bin/getent"
	if _, err := os.Stat(program); err != nil {
		program = "/bin/getent"
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append([]string{database, "--"}, keys...)...)
	cmd.Env, cmd.Dir = []string{"LC_ALL=C"}, "/"
	out, err := cmd.Output()
	const someKeyIsUnknown = 2
	exit, exited := errors.AsType[*exec.ExitError](err)
	if err != nil && (!exited || exit.ExitCode() != someKeyIsUnknown) {
		return nil, fmt.Errorf("the name service does not answer: getent %s: %w", database, err)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), nil
}
