package test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestTheViewsSayWhichKilledJobStillHoldsAGPU(t *testing.T) {
	for layout, request := range map[string]string{"whole": "num=1", "mig": "num=1:mig=3/3"} {
		t.Run(layout, func(t *testing.T) {
			c := startCluster(t, "--gpus", "A100-40GB:1:"+layout)
			hung := c.submit("-gpu", request, "echo $PPID > res; "+untilFinish)
			// While its res is stopped, nothing ends the job's processes.
			res := sure(strconv.Atoi(c.awaitLine("res")))(t)
			noError(t, syscall.Kill(res, syscall.SIGSTOP))
			thaw := func() { _ = syscall.Kill(res, syscall.SIGCONT) } // it may have ended
			t.Cleanup(thaw)
			c.must("bkill", "-r", hung)

			const why = "the processes of job <1> have been killed, and have yet to end"
			c.expectWithin("the GPU's state", c.must("bhosts", "-gpu", "-l"), why)
			c.expectWithin("the map", c.must("bhosts", "-gpu", "-map"), why)
			thaw()
			c.await("the GPU to show as free", func() error {
				return differs(strconv.FormatBool(strings.Contains(c.must("bhosts", "-gpu", "-l"), why)), "false")
			})
		})
	}
}
