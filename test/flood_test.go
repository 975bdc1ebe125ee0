package test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// capMemory makes a daemon that takes more than half a gigabyte die.
func (c *cluster) capMemory(daemons ...string) {
	c.t.Helper()
	for _, name := range daemons {
		host, program, _ := strings.Cut(name, "/")
		pid, err := daemon.PID(c.dirs(host), program)
		if err := errors.Join(err, unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: 512 << 20, Max: 512 << 20}, nil)); err != nil {
			c.t.Fatal(err)
		}
	}
}

// otherUser is a way to submit as somebody else, which needs no root.
func (c *cluster) otherUser(name string) func(api.Batch) ([]api.Submitted, error) {
	c.t.Helper()
	c.kill(daemon.Lim, "master1")
	link, err := linkAs(c, "master1", c.dirs("master1").Keys())
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { link.Close() })
	return func(batch api.Batch) (taken []api.Submitted, err error) {
		err = link.ask(api.Caller{User: name, UID: 4000}, string(api.SubmitBatch), batch, &taken)
		return taken, err
	}
}

func heldJobs(n int, script string) (batch api.Batch) {
	for range n {
		batch.Jobs = append(batch.Jobs, api.BatchJob{Submission: api.Submission{Command: "true", Script: []byte(script), Dir: "/", Options: []job.Option{{Name: "H"}}}})
	}
	return batch
}

func TestPendingJobsAreLimitedForEachUser(t *testing.T) {
	c := startCluster(t)
	c.capMemory("master1/mbatchd")
	c.setParams("MAX_JOB_ARRAY_SIZE=1000000")
	c.submit("-H", "-J", "a[1-1000000]", "true")
	c.submit("-H", "-J", "b[1-999990]", "true")
	few := c.submit("-H", "-J", "c[1-10]", "true")
	began := time.Now()
	c.refuses("has 2000000, and BASALT_USER_PEND_JOBS is 2000000", "bsub", "-H", "true")
	t.Log("refused in", time.Since(began))

	other := c.otherUser("other")
	c.setParams("MAX_PEND_JOBS=2000003\nBASALT_USER_STORE_MB=1")
	if _, err := other(heldJobs(1, strings.Repeat("#", 1<<20))); err == nil || !strings.Contains(err.Error(), "BASALT_USER_STORE_MB, 1,") {
		t.Errorf("a script that is more than the user may store: %v", err)
	}
	if taken, err := other(heldJobs(5, strings.Repeat("#", 600<<10))); len(taken) != 1 {
		t.Errorf("a batch goes on after a large script: %v, %v", taken, err)
	}
	if taken, err := other(heldJobs(5, strings.Repeat("#", 600<<10))); len(taken) != 2 {
		t.Errorf("with one script for all, and room for two: %v, %v", taken, err)
	}
	if _, err := other(heldJobs(1, "")); err == nil || !strings.Contains(err.Error(), "the cluster has 2000003, and MAX_PEND_JOBS is 2000003") {
		t.Errorf("a job that is one too many: %v", err)
	}
	c.must("bkill", few)
	c.must("bsub", "-K", "true")
}

func TestAFloodOfCallsHoldsUpNoOtherUser(t *testing.T) {
	c := startCluster(t)
	flood, flooding := c.otherUser("flooder"), sync.WaitGroup{}
	c.setParams("BASALT_USER_PEND_JOBS=30000")
	c.capMemory("master1/mbatchd", "host1/lim")
	done := make(chan struct{})
	for range 64 {
		flooding.Go(func() {
			for batch := heldJobs(api.MaxBatch, ""); ; {
				select {
				case <-done:
					return
				default:
					_, _ = flood(batch)
				}
			}
		})
	}
	defer flooding.Wait()
	defer close(done)
	var longest time.Duration
	c.await("the flooder's limit", func() error {
		began := time.Now()
		c.must("bsub", "-K", "true")
		longest = max(longest, time.Since(began))
		return differs(fmt.Sprint(strings.Contains(c.must("busers", "flooder"), " 30000 ")), "true")
	})
	t.Log("the longest job from bsub to its end took", longest)
}

func TestConnectionsAreLimited(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	c.capMemory("master1/mbatchd", "host2/lim")
	dir, err := os.Open(c.dirs("host2").Run)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	// Each call waits for a held job, so it keeps its connection.
	held := c.submit("-H", "true")
	request := api.Request{Version: api.Version, Method: string(api.Await), Args: codec.Marshal("ended(" + held + ")")}
	refusals := make(chan *api.Error, 8192)
	for range 4096 + 1 {
		var conn net.Conn
		c.await("lim to accept", func() (err error) {
			conn, err = net.Dial("unix", api.SocketPath(dir, api.LimSocket))
			return err
		})
		defer conn.Close()
		go func() {
			var reply api.Reply
			if _ = codec.Write(conn, request); codec.Read(conn, api.MaxReply, &reply) == nil && reply.Error != nil {
				refusals <- reply.Error
			}
		}()
	}
	select {
	case refusal := <-refusals:
		c.expect("the refusal", refusal.Message, "you have 4096 commands running on this host, which is the limit")
	case <-time.After(patience):
		t.Fatal("no call is refused")
	}
	c.must("bsub", "-K", "-m", "host2", "true")
	c.must("bkill", held)

	// Strangers from one address that never shake hands keep out no host.
	settings, _, _ := client.ReadSettings(c.path("conf"))
	stranger := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	for range daemon.MaxStrangers + 1 {
		conn, err := stranger.Dial("tcp", settings.MasterAddress("master1"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	c.kill(daemon.Lim, "host1")
	c.up()
	c.must("bsub", "-K", "-m", "host1", "true")
	c.await("the refusal", func() error {
		return differs(fmt.Sprint(strings.Contains(readText(t, c.path("log/mbatchd.log.master1")), "too many from there have yet to shake hands")), "true")
	})
}
