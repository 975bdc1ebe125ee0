package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/gpu/sim"
)

// useSlice fails unless the job's device exists, and no other job has it.
const useSlice = `mkdir "held.$CUDA_VISIBLE_DEVICES" && basalt sim show --dir cluster | grep -q "$CUDA_VISIBLE_DEVICES" &&
	echo "$LSB_JOBID" >>ran && rmdir "held.$CUDA_VISIBLE_DEVICES"`

func (c *cluster) fault(name string) {
	c.t.Helper()
	c.must("basalt", "sim", "fault", "--dir", c.top, "host1", "0", name)
}

func (c *cluster) awaitShown(want string, command ...string) {
	c.t.Helper()
	c.await(want, func() error {
		if out, errs, _ := c.run(command[0], command[1:]...); !regexp.MustCompile("(?m)" + want).MatchString(out + errs) {
			return fmt.Errorf("%q shows:\n%s%s", command, out, errs)
		}
		return nil
	})
}

// The faults that need a job to be running, or an administrator, are in testdata/gpu-health.txt and fence_test.go.
func TestJobsOutlastEachFaultOfTheDriver(t *testing.T) {
	t.Parallel()
	const hosts, devices, doctor = "bhosts -gpu -l", "lshosts -gpu -mig -w", "basalt doctor"
	for _, f := range []struct {
		fault, view, shows string
		lasts              bool // jobs wait until it is cleared
	}{
		{"destroy-in-use", hosts, `stuck: destroying a compute instance in \dg@\d: ERROR_IN_USE`, true},
		{"destroy-gi-in-use", hosts, `stuck: destroying \dg@\d: ERROR_IN_USE`, true},
		{"create-ci-fails", hosts, `refuses an instance: creating a compute instance in \dg@\d: ERROR_INSUFFICIENT_RESOURCES`, true},
		{"destroy-leaves-remnant", hosts, `was destroyed, and the driver still lists it`, true},
		{"create-gi-fails", hosts, `refuses an instance: creating \dg@\d: ERROR_INSUFFICIENT_RESOURCES`, true},
		{"lost-after-1", hosts, `error +the driver no longer reaches the GPU`, true},
		{"driver-unloaded", "bhosts -gpu host1", `no driver has taken the GPU at 0000:01:00.0; install`, true},
		{"absent", doctor, `first broken step is Kernel module`, true},
		{"delete-instances", doctor, `GPU 0 MIG +on, with 0 instances`, false},
		{"stray-instance-2", devices, ` 1g\.10gb$`, false},
		{"reboot", devices, `H100`, false},
		{"mig-empty", "bhosts -gpu -map", `\|(\.{8}\|){8}$`, false},
		{"shift-indices", doctor, `Nothing is broken`, false},
		{"no-memory-info", "lsload -gpuload -o gpu_mused -noheader", `^-$`, false},
		{"old-driver", devices, ` 470\.57\.02 `, false},
		{"less-memory", hosts, ` 7[12](\.\d)?G `, false},
		{"slow-reshape-400", doctor, `Nothing is broken`, false},
		{"fresh-uuids", doctor, `Nothing is broken`, false},
		{"no-persistence", doctor, `^warning +GPU 0 persistence +off`, false},
		{"repeat-uuids", doctor, `Nothing is broken`, false},
	} {
		t.Run(f.fault, func(t *testing.T) {
			c := startCluster(t, "--slots", "8", "--gpus", "H100-80GB:1")
			c.must("basalt", "down", "--dir", c.top)
			c.fault(f.fault)
			if c.up(); !f.lasts {
				c.awaitShown(f.shows, strings.Fields(f.view)...)
			}
			sizes := strings.Fields("1/1 3/3 7/7 2/2 1/1 4/4")
			for _, size := range sizes {
				c.submit("-J", "slice", "-gpu", "mig="+size, useSlice)
			}
			if f.lasts {
				c.awaitShown(f.shows, strings.Fields(f.view)...)
				c.fault("clear")
			}
			c.awaitShown(`\A(DONE\n){6}\z`, "bjobs", "-a", "-noheader", "-o", "stat")
			ran, _ := os.ReadFile(filepath.Join(c.work, "ran"))
			c.expect("runs", fmt.Sprint(len(strings.Fields(string(ran)))), fmt.Sprint(len(sizes)))
			c.awaitShown(`^\[\]$`, "basalt", "sim", "show", "--dir", c.top, "--json")
		})
	}
}

func TestOfTwoComputeProfilesTheRoomierIsTaken(t *testing.T) {
	c := startCluster(t, "--gpus", "A100-80GB:1")
	c.fault("two-ci-profiles")
	c.awaitJob(c.submit("-gpu", "mig=1/1", untilFinish), "stat", "RUN")
	m, err := (&sim.File{Path: c.dirs("host1").Simulator()}).Read()
	if err != nil || m.GPUs[0].Instances[0].Computes[0].Profile != nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE_REV1 {
		t.Fatalf("the compute instance wastes SMs, or cannot be read: %v", err)
	}
}
