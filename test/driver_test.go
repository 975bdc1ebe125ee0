package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/daemon"
)

func TestNVMLNamesTheProfiles(t *testing.T) {
	c := startOnDriver(t, 580)
	id := c.submit("-gpu", "mig=1g.11gb", untilFinish)
	c.awaitUsage(id, "MIG Profile: 1g.11gb")
	c.finish(id)
}

func TestNVMLTellsOfTheFabricAndOfRemapping(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]int{"first call": 580, "versioned call": 999} {
		t.Run(name, func(t *testing.T) {
			c := startOnDriver(t, release)
			c.awaitGPUs("gpu_status", "ok, ok, ok")
			c.touch("driver/fabric-down")
			c.touch("driver/remap-failed")
			c.must("badmin", "gpu", "open", "host1:2") // which looks at every GPU again
			c.awaitShown(`\A.*NVLink fabric.*\n.*failed to remap.*\n-\n\z`, "lshosts", "-gpu", "-noheader", "-o", "gpu_error")
		})
	}
}

func TestNVMLsFileIsReplacedUnderLim(t *testing.T) {
	c := startOnDriver(t, 580)
	c.must("/bin/sh", "-c", "cd driver && cp libnvidia-ml.so.1 new && mv new libnvidia-ml.so.1")
	c.refuses("the driver has been replaced", "badmin", "gpu", "open", "host1:2")
	c.awaitShown(`\A(the driver has been replaced.*\n){3}\z`, "lshosts", "-gpu", "-noheader", "-o", "gpu_error")
}

// An installer must unload the kernel module, which it cannot while any process has the driver open.
func TestLimLetsGoOfTheDriverWhileTheRebootProgramRuns(t *testing.T) {
	c := startOnDriver(t, 580)
	script := "#!/bin/sh\ncd '" + c.work + "'; echo \"[$(tail -n 1 driver/journal)]\" >seen; exit 1\n"
	if err := os.WriteFile(c.path("conf/reboot"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	c.configure("BASALT_REBOOT_PROGRAM=" + c.path("conf/reboot"))
	c.must("badmin", "hreboot", "host1")
	c.expect("the driver's latest call", c.awaitLine("seen"), "[shut down with 0 samples]")
	c.awaitStages("closed_Fail failed")
	c.awaitGPUs("gpu_status", "ok, ok, ok")
}

// Jobs are outside lim's unit, so systemd would unmount their file systems under them.
func TestLimsUnitEndsTheJobsWhenTheHostShutsDown(t *testing.T) {
	needRoot(t, "to make cgroups")
	command := regexp.MustCompile(`(?m)^ExecStopPost=-?(.*)$`).FindStringSubmatch(readText(t, "../lsfconf/systemd/basalt-lim.service"))
	if command == nil {
		t.Fatal("the unit does nothing when it stops")
	}
	c := startCluster(t)
	if strings.Contains(c.must("basalt", "doctor"), "jobs are tracked and cleaned up") {
		t.Skip("needs the right to make cgroups")
	}
	id := c.submit("-r", "echo $$ >>pids; "+untilFinish)
	pid := c.awaitLine("pids")
	c.signal(syscall.SIGKILL, "host1/lim")
	c.awaitGone("host1", daemon.Lim)
	stopUnit := func(systemState string) {
		if err := os.WriteFile(filepath.Join(c.work, "systemctl"), []byte("#!/bin/sh\necho "+systemState+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("/bin/sh", "-c", strings.ReplaceAll(command[1], "$$", "$"))
		cmd.Env = []string{"PATH=" + c.work + ":/usr/bin:/bin", "LSF_ENVDIR=" + c.path("conf")}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	stopUnit("running")
	if !running(pid) {
		t.Fatal("stopping lim has ended a job")
	}
	stopUnit("stopping")
	if running(pid) {
		t.Fatal("a job has outlived the shutdown")
	}
	// The job was lost with its host, and has not failed.
	c.up()
	c.awaitShown(`^2$`, "/bin/grep", "-c", "", "pids")
	c.touch("finish")
	c.awaitJob(id, "stat", "DONE")
}
