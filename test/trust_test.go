package test

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

// hostLink stands in for a host's lim, with that host's key.
type hostLink struct {
	*daemon.HostLink
	welcome func() error
}

func linkAs(c *cluster, master, keysDir string) (*hostLink, error) {
	settings, _, err := client.ReadSettings(c.path("conf"))
	if err != nil {
		return nil, err
	}
	keys, err := trust.Load(keysDir, trust.Host)
	if err != nil {
		return nil, err
	}
	link, err := daemon.DialLink(c.t.Context(), keys, api.MasterAddress{Name: master, Address: settings.MasterAddress(master)})
	if err != nil {
		return nil, err
	}
	return &hostLink{link, sync.OnceValue(func() error {
		var welcome api.Welcome
		if err := codec.Read(link, api.MaxReply, &welcome); err != nil || welcome.Error == nil {
			return err
		}
		return welcome.Error
	})}, codec.Write(link, api.Hello{Version: api.Version})
}

func (l *hostLink) call(caller api.Caller, method string, args any) (codec.Raw, error) {
	if err := l.welcome(); err != nil {
		return nil, err
	}
	return l.callAtOnce(caller, method, args)
}

// callAtOnce does not wait for the welcome.
func (l *hostLink) callAtOnce(caller api.Caller, method string, args any) (codec.Raw, error) {
	var reply api.Reply
	stream, err := l.Call()
	if err == nil {
		defer stream.Close()
		err = codec.Write(stream, api.Call{Caller: caller, Request: api.Request{Version: api.Version, Method: method, ID: rand.Text(), Args: codec.Marshal(args)}})
	}
	if err == nil {
		err = codec.Read(stream, api.MaxReply, &reply)
	}
	if reply.Error != nil {
		return nil, reply.Error
	}
	return reply.Result, err
}

func (l *hostLink) ask(caller api.Caller, method string, args, result any) error {
	raw, err := l.call(caller, method, args)
	return cmp.Or(err, codec.Unmarshal(raw, result))
}

// callAs makes one call for a user, from the host whose keys those are.
func callAs(c *cluster, keysDir string, caller api.Caller, method string, args any) error {
	link, err := linkAs(c, "master1", keysDir)
	if err != nil {
		return err
	}
	defer link.Close()
	_, err = link.call(caller, method, args)
	return err
}

func TestAnOrdinaryHostVouchesForNoAdministrator(t *testing.T) {
	c := startCluster(t, "--hosts", "2", "--set", "LSF_ROOT_USER=Y")
	c.submit("-H", "true")
	c.signal(syscall.SIGTERM, "host2/lim", "master1/lim")
	c.awaitGone("host2", "lim")
	c.awaitGone("master1", "lim")
	root, submission := api.Caller{User: "root"}, api.Submission{Command: "true", Dir: "/", Options: []job.Option{{Name: "H"}}}
	for _, tc := range []struct {
		host, method string
		caller       api.Caller
		args         any
		want         string
	}{
		{"master1", string(api.Reconfigure), root, api.None{}, ""},
		{"host2", string(api.Reconfigure), root, api.None{}, "host2 is no administration host"},
		{"master1", string(api.Submit), root, submission, ""},
		{"host2", string(api.Submit), api.Caller{User: "root", UID: 1000}, submission, "host2 is no administration host"},
		{"host2", string(api.Submit), api.Caller{User: "guest", UID: 1000}, submission, ""},
		{"master1", string(api.Flip), api.Caller{User: "guest", UID: 1000}, api.Switch{}, "guest is not among the cluster's administrators"},
		{"master1", "unheard-of", root, api.None{}, `no call "unheard-of"`},
	} {
		err := callAs(c, c.dirs(tc.host).Keys(), tc.caller, tc.method, tc.args)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s by %s on %s: got %v, want %q", tc.method, tc.caller.User, tc.host, err, tc.want)
		}
	}
}

func TestARemovedHostIsShutOutAtOnce(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	c.must("/bin/sh", "-c", "sed -i /^host2/d cluster/conf/lsf.cluster.*")
	c.must("badmin", "reconfig")
	removed := &client.Client{RunDir: c.dirs("host2").Run, Patience: time.Second}
	if _, err := client.Call(t.Context(), removed, api.Submit, api.Submission{Command: "true", Dir: "/"}); err == nil {
		t.Error("host2 still submits")
	}
}

func TestARequestCannotNameItsUser(t *testing.T) {
	c := startCluster(t)
	// It has the fields of a Submission, and beside them a name in every free one.
	forged := map[int]any{1: "true", 4: "/", 6: []job.Option{{Name: "H"}}}
	for field := 100; field < 110; field++ {
		forged[field] = "victim"
	}
	if _, err := client.Call(context.Background(), c.client(), api.Method[any, api.Submitted](api.Submit), any(forged)); err != nil {
		t.Fatal(err)
	}
	cmd := c.command("bsub", "-H", "true")
	cmd.Env = append(cmd.Env, "USER=victim", "LOGNAME=victim", "LSB_JOB_EXECUSER=victim")
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	list, err := c.client().Jobs(context.Background(), api.JobQuery{Statuses: []job.Status{job.Held}})
	if err != nil || len(list.Jobs) != 2 {
		t.Fatalf("the caller has %d of its 2 jobs: %v", len(list.Jobs), err)
	}
}

func TestRootOnAnOrdinaryHostCannotSetRootsJobGoing(t *testing.T) {
	c := startCluster(t, "--hosts", "2", "--set", "LSF_ROOT_USER=Y")
	c.kill(daemon.Lim, "host2", "master1")
	root, submission := api.Caller{User: "root"}, api.Submission{Command: "true", Dir: "/", Options: []job.Option{{Name: "H"}}}
	master, ordinary := sure(linkAs(c, "master1", c.dirs("master1").Keys()))(t), sure(linkAs(c, "master1", c.dirs("host2").Keys()))(t)
	defer master.Close()
	defer ordinary.Close()
	held, ended := api.Selection{Filter: api.Filter{Targets: []job.Target{{ID: 1}}}}, api.Selection{Filter: api.Filter{Targets: []job.Target{{ID: 2}}}}
	sure(master.call(root, string(api.Submit), submission))(t)
	sure(master.call(root, string(api.Submit), submission))(t)
	sure(master.call(root, string(api.Control), api.JobControl{Action: job.Action{Verb: job.Terminate}, Selection: ended}))(t)
	for _, tc := range []struct {
		method string
		args   any
	}{
		{string(api.Modify), api.JobChange{Selection: held, Command: "false", Options: []job.Option{{Name: "m", Value: "host1"}}}},
		{string(api.Control), api.JobControl{Action: job.Action{Verb: job.Requeue, Hold: true}, Selection: ended}},
		{string(api.Control), api.JobControl{Action: job.Action{Verb: job.Resume}, Selection: held}},
	} {
		var refused, allowed []job.Outcome
		noError(t, ordinary.ask(root, tc.method, tc.args, &refused), master.ask(root, tc.method, tc.args, &allowed))
		if len(refused) != 1 || !strings.Contains(refused[0].Refusal, "host2 is no administration host") || allowed[0].Refusal != "" {
			t.Errorf("%+v gives %v from an ordinary host, and %v from a master", tc.args, refused, allowed)
		}
	}
}

func TestDaemonControlIsAuditedWhateverItsRequestID(t *testing.T) {
	c := startCluster(t)
	used := api.Request{Version: api.Version, Method: string(api.Submit), ID: "used", Args: codec.Marshal(api.Submission{Command: "true", Dir: "/"})}
	if reply := c.tellLim(used); reply.Error != nil {
		t.Fatal(reply.Error)
	}
	control := &api.DaemonControl{Verb: api.StopDaemon, Service: api.BatchService, Comment: "reused"}
	used.Method, used.Args = string(api.Attach), codec.Marshal(api.Attachment{Purpose: api.ToHost, Errand: &api.Errand{Control: control}})
	c.tellLim(used)
	c.awaitShown("had its sbd shut down.*reused", "badmin", "hist")
}
