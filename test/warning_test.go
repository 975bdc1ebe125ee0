package test

import "testing"

func TestAJobThatIsGivenMoreTimeIsWarnedAgain(t *testing.T) {
	c := startCluster(t)
	const line = `n=0; trap 'n=$((n+1)); echo >warned$n' USR1; trap 'echo >steered' USR2; echo >started; while :; do sleep 0.1; done`
	id := c.submit("-W", "100", "-wa", "USR1", "-wt", "20", line)
	c.awaitLine("started")
	c.must("bmod", "-W", "10", id)
	c.awaitLine("warned1")
	c.must("bmod", "-W", "100", id)
	c.must("bkill", "-s", "USR2", id) // it arrives no sooner than the new limit
	c.awaitLine("steered")
	c.must("bmod", "-W", "10", id)
	c.awaitLine("warned2")
}

func TestARunIsNotWarnedAsItBegins(t *testing.T) {
	c := startCluster(t)
	for _, limit := range []string{"5", "10"} {
		c.must("bsub", "-K", "-W", limit, "-wa", "USR1", "-wt", "10", "seq 100000")
	}
	id := c.submit("-W", "5", "-wa", "USR1", "-wt", "10", `trap 'exit 7' USR1; echo >started; while :; do sleep 0.1; done`)
	c.awaitLine("started")
	c.must("bmod", "-W", "4", id)
	c.awaitJob(id, "stat exit_code", "EXIT 7")
}
