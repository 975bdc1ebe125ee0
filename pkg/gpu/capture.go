package gpu

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/build"
	"basalt/pkg/gpu/capture"
)

// withDevice calls f while it holds a GPU that answers. If f is late, its result is dropped.
func withDevice[T any](c *card, f func() (T, error)) (none T, _ error) {
	var result T
	err := errLost
	work := func() {
		if c.device != nil {
			result, err = f()
		}
	}
	if c.hung() || !c.do(c.manager.Patience, work, nil) {
		return none, errHung
	}
	return result, err
}

// Capture records what NVML says of the host's GPUs. It changes nothing.
func (m *Manager) Capture(hostName string) (*capture.Host, error) {
	gpus, why := m.Survey()
	h := &capture.Host{
		Version: capture.Version, Name: hostName, Taken: time.Now().UTC().Format(time.RFC3339), Build: build.Number, Missing: why,
	}
	for _, g := range gpus {
		c := m.card(g.UUID)
		captured, err := withDevice(c, c.capture)
		if errors.Is(err, errLost) || errors.Is(err, errHung) || errors.Is(err, nvml.ERROR_GPU_IS_LOST) {
			h.Missing = fmt.Sprintf("GPU %d: %v", g.Index, err)
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("GPU %d: %w", g.Index, err)
		}
		captured.Fault = g.Fault
		h.GPUs = append(h.GPUs, captured)
		var major, minor int
		_, _ = fmt.Sscanf(g.CUDA, "%d.%d", &major, &minor) // an old driver does not tell
		h.Driver, h.CUDA = g.Driver, 1000*major+10*minor
	}
	if len(h.GPUs) == 0 {
		return nil, errors.New("there is no GPU to capture: " + h.Missing)
	}
	return h, nil
}

func (c *card) capture() (capture.GPU, error) {
	info := c.info
	g := capture.GPU{
		Index: info.Index, Minor: info.Minor, UUID: info.UUID, MemoryMiB: info.MemoryMiB, NUMANode: info.NUMANode,
		CPUs: info.CPUs, Links: info.Links, Persistent: info.Persistent, MIG: c.captureMode(),
	}
	var ret nvml.Return
	g.Product, ret = c.device.GetName()
	if ret != nvml.SUCCESS {
		return g, check("reading the name", ret)
	}
	_, _ = fmt.Sscanf(info.Capability, "%d.%d", &g.Capability[0], &g.Capability[1]) // it may be unknown
	if g.MIG == capture.Unsupported || !c.manager.canPlace() {
		return g, nil
	}
	// A card of its own reads them, since with MIG off the scheduler must be told of no profile.
	scratch := &card{manager: c.manager, uuid: c.uuid, device: c.device, info: info}
	err := scratch.readProfiles()
	if err == nil {
		g.MemoryMiB, g.Profiles = scratch.info.MemoryMiB, scratch.captureProfiles()
	}
	if g.MIG == capture.Off {
		return g, nil // only some GPUs tell their profiles then, and only to root
	}
	if err == nil {
		g.Instances, err = scratch.captureInstances()
	}
	return g, err
}

func (c *card) captureMode() capture.Mode {
	if !c.manager.has("nvmlDeviceGetMigMode") {
		return capture.Unsupported
	}
	current, _, ret := c.device.GetMigMode()
	switch {
	case ret == nvml.ERROR_NOT_SUPPORTED:
		return capture.Unsupported
	case ret == nvml.SUCCESS && current == nvml.DEVICE_MIG_ENABLE:
		return capture.On
	}
	return capture.Off
}

func (c *card) captureProfiles() (profiles []capture.Profile) {
	for index := range nvml.GPU_INSTANCE_PROFILE_COUNT {
		info, ret := c.device.GetGpuInstanceProfileInfo(index)
		i := slices.Index(c.profiles, info)
		if ret != nvml.SUCCESS || i < 0 {
			continue
		}
		p := c.info.Profiles[i]
		profiles = append(profiles, capture.Profile{
			Name: p.Name, Index: index, ID: p.ID, Slices: p.Slices, SMs: info.MultiprocessorCount,
			MemoryMiB: p.MemoryMiB, MaxCount: int(info.InstanceCount), Span: p.Span, Starts: p.Starts,
		})
	}
	return profiles
}

// captureInstances reads them afresh, with all that it takes to make them again.
func (c *card) captureInstances() ([]capture.Instance, error) {
	if err := c.readInstances(); err != nil {
		return nil, err
	}
	var all []capture.Instance
	for _, in := range c.instances {
		captured := capture.Instance{
			ID: in.ID, Profile: in.Place.Profile, Start: in.Place.Start, ComputeProfiles: captureComputeProfiles(in.handle),
		}
		for _, compute := range in.Computes {
			info, ret := in.computes[compute.ID].GetInfo()
			if ret != nvml.SUCCESS {
				return nil, check("reading a compute instance", ret)
			}
			captured.Computes = append(captured.Computes, capture.Compute{
				ID: compute.ID, Profile: info.ProfileId, Slices: compute.Slices,
				Start: compute.Start, Span: int(info.Placement.Size), UUID: compute.UUID,
			})
		}
		all = append(all, captured)
	}
	return all, nil
}

func captureComputeProfiles(handle nvml.GpuInstance) (profiles []capture.ComputeProfile) {
	for index := range nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
		info, ret := handle.GetComputeInstanceProfileInfo(index, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED)
		if ret == nvml.SUCCESS && info.InstanceCount > 0 {
			profiles = append(profiles, capture.ComputeProfile{
				Index: index, ID: info.Id, Slices: int(info.SliceCount), SMs: info.MultiprocessorCount, MaxCount: int(info.InstanceCount),
			})
		}
	}
	return profiles
}
