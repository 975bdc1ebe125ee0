package test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
	"basalt/pkg/trust"
)

func TestCertificatesRenewThemselves(t *testing.T) {
	c := startCluster(t, "--set", "BASALT_CERTIFICATE_SECONDS=10")
	for host, role := range map[string]trust.Role{"host1": trust.Host, "master1": trust.Master} {
		seen := map[time.Time]bool{}
		c.await(host+" to have had two short certificates", func() error {
			keys, err := trust.Load(c.dirs(host).Keys(), role)
			if err == nil && time.Until(keys.Identity().Expires) <= 10*time.Second {
				seen[keys.Identity().Expires] = true
			}
			return differs(fmt.Sprint(len(seen) >= 2), "true")
		})
	}
	c.rewrite("conf/lsf.conf", "^BASALT_CERTIFICATE_SECONDS=10", "BASALT_CERTIFICATE_SECONDS=3600")
	c.kill(daemon.Master, "master1")
	c.up()
	c.must("bsub", "-K", "true")
}

func TestARevokedHostIsShutOutUntilItJoinsAgain(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	id := c.submit("-m", "host2", "echo x >> once; "+untilFinish+"; exit 3")
	c.awaitLine("once")
	c.must("/bin/cp", "-r", c.dirs("host2").Keys(), "stolen")
	stale := c.must("basalt", "token", "host2")
	c.refuses("master1 is a master", "badmin", "revoke", "master1")
	c.must("badmin", "revoke", "-C", "its disk was stolen", "host2")

	host2 := &client.Client{RunDir: c.dirs("host2").Run, Patience: 100 * time.Millisecond}
	if _, err := client.Call(t.Context(), host2, api.Identify, api.None{}); err == nil {
		t.Error("host2 is still answered")
	}
	c.refuses("the host's keys have changed", "/bin/sh", "-c", "echo "+stale+" | basalt join")
	token := c.must("basalt", "token", "host2")
	for _, wrong := range []string{"", token[:len(token)-9], map[bool]string{true: "B", false: "A"}[token[0] == 'A'] + token[1:]} {
		c.refuses("the token is damaged", "/bin/sh", "-c", "echo "+wrong+" | basalt join")
	}
	c.must("/bin/sh", "-c", `printf '\357\273\277%s\r\n' `+token+" | basalt join")
	c.refuses("the token has been used", "/bin/sh", "-c", "echo "+token+" | basalt join")

	c.signal(syscall.SIGTERM, "host2/lim")
	c.awaitGone("host2", daemon.Lim)
	c.kill(daemon.Master, "master1")
	c.up()
	if err := callAs(c, c.work+"/stolen", api.Caller{User: "guest", UID: 1000}, string(api.Identify), api.None{}); err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("the old keys get %v", err)
	}
	// Nor do they get a session, which would end that of the new keys.
	thief := sure(linkAs(c, "master1", c.work+"/stolen"))(t)
	defer thief.Close()
	if _, err := thief.callAtOnce(api.Caller{User: "guest", UID: 1000}, string(api.Identify), api.None{}); err == nil || errors.As(err, new(*api.Error)) {
		t.Errorf("a call with the old keys is answered: %v", err)
	}
	c.touch("finish")
	c.awaitJob(id, "stat exit_code", "EXIT 3")
	if trail := c.must("badmin", "hhist", "host2"); !strings.Contains(trail, `had its keys revoked by administrator <`) || !strings.Contains(trail, `"its disk was stolen"`) {
		t.Errorf("the trail is %q", trail)
	}
}
