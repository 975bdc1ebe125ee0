package lsf

import (
	"cmp"
	"errors"
	"time"

	"basalt/pkg/api"
)

func showMasters(c *console, _ []string) error {
	masters, err := call(c, api.Masters, api.None{})
	if err != nil {
		return err
	}
	const row = "%-18s %-8s %-8s %8v %14v  %s\n"
	c.printf(row, "MASTER", "ROLE", "STATUS", "BEHIND", "HISTORY_LACKED", "CERTIFICATE_UNTIL")
	for _, m := range masters {
		if m.Trouble != "" {
			c.printf(row, m.Name, m.Role, "unreach", "-", "-", "-")
		} else {
			c.printf(row, m.Name, m.Role, cmp.Or(m.Condition, "ok"), m.Behind, m.Lacks, m.Expires.Local().Format(time.DateTime))
		}
		if cause := cmp.Or(m.Trouble, m.Cause); cause != "" {
			defer c.notef("%s: %s", m.Name, cause)
		}
	}
	return nil
}

func (b *badmin) revoke(c *console, hosts []string) error {
	if len(hosts) == 0 {
		return errors.New("no host is named; write badmin revoke HOST")
	}
	for _, name := range hosts {
		if _, err := call(c, api.Revoke, api.Revocation{Host: name, Comment: b.comment}); err != nil {
			return err
		}
		c.printf("The keys of <%s> are revoked\n", name)
	}
	return nil
}
