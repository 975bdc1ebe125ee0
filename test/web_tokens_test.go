package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"basalt/pkg/daemon"
)

func TestNothingIsServedWithoutALogin(t *testing.T) {
	c := startCluster(t)
	d := c.door()
	lines := []string{"GET //", "GET //page/main.js", "GET //metrics", "GET //login", "GET //login?token=x", "GET //elsewhere"}
	for path, item := range sure(description())(t).Paths.Map() {
		for method := range item.Operations() {
			lines = append(lines, method+" "+strings.NewReplacer("{job}", "1", "{action}", "kill").Replace(path))
		}
	}
	brief := c.must("basalt", "web", "token", "--expires", "1ms")
	c.await("a token to expire", func() error { return differs(d.with(brief).send("GET /cluster", "").Status, "401 Unauthorized") })
	for _, line := range lines {
		for _, token := range []string{"", d.token[:len(d.token)-1], brief} {
			d.with(token).fails(http.StatusUnauthorized, "basalt web", line, "")
		}
	}
	for _, probe := range []string{"healthz", "readyz", "readyz/leader"} {
		c.expect(probe, d.with("").send("GET //"+probe, "").body, "ok\n")
	}

	link := strings.TrimPrefix(c.must("basalt", "web"), d.url)
	d.with("").fails(http.StatusForbidden, "must stand in no link", "GET //login?token="+d.token, "")
	cookie := d.with("").send("GET /"+link, "").Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("the cookie is %v", cookie)
	}
	browser, login := d.with(""), "Cookie: "+cookie.Name+"="+cookie.Value
	if page := browser.send("GET //", "", login); !strings.Contains(page.body, "main.js") || !strings.Contains(page.Header.Get("Content-Security-Policy"), "script-src 'self';") {
		t.Errorf("the page is %v %s", page.Header, page.body)
	}
	// Any port of this host is sent the cookie.
	_, linked, _ := strings.Cut(link, "token=")
	for _, line := range []string{"GET /jobs", "DELETE /token", "GET //metrics", "GET //login?token=" + cookie.Value} {
		browser.fails(http.StatusUnauthorized, "", line, "", login)
		d.with(cookie.Value).fails(http.StatusUnauthorized, "", line, "")
	}
	browser.fails(http.StatusUnauthorized, "", "GET //", "", login[:len(login)-2])
	browser.works("GET //page/openapi.json", "", "", login)
	d.with(linked).works("GET /jobs", "", "")

	held := `{"command": "true", "dir": "/", "options": {"H": true}}`
	reader, scraper := c.door("--scope", "read"), c.door("--scope", "metrics", "--name", "prometheus")
	d.works("POST /jobs", held, "")
	for line, body := range map[string]string{"POST /jobs": held, "POST /jobs/1/kill": "", "PATCH /jobs/1": `{"command": "false"}`} {
		reader.fails(http.StatusForbidden, "only reads", line, body)
		d.with(linked).fails(http.StatusForbidden, "only reads", line, body)
	}
	reader.shows("/jobs", "jobs/*/status", "PSUSP")
	scraper.fails(http.StatusForbidden, "/metrics alone", "GET /jobs", "")
	scraper.works("GET //metrics", "", "")

	stream := reader.events("")
	stream.tells("ready")
	c.must("basalt", "web", "revoke", c.sh("basalt web list | awk '$4 == \"read\" {print $1}'"))
	c.submit("-H", "true")
	stream.tells("failure", "end")
	d.works("GET /jobs", "", "")
	c.refuses("BASALT_WEB_TOKEN_DAYS is 90", "basalt", "web", "token", "--expires", "91d")
	c.refuses("want a time such as", "basalt", "web", "--expires", "soon")
	c.refuses("want full, read or metrics", "basalt", "web", "token", "--scope", "admin")
	c.refuses("or else --all", "basalt", "web", "revoke", "")
	if _, _, found := c.run("/bin/sh", "-c", `grep -rq "$0" cluster/log cluster/work`, d.token); found != 1 {
		t.Error("the cluster has a token's secret on disk")
	}
}

func TestATokenHasItsUsersRightsFromItsHost(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	c.rewrite("conf/lsf.cluster.*", "(?i)^Administrators *=", "Administrators = chief")
	c.rewrite("conf/lsbatch/*/configdir/lsb.queues", "^QUEUE_NAME *= *idle", "QUEUE_NAME = idle\nUSERS = owner-group")
	c.must("badmin", "reconfig")
	d, ordinary := c.door(), c.tokensFrom("host2", "owner", "stranger", "chief", "root")
	owner, stranger, chief := d.with(ordinary["owner"]), d.with(ordinary["stranger"]), d.with(c.tokensFrom("master1", "chief")["chief"])

	const secret = `{"script": "echo hidden", "dir": "/", "env": {"KEY": "hidden"}, "options": {"H": true, "q": "idle"}}`
	seen := stranger.events("?user=all")
	seen.tells("ready")
	owner.works("POST /jobs", secret, "", "Idempotency-Key: k")
	stranger.fails(http.StatusBadRequest, "cannot use the queue", "POST /jobs", secret, "Idempotency-Key: k")
	d.with(ordinary["root"]).fails(map[bool]int{true: http.StatusForbidden, false: http.StatusBadRequest}[os.Geteuid() == 0], "", "POST /jobs", secret)
	owner.shows("/jobs/1", "user from_host command", "owner host2 echo hidden")
	for _, path := range []string{"/jobs/1", "/jobs?user=all", "/jobs?user=all&order=latest"} {
		if body := stranger.send("GET "+path, "").body; strings.Contains(body, "hidden") || !strings.Contains(body, "(script)") {
			t.Errorf("a stranger sees %s", body)
		}
	}
	for seen.lines.Scan() && !strings.Contains(seen.lines.Text(), `"user":"owner"`) {
		continue
	}
	c.expect("the command in a stranger's events", pick(strings.TrimPrefix(seen.lines.Text(), "data: "), "command"), "(script)")

	for _, other := range []door{stranger, d.with(ordinary["chief"]), d.with(ordinary["root"])} {
		other.fails(http.StatusForbidden, "permission denied", "POST /jobs/1/kill", "")
	}
	chief.works("POST /jobs/1/kill", "{}", "")
	id := c.sh("basalt web list --user chief | awk '$3 == \"master1\" {print $1}'")
	if trail := c.must("badmin", "hist"); !strings.Contains(trail, "<chief> from <master1 with token "+id+">") || !strings.Contains(trail, "was asked for the token "+id) {
		t.Errorf("the trail lacks the token %s:\n%s", id, trail)
	}

	c.must("basalt", "web", "revoke", "--all", "--user", "stranger")
	stranger.fails(http.StatusUnauthorized, "", "GET /jobs", "")
	owner.works("GET /jobs", "", "")
	c.must("badmin", "revoke", "host2")
	owner.fails(http.StatusUnauthorized, "", "GET /jobs", "")

	c.must("basalt", "backup", "saved")
	c.must("basalt", "web", "revoke", id)
	before := d.events("")
	before.tells("ready")
	c.must("basalt", "restore", "saved")
	after := c.door()
	chief.fails(http.StatusUnauthorized, "", "GET /jobs", "")
	after.fails(http.StatusGone, "has been restored", "GET /events?after="+before.id, "")
}

// writeCertificate returns what trusts the new one.
func (c *cluster) writeCertificate() *http.Transport {
	key, roots := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(c.t), x509.NewCertPool()
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"master1.example"}}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sure(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(c.t)})
	c.write("web.crt", string(certificate), 0o644)
	c.write("web.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(key))(c.t)})), 0o600)
	roots.AppendCertsFromPEM(certificate)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "master1.example"}}
}

func TestTheDoorsUseTLSAndNeverStopAMaster(t *testing.T) {
	c := newCluster(t)
	trusting := c.writeCertificate()
	noError(t, os.Chmod(c.work+"/web.key", 0o644))
	c.up("--set", "BASALT_WEB_CERTIFICATE="+c.work+"/web.crt", "--set", "BASALT_WEB_KEY="+c.work+"/web.key")
	c.refuses("web.key has mode 0644", "basalt", "web")
	noError(t, os.Chmod(c.work+"/web.key", 0o600))
	open := func() error { return c.command("basalt", "web", "url").Run() }
	c.await("the doors to open", open)
	d := c.door()
	d.http.Transport = trusting
	d.shows("/cluster", "urls/0", d.url)
	address := strings.TrimPrefix(d.url, "https://")
	d.at("http://"+address).fails(http.StatusBadRequest, "HTTPS server", "GET //healthz", "")

	d.http.Transport = c.writeCertificate()
	c.await("the renewed certificate", func() error {
		response, err := d.http.Do(d.request("GET /cluster", ""))
		if err != nil {
			return err
		}
		return response.Body.Close()
	})

	c.kill(daemon.Master, "master1")
	var taken net.Listener
	c.await("the port", func() (err error) {
		taken, err = net.Listen("tcp", address)
		return err
	})
	c.up()
	c.refuses("set BASALT_WEB_PORT", "basalt", "web")
	c.submit("true")
	c.succeeds(errors.Join(taken.Close(), eventually(open)))
	d.shows("/jobs/1", "status", "DONE")
}
