package sim

import (
	"math/bits"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/mig"
)

const smsPerSlice = 14

// computeSizes gives the slices of the first compute instance profiles, whose IDs are their indices.
var computeSizes = []int{1, 2, 3, 4, 7}

func computeProfileID(size int) uint32 { return uint32(slices.Index(computeSizes, size)) }

// roomyProfile is the 1c with more SMs, which takes two of a GPU's eight compute slots.
const roomyProfile = nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE_REV1

// roomyCount returns how many of that profile a GPU instance holds. Hopper and later offer it wherever it fits.
func (g *GPU) roomyCount(in *Instance) int {
	model := g.model()
	switch {
	case g.Faults.TwoCIProfiles && in.Place.Slices == 1:
		return 1
	case model.Capability[0] < hopper || mig.ComputeSlices(model.Profiles) != 7:
		return 0
	}
	return in.Place.Span / 2
}

func (g *GPU) computeProfile(in *Instance, index int) (info nvml.ComputeInstanceProfileInfo, ret nvml.Return) {
	if info, ret, captured := g.capturedComputeProfile(in, index); captured {
		return info, ret
	}
	switch {
	case index < 0 || index > nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE_REV1:
		return info, nvml.ERROR_INVALID_ARGUMENT
	case index == roomyProfile && g.roomyCount(in) > 0 && !slices.Contains(g.Faults.MissingComputeSizes, 1):
		count := uint32(g.roomyCount(in))
		return nvml.ComputeInstanceProfileInfo{Id: roomyProfile, SliceCount: 1, InstanceCount: count, MultiprocessorCount: 26}, nvml.SUCCESS
	case index >= len(computeSizes) || !slices.Contains(mig.CISizes(in.Place.Slices), computeSizes[index]),
		slices.Contains(g.Faults.MissingComputeSizes, computeSizes[index]):
		return info, nvml.ERROR_NOT_SUPPORTED
	}
	size := uint32(computeSizes[index])
	return nvml.ComputeInstanceProfileInfo{
		Id: uint32(index), SliceCount: size, InstanceCount: uint32(in.Place.Slices) / size, MultiprocessorCount: size * smsPerSlice,
	}, nvml.SUCCESS
}

func (h gpuInstance) GetComputeInstanceProfileInfo(index, engine int) (nvml.ComputeInstanceProfileInfo, nvml.Return) {
	return readInstance(h, func(g *GPU, in *Instance) (nvml.ComputeInstanceProfileInfo, nvml.Return) {
		if engine != nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED {
			return nvml.ComputeInstanceProfileInfo{}, nvml.ERROR_INVALID_ARGUMENT
		}
		return g.computeProfile(in, index)
	})
}

func (h gpuInstance) GetComputeInstances(info *nvml.ComputeInstanceProfileInfo) ([]nvml.ComputeInstance, nvml.Return) {
	return readInstance(h, func(_ *GPU, in *Instance) (found []nvml.ComputeInstance, ret nvml.Return) {
		for _, c := range in.Computes {
			if c.Profile == info.Id {
				found = append(found, computeInstance{h, c.Serial})
			}
		}
		return found, nvml.SUCCESS
	})
}

func (h gpuInstance) CreateComputeInstance(info *nvml.ComputeInstanceProfileInfo) (made nvml.ComputeInstance, ret nvml.Return) {
	ret = h.reshape(func(g *GPU, in *Instance) nvml.Return {
		profile, ret := g.computeProfile(in, int(info.Id))
		if ret != nvml.SUCCESS {
			return ret
		}
		size := int(profile.SliceCount)
		start, free := in.freeStart(profile.Id, size)
		if !free || in.count(profile.Id) >= int(profile.InstanceCount) || g.refusesCompute(in, size) || g.Faults.CreateCIFails.strikes() {
			return g.Faults.refusal()
		}
		made = computeInstance{h, g.addCompute(in, profile.Id, size, start).Serial}
		return nvml.SUCCESS
	})
	return made, ret
}

func (g *GPU) refusesCompute(in *Instance, size int) bool {
	return slices.Contains(g.Faults.RefusedComputeSizes, size) || g.Faults.MostComputes > 0 && len(in.Computes) >= g.Faults.MostComputes
}

func (in *Instance) count(profile uint32) (n int) {
	for _, c := range in.Computes {
		if c.Profile == profile {
			n++
		}
	}
	return n
}

// slots returns how many of its GPU instance's compute slots a compute instance takes.
func slots(profile uint32, size int) int {
	if profile == roomyProfile {
		return 2
	}
	return size
}

// freeStart finds room for a compute instance, which is aligned to a power of two.
func (in *Instance) freeStart(profile uint32, size int) (int, bool) {
	width := slots(profile, size)
	for start := 0; start+size <= in.Place.Slices; start += 1 << bits.Len(uint(width-1)) {
		overlaps := func(c *Compute) bool { return c.Start < start+width && start < c.Start+slots(c.Profile, c.Slices) }
		if !slices.ContainsFunc(in.Computes, overlaps) {
			return start, true
		}
	}
	return 0, false
}

type computeInstance struct {
	parent gpuInstance
	serial int
}

func (h computeInstance) find(in *Instance) int {
	return slices.IndexFunc(in.Computes, func(c *Compute) bool { return c.Serial == h.serial })
}

func readCompute[T any](h computeInstance, answer func(*Instance, *Compute) T) (T, nvml.Return) {
	return readInstance(h.parent, func(_ *GPU, in *Instance) (none T, ret nvml.Return) {
		if i := h.find(in); i >= 0 {
			return answer(in, in.Computes[i]), nvml.SUCCESS
		}
		return none, nvml.ERROR_INVALID_ARGUMENT
	})
}

// GetInfo gives the physical GPU as Device, as nvml.h documents it.
func (h computeInstance) GetInfo() (nvml.ComputeInstanceInfo, nvml.Return) {
	return readCompute(h, func(_ *Instance, c *Compute) nvml.ComputeInstanceInfo {
		return nvml.ComputeInstanceInfo{
			Device: h.parent.device, GpuInstance: h.parent, Id: c.ID, ProfileId: c.Profile,
			Placement: nvml.ComputeInstancePlacement{Start: uint32(c.Start), Size: uint32(c.Slices)},
		}
	})
}

func (h computeInstance) Destroy() nvml.Return {
	return h.parent.reshape(func(g *GPU, in *Instance) nvml.Return {
		i := h.find(in)
		switch {
		case i < 0:
			return nvml.ERROR_INVALID_ARGUMENT
		case slices.ContainsFunc(g.running(in.ID), func(p Process) bool { return p.Compute == in.Computes[i].ID }), g.Faults.DestroyInUse.strikes():
			return nvml.ERROR_IN_USE
		}
		in.Computes = slices.Delete(in.Computes, i, i+1)
		return nvml.SUCCESS
	})
}

func (d device) GetMaxMigDeviceCount() (int, nvml.Return) {
	return get(d, func(g *GPU) int { return mig.ComputeSlices(g.model().Profiles) })
}

// GetMigDeviceHandleByIndex numbers a device by its first compute slice, so the indices have holes.
func (d device) GetMigDeviceHandleByIndex(index int) (nvml.Device, nvml.Return) {
	return read(d, func(g *GPU) (nvml.Device, nvml.Return) {
		if !g.MIG {
			return nil, nvml.ERROR_NOT_SUPPORTED
		}
		newer, unit := 0, mig.Unit(g.model().Profiles)
		for _, in := range slices.Backward(g.Instances) {
			for _, c := range in.Computes {
				if newer++; g.Faults.ShiftedIndices && newer-1 == index || !g.Faults.ShiftedIndices && in.Place.Start/unit+c.Start == index {
					return migDevice{compute: computeInstance{gpuInstance{device: d, serial: in.Serial}, c.Serial}}, nvml.SUCCESS
				}
			}
		}
		if g.Faults.StaleHandles {
			return migDevice{compute: computeInstance{parent: gpuInstance{device: d}}}, nvml.SUCCESS
		}
		return nil, nvml.ERROR_NOT_FOUND
	})
}

// migDevice is a compute instance as a program sees it.
type migDevice struct {
	nvml.Device
	compute computeInstance
}

func (m migDevice) GetUUID() (string, nvml.Return) {
	return readCompute(m.compute, func(_ *Instance, c *Compute) string { return c.UUID })
}

func (m migDevice) GetGpuInstanceId() (int, nvml.Return) { //nolint:revive // NVML's name
	return readCompute(m.compute, func(in *Instance, _ *Compute) int { return int(in.ID) })
}

func (m migDevice) GetComputeInstanceId() (int, nvml.Return) { //nolint:revive // NVML's name
	return readCompute(m.compute, func(_ *Instance, c *Compute) int { return int(c.ID) })
}

func (m migDevice) GetComputeMode() (nvml.ComputeMode, nvml.Return) {
	return readCompute(m.compute, func(_ *Instance, c *Compute) nvml.ComputeMode { return c.ComputeMode })
}

// SetComputeMode takes a MIG device, except on an old driver.
func (m migDevice) SetComputeMode(mode nvml.ComputeMode) nvml.Return {
	instance := m.compute.parent
	return write(instance.device, func(_ *Machine, g *GPU) nvml.Return {
		i := instance.find(g)
		if instance.device.lib.old() || i < 0 || m.compute.find(g.Instances[i]) < 0 {
			return nvml.ERROR_INVALID_ARGUMENT
		}
		in := g.Instances[i]
		in.Computes[m.compute.find(in)].ComputeMode = mode
		return nvml.SUCCESS
	})
}
