package test

import (
	"strconv"
	"syscall"
	"testing"
)

func TestAGPUsTaskWaitsForTheProcessesOfARemovedJob(t *testing.T) {
	for name, task := range map[string]struct{ layout, request string }{"a slice": {"mig", "mig=1/1"}, "a whole GPU": {"whole", "num=1"}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, "--gpus", "A30:1:"+task.layout)
			id := c.submit("-gpu", task.request, "echo $PPID >res; "+untilFinish)
			res := sure(strconv.Atoi(c.awaitLine("res")))(t)
			// While its res is stopped, the run cannot end.
			noError(t, syscall.Kill(res, syscall.SIGSTOP))
			t.Cleanup(func() { _ = syscall.Kill(res, syscall.SIGCONT) })
			r := c.startCertifying("0")
			r.awaitLine("waits for job " + id)
			c.must("bkill", "-r", id)
			r.awaitLine("waits for the processes of a removed job")
			noError(t, syscall.Kill(res, syscall.SIGCONT))
			r.expectEnd(0, "passed")
		})
	}
}
