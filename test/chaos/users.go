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

// loginNodes are all but the last host, which is the one to lose a user. There root would go by its number,
// and a call that is retried under another name is another user's.
func (c *cluster) loginNodes() []*node { return c.nodes[:len(c.nodes)-1] }

// forgetUser takes the jobs' owner away from that host. Its lim restarts, since a Go program remembers its own user for good.
func (f fault) forgetUser() bool {
	if !f.forgetting.TryLock() {
		return false
	}
	defer f.forgetting.Unlock()
	n, all := f.nodes[len(f.nodes)-1], must(os.ReadFile(passwdFile))
	n.setUsers(regexp.MustCompile(`(?m)^root:.*\n`).ReplaceAll(all, nil))
	defer n.setUsers(all)
	if !f.kill(n.daemons[daemon.Lim]) {
		return false
	}
	time.Sleep(3 * time.Second)
	return true
}
