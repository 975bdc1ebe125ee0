package test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/mig"
)

// certifying is a basalt doctor --certify that is under way.
type certifying struct {
	c      *cluster
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	output string
}

func (c *cluster) startCertifying(gpu string) *certifying {
	c.t.Helper()
	r := &certifying{c: c, cmd: c.command("basalt", "doctor", "--certify", gpu, "host1")}
	r.lines = bufio.NewScanner(sure(r.cmd.StdoutPipe())(c.t))
	r.cmd.Stderr = r.cmd.Stdout
	noError(c.t, r.cmd.Start())
	c.t.Cleanup(func() { _ = r.cmd.Process.Kill() })
	return r
}

func (r *certifying) awaitLine(part string) {
	r.c.t.Helper()
	for r.lines.Scan() {
		r.output += r.lines.Text() + "\n"
		if strings.Contains(r.lines.Text(), part) {
			return
		}
	}
	r.c.t.Fatalf("no line has %q:\n%s", part, r.output)
}

// expectEnd takes patterns that the output must match.
func (r *certifying) expectEnd(code int, patterns ...string) {
	r.c.t.Helper()
	for r.lines.Scan() {
		r.output += r.lines.Text() + "\n"
	}
	_ = r.cmd.Wait() // the code tells
	if got := r.cmd.ProcessState.ExitCode(); got != code {
		r.c.t.Fatalf("it exited %d, and not %d:\n%s", got, code, r.output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(r.output) {
			r.c.t.Fatalf("nothing matches %q:\n%s", pattern, r.output)
		}
	}
}

func (c *cluster) simulatedHost() *sim.File { return &sim.File{Path: c.dirs("host1").Simulator()} }

// layoutOfHost1 reads the simulated hardware itself, empty GPU instances included.
func (c *cluster) layoutOfHost1() (layout string) {
	for index, g := range sure(c.simulatedHost().Read())(c.t).GPUs {
		for start := range mig.MaxSlices {
			for _, in := range g.Instances {
				if in.Place.Start != start {
					continue
				}
				layout += fmt.Sprintf("GPU %d has %+v:", index, in.Place)
				for _, compute := range in.Computes {
					layout += fmt.Sprintf(" %d at %d", compute.Profile, compute.Start)
				}
				layout += "\n"
			}
		}
	}
	return layout
}

func (c *cluster) statusOfGPU0() string {
	first, _, _ := strings.Cut(c.must("lshosts", "-gpu", "-noheader", "-o", "gpu_status", "host1"), "\n")
	return first
}

func (c *cluster) awaitGPU0Open(layout string) {
	c.t.Helper()
	c.await("the GPU to open", func() error { return differs(c.statusOfGPU0(), "ok") })
	c.expect("the layout", c.layoutOfHost1(), layout)
}

func TestCertifyPassesOnEveryModel(t *testing.T) {
	t.Parallel()
	for _, model := range mig.Models() {
		t.Run(model.Name, func(t *testing.T) {
			c := startCluster(t, "--gpus", model.Name+":2:2g+1g")
			before := c.layoutOfHost1()
			patterns := []string{`^GPU 1 of host1 passed all \d+ trials\. Not checked: Hardware`, `^ok +Restore +it has 2g.* as before`}
			for _, p := range model.Profiles {
				for _, start := range p.Starts {
					for _, ci := range mig.CISizes(p.Slices) {
						name := fmt.Sprintf("%v at %d", mig.Size{GI: p.Slices, CI: ci, Profile: p.Name}, start)
						if count := p.Slices / ci; count > 1 {
							name = fmt.Sprintf("%d x %s", count, name)
						}
						const times = ` +create \d+ ms, use \d+ ms, destroy \d+ ms; `
						patterns = append(patterns, `^ok +\d+/\d+  `+regexp.QuoteMeta(name)+times+fmt.Sprint(p.MemoryMiB, " MiB"))
					}
				}
			}
			c.startCertifying("1").expectEnd(0, patterns...)
			c.expect("the layout", c.layoutOfHost1(), before)
			c.expect("the GPUs", c.must("lshosts", "-gpu", "-noheader", "-o", "gpu_status", "host1"), "ok\nok")
		})
	}
}

func TestCertifyNamesTheStepOfABrokenRule(t *testing.T) {
	t.Parallel()
	for _, rule := range []struct{ fault, step string }{
		{"create-gi-fails-1", `1g.6gb at 0: create: .*creating 1g@0`},
		{"create-ci-fails-1", `1g.6gb at 0: create: .*creating a compute instance`},
		{"refuse-gi-2", `2 x 1c.2g.12gb at 0: create: .*creating 2g@0`},
		{"refuse-start-3", `1g.6gb at 3: create: .*creating 1g@3`},
		{"refuse-ci-4", `4g.24gb at 0: create: .*creating a compute instance`},
		{"no-compute-size-2", `2g.12gb at 0: create: .*no compute instance of size 2`},
		{"fewer-computes", `4 x 1c.4g.24gb at 0: create: `},
		{"misplace", `1g.6gb at 1: create: `},
		{"one-instance", `4 of 1g.6gb at once: create: .*creating 1g@1`},
		{"destroy-in-use-1", `1g.6gb at 0: destroy: destroying a compute instance`},
		{"destroy-gi-in-use-1", `1g.6gb at 0: destroy: destroying 1g@0`},
		{"destroy-leaves-remnant-1", `1g.6gb at 0: destroy: .*the driver still lists it`},
		{"cuda-fails", `1g.6gb at 0: use: CUDA fails: cuCtxCreate_v2 gives error 999`},
		{"cuda-wrong-device", `1g.6gb at 0: use: with.* CUDA shows `},
		{"cuda-half-memory", `1g.6gb at 0: use: CUDA finds 2976 MiB on MIG-\S+, and the scheduler books 5952`},
		{"cuda-sees-all", `1g.6gb at 0: use: without CUDA_VISIBLE_DEVICES, CUDA shows the job \S+, which is not its own`},
	} {
		t.Run(rule.fault, func(t *testing.T) {
			if rule.fault == "cuda-sees-all" {
				needRoot(t, "to raise a fence")
			}
			c := startCluster(t, "--gpus", "A30:1", "--gpus", "A30:1:whole")
			c.fault(rule.fault)
			r := c.startCertifying("0")
			r.awaitLine("broken")
			_ = r.cmd.Process.Signal(syscall.SIGINT) // the other trials would only take time, if any are left
			r.expectEnd(1, `^GPU 0 of host1 failed\. The first broken step is `+rule.step)
			c.awaitGPU0Open("")
		})
	}
}

func TestCertifyGoesOnAfterABrokenStep(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1:2g+1g")
	before := c.layoutOfHost1()
	c.fault("refuse-start-3")
	c.startCertifying("0").expectEnd(1, `^broken .* 1g.6gb at 3 `, `^broken .* 1g.6gb\+me at 3 `, `^ok .* 4g.24gb at 0 `, `^ok +Restore`)
	c.awaitGPU0Open(before)
	c.fault("clear")
	c.must("bsub", "-K", "-gpu", "num=4:mig=1/1", "true")
}

func TestCertifyLeavesAWholeGPUAlone(t *testing.T) {
	c := startCluster(t, "--gpus", "H100-80GB:2:whole", "--set", "LSF_MANAGE_MIG=N")
	before := readText(t, c.simulatedHost().Path)
	c.startCertifying("1").expectEnd(0, `^ok +1/1  the whole GPU .*; 81559 MiB$`, `^GPU 1 of host1 passed its one trial`)
	c.expect("the hardware", readText(t, c.simulatedHost().Path), before)
	c.fault("cuda-fails")
	c.startCertifying("0").expectEnd(1, `The first broken step is the whole GPU: use: CUDA fails`)
}

func TestCertifySaysThatThereIsNoFence(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1", "--gpus", "A30:1:whole", "--set", "LSB_RESOURCE_ENFORCE=memory")
	c.startCertifying("1").expectEnd(0, `^warning +Fence +not checked: `, `; 24576 MiB$`, `Not checked: Hardware, Fence\.$`)
}

func TestCertifyWaitsForTheGPUAndKeepsJobsOff(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1", "--slots", "4")
	first := c.submit("-gpu", "mig=1/1", untilFinish)
	c.awaitJob(first, "stat", "RUN")
	// A command that ends while it waits opens the GPU at once.
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		r := c.startCertifying("0")
		r.awaitLine("waits for job " + first)
		c.expect("the GPU", c.statusOfGPU0(), "closed")
		noError(t, r.cmd.Process.Signal(signal))
		c.await("the GPU to open", func() error { return differs(c.statusOfGPU0(), "ok") })
	}
	r := c.startCertifying("0")
	r.awaitLine("waits for job " + first)
	c.must("badmin", "gpu", "open", "host1:0")
	r.expectEnd(1, "is not certified: another command has taken its place")

	r = c.startCertifying("0")
	r.awaitLine("waits for job " + first)
	c.refuses("GPU 0 of host1 has another task", "basalt", "doctor", "--certify", "0")
	second := c.submit("-gpu", "mig=1/1", "true")
	c.must("bsub", "-K", "true") // so the scheduler has seen the second
	c.expect("the second job", c.show(second, "stat"), "PEND")
	c.touch("finish")
	r.expectEnd(0, "passed all")
	c.awaitJob(second, "stat", "DONE")
}

func TestCertifyPutsTheLayoutBackWhateverEndsIt(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*cluster, *certifying){
		"Ctrl-C": func(c *cluster, r *certifying) {
			noError(c.t, r.cmd.Process.Signal(syscall.SIGINT))
			r.expectEnd(1, `^ok +Restore`, "is not certified: the command was interrupted")
		},
		"a killed command": func(c *cluster, r *certifying) { noError(c.t, r.cmd.Process.Kill()) },
		"a killed lim": func(c *cluster, r *certifying) {
			c.signal(syscall.SIGKILL, "host1/lim")
			c.awaitGone("host1", "lim")
			c.fault("slow-init-6000") // a real NVML takes seconds to start
			c.up()
			r.expectEnd(1, `^ok +Restore`, "is not certified: lim was restarted")
		},
		"a cluster that is taken down": func(c *cluster, r *certifying) {
			c.must("basalt", "down", "--dir", c.top)
			noError(c.t, r.cmd.Process.Kill())
			c.up()
		},
		"another task": func(c *cluster, r *certifying) {
			c.must("badmin", "gpu", "open", "host1:0")
			r.expectEnd(1, `^ok +Restore`, "is not certified: another command has taken its place")
		},
		"LSF_MANAGE_MIG=N": func(c *cluster, r *certifying) {
			c.rewrite("conf/lsf.conf", "LSF_MANAGE_MIG=Y", "LSF_MANAGE_MIG=N")
			c.must("badmin", "reconfig")
			r.expectEnd(1, `^ok +Restore`, "is not certified: LSF_MANAGE_MIG was set to N")
		},
		"a failover": func(c *cluster, r *certifying) {
			c.signal(syscall.SIGKILL, c.leader()+"/mbatchd")
			c.must("bsub", "-K", "true")
			c.expect("the GPU", c.statusOfGPU0(), "closed")
			c.fault("clear")
			r.expectEnd(0, "passed all")
			c.expect("the number of starts", fmt.Sprint(strings.Count(r.output, "Prepare")), "1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, "--masters", "3", "--gpus", "A30:1:2g+1g+1g")
			// Neither a compute instance in the second place nor an empty GPU instance is what jobs would make.
			noError(t, c.simulatedHost().Update(func(m *sim.Machine) error {
				half := m.GPUs[0].Instances[0].Computes[0]
				half.Profile, half.Slices, half.Start = 0, 1, 1
				m.GPUs[0].Instances[2].Computes = nil
				return nil
			}))
			before := c.layoutOfHost1()
			c.fault("slow-reshape-200")
			r := c.startCertifying("0")
			r.awaitLine(" 1/")
			disturb(c, r)
			c.awaitGPU0Open(before)
			c.expect("the journals", fmt.Sprint(sure(filepath.Glob(c.path("work/host1/certifying-*")))(t)), "[]")
		})
	}
}

func TestCertifyKeepsAGPUClosedUntilItsLayoutIsBack(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1:2g")
	before := c.layoutOfHost1()
	c.fault("create-gi-fails")
	c.startCertifying("0").expectEnd(1, `^broken +Restore +creating 2g@0`, "It stays closed .* badmin gpu open host1:0 gives that up")
	c.expect("the GPU", c.statusOfGPU0(), "closed")
	c.fault("clear")
	c.awaitGPU0Open(before)
}

func TestCertifyFailsOnAGPUThatCUDACannotUse(t *testing.T) {
	t.Parallel()
	for fault, cause := range map[string]string{"fabric-down": "fabric", "remap-failed": "remap", "driver-replaced": "driver"} {
		t.Run(fault, func(t *testing.T) {
			c := startCluster(t, "--gpus", "H200:1:whole")
			c.fault(fault)
			// Which step finds it depends on whether lim has looked at the GPU since.
			c.startCertifying("0").expectEnd(1, `The first broken step is (Prepare|the whole GPU: create): .*`+cause)
		})
	}
}

func TestCertifyStopsAtAGPUThatIsLost(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1")
	c.fault("lost-after-5") // a trial of one compute instance takes four calls
	c.startCertifying("0").expectEnd(1, `^ok +1/`, `The first broken step is 1g.6gb at 1: create: .*GPU_IS_LOST`)
}

func TestCertifyRefusesAndChangesNothing(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1:2g", "--set", "LSF_MANAGE_MIG=N")
	c.refuses("LSF_MANAGE_MIG=N forbids; set it to Y", "basalt", "doctor", "--certify", "0")
	c.refuses("host1 has no such GPU", "basalt", "doctor", "--certify", "1")
	c.refuses("nowhere", "basalt", "doctor", "--certify", "0", "nowhere")
	c.refuses("--certify and --capture cannot be combined", "basalt", "doctor", "--certify", "0", "--capture", "file")

	c.rewrite("conf/lsf.conf", "LSF_MANAGE_MIG=N", "LSF_MANAGE_MIG=Y")
	c.must("badmin", "reconfig")
	uuid := c.hardware()[0].UUID
	noError(t, c.simulatedHost().Update(func(m *sim.Machine) error { return m.Use(uuid, sim.Process{PID: os.Getpid()}) }))
	c.startCertifying("0").expectEnd(1, fmt.Sprintf("is Prepare: process %d, which is no job's, uses the GPU", os.Getpid()))
	c.expect("the calls that change MIG", fmt.Sprint(sure(c.simulatedHost().Read())(t).MIGCalls), "0")
	c.expect("the GPU", c.statusOfGPU0(), "ok")
}

func TestCertifyIsForAdministrators(t *testing.T) {
	needRoot(t, "to act as another user")
	c := startCluster(t, "--gpus", "A30:1")
	c.as("nobody").refuses("User permission denied", "basalt", "doctor", "--certify", "0", "host1")
	c.as("nobody").refuses("User permission denied", "basalt", "doctor", "--capture", "file", "master1")
	c.expect("the GPU", c.statusOfGPU0(), "ok")
}

func TestCertifyWaitsForAFinalizedCluster(t *testing.T) {
	needRoot(t, "to act as the stored cluster's administrator")
	c := clusterOf(t, "3")
	c.up()
	const why = "--certify needs format 4, and the cluster still writes format 3; run patchinstall --finalize first"
	c.refuses(why, "basalt", "doctor", "--certify", "0", "host1")
	// The leader does not rely on the command for that.
	_, err := client.Call(context.Background(), c.client(), api.ChangeGPUs, api.GPUChange{Host: "host1", Task: host.Certify})
	c.expect("the leader's answer", fmt.Sprint(err), why)
}

// startWithCUDA starts a cluster on the stand-ins for both of the driver's libraries.
func startWithCUDA(t *testing.T) driverCluster {
	t.Helper()
	c := driverCluster{cluster: newCluster(t)}
	c.driver = filepath.Join(c.work, "driver")
	for _, words := range [][]string{
		{"env", "STANDIN_FLAGS=-DHEX_UUIDS", "sh", "nvml/standin.sh", c.driver, "580"},
		{"gcc", "-shared", "-fPIC", "-Wall", "-Werror", `-DDIR="` + c.driver + `"`, "-o", c.driver + "/libcuda.so.1", "nvml/cuda.c"},
	} {
		if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("building a stand-in: %v\n%s", err, out)
		}
	}
	c.must("/usr/bin/env", "LD_LIBRARY_PATH="+c.driver, "basalt", "up", "--dir", c.top,
		"--set", "BASALT_DRIVER_ROOT="+c.driver, "--set", "LSF_MANAGE_MIG=Y")
	c.awaitGPUs("gpu_id", "0, 1, 2")
	return c
}

func TestCertifyOpensAContextThroughLibcuda(t *testing.T) {
	c := startWithCUDA(t)
	c.startCertifying("1").expectEnd(0, `^ok +1/1  the whole GPU .*; 81408 MiB, 132 SMs$`)
	c.expect("the contexts", readText(t, c.driver+"/contexts"), "create GPU 1\ndestroy GPU 1\n")
	c.expect("the changes", readText(t, c.driver+"/journal"), "")

	// The stand-in has no compute instance that is smaller than its GPU instance, and its CUDA gives each 10000 MiB.
	c.startCertifying("2").expectEnd(1,
		`^ok .* 1g.\d+gb at 6 .*; 10000 MiB, 16 SMs$`,
		`^broken .* 3g.40gb at 4 +use: CUDA finds 10000 MiB`,
		`The first broken step is 3 x 1c.3g.40gb at 0: create: `)

	for file, finding := range map[string]string{
		"no-fabric":    "CUDA fails: cuInit gives error 802, CUDA_ERROR_SYSTEM_NOT_READY",
		"no-context":   "CUDA fails: cuCtxCreate_v2 gives error 2",
		"other-device": "with.* CUDA shows .*-000000000002",
		"crash":        "the probe of CUDA gave no answer",
	} {
		c.touch("driver/" + file)
		c.startCertifying("1").expectEnd(1, "The first broken step is the whole GPU: use: "+finding)
		noError(t, os.Remove(filepath.Join(c.driver, file)))
	}

	// An empty file hides any libcuda that the machine has.
	noError(t, os.Truncate(c.driver+"/libcuda.so.1", 0))
	c.startCertifying("1").expectEnd(0,
		`^warning +CUDA +not checked: no context is opened, since libcuda.so.1 cannot be loaded`,
		`passed its one trial\. Not checked: .*CUDA`)
}
