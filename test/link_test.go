package test

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/trust"
)

func TestAHostsCallsLastOnlyAsLongAsItsLink(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	c.killLim("host2")
	c.awaitShown("unavail", "bhosts", "host2")
	settings, _, err := client.ReadSettings(c.path("conf"))
	c.succeeds(err)
	// This is apart from any link, as a host that means harm could have it.
	connect := func() *yamux.Session {
		conn := sure(c.keysOf("host2", trust.Host).Dial(t.Context(), "master1", settings.MasterAddress("master1"), trust.Calls))(t)
		session := sure(yamux.Client(conn, nil))(t)
		t.Cleanup(func() { session.Close() })
		return session
	}
	identify := func(session *yamux.Session) error {
		stream, err := session.Open()
		if err != nil {
			return err
		}
		defer stream.Close()
		call := api.Call{Caller: api.Caller{User: "ann"}, Request: api.Request{Version: api.Version, Method: string(api.Identify), Args: codec.Marshal(api.None{})}}
		return errors.Join(codec.Write(stream, call), codec.Read(stream, api.MaxReply, new(api.Reply)))
	}
	if identify(connect()) == nil {
		t.Error("a host without a link is served")
	}
	link := sure(linkAs(c, "master1", c.dirs("host2").Keys()))(t)
	c.succeeds(link.welcome())
	first := connect()
	c.succeeds(identify(first))
	second := connect()
	c.succeeds(identify(second))
	c.await("the earlier session to end", func() error {
		if identify(first) == nil {
			return errors.New("it is served")
		}
		return nil
	})
	c.succeeds(identify(second)) // so it was not the link's silence that ended it
	link.Close()
	<-second.CloseChan()
}

// The master here is a stand-in for one that knows only a shared link, and takes the first protocol that it is offered.
func TestLimServesUnderAMasterThatARollingPatchHasYetToReach(t *testing.T) {
	c := startCluster(t)
	c.kill(daemon.Master, "master1")
	settings, _, err := client.ReadSettings(c.path("conf"))
	c.succeeds(err)
	files := c.dirs("master1").Keys() + "/master"
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		cert, err := tls.LoadX509KeyPair(files+".crt", files+".key")
		return &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: hello.SupportedProtos[:1]}, err
	}}
	var listener net.Listener
	c.await("the master's port", func() (err error) { // which may outlast its lock
		listener, err = tls.Listen("tcp", settings.MasterAddress("master1"), config)
		return err
	})
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go leadOverASharedLink(conn)
		}
	}()
	if out := c.must("lsid"); !strings.Contains(out, "stand-in") {
		t.Errorf("lsid says %q", out)
	}
}

func leadOverASharedLink(conn net.Conn) {
	session, _ := yamux.Server(conn, nil)
	defer session.Close()
	reign := api.Reign{Epoch: 1, Term: 1000}
	link, err := session.Accept()
	if err != nil || trust.Spoken(conn) != trust.SharedLink || codec.Read(link, api.MaxRequest, new(api.Hello)) != nil || codec.Write(link, api.Welcome{Reign: reign}) != nil ||
		codec.Read(link, api.MaxRequest, new(api.Report)) != nil || codec.Write(link, api.Orders{Reign: reign}) != nil {
		return
	}
	for call, err := session.Accept(); err == nil; call, err = session.Accept() {
		if codec.Read(call, api.MaxRequest, new(api.Call)) == nil {
			_ = codec.Write(call, api.Reply{Result: codec.Marshal(api.Identity{Leader: "stand-in"})})
		}
		call.Close()
	}
}
