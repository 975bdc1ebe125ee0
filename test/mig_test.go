package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func uuidsOf(instances []computeInstance) string {
	var uuids []string
	for _, in := range instances {
		uuids = append(uuids, in.UUID)
	}
	return strings.Join(uuids, ",")
}

func shapeOf(instances []computeInstance) string {
	var shapes []string
	for _, in := range instances {
		shapes = append(shapes, fmt.Sprintf("gpu%d:%d/%d@%d", in.GPU, in.GI, in.CI, in.Start))
	}
	return strings.Join(shapes, " ")
}

func TestGPUsAreReshapedForEachJob(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--gpus", "A100-80GB:2", "--slots", "8")
	first := c.submit("-gpu", "num=2:mig=4/4", "echo $CUDA_VISIBLE_DEVICES >first; "+untilFinish)
	seen := c.awaitLine("first")
	c.expect("the layout", shapeOf(c.hardware()), "gpu0:4/4@0 gpu1:4/4@0")
	c.expect("the job's devices", seen, uuidsOf(c.hardware()))

	whole := c.submit("-gpu", "mig=7/7", "echo $CUDA_VISIBLE_DEVICES >whole; until [ -e finish7 ]; do sleep 0.02; done")
	c.expect("a 7g beside two 4g", c.show(whole, "stat"), "PEND")
	c.touch("finish")
	seen = c.awaitLine("whole")
	c.expect("the first job", c.show(first, "stat"), "DONE")
	c.expect("the layout", shapeOf(c.hardware()), "gpu0:7/7@0")
	c.expect("the job's devices", seen, uuidsOf(c.hardware()))
	c.touch("finish7")
	c.awaitJob(whole, "stat", "DONE")
	c.expect("the layout at rest", shapeOf(c.hardware()), "")

	var devices []string
	for i := range 7 {
		c.submit("-gpu", "mig=1/1", fmt.Sprintf("echo $CUDA_VISIBLE_DEVICES >small%d; sleep 600", i))
	}
	for i := range 7 {
		devices = append(devices, c.awaitLine(fmt.Sprint("small", i)))
	}
	hardware := c.hardware()
	c.expect("the layout", shapeOf(hardware), "gpu0:1/1@0 gpu0:1/1@1 gpu0:1/1@2 gpu0:1/1@3 gpu0:1/1@4 gpu0:1/1@5 gpu0:1/1@6")
	slices.Sort(devices)
	slices.SortFunc(hardware, func(a, b computeInstance) int { return strings.Compare(a.UUID, b.UUID) })
	c.expect("the jobs' devices", strings.Join(devices, ","), uuidsOf(hardware))

	c.must("basalt", "down", "--dir", c.top)
	c.expect("the layout after down", shapeOf(c.hardware()), "")
}
