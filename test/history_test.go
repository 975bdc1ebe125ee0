package test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/daemon"
)

func TestAMasterFetchesTheHistoryThatItMissed(t *testing.T) {
	c := newCluster(t)
	if err := errors.Join(os.Mkdir(c.work+"/site", 0o755), os.WriteFile(c.work+"/site/lsb.params", []byte("Begin Parameters\nCLEAN_PERIOD=1\nEnd Parameters\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	c.up("--masters", "3", "--conf", "site", "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	behind := "master1"
	if c.leader() == behind {
		behind = "master2"
	}
	c.signal(syscall.SIGKILL, behind+"/mbatchd")
	c.awaitGone(behind, daemon.Master)
	const jobs = 40
	for range jobs {
		c.must("bsub", "-K", "true")
	}
	c.await("the jobs to leave the state", func() error { return differs(c.must("bjobs", "-a"), "") })
	c.up()

	// Every master leads in the end, and none ever denies a job.
	for led := map[string]bool{}; !led[behind]; c.up() {
		leader := c.leader()
		led[leader] = true
		c.expect("the jobs that "+leader+" knows", fmt.Sprint(strings.Count(c.must("bjobs", "-o", "stat", "-aJ", "true"), "DONE")), fmt.Sprint(jobs))
		c.signal(syscall.SIGKILL, leader+"/mbatchd")
		c.awaitGone(leader, daemon.Master)
		c.must("lsid")
	}
	c.await("lsb.acct", func() error {
		files, _ := filepath.Glob(c.path("work/*/logdir/lsb.acct"))
		content, err := os.ReadFile(strings.Join(files, ""))
		return cmp.Or(err, differs(fmt.Sprint(bytes.Count(content, []byte("\n"))), fmt.Sprint(jobs)))
	})
}

func TestARerunnableJobMovesOffASilentHost(t *testing.T) {
	c := startCluster(t, "--hosts", "2", "--set", "BASALT_UNKNOWN_SECONDS=1")
	const line = "echo $$ >pid.$LSB_JOBID.$LSB_HOSTS; " + untilFinish
	rerun, plain := c.submit("-r", "-m", "host2+1 host1", line), c.submit("-m", "host2", line)
	first := c.awaitLine("pid.1.host2")
	c.awaitLine("pid.2.host2")
	c.signal(syscall.SIGKILL, "host2/lim")
	c.awaitJob(rerun, "stat exec_host", "RUN host1")
	c.awaitJob(plain, "stat exec_host", "UNKWN host2")
	c.up()
	c.await("the first run to be killed", func() error { return differs(fmt.Sprint(running(first)), "false") })
	c.touch("finish")
	c.awaitJob(rerun, "stat", "DONE")
	c.awaitJob(plain, "stat", "DONE")
}
