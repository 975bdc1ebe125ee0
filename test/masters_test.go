package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/daemon"
)

// rewrite changes the one file that a pattern under the cluster's directory names.
func (c *cluster) rewrite(pattern, expression, replacement string) {
	c.t.Helper()
	names, _ := filepath.Glob(c.path(pattern))
	content, err := os.ReadFile(strings.Join(names, " "))
	changed := regexp.MustCompile("(?m)"+expression).ReplaceAllString(string(content), replacement)
	if err != nil || changed == string(content) || os.WriteFile(names[0], []byte(changed), 0o644) != nil {
		c.t.Fatalf("cannot change %s in %s: %v", expression, pattern, err)
	}
}

func (c *cluster) setParams(lines string) {
	c.t.Helper()
	c.rewrite("conf/lsbatch/*/configdir/lsb.params", "^End Parameters", lines+"\nEnd Parameters")
	c.must("badmin", "reconfig")
}

func (c *cluster) remove(names ...string) {
	c.t.Helper()
	for _, name := range names {
		if err := os.RemoveAll(c.path(name)); err != nil {
			c.t.Fatal(err)
		}
	}
}

func (c *cluster) kill(name string, hosts ...string) {
	c.t.Helper()
	for _, host := range hosts {
		c.signal(syscall.SIGKILL, host+"/"+name)
		c.awaitGone(host, name)
	}
}

// startMaster starts that one alone, and does not wait for it.
func (c *cluster) startMaster(name string) {
	c.t.Helper()
	c.must("/bin/sh", "-c", `cluster/10.1/*/etc/mbatchd --host $0 >>cluster/log/mbatchd.log.$0 2>&1 &`, name)
}

// listMasters names them in lsf.conf. They differ by the last byte of their address, as their ports are then free.
func (c *cluster) listMasters(names ...string) {
	c.t.Helper()
	content, _ := os.ReadFile(c.path("conf/lsf.conf"))
	first := regexp.MustCompile(`master1=(127\.\d+\.\d+)\.(\d+):(\d+)`).FindStringSubmatch(string(content))
	for i, name := range names {
		if !strings.Contains(string(content), name+"=") {
			var last int
			_, _ = fmt.Sscan(first[2], &last)
			c.rewrite("conf/lsf.conf", `^BASALT_MASTER_ADDRESSES='?([^'\n]*)'?`, fmt.Sprintf("BASALT_MASTER_ADDRESSES='$1 %s=%s.%d:%s'", name, first[1], (last+i)%254+1, first[3]))
		}
	}
	c.rewrite("conf/lsf.conf", "^LSF_MASTER_LIST=.*", "LSF_MASTER_LIST='"+strings.Join(names, " ")+"'")
}

func (c *cluster) enrolMasters(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.rewrite("conf/lsf.cluster.*", "^End Host", name+" ! ! 0\nEnd Host")
		c.must("badmin", "reconfig")
		c.must("/bin/sh", "-c", "basalt token --master "+name+" | basalt join")
	}
}

// awaitQuorum waits until exactly those masters vote, and each has all of history.
func (c *cluster) awaitQuorum(names ...string) {
	c.t.Helper()
	c.await("the masters", func() error {
		_, rows, _ := strings.Cut(c.must("badmin", "masters"), "\n")
		return differs(regexp.MustCompile(`(?m) +(leader|voter) +ok +\d+ +0 .*\n?`).ReplaceAllString(rows, " "), strings.Join(names, " ")+" ")
	})
}

// pastJobs runs jobs that only history still knows when it returns.
func (c *cluster) pastJobs(n int) {
	c.t.Helper()
	c.setParams("CLEAN_PERIOD=1")
	for range n {
		c.must("bsub", "-K", "-J", "past", "true")
	}
	c.await("the jobs to leave the state", func() error { return differs(c.must("bjobs", "-a"), "") })
}

func (c *cluster) expectPastJobs(n int) {
	c.t.Helper()
	c.expect("history", c.must("bjobs", "-noheader", "-o", "stat", "-aJ", "past")+"\n", strings.Repeat("DONE\n", n))
}

func TestMastersAreAddedAndRemovedWhileJobsRun(t *testing.T) {
	c := startCluster(t, "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	c.pastJobs(10)
	id := c.submit("echo ran >> once; " + untilFinish + "; exit 3")
	c.awaitLine("once")

	c.enrolMasters("master2", "master3")
	c.listMasters("master1", "master2", "master3")
	c.refuses("The new master master2 does not answer", "badmin", "reconfig")
	c.up()
	c.must("badmin", "reconfig")
	c.awaitQuorum("master1", "master2", "master3")

	// The first master goes, though it leads and no other was there when those jobs ran.
	c.listMasters("master2", "master3")
	c.refuses("two masters, which survive no failure", "/bin/sh", "-c", "! badmin reconfig")
	c.awaitQuorum("master2", "master3")
	c.kill(daemon.Master, "master1")
	c.expectPastJobs(10)
	c.touch("finish")
	c.awaitJob(id, "stat exit_code", "EXIT 3")
	c.expect("the job's starts", c.awaitLine("once"), "ran")
	for _, deed := range []string{"<master2> joined the quorum", "<master1> left the quorum"} {
		c.await("the audit trail", func() error { return differs(fmt.Sprint(strings.Count(c.must("badmin", "mbdhist"), deed)), "1") })
	}
}

func TestALoneMasterIsReplacedInOneStep(t *testing.T) {
	c := startCluster(t)
	c.pastJobs(2)
	c.enrolMasters("master2")
	c.listMasters("master2")
	c.startMaster("master2")
	c.await("the new master to answer", func() error { return c.command("badmin", "reconfig").Run() })
	c.awaitQuorum("master2")
	c.kill(daemon.Master, "master1")
	c.expectPastJobs(2)

	// A master's token renews both of its keys, whether or not it says so.
	c.must("/bin/sh", "-c", "basalt token master2 | basalt join")
	c.must("basalt", "backup", "saved")
}

func TestADeadMasterIsReplaced(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	c.pastJobs(10)
	c.kill(daemon.Master, "master3")
	c.kill(daemon.Lim, "master3")
	c.remove("work/master3")
	c.enrolMasters("master4")
	c.listMasters("master1", "master2", "master4")
	c.up()
	c.must("badmin", "reconfig")
	c.awaitQuorum("master1", "master2", "master4")

	// One that has lost its disk comes back under its own name.
	c.kill(daemon.Master, "master2")
	c.kill(daemon.Lim, "master2")
	c.remove("work/master2")
	c.must("/bin/sh", "-c", "basalt token --master master2 | basalt join")
	c.up()
	c.awaitQuorum("master1", "master2", "master4")
	c.kill(daemon.Master, "master1")
	c.expectPastJobs(10)
	c.listMasters("master1")
	c.refuses("which is no majority", "badmin", "reconfig")
}

func TestAMasterThatLostItsLogElectsNobody(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--set", "BASALT_ELECTION_MS=100")
	c.kill(daemon.Master, "master3")
	id := c.submit("-H", "true")
	c.kill(daemon.Master, "master1", "master2")
	c.remove("work/master2/raft")
	// Were master2 to vote, master3 would lead without the job.
	c.startMaster("master2")
	c.startMaster("master3")
	c.await("a vote to be asked for", func() error {
		log, _ := os.ReadFile(c.path("log/mbatchd.log.master3"))
		return differs(fmt.Sprint(strings.Contains(string(log), "has no vote until it has caught up")), "true")
	})
	c.up()
	c.expect("the job", c.show(id, "stat"), "PSUSP")
	c.awaitQuorum("master1", "master2", "master3")
}
