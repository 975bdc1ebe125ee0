package agent

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"syscall"
)

// identity is the user and group of a process.
type identity struct{ uid, gid uint32 }

// changedGroup names the group of a calling process, if newgrp or sg has put it in place of its account's.
func (a *agent) changedGroup(peer syscall.Ucred) string {
	name, _ := a.changedGroups.get(identity{peer.Uid, peer.Gid}, func(id identity) (string, error) {
		number := fmt.Sprint(id.gid)
		if account, err := user.LookupId(fmt.Sprint(id.uid)); err != nil || account.Gid == number {
			return "", nil // lim's own user may have no account
		}
		if group, err := user.LookupGroupId(number); err == nil {
			return group.Name, nil
		}
		return number, nil
	})
	return name
}

func lookUpGroup(name string) (uint32, error) {
	number := name
	if group, err := user.LookupGroup(name); err == nil {
		number = group.Gid
	}
	id, err := strconv.ParseUint(number, 10, 32)
	return uint32(id), err
}

// takeGroup gives the job the group that it was submitted with, but only if its owner is a member on this host.
func (p planner) takeGroup() {
	name := p.Spec.UnixGroup
	if name == "" {
		return
	}
	gid, err := p.groupIDs.get(name, lookUpGroup)
	var why string
	switch {
	case err != nil:
		why = p.settings.Host + " has no such group"
	case os.Geteuid() != 0 && int(gid) != os.Getegid():
		why = "lim does not run as root on " + p.settings.Host
	case os.Geteuid() == 0 && p.Account.UID != 0 && !slices.Contains(p.Account.Groups, gid):
		why = p.Spec.User + " is no member of it on " + p.settings.Host
	default:
		p.Account.GID = gid
		return
	}
	p.Notes = append(p.Notes, "the job does not run with the group "+name+", since "+why)
}
