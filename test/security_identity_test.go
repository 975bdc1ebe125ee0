package test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// The two have the same names throughout. The intruder trusts the other's authority, so it is the master that must refuse.
func TestTwoFreshClustersRejectEachOther(t *testing.T) {
	one := startCluster(t, "--hosts", "2")
	other := &cluster{t: t, work: one.work, top: filepath.Join(one.work, "other")}
	other.up("--hosts", "2")
	t.Cleanup(func() { other.must("basalt", "down", "--dir", other.top) })
	guest := api.Caller{User: "guest", UID: 1000}
	for _, pair := range [][2]*cluster{{one, other}, {other, one}} {
		c, own, foreign, mixed := pair[0], pair[0].dirs("host2").Keys(), pair[1].dirs("host2").Keys(), t.TempDir()
		c.killLim("host2")
		c.must("/bin/cp", own+"/authority.crt", foreign+"/host.crt", foreign+"/host.key", mixed)
		for keys, works := range map[string]bool{own: true, foreign: false, mixed: false} {
			if err := callAs(c, keys, guest, string(api.Identify), api.None{}); (err == nil) != works {
				t.Errorf("a call to %s with the keys in %s: %v", c.top, keys, err)
			}
		}
	}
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
