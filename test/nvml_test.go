package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// driverCluster is a cluster whose lim loads nvml/standin.c as it would NVIDIA's library.
type driverCluster struct {
	*cluster
	driver string // the stand-in's directory
}

// startOnDriver also fails the test if lim is not the same process at its end.
func startOnDriver(t *testing.T, release int, flags ...string) driverCluster {
	t.Helper()
	c := driverCluster{cluster: newCluster(t)}
	c.driver = filepath.Join(c.work, "driver")
	if out, err := exec.Command("sh", "nvml/standin.sh", c.driver, strconv.Itoa(release)).CombinedOutput(); err != nil {
		t.Fatalf("building the stand-in: %v\n%s", err, out)
	}
	c.must("/usr/bin/env", append([]string{"LD_LIBRARY_PATH=" + c.driver, "basalt", "up", "--dir", c.top, "--slots", "4",
		"--set", "BASALT_DRIVER_ROOT=" + c.driver, "--set", "LSF_MANAGE_MIG=Y"}, flags...)...)
	lim := strings.TrimSpace(readText(t, c.path("run/host1/lim.pid")))
	t.Cleanup(func() {
		if !running(lim) {
			t.Errorf("lim has died:\n%s", readText(t, c.path("log/lim.log.host1")))
		}
	})
	c.awaitGPUs("gpu_id", "0, 1, 2")
	return c
}

func (c driverCluster) awaitGPUs(fields, want string) {
	c.t.Helper()
	c.await("the GPUs' "+fields, func() error {
		return differs(strings.ReplaceAll(c.must("lshosts", "-gpu", "-noheader", "-o", fields), "\n", ", "), want)
	})
}

// awaitUsage waits until bjobs shows all those lines, or starts of lines.
func (c driverCluster) awaitUsage(id string, lines ...string) {
	c.t.Helper()
	c.await("the usage of job "+id, func() error {
		shown := c.must("bjobs", "-l", "-gpu", id)
		for _, line := range lines {
			if !strings.Contains(shown, " "+line) {
				return fmt.Errorf("no %q in:\n%s", line, shown)
			}
		}
		return nil
	})
}

func (c driverCluster) awaitJournal(want string) {
	c.t.Helper()
	c.await("the driver's journal", func() error {
		return differs(strings.ReplaceAll(strings.TrimSpace(readText(c.t, filepath.Join(c.driver, "journal"))), "\n", ", "), want)
	})
}

// raise has the driver report an XID, of one GPU instance unless that is 0.
func (c driverCluster) raise(gpu, xid, instance byte) {
	c.t.Helper()
	// With O_RDWR the open does not wait for a lim that has died.
	fifo, err := os.OpenFile(filepath.Join(c.driver, "xids"), os.O_RDWR, 0)
	if err == nil {
		defer fifo.Close()
		_, err = fifo.Write([]byte{gpu, xid, instance})
	}
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c driverCluster) finish(ids ...string) {
	c.t.Helper()
	c.touch("finish")
	for _, id := range ids {
		c.awaitJob(id, "stat", "DONE")
	}
}

func peak(mib int) string { return fmt.Sprint("Max GPU Memory Used: ", mib<<20, " bytes") }

const wholeRates = "SM Utilization (%): Avg 61, Max 61, Min 61"

func TestNVMLShowsTheGPUs(t *testing.T) {
	c := startOnDriver(t, 580)
	c.awaitGPUs("gpu_uuid gpu_model gpu_driver gpu_factor gpu_mtotal numa_id mig",
		"GPU-standin-0 Standin 580.1 9.0 80G 0 N, GPU-standin-1 Standin 580.1 9.0 80G 1 N, GPU-standin-2 Standin 580.1 9.0 80G 2 Y")
	c.awaitGPUs("nvlink", "-/Y/N, Y/-/N, N/N/-")
	c.awaitGPUs("gpu_mused gpu_temp gpu_ecc gpu_ut gpu_mut gpu_pstate", "2G 40C 3.0 61% 17% 2, 2G 41C 3.0 61% 17% -, 2G 42C 3.0 - - 2")
	if walk := c.must("basalt", "doctor"); !strings.Contains(walk, "Standin, driver 580.1, GPU-standin-2") {
		t.Errorf("the doctor says:\n%s", walk)
	}
}

func TestNVMLRunsAndMeasuresJobs(t *testing.T) {
	c := startOnDriver(t, 580)
	whole := c.submit("-gpu", "mode=exclusive_process", untilFinish)
	c.awaitJournal("compute mode 3")
	slice := c.submit("-gpu", "mig=3/3", "echo $CUDA_VISIBLE_DEVICES >seen; until [ -e leave ]; do sleep 0.02; done")
	c.expect("the job's device", c.awaitLine("seen"), "MIG-standin-1")
	c.awaitUsage(whole, wholeRates, "Memory Utilization (%): Avg 17,", peak(350), "   MEM: ")
	c.awaitUsage(slice, "MIG Profile: 3g.40gb", "SM Utilization (%): Avg 43,", "Memory Utilization (%): Avg 12, Max 12, Min 12", peak(700))
	c.finish(whole)
	// Each reading of the counter finds 7 joules more.
	if joules, err := strconv.Atoi(strings.TrimSuffix(c.show(whole, "energy"), " J")); err != nil || joules%7 != 0 || joules == 0 || joules > 700 {
		t.Errorf("the job used %d joules (%v)", joules, err)
	}
	c.touch("leave")
	c.awaitJob(slice, "stat", "DONE")
	journal := "compute mode 3, create 3g, create 3c, compute mode 0, destroy 3c, destroy 3g"
	c.awaitJournal(journal)

	// A change of mode restarts NVML, which kills every handle.
	c.must("badmin", "gpu", "mig", "on", "host1:1")
	c.awaitJournal(journal + ", MIG mode 1, shut down with 0 samples")
	c.must("bsub", "-K", "-gpu", "num=1", "true")
	c.raise(0, 79, 0)
	c.awaitGPUs("gpu_status mig", "error N, ok Y, ok Y")
}

func TestNVMLReportsXIDs(t *testing.T) {
	c := startOnDriver(t, 580)
	var small []string
	for range 2 {
		small = append(small, c.submit("-rn", "-gpu", "mig=1/1", untilFinish))
		c.awaitJob(small[len(small)-1], "stat", "RUN")
	}
	c.awaitGPUs("gpu_status", "ok, ok, ok")
	var instance byte
	c.await("the first job's instance", func() error {
		_, rest, _ := strings.Cut(c.must("lshosts", "-gpu", "-mig", "-noheader", "-o", "mig_uuid gid"), "MIG-standin-1 ")
		_, err := fmt.Sscan(rest, &instance)
		return err
	})
	c.raise(2, 94, instance)
	c.awaitUsage(small[0], "GPU Error: XID 94")
	c.awaitJob(small[0], "stat", "EXIT")
	c.finish(small[1])

	c.raise(1, 79, 0)
	c.awaitGPUs("gpu_status", "ok, error, ok")
	c.touch("driver/needs-reset")
	c.must("badmin", "gpu", "open", "host1:1")
	c.awaitGPUs("gpu_error", "the driver asks for a reset; run badmin gpu reset, -, -")
}

func TestNVMLIsNotRestartedUnderACallThatHangs(t *testing.T) {
	c := startOnDriver(t, 580, "--set", "BASALT_NVML_SECONDS=30")
	c.touch("driver/hang")
	c.must("badmin", "gpu", "open", "host1:0") // which looks at every GPU again
	_, refusal, _ := c.run("/usr/bin/timeout", fmt.Sprint(patience.Seconds()), "badmin", "gpu", "mig", "on", "host1:1")
	c.expect("turning MIG on", refusal, "MIG mode of <host1:1> is not on: NVML cannot be restarted, since on GPU 0 a call to NVML has not returned\n")
	c.awaitJob(c.submit("-gpu", "mig=1/1", "true"), "stat", "DONE")
}

func TestNVMLWithFewerSymbols(t *testing.T) {
	t.Parallel()
	const tooOld = "the driver is too old for MIG; install release 470 or later"
	for _, driver := range []struct {
		name    string
		release int
		gpus    string // memory in use, temperature, node, MIG mode and error
		peakMiB int    // of a whole GPU
		slices  bool
	}{
		{"no MIG", 418, "2.5G 40C - N -, 2.5G 41C - N -, 2.5G 42C - N -", 300, false},
		{"no placements or MPS", 455, "2.5G 40C 0 N -, 2.5G 41C 1 N -, - - 2 Y " + tooOld, 300, false},
		{"no GPM", 470, "2.5G 40C 0 N -, 2.5G 41C 1 N -, 2.5G 42C 2 Y -", 350, true},
		{"nothing deprecated", 999, "2G - 0 N -, 2G - 1 N -, 2G - 2 Y -", 350, false},
	} {
		t.Run(driver.name, func(t *testing.T) {
			c := startOnDriver(t, driver.release)
			c.awaitGPUs("gpu_mused gpu_temp numa_id mig gpu_error", driver.gpus)
			if driver.release < 470 {
				_, refusal, _ := c.run("badmin", "gpu", "mig", "on", "host1:1")
				c.expect("turning MIG on", refusal, "MIG mode of <host1:1> is not on: "+tooOld+"\n")
			}
			jobs := []string{c.submit("-gpu", "j_exclusive=yes", untilFinish)}
			if driver.slices {
				jobs = append(jobs, c.submit("-gpu", "mig=1/1", untilFinish))
				c.awaitUsage(jobs[1], "SM Utilization (%): -", peak(700))
			}
			c.awaitUsage(jobs[0], wholeRates, peak(driver.peakMiB))
			c.finish(jobs...)
			c.raise(0, 79, 0)
			c.await("the XID", func() error {
				first, _, _ := strings.Cut(c.must("lshosts", "-gpu", "-noheader", "-o", "gpu_status"), "\n")
				return differs(first, "error")
			})
		})
	}
}
