package test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// startOnSmallDisk gives jobs' files 64 MiB, of which a job may keep 1, a user 4, and the daemons need 16.
func startOnSmallDisk(t *testing.T) (c, owner, stranger *cluster, users string) {
	t.Helper()
	c, owner, stranger = startForUsers(t)
	users = c.path("work/host1/users")
	if err := syscall.Mount("tmpfs", users, "tmpfs", 0, "size=64m,mode=711"); err != nil {
		t.Skip("needs root with the right to mount: ", err)
	}
	t.Cleanup(func() { c.succeeds(syscall.Unmount(users, syscall.MNT_DETACH)) })
	return c, owner, stranger, users
}

func (c *cluster) kibIn(dir string) int {
	c.t.Helper()
	kib, err := strconv.Atoi(c.sh("du -sk " + dir + " | cut -f 1"))
	c.succeeds(err)
	return kib
}

func TestKeptOutputIsWholeWithinItsLimit(t *testing.T) {
	c := startCluster(t)
	c.must("bsub", "-K", "-E", "echo before", "-Ep", "echo after", "seq 100000; echo error >/dev/stderr")
	c.expect("the output", c.sh("bpeek 1 | tail -n +2 | cksum"), c.sh("(echo before; seq 100000; echo error; echo after) | cksum"))
}

func TestAJobThatPrintsTooMuchKeepsItsStartItsEndAndItsCode(t *testing.T) {
	c, owner, _, users := startOnSmallDisk(t)
	owner.submit("-Ep", "echo after", "echo first; seq 2000000 >&2; echo last; exit 7")
	owner.awaitJob("1", "stat exit_code", "EXIT 7")
	out := owner.must("bpeek", "1")
	c.expectWithin("the output", out, ">>\nfirst\n1\n2\n")
	c.expectWithin("the output", out, "\n[Basalt: the output is cut here, since a job may keep 1024 KiB on this host.")
	c.expectWithin("the output", out, "\n2000000\nlast\nafter")
	_, rest, _ := strings.Cut(out, "all of it.]\n[Basalt: ")
	dropped, tail, _ := strings.Cut(rest, " bytes are left out.]\n")
	all := len(c.sh("echo first; seq 2000000; echo last; echo after"))
	c.expect("the bytes that it counts as left out", dropped, fmt.Sprint(all-1<<20-len(tail)))

	owner.submit("yes")
	owner.awaitShown("the output is cut here", "bpeek", "2")
	owner.must("bkill", "2")
	owner.awaitJob("2", "stat exit_code", "EXIT 130")
	if kib := c.kibIn(users); kib > 2<<10+128 {
		t.Errorf("two jobs keep %d KiB", kib)
	}
}

func TestOneUsersKeptOutputIsBounded(t *testing.T) {
	c, owner, stranger, users := startOnSmallDisk(t)
	dir := fmt.Sprint(users, "/", owner.who.Uid)
	owner.must("bsub", "-K", "echo small")
	owner.submit("-J", "loud[1-6]", "seq 500000; echo >printed.$LSB_JOBINDEX; "+untilFinish)
	for i := range 6 {
		c.awaitLine(fmt.Sprint("printed.", i+1))
	}
	if kib := c.kibIn(dir); kib > 5<<10 {
		t.Errorf("six running jobs keep %d KiB", kib)
	}
	c.expectWithin("their output", c.sh("grep -h Basalt "+dir+"/*.out"), "one user's jobs may keep 4096 KiB on this host")
	stranger.must("bsub", "-K", "seq 100000")
	c.expect("another user's output", stranger.sh("bpeek 3 | tail -n +2 | cksum"), c.sh("seq 100000 | cksum"))

	// Once they have ended, the largest make room.
	c.touch("finish")
	owner.must("bwait", "-w", "done(2)")
	owner.must("bsub", "-K", "seq 100000")
	c.expect("a later job's output", owner.sh("bpeek 4 | tail -n +2 | cksum"), c.sh("seq 100000 | cksum"))
	c.expectWithin("their output", c.sh("grep -h Basalt "+dir+"/*.out"), "the output was cut here to make room")
	c.expectWithin("a small output", owner.must("bpeek", "1"), "\nsmall")

	// Of too many files, the oldest go.
	c.sh("cd " + dir + "; for i in $(seq 1000 1300); do echo >$i.out; done")
	owner.awaitShown("any output of this job has been removed", "bpeek", "1")
	c.expect("the files that are left", c.sh("ls "+dir+"/*.out | wc -l"), "256")
}

func TestTheDaemonsKeepRoomOnTheirDisk(t *testing.T) {
	c, owner, _, users := startOnSmallDisk(t)
	owner.submit("echo >started; " + untilFinish + "; seq 100000")
	c.awaitLine("started")
	// This one fills the disk from the private directory that it gets.
	owner.sh("mkdir gone; cd gone; bsub -H 'head -c 50m /dev/zero >filler; exec sleep 600'; rmdir ../gone; bresume 2")
	owner.awaitShown("its private directory was filling", "bjobs", "-o", "exit_reason", "2")
	c.awaitShown("which the daemons need", "bhosts", "-l", "host1")
	c.touch("finish")
	owner.awaitJob("1", "stat", "DONE")
	c.expectWithin("the output", owner.must("bpeek", "1"), "since the host's disk is nearly full")
	waiting := owner.submit("true")
	c.succeeds(os.Remove(fmt.Sprint(users, "/", owner.who.Uid, "/2.dir/filler")))
	owner.awaitJob(waiting, "stat", "DONE")
}
