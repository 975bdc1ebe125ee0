package test

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/yamux"

	"basalt/pkg/agent"
	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

// standIn takes the place of host3's lim, so that it holds the tickets that a command never sees.
type standIn struct {
	*cluster
	keys    *trust.Credentials
	session *yamux.Session
}

func (c *cluster) keysOf(host string, role trust.Role) *trust.Credentials {
	c.t.Helper()
	keys, err := trust.Load(c.dirs(host).Keys(), role)
	c.succeeds(err)
	return keys
}

// startWithTickets runs jobs 1 and 2 on host1.
func startWithTickets(t *testing.T) standIn {
	t.Helper()
	c := startCluster(t, "--hosts", "3", "--slots", "4", "--set", `BASALT_ADMIN_HOSTS="host1 host3"`)
	c.killLim("host3")
	for range 2 {
		c.submit("-m", "host1", "echo $LSB_JOBID >$LSB_JOBID.up; exec sleep 600")
	}
	c.awaitLine("1.up")
	c.awaitLine("2.up")
	settings, _, err := client.ReadSettings(c.path("conf"))
	c.succeeds(err)
	s := standIn{cluster: c, keys: c.keysOf("host3", trust.Host)}
	conn, err := s.keys.Dial(t.Context(), "master1", settings.MasterAddress("master1"), trust.SharedLink)
	c.succeeds(err)
	s.session, err = yamux.Client(conn, nil)
	c.succeeds(err)
	t.Cleanup(func() { s.session.Close() })
	s.exchange(api.Hello{Version: api.Version}, &api.Welcome{})
	return s
}

func (s standIn) exchange(out, in any) {
	s.t.Helper()
	stream, err := s.session.Open()
	s.succeeds(err)
	s.succeeds(errors.Join(codec.Write(stream, out), codec.Read(stream, api.MaxReply, in)))
}

func (s standIn) ask(caller api.Caller, a api.Attachment) (pass api.Pass, err error) {
	s.t.Helper()
	var reply api.Reply
	s.exchange(api.Call{Caller: caller, Request: api.Request{Version: api.Version, Method: string(api.Attach), Args: codec.Marshal(a)}}, &reply)
	if reply.Error != nil {
		return pass, reply.Error
	}
	err = codec.Unmarshal(reply.Result, &pass)
	return pass, err
}

func (s standIn) me() api.Caller {
	s.t.Helper()
	me, err := agent.Identify(uint32(os.Geteuid()))
	s.succeeds(err)
	return me
}

func (s standIn) pass(a api.Attachment) (pass api.Pass) {
	s.t.Helper()
	s.await("a ticket", func() (err error) {
		pass, err = s.ask(s.me(), a)
		return err
	})
	return pass
}

// show presents a ticket to the lim that a pass leads to, and returns any refusal.
func (s standIn) show(keys *trust.Credentials, to api.Pass, ticket []byte, a api.Attachment) error {
	s.t.Helper()
	conn, err := keys.Dial(s.t.Context(), to.Host, to.Address, trust.Stream)
	s.succeeds(err)
	s.t.Cleanup(func() { conn.Close() })
	var reply api.Reply
	s.succeeds(errors.Join(codec.Write(conn, api.Admission{Ticket: ticket, Attachment: a}), codec.Read(conn, api.MaxReply, &reply)))
	if reply.Error != nil {
		return reply.Error
	}
	return nil
}

// task is a command inside job 1 that adds a word, and the run's ID, to the file tasks.
func task(word string) api.Attachment {
	argv := []string{"/bin/sh", "-c", "echo " + word + " ${BASALT_RUN##*/} >>tasks"}
	return api.Attachment{Purpose: api.ToTask, Job: job.Key{ID: 1}, Task: &api.Task{ID: rand.Text(), Argv: argv}}
}

func (s standIn) expectRefusal(what string, err error, why string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		s.t.Errorf("%s: got %v, want %q", what, err, why)
	}
}

func TestATicketIsGoodOnceAndOnlyAsItWasIssued(t *testing.T) {
	s := startWithTickets(t)
	master, a := s.keysOf("master1", trust.Master), task("allowed")
	pass := s.pass(a)
	reissue := func(signer *trust.Credentials, change func(*api.Ticket)) []byte {
		var ticket api.Ticket
		s.succeeds(s.keys.Verify(pass.Ticket, &ticket))
		change(&ticket)
		signed, err := signer.Sign(ticket)
		s.succeeds(err)
		return signed
	}
	const invalid = "the ticket is not valid"
	for i := range pass.Ticket {
		if altered := slices.Clone(pass.Ticket); i%8 == 0 {
			altered[i] ^= 1
			s.expectRefusal("an altered ticket", s.show(s.keys, pass, altered, a), invalid)
		}
	}
	expired := reissue(master, func(t *api.Ticket) { t.Expires = job.At(time.Now().Add(-time.Second)) })
	s.expectRefusal("an expired ticket", s.show(s.keys, pass, expired, a), "has expired")
	s.expectRefusal("a host's own signature", s.show(s.keys, pass, reissue(s.keys, func(*api.Ticket) {}), a), invalid)
	s.expectRefusal("another command", s.show(s.keys, pass, pass.Ticket, task("other")), invalid)
	s.expectRefusal("from another host", s.show(s.keysOf("host2", trust.Host), pass, pass.Ticket, a), invalid)
	s.expectRefusal("to another host", s.show(s.keys, s.pass(api.Attachment{Purpose: api.ToHost, Host: "host2"}), pass.Ticket, a), invalid)

	s.succeeds(s.show(s.keys, pass, pass.Ticket, a))
	s.expect("the tasks", s.awaitLine("tasks"), "allowed 1.1")
	s.expectRefusal("a second use", s.show(s.keys, pass, pass.Ticket, a), "has been used")

	s.killLim("host1")
	s.startLim("host1")
	s.must("lsid") // which host1's lim serves once the leader knows it
	again := s.pass(a)
	s.expectRefusal("a second use, at the next lim", s.show(s.keys, again, pass.Ticket, a), "an earlier lim")
	s.succeeds(s.show(s.keys, again, again.Ticket, a))
}

func TestAStreamNeedsTheTicketOfItsOwnJob(t *testing.T) {
	s := startWithTickets(t)
	a := task("allowed")
	pass, forSecond := s.pass(a), a
	forSecond.Job.ID = 2
	for what, ticket := range map[string][]byte{
		"no ticket": nil, "a ticket without its last byte": pass.Ticket[:len(pass.Ticket)-1], "half a ticket": pass.Ticket[:len(pass.Ticket)/2],
		"another job's ticket": s.pass(forSecond).Ticket,
	} {
		s.expectRefusal(what, s.show(s.keys, pass, ticket, a), "the ticket is not valid")
	}
	_, err := s.ask(api.Caller{User: "guest", UID: 54321}, a)
	s.expectRefusal("a stranger", err, "User permission denied")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.succeeds(err)
	defer listener.Close()
	for _, host := range []string{"host2", listener.Addr().String()} {
		outside := task("outside")
		outside.Host = host
		_, err := s.client().Attach(t.Context(), outside)
		s.expectRefusal("a task on "+host, err, "is not one of the hosts of job <1>")
	}
	// A connection from a daemon would be ahead of this one.
	own, err := net.Dial("tcp", listener.Addr().String())
	s.succeeds(err)
	defer own.Close()
	first, err := listener.Accept()
	s.succeeds(err)
	defer first.Close()
	s.expect("the first to connect", first.RemoteAddr().String(), own.LocalAddr().String())

	s.succeeds(s.show(s.keys, pass, pass.Ticket, a))
	s.expect("the tasks", s.awaitLine("tasks"), "allowed 1.1")
}
