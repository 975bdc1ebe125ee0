package test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

// apiMethods reads the calls from the source, so that none can be added without a row below.
func apiMethods(t *testing.T) (names []string) {
	files, _ := filepath.Glob("../pkg/api/*.go")
	for _, file := range files {
		for _, match := range regexp.MustCompile(`Method\[.*\] += "(.*)"`).FindAllStringSubmatch(readText(t, file), -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// Each user tries each verb from an administration host and from an ordinary one.
func TestEveryCallIsAllowedToExactlyThoseWhoMay(t *testing.T) {
	c := startCluster(t, "--hosts", "3")
	c.rewrite("conf/lsf.cluster.*", "(?i)^Administrators *=", "Administrators = chief")
	c.rewrite("conf/lsbatch/*/configdir/lsb.queues", "^QUEUE_NAME *= *normal", "QUEUE_NAME = normal\nADMINISTRATORS = warden")
	c.must("badmin", "reconfig")
	c.kill(daemon.Lim, "master1", "host2")
	owner := api.Caller{User: "owner", UID: 1000}
	held := api.Submission{Command: "true", Dir: "/", Options: []job.Option{{Name: "H"}}}
	if err := callAs(c, c.dirs("host2").Keys(), owner, string(api.Submit), held); err != nil {
		t.Fatal(err)
	}
	first := api.Selection{Filter: api.Filter{Targets: []job.Target{{ID: 1}}}}
	const all, holders, wardens, chiefs = "owner stranger warden chief", "owner warden chief", "warden chief", "chief"
	type row struct {
		method string
		args   any
		may    string
	}
	rows := []row{
		{"identify", nil, all}, {"hosts", nil, all}, {"queues", nil, all}, {"jobs", nil, all}, {"describe", nil, all}, {"limits", nil, all},
		{"count", api.ByUser, all}, {"account", nil, all}, {"await", "!done(1)", all}, {"audit", nil, all}, {"masters", nil, all},
		{"submit", held, all}, {"batch", api.Batch{Jobs: []api.BatchJob{{Submission: held}}}, all},
		{"modify", api.JobChange{Selection: first, Options: []job.Option{{Name: "P", Value: "x"}}}, holders},
		{"modify", api.JobChange{Selection: first, Command: "false"}, "owner"},
		{"attach", api.Attachment{Purpose: api.ToPeek, Job: job.Key{ID: 1}}, holders},
		{"attach", api.Attachment{Purpose: api.ToTask, Job: job.Key{ID: 1}}, "owner"},
		{"attach", api.Attachment{Purpose: api.ToTerminal, Job: job.Key{ID: 1}}, "owner"},
		{"attach", api.Attachment{Purpose: api.ToHost, Host: "host1"}, chiefs},
		{"switch", api.Switch{Switch: conf.QueueInactive, Names: []string{"normal"}}, wardens},
		{"switch", api.Switch{Switch: conf.QueueInactive, Names: []string{api.AllNames}}, chiefs},
		{"switch", api.Switch{Switch: conf.HostClosed, Names: []string{"host1"}}, chiefs},
		{"gpus", api.GPUChange{Host: "host1", Task: host.Open}, chiefs}, {"debug", nil, chiefs}, {"reconfigure", nil, chiefs},
		{"reboots", nil, all}, {"reboot", api.RebootRequest{Verb: api.CancelReboot}, chiefs},
		{"daemons", nil, all}, {"handover", "none", chiefs}, {"finalize", 1, chiefs},
		{"attach", api.Attachment{Purpose: api.ToHost, Host: "host1", Errand: &api.Errand{Control: &api.DaemonControl{Verb: api.RestartDaemon, Service: api.LimService}}}, chiefs},
		{"survey", nil, all}, {"latest", api.LatestQuery{Count: 1}, all}, {"reservations", nil, all}, {"web-urls", nil, all}, {"tokens", nil, all}, {"revoke-tokens", nil, all},
		{"watch", api.Subscription{After: api.Cursor{Epoch: 99}}, all}, {"issue-token", api.TokenOrder{Scope: api.ReadScope}, all},
		{"tokens", api.TokenQuery{User: api.AllUsers}, chiefs}, {"revoke-tokens", api.TokenQuery{User: "nobody"}, chiefs},
		{"revoke", api.Revocation{Host: "host3"}, chiefs},
	}
	for _, verb := range []job.Verb{job.Post, job.Top, job.Bottom, job.Send, job.Requeue, job.Stop, job.Terminate, job.Resume} {
		rows = append(rows, row{"control", api.JobControl{Action: job.Action{Verb: verb, Signal: 10}, Selection: first}, holders})
	}
	for _, name := range apiMethods(t) {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.method == name }) {
			t.Errorf("the call %q has no row", name)
		}
	}
	for _, from := range []string{"master1", "host2"} {
		link, err := linkAs(c, "master1", c.dirs(from).Keys())
		if err != nil {
			t.Fatal(err)
		}
		defer link.Close()
		for _, r := range rows {
			for user := range strings.FieldsSeq(all) {
				result, err := link.call(api.Caller{User: user, UID: 1000}, r.method, r.args)
				said := fmt.Sprint(string(result), err)
				may := strings.Contains(r.may, user) && (from == "master1" || r.may == all || user == "owner")
				if denied := strings.Contains(said, "permission denied"); denied == may || strings.Contains(said, "has no call") || strings.Contains(said, "cannot be read") {
					t.Errorf("%s %+v by %s from %s: %q", r.method, r.args, user, from, said)
				}
			}
		}
	}
	trail := c.must("badmin", "hist")
	for _, want := range []string{
		"Job <1> had <kill> asked of it by administrator <warden> from <master1>.", "Job <1> had <modify> asked of it by administrator <chief>",
		"Queue <normal> activated by administrator <warden>", "Host <host1> opened by administrator <chief>", "was reconfigured by administrator <chief>",
	} {
		if !strings.Contains(trail, want) {
			t.Errorf("badmin hist lacks %q:\n%s", want, trail)
		}
	}
	if strings.Contains(trail, "<owner>") || strings.Contains(trail, "<stranger>") || strings.Contains(trail, "from <host2>") {
		t.Errorf("badmin hist has what no administrator did:\n%s", trail)
	}
}

// A follower forwards nothing. A host is welcomed once it leads, and its call then meets the same check.
func TestAFollowerCarriesOutNoCall(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--hosts", "2")
	c.kill(daemon.Lim, "host2")
	leader, results := c.leader(), make(chan error)
	for _, name := range []string{"master1", "master2", "master3"} {
		if name == leader {
			continue
		}
		link, err := linkAs(c, name, c.dirs("host2").Keys())
		if err != nil {
			t.Fatal(err)
		}
		defer link.Close()
		if _, err := link.callAtOnce(api.Caller{User: "root"}, string(api.Identify), api.None{}); err == nil || errors.As(err, new(*api.Error)) {
			t.Errorf("%s, which does not lead, answers a call: %v", name, err)
		}
		go func() {
			_, err := link.call(api.Caller{User: "root"}, string(api.Flip), api.Switch{Switch: conf.QueueClosed, On: true})
			select {
			case results <- err:
			case <-t.Context().Done():
			}
		}()
	}
	c.submit("-H", "true")
	c.kill(daemon.Master, leader)
	if err := <-results; err == nil || !strings.Contains(err.Error(), "host2 is no administration host") {
		t.Errorf("got %v", err)
	}
	c.submit("-H", "true")
}

func TestEachRoleReachesOnlyItsOwnListeners(t *testing.T) {
	c := startCluster(t)
	settings, _, _ := client.ReadSettings(c.path("conf"))
	c.kill(daemon.Lim, "master1")
	link, err := linkAs(c, "master1", c.dirs("master1").Keys())
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	var pass api.Pass
	if err := link.ask(api.Caller{User: "root"}, string(api.Attach), api.Attachment{Purpose: api.ToHost, Host: "host1"}, &pass); err != nil {
		t.Fatal(err)
	}
	allowed := []string{"master master1 raft", "master master1 history", "master master1 status", "master master1 steward", "host master1 link", "host master1 orders", "host master1 calls", "host host1 stream",
		"master master1 join", "host master1 join"}
	for _, role := range []trust.Role{trust.Master, trust.Host} {
		files := filepath.Join(c.dirs("master1").Keys(), string(role))
		cert, err := tls.LoadX509KeyPair(files+".crt", files+".key")
		if err != nil {
			t.Fatal(err)
		}
		for name, address := range map[string]string{"master1": settings.MasterAddress("master1"), "host1": pass.Address} {
			for _, protocol := range append(trust.Protocols(), "basalt-other") {
				what := fmt.Sprint(role, " ", name, " ", strings.TrimPrefix(string(protocol), "basalt-"))
				if got := admits(address, cert, protocol); got != slices.Contains(allowed, what) {
					t.Errorf("%s: admitted is %v", what, got)
				}
			}
		}
	}
	for _, protocol := range trust.Protocols() {
		if admits(settings.MasterAddress("master1"), tls.Certificate{}, protocol) != (protocol == trust.Join) || admits(pass.Address, tls.Certificate{}, protocol) {
			t.Errorf("%s is wrongly taken or refused without a certificate", protocol)
		}
	}
}

// admits makes no check of its own, so it is the listener's that is tried. A refusal is an alert, and not a plain end.
func admits(address string, cert tls.Certificate, protocol trust.Protocol) bool {
	conn, err := tls.Dial("tcp", address, &tls.Config{
		InsecureSkipVerify: true, NextProtos: []string{string(protocol)},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
	})
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.CloseWrite() // a failure shows in the read
	_, err = io.Copy(io.Discard, conn)
	return err == nil
}
