package test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"basalt/pkg/daemon"
)

func startForArrays(t *testing.T, flags ...string) *cluster {
	t.Helper()
	c := startCluster(t, flags...)
	c.setParams("MAX_JOB_ARRAY_SIZE = 1000000")
	return c
}

// counts returns how many of an array's elements have each value of some fields.
func (c *cluster) counts(id, fields string) string {
	c.t.Helper()
	return strings.Join(strings.Fields(c.sh(fmt.Sprintf("bjobs -noheader -o '%s' %s | sort | uniq -c", fields, id))), " ")
}

func TestAChangeReachesEveryElementWhileTheyAreDispatched(t *testing.T) {
	c := startForArrays(t, "--slots", "16")
	id := c.submit("-J", "busy[1-5000]", "-W", "1", "sleep 0.1")
	for minutes := 2; minutes < 12; minutes++ {
		c.must("bmod", "-W", fmt.Sprint(minutes), id)
		limits := c.sh("bjobs -noheader -o runtimelimit -J busy | sort -u")
		c.expect("the unfinished elements' limits", limits, c.show(id+"[5000]", "runtimelimit"))
	}
	c.must("bkill", id)
}

func TestLongCommandsOnAnArrayInPiecesAreWhole(t *testing.T) {
	c := startForArrays(t)
	c.must("badmin", "qinact")
	before, id := c.submit("true"), c.submit("-J", "pieces[1-9000]", "true")
	c.expect("bkill's lines", c.sh("bkill '"+id+"[3-9000:3]' | grep -c 'is being terminated'"), "3000")
	c.expect("bstop's lines", c.sh("bstop '"+id+"[1-9000:2]' 2>&1 | cut -d'>' -f2 | sort | uniq -c | xargs"),
		"3000 is being stopped 1500 : Job has already finished")
	c.expect("the elements", c.counts(id, "stat"), "3000 EXIT 3000 PEND 3000 PSUSP")

	c.expect("bmod", c.must("bmod", "-Jd", "all", id), "Parameters of job <"+id+"> are being changed")
	c.expect("bresume", c.must("bresume", id), "Job <"+id+"> is being resumed")
	c.expect("the elements", c.counts(id, "stat job_description"), "3000 EXIT - 6000 PEND all")
	c.must("btop", id)
	c.expect("the last in line", c.sh("bjobs -noheader -o id | tail -n 1"), before)
	c.must("brequeue", "-e", "-H", id)
	c.expect("the elements", c.counts(id, "stat"), "6000 PEND 3000 PSUSP")
	c.expect("bkill", c.must("bkill", "-J", "pieces", "0"), "Job <"+id+"> is being terminated")
	c.expect("the elements", c.counts(id, "stat"), "9000 EXIT")
}

func TestALongCommandReachesEachJobOnceAcrossAFailover(t *testing.T) {
	c := startForArrays(t, "--masters", "3")
	id := c.submit("-H", "-J", "pieces[1-60000]", "true")
	var killing sync.WaitGroup
	var lines []byte
	killing.Go(func() { lines, _ = c.command("bkill", id+"[2-60000:2]").CombinedOutput() })
	c.awaitJob(id+"[2]", "stat", "EXIT")
	c.kill(daemon.Master, c.leader())
	killing.Wait()
	if killed := strings.Count(string(lines), "is being terminated\n"); killed != 30000 || strings.Count(string(lines), "\n") != 30000 {
		t.Errorf("bkill reports %d of 30000, and ends with %q", killed, lines[max(len(lines)-200, 0):])
	}
	c.expect("the elements", c.counts(id, "stat"), "30000 EXIT 30000 PSUSP")
}
