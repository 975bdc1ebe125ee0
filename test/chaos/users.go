package main

import (
	"os"
	"regexp"
	"time"

	"basalt/pkg/daemon"
)

// passwdFile is each node's own.
const passwdFile = "/etc/passwd"

// setUsers writes in place, since the file is mounted.
func (n *node) setUsers(passwd []byte) {
	check(os.WriteFile(n.path("nodes", n.name, "passwd"), passwd, 0o644))
}

// forgetUser takes the jobs' owner away from one host. Its lim restarts, since a Go program remembers its own user for good.
func (f fault) forgetUser() bool {
	if !f.forgetting.TryLock() {
		return false
	}
	defer f.forgetting.Unlock()
	n, all := f.host(), must(os.ReadFile(passwdFile))
	n.setUsers(regexp.MustCompile(`(?m)^root:.*\n`).ReplaceAll(all, nil))
	defer n.setUsers(all)
	if !f.kill(n.daemons[daemon.Lim]) {
		return false
	}
	time.Sleep(3 * time.Second)
	return true
}
