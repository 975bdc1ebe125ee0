package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"basalt/pkg/mig"
)

// gpuViews returns what lshosts says of host1's GPUs, without the mark of those that are simulated.
func (c *cluster) gpuViews() string {
	const fields = "gpu_id gpu_uuid gpu_model gpu_driver gpu_cuda gpu_factor gpu_mtotal numa_id nvlink mig"
	views := c.must("lshosts", "-gpu", "-w", "host1") + "\n" + c.must("lshosts", "-gpu", "-o", fields, "host1")
	return strings.ReplaceAll(views, "Nvidia(simulated)", "           Nvidia")
}

// replay starts a second cluster from a capture of host1.
func (c *cluster) replay(flags ...string) *cluster {
	c.t.Helper()
	c.must("basalt", "doctor", "--capture", "host.json", "host1")
	second := &cluster{t: c.t, work: c.work, top: filepath.Join(c.work, "replay")}
	second.up(append([]string{"--gpus", "host.json"}, flags...)...)
	c.t.Cleanup(func() { second.must("basalt", "down", "--dir", second.top) })
	second.await("the same GPUs", func() error { return differs(second.gpuViews(), c.gpuViews()) })
	return second
}

func (c *cluster) capturedAgain() string {
	c.must("basalt", "doctor", "--capture", "again.json")
	return regexp.MustCompile(`"taken": .*`).ReplaceAllString(readText(c.t, filepath.Join(c.work, "again.json")), "")
}

func TestACaptureOfTheStandInReplaysToTheSameGPUs(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]int{"no MIG": 418, "no placements": 455, "recent": 580} {
		t.Run(name, func(t *testing.T) {
			c := startOnDriver(t, release)
			second := c.replay()
			c.expect("the changes", readText(t, c.driver+"/journal"), "")
			if shown := second.must("lshosts", "-gpu", "-w", "host1"); strings.Count(shown, "Nvidia(simulated)") != 3 {
				t.Errorf("not all are marked as simulated:\n%s", shown)
			}
			second.refuses("ERROR_NOT_SUPPORTED", "badmin", "gpu", "mig", "on", "host1:0")
			second.must("bsub", "-K", "-gpu", "num=2:glink=yes", "true")
			if release == 580 {
				second.must("bsub", "-K", "-gpu", "mig=3g.40gb", "true")
			}
		})
	}
}

func TestACaptureBringsAHostsFailureIntoTheSimulator(t *testing.T) {
	c := startOnDriver(t, 580)
	c.awaitJob(c.submit("-gpu", "mig=3/3", untilFinish), "stat", "RUN")
	// The stand-in's 3g takes no smaller compute instance, unlike that of any simulated model.
	r := c.replay().startCertifying("2")
	r.expectEnd(1, `The first broken step is 3 x 1c.3g.40gb at 0: create: .*no compute instance of size 1`)
}

func TestACaptureOfEachModelReplaysToTheSameGPUs(t *testing.T) {
	var flags []string
	for _, model := range mig.Models() {
		flags = append(flags, "--gpus", model.Name+":1:2g+1g", "--gpus", model.Name+":2:whole")
	}
	c := startCluster(t, flags...)
	before := readText(t, c.simulatedHost().Path)
	second := c.replay("--hosts", "2")
	c.expect("the hardware", readText(t, c.simulatedHost().Path), before)
	c.expect("a capture of the replay", second.capturedAgain(), c.capturedAgain())

	uuids := map[string]bool{}
	for uuid := range strings.FieldsSeq(second.must("lshosts", "-gpu", "-noheader", "-o", "gpu_uuid")) {
		uuids[uuid] = true
	}
	if want := 2 * 3 * len(mig.Models()); len(uuids) != want {
		t.Errorf("the two hosts have %d different GPUs, and not %d", len(uuids), want)
	}
}

// The sample has CPUs that this machine lacks, a size of compute instance that Basalt lacks, and a count that its starts do not bear out.
func TestAHostThatNoModelIsLikeRunsJobsAndIsCertified(t *testing.T) {
	c := startCluster(t, "--gpus", sure(filepath.Abs("../pkg/gpu/capture/testdata/host.json"))(t))
	c.expect("the GPUs", c.must("lshosts", "-gpu", "-noheader", "-o", "gpu_model gpu_driver gpu_cuda numa_id mig", "host1"),
		"ExampleX4 600.10.01 14.1 3 Y\nExampleT1 600.10.01 14.1 - N")
	c.expect("the instances", uuidsOf(c.hardware()), "MIG-00000000-0000-0000-0000-000000000003")
	c.startCertifying("0").expectEnd(1,
		`^ok .* 4g.40gb at 0 .*; 40000 MiB, 80 SMs; the driver also offers 3c, which no job can ask for$`,
		`The first broken step is 4 of 1g.10gb at once: plan: the scheduler has room for 3, and the driver says that 4 fit`)
	c.must("bsub", "-K", "-gpu", "num=1", "true")
	c.must("bsub", "-K", "-gpu", "num=4:mig=4/1", "true")
}

func TestAHostIsCapturedWithoutItsLim(t *testing.T) {
	c := startOnDriver(t, 580)
	c.must("/usr/bin/env", "LSF_ENVDIR="+c.path("none"), "LD_LIBRARY_PATH="+c.driver, "basalt", "doctor", "--capture", "alone.json")
	if content := readText(t, filepath.Join(c.work, "alone.json")); strings.Count(content, `"product": "Standin"`) != 3 {
		t.Errorf("the capture is:\n%s", content)
	}
}

func TestALostGPUKeepsItsIndexInAReplay(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:2")
	c.fault("lost")
	_, stderr, _ := c.run("basalt", "doctor", "--capture", "host.json")
	if !strings.Contains(stderr, "Not every GPU is in it: GPU 0: ") {
		t.Errorf("it says: %s", stderr)
	}
	c.must("basalt", "down", "--dir", c.top)
	noError(t, os.RemoveAll(c.top))
	c.up("--gpus", "host.json")
	c.expect("the GPUs", c.must("lshosts", "-gpu", "-noheader", "-o", "gpu_id", "host1"), "1")
}

func TestUpRefusesWhatIsNoCapture(t *testing.T) {
	c := newCluster(t)
	noError(t, os.WriteFile(filepath.Join(c.work, "later.json"), []byte(`{"basalt_capture": 2, "more": 1}`), 0o644))
	c.refuses("--gpus later.json: it is of version 2, and this build reads up to 1", "basalt", "up", "--dir", c.top, "--gpus", "later.json")
	c.refuses("or a file that basalt doctor --capture wrote", "basalt", "up", "--dir", c.top, "--gpus", "absent.json")
	c.refuses("no such file", "basalt", "up", "--dir", c.top, "--gpus", "./absent.json")
	c.expectNoFile("cluster")
}
