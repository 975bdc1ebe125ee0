package test

import (
	"fmt"
	"os"
	"testing"
)

func TestAMissingDirectoryIsNotMadeAnewForAJobsFiles(t *testing.T) {
	c := startCluster(t)
	c.sh(`mkdir -m 700 gone; cd gone
		bsub -H -cwd run_%J -o out echo secret
		bsub -H -o $PWD/logs/ echo secret
		bsub -H -outdir results -o out echo secret
		bsub -H -o $PWD/out echo secret
		echo echo secret | ` + binDirOf(c.top) + `/compat/qsub -h -j oe -N torque
		bsub -H -o $PWD-sibling echo secret
		rmdir ../gone`)
	c.must("bresume", "0")
	for i, output := range []string{"run_1/out", "logs/2.out", "results/out", "out", "torque.o5"} {
		id := fmt.Sprint(i + 1)
		c.awaitJob(id, "stat", "DONE")
		dir := c.path(fmt.Sprintf("work/host1/users/%d/%s.dir", os.Geteuid(), id))
		c.expect("the mode of "+dir, c.sh("stat -c %a "+dir), "700")
		out := c.sh("cat " + dir + "/" + output)
		c.expectWithin(output, out, "/gone cannot be entered on this host")
		c.expectWithin(output, out, dir+".]\nsecret")
	}
	c.awaitJob("6", "stat", "DONE")
	c.expect("what was made beside it", c.sh("ls -d gone*"), "gone-sibling")
}

func TestAPrivateDirectoryMayNotGrowOnADiskThatIsShort(t *testing.T) {
	c, owner, _, users := startOnSmallDisk(t)
	const begin = "head -c 1m /dev/zero >data; echo >$LS_SUBCWD$LSB_JOBID; "
	const grow = "until [ -e $LS_SUBCWD-short ]; do sleep 0.1; done; for i in $(seq 200); do head -c 10k /dev/zero >>data; sleep 0.1; done"
	owner.sh("mkdir gone; cd gone; bsub -H '" + begin + "exec sleep 600'; bsub -H '" + begin + grow + "'; rmdir ../gone; bresume 1 2")
	c.awaitLine("gone1")
	c.awaitLine("gone2")
	c.sh("head -c 50m /dev/zero >" + users + "/filler")
	c.touch("gone-short")
	owner.awaitShown("its private directory was filling", "bjobs", "-o", "exit_reason", "2")
	c.expect("the job that wrote no more", c.show("1", "stat"), "RUN")
}
