package test

import (
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestAHostThatLacksAUserGivesTheirJobsBack(t *testing.T) {
	c, owner, other := startForUsers(t, "--hosts", "2")
	everybody := readText(t, "/etc/passwd")
	passwd := c.write("passwd", regexp.MustCompile(`(?m)^daemon:.*\n`).ReplaceAllString(everybody, ""), 0o644)
	c.killLim("host2")
	runtime.LockOSThread() // the thread ends with the test
	noError(t, syscall.Unshare(syscall.CLONE_NEWNS))
	noError(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	noError(t, syscall.Mount(passwd, "/etc/passwd", "", syscall.MS_BIND, ""))
	c.startLim("host2")

	pinned := other.submit("-m", "host2", "echo ${LSB_RESTART:-first} > pinned")
	other.awaitShown("host2 has no user daemon", "bjobs", "-p", pinned)
	other.awaitShown(`Returned by <host2>, which could not start it: host2 has no user daemon`, "bhist", "-UF", pinned)
	array := other.submit("-J", "many[1-40]", "true")
	other.must("bwait", "-w", "ended("+array+")")
	c.expect("the elements", other.sh("bjobs -noheader -o 'stat exec_host' "+array+" | sort -u"), "DONE host1")
	// An equal request of another user's still fits there.
	owner.must("bsub", "-K", "-m", "host2", "true")

	noError(t, os.WriteFile(passwd, []byte(everybody), 0o644))
	c.expect("the job, once the host knows its owner", c.awaitLine("pinned"), "first")
}

func TestAJobThatHangsAfterAForcedKillKeepsOnlyItsOwnGPU(t *testing.T) {
	for layout, request := range map[string]string{"whole": "num=1", "mig": "num=1:mig=7/7"} {
		t.Run(layout, func(t *testing.T) {
			c := startCluster(t, "--slots", "4", "--gpus", "A100-40GB:2:"+layout)
			hung := c.submit("-gpu", request, "echo $PPID > res; "+untilFinish)
			// While its res is stopped, nothing ends the job's processes.
			res := sure(strconv.Atoi(c.awaitLine("res")))(t)
			c.awaitJob(hung, "stat", "RUN")
			held := c.show(hung, "gpu_alloc")
			noError(t, syscall.Kill(res, syscall.SIGSTOP))
			thaw := func() { _ = syscall.Kill(res, syscall.SIGCONT) } // it may have ended
			t.Cleanup(thaw)
			c.must("bkill", "-r", hung)

			next, last := c.submit("-gpu", request, untilFinish), c.submit("-gpu", request, "true")
			c.awaitJob(next, "stat", "RUN")
			if taken := c.show(next, "gpu_alloc"); taken == held || strings.Trim(taken, "-") == "" {
				t.Errorf("the next job has %q, and the killed one %q", taken, held)
			}
			c.must("bsub", "-K", "true")
			c.expect("a job for the held GPU", c.show(last, "stat"), "PEND")
			thaw()
			c.awaitJob(last, "stat", "DONE")
		})
	}
}
