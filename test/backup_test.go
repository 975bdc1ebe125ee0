package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"basalt/pkg/daemon"
)

func TestARestoreBringsJobsBackAndRunsNoneTwice(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--slots", "3")
	long := c.submit("echo x >> running; " + untilFinish + "; exit 3")
	ending := c.submit("echo x >> ending; until [ -e end ]; do sleep 0.02; done; exit 4")
	c.awaitLine("running")
	c.awaitLine("ending")
	c.must("badmin", "qinact")
	ran, killed, rerunnable := c.submit("echo x >> ran"), c.submit("echo x >> killed"), c.submit("-r", "true")
	dependent := c.submit("-r", "-w", "exit("+ending+")", "true")
	c.must("basalt", "backup", "saved")

	c.must("bkill", killed, rerunnable, dependent)
	c.must("badmin", "qact")
	c.touch("end")
	c.awaitJob(ran, "stat", "DONE")
	c.awaitJob(ending, "stat", "EXIT")
	later, waiting := c.submit("echo x >> later; "+untilFinish), c.submit("-w", "ended("+long+")", "true")
	c.awaitLine("later")

	saved, _ := os.ReadFile(filepath.Join(c.work, "saved"))
	flipped := append([]byte{}, saved...)
	flipped[strings.Index(string(saved), "state")+40] ^= 1
	for want, content := range map[string][]byte{"is cut short": saved[:len(saved)-30], "reading its state": flipped} {
		if err := os.WriteFile(filepath.Join(c.work, "damaged"), content, 0o600); err != nil {
			t.Fatal(err)
		}
		c.refuses(want, "basalt", "restore", "damaged")
	}
	c.expect("a job after those", c.show(later, "stat"), "RUN")

	if said := c.must("basalt", "restore", "saved"); !strings.Contains(said, "1 pending jobs are held") {
		t.Errorf("restore says %q", said)
	}
	c.must("badmin", "qact")
	c.kill(daemon.Master, c.leader())
	c.awaitJob(rerunnable, "stat", "DONE")
	c.awaitJob(dependent, "stat", "DONE")
	c.expect("the jobs", c.must("bjobs", "-noheader", "-o", "stat exit_code", long, ending, ran, killed, later, waiting), "RUN -\nEXIT 4\nDONE -\nPSUSP -\nRUN -\nPEND -")
	c.must("bresume", "-u", "all", "0")
	c.touch("finish")
	c.awaitJob(long, "stat exit_code", "EXIT 3")
	for _, name := range []string{"running", "ending", "ran", "killed", "later"} {
		c.expect("the starts of "+name, c.awaitLine(name), "x")
	}
	c.awaitJob(waiting, "stat", "DONE")
	c.expect("the next ID", c.submit("-H", "true"), "9")
}

func TestAClusterIsRecoveredFromABackupAlone(t *testing.T) {
	c := startCluster(t)
	c.pastJobs(3)
	long := c.submit("echo x >> running; " + untilFinish + "; exit 3")
	c.awaitLine("running")
	c.must("badmin", "qinact")
	pending := c.submit("echo x >> pending")
	c.must("basalt", "backup", "saved")
	c.must("badmin", "qact")
	c.awaitJob(pending, "stat", "DONE")

	c.refuses("another mbatchd is running", "basalt", "recover", "--host", "master1", "saved")
	c.kill(daemon.Master, "master1")
	c.kill(daemon.Lim, "master1")
	c.remove("work/master1/raft")
	c.refuses("run basalt recover with a backup", "basalt", "up", "--dir", c.top)
	c.kill(daemon.Lim, "master1")
	c.remove("work/master1")
	c.must("basalt", "recover", "--host", "master1", "saved")
	c.up()
	c.must("badmin", "qact")
	c.expectPastJobs(3)
	c.expect("the jobs", c.must("bjobs", "-noheader", "-o", "stat", long, pending), "RUN\nPSUSP")
	c.expect("the next ID", c.submit("-K", "true"), "1000006")
	c.touch("finish")
	c.awaitJob(long, "stat exit_code", "EXIT 3")
	c.expect("the starts", c.awaitLine("running")+c.awaitLine("pending"), "xx")

	// Another recovery from the same file gives out no ID again, and one that was cut short starts nothing.
	c.kill(daemon.Master, "master1")
	c.touch("cluster/work/master1/recovering")
	c.refuses("did not finish here", "basalt", "up", "--dir", c.top)
	c.must("basalt", "recover", "--host", "master1", "--skip", "0", "saved")
	c.up()
	c.expect("the next ID", c.submit("-H", "true"), "1000007")
	c.expectPastJobs(3)

	other := &cluster{t: t, work: c.work, top: filepath.Join(c.work, "other")}
	other.up()
	defer other.must("basalt", "down", "--dir", other.top)
	other.refuses("whose keys are not this one's", "basalt", "restore", "saved")
}

func TestALostQuorumIsRecoveredFromTheSurvivor(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--slots", "2")
	c.pastJobs(3)
	long := c.submit("echo x >> running; " + untilFinish + "; exit 3")
	c.awaitLine("running")
	survivor := c.leader()
	c.kill(daemon.Master, survivor)
	// The others go on to a later term and a longer log, which must count for nothing.
	lost := c.submit("echo $$ > stray; sleep 600")
	stray := c.awaitLine("stray")
	c.refuses("its quorum is not lost", "basalt", "recover", "--host", survivor)
	for _, name := range []string{"master1", "master2", "master3"} {
		if name != survivor {
			c.kill(daemon.Master, name)
		}
	}
	c.must("basalt", "recover", "--host", survivor, "--skip", "100")
	c.startMaster(survivor)
	c.leader()
	c.refuses("its quorum is not lost", "basalt", "recover", "--host", map[bool]string{true: "master2", false: "master1"}[survivor == "master1"])
	c.up()
	c.awaitQuorum("master1", "master2", "master3")
	c.kill(daemon.Master, survivor)
	c.expectPastJobs(3)
	c.refuses("is not found", "bjobs", lost)
	c.await("the lost job to be killed", func() error { return differs(fmt.Sprint(running(stray)), "false") })
	c.expect("the next ID", c.submit("-K", "true"), "105")
	c.touch("finish")
	c.awaitJob(long, "stat exit_code", "EXIT 3")
	c.expect("the starts", c.awaitLine("running"), "x")
}

func TestARestoreBringsBackAJobThatWasRequeuedAndThenKilled(t *testing.T) {
	c := startCluster(t)
	id := c.submit("echo x >> starts; " + untilFinish)
	c.awaitLine("starts")
	c.must("basalt", "backup", "saved")
	c.must("brequeue", "-H", id)
	c.awaitJob(id, "stat", "PSUSP")
	c.must("bkill", id)

	c.must("basalt", "restore", "saved")
	c.expect("the job", c.show(id, "stat"), "PSUSP")
	c.touch("finish")
	c.must("bresume", id)
	c.awaitJob(id, "stat", "DONE")
	c.expect("its starts", c.read("starts"), "x\nx\n")
}
