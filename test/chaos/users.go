package main

import (
	"os"
	"regexp"
	"time"
)

// passwdFile is each node's own.
const passwdFile = "/etc/passwd"

// setUsers writes in place, since the file is mounted.
func (n *node) setUsers(passwd []byte) {
	check(os.WriteFile(n.path("nodes", n.name, "passwd"), passwd, 0o644))
}

// forgetUser takes the jobs' owner away from one host, for longer than its lim remembers a user.
func (f fault) forgetUser() bool {
	if !f.forgetting.TryLock() {
		return false
	}
	defer f.forgetting.Unlock()
	n, all := f.host(), must(os.ReadFile(passwdFile))
	n.setUsers(regexp.MustCompile(`(?m)^root:.*\n`).ReplaceAll(all, nil))
	time.Sleep(6*time.Second + f.length(n))
	n.setUsers(all)
	return true
}
