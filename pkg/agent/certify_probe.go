package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/cuda"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/mig"
)

// ProbeCommand is the hidden command of basalt that runs cuda.Probe.
const ProbeCommand = "cuda-probe"

// memoryTolerance is in percent. NVML counts memory that the driver keeps for itself, and CUDA does not.
const memoryTolerance = 15

// use checks a job's devices from inside its fence, and says what CUDA found.
func (c *certification) use(j trialJob) (finding string, err error) {
	fenced := c.confinement.cell("probe", c.lax(), cell{}).fenced()
	if fenced {
		err = c.checkFence(j)
	} else {
		c.warn("Fence", "this host raises none, so a job can open other jobs' devices", "basalt doctor says why")
	}
	if err != nil {
		return "", err
	}
	order := api.Start{Share: job.Share{Grants: j.grants}}
	names := planner{agent: c.agent, Start: order, Plan: &launch.Plan{Devices: j.devices}, fenced: fenced}
	for i := 0; i < len(j.devices) && err == nil && !c.warned["CUDA"]; i++ {
		finding, err = c.checkContext(j, j.devices[i], names.deviceName(j.devices[i], false))
	}
	return finding, err
}

// checkFence looks around as a job would that has unset CUDA_VISIBLE_DEVICES.
func (c *certification) checkFence(j trialJob) error {
	own, others := c.gpus.System.Nodes(j.access)
	found, err := c.runProbe(j, nil, slices.Concat(own, others)...)
	if err != nil {
		return err
	}
	for _, path := range slices.Concat(own, others) {
		reached, allowed := slices.Contains(found.Reached, path), slices.Contains(own, path)
		if reached && !allowed {
			return fmt.Errorf("the fence lets the job open %s, which is not its own", path)
		}
		if allowed && !reached {
			return fmt.Errorf("the fence keeps the job from its own %s", path)
		}
	}
	for _, seen := range found.Devices {
		if !slices.ContainsFunc(j.devices, func(d job.Device) bool { return seen.Is(uuidOf(j.grants, d)) }) {
			return fmt.Errorf("without %s, CUDA shows the job %s, which is not its own", visibleDevices, seen.UUID)
		}
	}
	return nil
}

// checkContext opens a context on one device, under the name that the job is given for it.
func (c *certification) checkContext(j trialJob, d job.Device, name string) (finding string, err error) {
	uuid, memory := uuidOf(j.grants, d), c.found.MemoryMiB
	if at := j.grants[0].Place; at != nil {
		memory = mig.Find(c.found.Profiles, at.Profile).MemoryMiB
	}
	found, err := c.runProbe(j, []string{visibleDevices + "=" + name}, "--open", uuid)
	switch {
	case err != nil || found.NoLibrary != "":
		return "", err
	case len(found.Devices) != 1:
		return "", fmt.Errorf("with %s=%s, CUDA shows %d devices", visibleDevices, name, len(found.Devices))
	}
	seen := found.Devices[0]
	switch {
	case !seen.Is(uuid):
		return "", fmt.Errorf("with %s=%s, CUDA shows %s, and not %s", visibleDevices, name, seen.UUID, uuid)
	case memory > 0 && 100*max(seen.MemoryMiB-memory, memory-seen.MemoryMiB) > memoryTolerance*memory:
		return "", fmt.Errorf("CUDA finds %d MiB on %s, and the scheduler books %d", seen.MemoryMiB, uuid, memory)
	case seen.SMs == 0:
		return fmt.Sprintf("%d MiB", seen.MemoryMiB), nil
	}
	return fmt.Sprintf("%d MiB, %d SMs", seen.MemoryMiB, seen.SMs), nil
}

// runProbe runs a probe as a process of the job.
func (c *certification) runProbe(j trialJob, env []string, args ...string) (cuda.Findings, error) {
	self, err := os.Executable()
	if err != nil {
		return cuda.Findings{}, err
	}
	argv := []string{filepath.Join(self, "../basalt"), ProbeCommand}
	if c.gpus.Simulated {
		argv = append(argv, "--simulator", c.dirs.Simulator())
	}
	if path := os.Getenv("LD_LIBRARY_PATH"); path != "" { // libcuda is where lim has found NVML
		env = append(env, "LD_LIBRARY_PATH="+path)
	}
	// An earlier lim's probe may still be ending, under the same number.
	name := fmt.Sprintf("certify-%x-%d", life, j.id.Run)
	output, err := c.runInside(name, serviceOrder{argv: append(argv, args...), env: env, grants: j.grants, devices: j.devices})
	if err != nil {
		return cuda.Findings{}, err
	}
	found, err := cuda.ParseFindings(output)
	switch {
	case err != nil:
		return found, fmt.Errorf("the probe of CUDA gave no answer: %.500s", cmp.Or(output, "it printed nothing"))
	case found.Failure != "":
		return found, errors.New("CUDA fails: " + found.Failure)
	case found.NoLibrary != "":
		c.warn("CUDA", "no context is opened, since "+found.NoLibrary, "install the driver's libcuda, which every CUDA job needs")
	}
	return found, nil
}

// warn says, once, that something is not checked.
func (c *certification) warn(what, why, remedy string) {
	if !c.warned[what] {
		c.warned[what] = true
		c.tell(api.CertifyStep{Check: host.Check{Step: what, Verdict: host.Doubt, Finding: "not checked: " + why, Remedy: remedy}})
	}
}
