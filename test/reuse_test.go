package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/gpu/sim"
)

// Each job runs in what the one before may have left: its res, a thread of that, and its cgroups.
func TestAJobInheritsNothingFromTheOneBefore(t *testing.T) {
	c := startCluster(t, "--slots", "2", "--gpus", "A100-80GB:1")
	const describe = `nice; grep Cpus_allowed_list /proc/self/status; cat /proc/self/timerslack_ns; umask
		sed "s/job\.$LSB_JOBID\.1/own/" /proc/self/cgroup
		cat /sys/fs/cgroup/cpu$(sed -n 's/.*:cpu\(,cpuacct\)*://p' /proc/self/cgroup)/cpu.shares 2>/dev/null; ` + tryNodes
	look := func(options ...string) string {
		_, out, _ := strings.Cut(c.must("bsub", append(options, "-I", describe)...), "\n")
		return out
	}
	c.must("bsub", "-K", "-gpu", "mig=1/1", "true") // which makes the nodes of its instance
	first := look()
	if !strings.Contains(first, "\n50000\n") {
		t.Errorf("a job lacks the kernel's usual timer slack:\n%s", first)
	}
	for _, options := range []string{"", "-n 2", "-gpu mig=1/1", "-R affinity[thread(1)]", "-M 1GB", "-q idle"} {
		c.must("bsub", append(strings.Fields(options), "-K", "true")...)
		c.expect("a job after one with "+options, look(), first)
	}
	if strings.Contains(first, "\n128") { // it has cgroups of version 1, the only ones that are kept
		c.expect("a job of two slots", look("-n", "2"), strings.Replace(first, "\n128", "\n256", 1))
		if seen := look("-gpu", "mig=1/1"); !strings.Contains(seen, "nvidiactl") || strings.Contains(first, "nvidiactl") && strings.Contains(first, "devices:/basalt") {
			t.Errorf("a job with a slice has:\n%s\nand one without:\n%s", seen, first)
		}
	}
	stopped := c.submit("echo >started; exec sleep 600")
	c.awaitLine("started")
	c.must("bstop", stopped)
	c.awaitJob(stopped, "stat", "USUSP")
	c.must("bkill", "-s", "KILL", stopped)
	c.awaitJob(stopped, "stat", "EXIT")
	c.expect("a job after one that was frozen", look(), first)
}

func TestSpareCgroupsAreUsedAndClearedAway(t *testing.T) {
	root := ownCgroup(t, false)
	c := startCluster(t, "--set", "BASALT_CGROUP_ROOT="+root)
	inode := func() string { return c.sh("bsub -I 'stat -c %i " + root + "/*.host1/job.*' | tail -n 1") }
	spares := func() error {
		found, _ := filepath.Glob(root + "/*/spare.*")
		return differs(strings.Join(found, " "), "")
	}
	c.await("a cgroup to be used again", func() error { return differs(inode(), inode()) })
	c.killLim("host1")
	c.up()
	c.succeeds(spares())
	inode()
	c.await("the spare to go", spares)
}

// reshapes counts the calls that have changed host1's MIG layouts.
func (c *cluster) reshapes() int {
	c.t.Helper()
	machine, err := (&sim.File{Path: c.dirs("host1").Simulator()}).Read()
	c.succeeds(err)
	return machine.MIGCalls
}

func TestOneUsersShortJobsShareOneReshaping(t *testing.T) {
	c := startCluster(t, "--gpus", "H100-80GB:1")
	c.fault("slow-reshape-1")
	c.must("bsub", "-K", "-gpu", "mig=7/7", "-J", "run[1-5]", "echo $CUDA_VISIBLE_DEVICES >>devices")
	c.expect("the jobs and their devices", c.sh("wc -l <devices; sort -u devices | wc -l"), "5\n1")
	c.await("the idle instance to go", func() error { return differs(shapeOf(c.hardware()), "") })
	// The layout shows compute instances, and the GPU instance goes a moment later.
	c.await("the calls that made and destroyed instances", func() error { return differs(fmt.Sprint(c.reshapes()), "4") })

	// An idle instance is in nobody's way, and outlasts neither its lim nor its cluster.
	c.must("bsub", "-K", "-gpu", "mig=7/7", "true")
	c.must("bsub", "-K", "-gpu", "mig=3/3", "true")
	c.killLim("host1")
	c.up()
	c.await("the idle instance to go", func() error { return differs(shapeOf(c.hardware()), "") })
	c.must("bsub", "-K", "-gpu", "mig=3/3", "true")
	c.must("basalt", "down", "--dir", c.top)
	c.expect("the layout after down", shapeOf(c.hardware()), "")
}

// This model gives each new instance a new UUID.
func TestAnotherUserNeverGetsAnIdleInstance(t *testing.T) {
	c, owner, stranger := startForUsers(t, "--gpus", "H100-80GB:1")
	c.fault("slow-reshape-1")
	device := func(user *cluster) string {
		return user.sh(`bsub -I -gpu mig=7/7 'echo $CUDA_VISIBLE_DEVICES' | tail -n 1`)
	}
	if first := device(owner); device(stranger) == first {
		t.Errorf("both users have had %s", first)
	}
	// Nor one that cannot be destroyed.
	id := owner.submit("-gpu", "mig=7/7", "echo $CUDA_VISIBLE_DEVICES >first; "+untilFinish)
	first := c.awaitLine("first")
	c.fault("destroy-gi-in-use")
	next := stranger.submit("-gpu", "mig=7/7", "echo $CUDA_VISIBLE_DEVICES >second")
	c.touch("finish")
	c.awaitJob(id, "stat", "DONE")
	c.awaitShown("stuck: destroying", "bhosts", "-gpu", "-l")
	c.expectNoFile("second")
	c.fault("clear")
	if c.awaitJob(next, "stat", "DONE"); c.awaitLine("second") == first {
		t.Errorf("both users have had %s", first)
	}
}

// The first GPU hangs, so the second can have its instance only if it does not wait its turn.
func TestAJobsGPUsAreReshapedAtOnce(t *testing.T) {
	c := startCluster(t, "--gpus", "A100-80GB:2")
	c.fault("hang")
	id := c.submit("-gpu", "num=2:mig=7/7", "true")
	c.await("the second GPU", func() error { return differs(shapeOf(c.hardware()), "gpu1:7/7@0") })
	c.fault("clear")
	c.awaitJob(id, "stat", "DONE")
}

func TestAnEndOnDiskIsNotBlamedOnWhatALaterLimFinds(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1")
	id := c.submit("-gpu", "mig=1/1", "echo $PPID >res; "+untilFinish+"; exit 7")
	res := c.awaitLine("res")
	c.killLim("host1")
	c.touch("finish")
	c.await("res to end", func() error { return differs(fmt.Sprint(running(res)), "false") })
	c.fault("delete-instances")
	c.up()
	c.awaitJob(id, "stat", "EXIT")
	c.expect("its end", c.show(id, "exit_code exit_reason"), "7 -")
}

func TestAJobWaitsOutAHostWithNoRoomForItsFiles(t *testing.T) {
	needRoot(t, "to mount a small file system")
	c := startCluster(t)
	users := c.path("work/host1/users")
	if err := syscall.Mount("tmpfs", users, "tmpfs", 0, "size=64k,mode=711"); err != nil {
		t.Skip("needs root with the right to mount: ", err)
	}
	t.Cleanup(func() { c.succeeds(syscall.Unmount(users, syscall.MNT_DETACH)) })
	filler := c.write(users+"/filler", strings.Repeat("x", 64<<10), 0o600)
	id := c.submit("echo ran >>runs")
	c.awaitShown("no space left on device", "/bin/cat", c.path("log/lim.log.host1"))
	c.succeeds(os.Remove(filler))
	c.awaitJob(id, "stat", "DONE")
	c.expect("its runs", c.read("runs"), "ran\n")
}
