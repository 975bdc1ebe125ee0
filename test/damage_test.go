package test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
)

// spoil changes the files of master1 that a pattern names, in place.
func (c *cluster) spoil(pattern string, change func(content []byte)) {
	c.t.Helper()
	names, _ := filepath.Glob(c.path("work/master1/" + pattern))
	for _, name := range names {
		before := sure(os.ReadFile(name))(c.t)
		after := bytes.Clone(before)
		change(after)
		file := sure(os.OpenFile(name, os.O_WRONLY, 0))(c.t)
		for at := range after {
			if after[at] != before[at] {
				sure(file.WriteAt(after[at:at+1], int64(at)))(c.t)
			}
		}
		noError(c.t, file.Close())
	}
}

// atEach changes every copy of a text, since a file also holds copies that no longer count.
func atEach(text string, change func(content []byte, at int)) func([]byte) {
	return func(content []byte) {
		for at := range content {
			if bytes.HasPrefix(content[at:], []byte(text)) {
				change(content, at)
			}
		}
	}
}

// flipBitOf turns a last character of 1 into 9.
func flipBitOf(text string) func([]byte) {
	return atEach(text, func(content []byte, at int) { content[at+len(text)-1] ^= 8 })
}

func zeroPageOf(text string) func([]byte) {
	const page = 4096
	return atEach(text, func(content []byte, at int) { clear(content[at/page*page:][:page]) })
}

func (c *cluster) damageFound() int {
	return strings.Count(c.read(c.path("log/mbatchd.log.master1")), "found damage")
}

func (c *cluster) stopFirstMaster() {
	c.t.Helper()
	c.signal(syscall.SIGTERM, "master1/mbatchd")
	c.awaitGone("master1", daemon.Master)
}

func (c *cluster) letFirstMasterLead() {
	c.t.Helper()
	c.await("master1 to lead", func() error {
		leader := c.leader()
		if leader != "master1" {
			_, _ = client.Call(context.Background(), c.client(), api.HandOver, leader) // the next try tells
		}
		return differs(leader, "master1")
	})
}

// holdDose submits a held job, whose entry is then only in the log.
func (c *cluster) holdDose() (id string) {
	c.t.Helper()
	id = c.submit("-H", "-o", "/dev/null", "echo dose=100 > dose.$LSB_JOBID")
	c.await("the job to be in master1's log", func() error {
		return differs(fmt.Sprint(strings.Contains(c.read(c.path("work/master1/raft/log.db")), "dose=100")), "true")
	})
	return id
}

func (c *cluster) expectNothingLost(held string) {
	c.t.Helper()
	c.must("bresume", held)
	c.expect("the held job's output", c.awaitLine("dose."+held), "dose=100")
	c.expect("history", c.must("bjobs", "-noheader", "-o", "stat", "-aJ", "past"), "DONE\nDONE")
	c.must("bsub", "-K", "-w", "done(1)", "true")
	c.must("basalt", "backup", "saved")
	if log := c.read(c.path("log/mbatchd.log.master1")); strings.Contains(log, "goroutine ") {
		c.t.Error("master1 has panicked")
	}
}

// startWithSnapshot returns a cluster whose master1 has history, and a snapshot without which its log is of no use.
func startWithSnapshot(t *testing.T, masters string) *cluster {
	c := startCluster(t, "--masters", masters, "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	c.pastJobs(2)
	for range 12 {
		c.must("badmin", "qopen", "normal")
	}
	c.must("basalt", "down", "--dir", c.top)
	c.rewrite("conf/lsf.conf", "^BASALT_SNAPSHOT_ENTRIES=.*", "")
	c.up()
	return c
}

var harms = map[string]func(*cluster){
	"a bit of the log":      func(c *cluster) { c.spoil("raft/log.db", flipBitOf("dose=1")) },
	"a page of the log":     func(c *cluster) { c.spoil("raft/log.db", zeroPageOf("dose=1")) },
	"the log":               func(c *cluster) { c.remove("work/master1/raft/log.db") },
	"a bit of a snapshot":   func(c *cluster) { c.spoil("raft/snapshots/*/state.bin", flipBitOf("master1")) },
	"the snapshots":         func(c *cluster) { c.remove("work/master1/raft/snapshots") },
	"a bit of history":      func(c *cluster) { c.spoil("history/history.db*", flipBitOf("past")) },
	"a page of history":     func(c *cluster) { c.spoil("history/history.db", zeroPageOf("past")) },
	"all files of a master": func(c *cluster) { c.remove("work/master1/raft", "work/master1/history") },
}

func TestAMasterThatWasDamagedAtRestMendsFromTheOthers(t *testing.T) {
	t.Parallel()
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			c := startWithSnapshot(t, "3")
			held := c.holdDose()
			c.stopFirstMaster()
			harm(c)
			c.up()
			c.awaitQuorum("master1", "master2", "master3")
			c.letFirstMasterLead()
			c.expectNothingLost(held)
			if found := c.damageFound(); found != 1 && name != "all files of a master" {
				t.Errorf("master1 has found damage %d times", found)
			}
		})
	}
}

func TestALeaderThatIsDamagedWhileItRunsLosesNothing(t *testing.T) {
	t.Parallel()
	for masters, names := range map[string][]string{
		"3": {"a page of history", "a page of the log", "all files of a master"},
		"1": {"a bit of the log", "the snapshots", "all files of a master"},
	} {
		for _, name := range names {
			t.Run(name+" of "+masters, func(t *testing.T) {
				c := startWithSnapshot(t, masters)
				c.letFirstMasterLead()
				held := c.holdDose()
				harms[name](c)
				c.await("the damage to be found", func() error { return differs(fmt.Sprint(c.damageFound() > 0), "true") })
				c.letFirstMasterLead()
				c.kill(daemon.Master, "master1")
				c.up()
				c.letFirstMasterLead()
				c.expectNothingLost(held)
			})
		}
	}
}

func TestALoneMasterThatWasDamagedAtRestNamesTheWayOut(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		advice  string
		recover []string
	}{
		"a bit of the log":  {"run basalt recover to go on from before the damage", []string{"recover", "--host", "master1"}},
		"a page of the log": {"basalt recover FILE with a backup", []string{"recover", "--host", "master1", "saved"}},
		"the snapshots":     {"run basalt recover FILE with a backup", []string{"recover", "--host", "master1", "saved"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := startWithSnapshot(t, "1")
			held := c.submit("-H", "-o", "/dev/null", "printf 'dose=%d\n' 100 > dose.$LSB_JOBID")
			c.must("basalt", "backup", "saved")
			c.holdDose()
			c.stopFirstMaster()
			harms[name](c)
			c.refuses(tc.advice, filepath.Join(binDirOf(c.top), "../etc/mbatchd"), "--host", "master1")
			c.must("basalt", tc.recover...)
			c.up()
			c.expectNothingLost(held)
		})
	}
}

func TestADamagedMasterKeepsItsFilesAndElectsNobodyUntilAnotherLeads(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--set", "BASALT_ELECTION_MS=100")
	c.pastJobs(2)
	c.kill(daemon.Master, "master3")
	held := c.holdDose()
	c.kill(daemon.Master, "master1", "master2")
	harms["a bit of the log"](c)
	before := digests(t, c.path("work/master1/raft"))
	// Were master1 to vote, master3 would lead without the job.
	c.startMaster("master1")
	c.startMaster("master3")
	c.await("the advice", func() error {
		_, since, _ := strings.Cut(c.read(c.path("log/mbatchd.log.master1")), "found damage")
		return differs(fmt.Sprint(strings.Contains(since, "basalt recover")), "true")
	})
	c.refuses("no master is leading", "/usr/bin/env", "BASALT_RETRY_SECONDS=2", "lsid")
	c.expect("master1's files", fmt.Sprint(digests(t, c.path("work/master1/raft"))), fmt.Sprint(before))
	c.up()
	c.awaitQuorum("master1", "master2", "master3")
	c.letFirstMasterLead()
	c.expectNothingLost(held)
}

func TestABackupWithAFlippedBitIsRefused(t *testing.T) {
	c := startCluster(t)
	c.pastJobs(2)
	c.must("basalt", "backup", "saved")
	sound := []byte(c.read("saved"))
	for _, member := range []string{"manifest", "state", "history"} {
		for _, at := range []int{bytes.Index(sound, []byte(member)) + len(member) + 24, bytes.LastIndex(sound, []byte(member+"UT"))} {
			spoilt := bytes.Clone(sound)
			spoilt[at] ^= 4
			c.write("spoilt", string(spoilt), 0o600)
			c.refuses("reading its "+member, "basalt", "restore", "spoilt")
		}
	}
}

func TestARecoveryStoresNothingAboveTheClustersFormat(t *testing.T) {
	c := clusterOf(t, "3")
	c.rewrite("conf/lsbatch/*/configdir/lsb.params", "^End Parameters", "SECURE_JOB_INFO_LEVEL=1\nEnd Parameters")
	c.refuses("SECURE_JOB_INFO_LEVEL needs format 4", "basalt", "recover", "--host", "master1")
	c.up()
	c.must("lsid")
}
