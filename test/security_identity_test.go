package test

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

func TestTwoFreshClustersRejectEachOther(t *testing.T) {
	one := startCluster(t)
	other := &cluster{t: t, work: one.work, top: filepath.Join(one.work, "other")}
	other.up()
	t.Cleanup(func() { other.must("basalt", "down", "--dir", other.top) })
	for _, caller := range []*cluster{one, other} {
		dir := caller.dirs("host1").Keys()
		keys, err := trust.Load(dir, trust.Host)
		one.succeeds(err)
		cert, err := tls.LoadX509KeyPair(dir+"/host.crt", dir+"/host.key")
		one.succeeds(err)
		for _, server := range []*cluster{one, other} {
			settings, _, err := client.ReadSettings(server.path("conf"))
			one.succeeds(err)
			address := settings.MasterAddress("master1")
			conn, err := keys.Dial(t.Context(), "master1", address, trust.Link)
			if (err == nil) != (caller == server) {
				t.Errorf("a host of %s checks the master of %s: %v", caller.top, server.top, err)
			} else if err == nil {
				conn.Close()
			}
			if err := pingTrustingly(address, &cert); (err == nil) != (caller == server) {
				t.Errorf("the master of %s checks a host of %s: %v", server.top, caller.top, err)
			}
		}
	}
}

// pingTrustingly shows a certificate to any server, so that only the server can refuse.
func pingTrustingly(address string, cert *tls.Certificate) error {
	conn, err := tls.Dial("tcp", address, &tls.Config{
		InsecureSkipVerify: true, NextProtos: []string{string(trust.SharedLink)},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil },
	})
	if err != nil {
		return err
	}
	session, _ := yamux.Client(conn, nil)
	defer session.Close()
	_, err = session.Ping()
	return err
}

func TestNoDaemonStartsWithoutAPrivateKey(t *testing.T) {
	c := startCluster(t)
	for _, key := range []string{c.path("work/host1/keys/host.key"), c.path("work/master1/keys/master.key")} {
		c.must("basalt", "down", "--dir", c.top)
		c.succeeds(os.Chmod(key, 0o644))
		c.refuses(key+" has mode 0644", "basalt", "up", "--dir", c.top)
		c.succeeds(os.Chmod(key, 0o600))
		c.succeeds(os.Rename(key, key+".aside"))
		c.refuses(key, "basalt", "up", "--dir", c.top)
		c.succeeds(os.Rename(key+".aside", key))
		c.up()
	}
}

func TestOnlyTheKernelAndTheNameServiceSayWhoCalls(t *testing.T) {
	_, owner, stranger := startForUsers(t)
	ownGroup, otherGroup := owner.sh("id -gn nobody"), owner.sh("id -gn daemon")
	owner.must("bsub", "-H", "-G", ownGroup, "true")
	stranger.must("bsub", "-H", "-G", otherGroup, "true")

	// The process has the other's group, and the name service says that its user has not.
	owner.who = &syscall.Credential{Uid: owner.who.Uid, Gid: stranger.who.Gid, Groups: []uint32{0, stranger.who.Gid}}
	owner.refuses("Bad user group name", "bsub", "-G", otherGroup, "true")
	const pose = "USER=daemon LOGNAME=daemon HOME=/root LSB_JOB_EXECUSER=daemon "
	owner.expect("the job's identity", owner.sh(pose+"bsub -I id | tail -n +2"), owner.sh("id nobody"))
	owner.refuses("User permission denied", "/bin/sh", "-c", pose+"bkill 2")
	owner.refuses("User permission denied", "/bin/sh", "-c", pose+"bkill -u daemon 0")
	stranger.must("bkill", "2")
}

// A Call is what lim sends to a master, with the caller's name in it.
func TestLimPassesOnNoCallThatNamesItsCaller(t *testing.T) {
	c := startCluster(t)
	request := api.Request{Version: api.Version, Method: string(api.Submit), ID: "1",
		Args: codec.Marshal(api.Submission{Command: "true", Dir: "/", Options: []job.Option{{Name: "H"}}})}
	if reply := c.tellLim(api.Call{Caller: api.Caller{User: "victim", UID: 1234, Groups: []string{"wheel"}}, Request: request}); reply.Error == nil {
		t.Error("a request that names its caller is served")
	}
	if reply := c.tellLim(request); reply.Error != nil {
		t.Fatal(reply.Error)
	}
	if users := c.must("bjobs", "-u", "all", "-noheader", "-o", "user"); users != c.must("bjobs", "-noheader", "-o", "user") || len(strings.Fields(users)) != 1 {
		t.Errorf("the jobs belong to %q", users)
	}
}

func TestNoOtherVersionOfTheProtocolIsServed(t *testing.T) {
	c := startCluster(t)
	for version, works := range map[int]bool{0: false, api.Version: true, api.Version + 1: false} {
		reply := c.tellLim(api.Request{Version: version, Method: string(api.Identify), Args: codec.Marshal(api.None{})})
		if (reply.Error == nil) != works {
			t.Errorf("version %d: %v", version, reply.Error)
		}
	}
}

// tellLim sends one message to host1's lim, as a command of the user's own making could.
func (c *cluster) tellLim(message any) (reply api.Reply) {
	c.t.Helper()
	dir, err := os.Open(c.dirs("host1").Run)
	c.succeeds(err)
	defer dir.Close()
	conn, err := net.Dial("unix", api.SocketPath(dir, api.LimSocket))
	c.succeeds(err)
	defer conn.Close()
	c.succeeds(errors.Join(codec.Write(conn, message), codec.Read(conn, api.MaxReply, &reply)))
	return reply
}
