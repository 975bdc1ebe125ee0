package sim

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/mig"
)

// knownProfiles is how many profile indices the simulated driver has heard of. Newer ones know more.
const knownProfiles = nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV2 + 1

// profileIndex gives the constant by which a profile is looked up. It is not the profile's ID.
func profileIndex(p mig.Profile) int {
	switch {
	case p.Media():
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV1 + p.Slices - 1
	case p.Slices == 1 && p.Span == 2:
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV2
	case p.Slices == 7:
		return nvml.GPU_INSTANCE_PROFILE_7_SLICE
	}
	return nvml.GPU_INSTANCE_PROFILE_1_SLICE + p.Slices - 1
}

func (d device) GetGpuInstanceProfileInfo(index int) (nvml.GpuInstanceProfileInfo, nvml.Return) {
	return read(d, func(g *GPU) (info nvml.GpuInstanceProfileInfo, ret nvml.Return) {
		if index < 0 || index >= knownProfiles || d.lib.old() && index > nvml.GPU_INSTANCE_PROFILE_7_SLICE {
			return info, nvml.ERROR_INVALID_ARGUMENT
		}
		model := g.model()
		i := slices.IndexFunc(model.Profiles, func(p mig.Profile) bool { return profileIndex(p) == index })
		if i < 0 || !g.MIG && model.Capability[0] < hopper {
			return info, nvml.ERROR_NOT_SUPPORTED
		}
		p := model.Profiles[i]
		return nvml.GpuInstanceProfileInfo{
			Id: p.ID, SliceCount: uint32(p.Slices), InstanceCount: uint32(p.MaxCount),
			MultiprocessorCount: uint32(p.Slices * smsPerSlice), MemorySizeMB: uint64(g.memory(p.MemoryMiB)),
		}, nvml.SUCCESS
	})
}

func (d device) GetGpuInstancePossiblePlacements(info *nvml.GpuInstanceProfileInfo) ([]nvml.GpuInstancePlacement, nvml.Return) {
	return read(d, func(g *GPU) (places []nvml.GpuInstancePlacement, ret nvml.Return) {
		p := mig.Find(g.model().Profiles, info.Id)
		if p.Slices == 0 {
			return nil, nvml.ERROR_INVALID_ARGUMENT
		}
		for _, start := range p.Starts {
			places = append(places, nvml.GpuInstancePlacement{Start: uint32(start), Size: uint32(p.Span)})
		}
		return places, nvml.SUCCESS
	})
}

func (d device) GetGpuInstances(info *nvml.GpuInstanceProfileInfo) ([]nvml.GpuInstance, nvml.Return) {
	return read(d, func(g *GPU) (found []nvml.GpuInstance, ret nvml.Return) {
		if !g.MIG {
			return nil, nvml.ERROR_NOT_SUPPORTED
		}
		for _, in := range g.Instances {
			if in.Place.Profile == info.Id {
				found = append(found, gpuInstance{device: d, serial: in.Serial})
			}
		}
		return found, nvml.SUCCESS
	})
}

func (d device) CreateGpuInstanceWithPlacement(info *nvml.GpuInstanceProfileInfo, placement *nvml.GpuInstancePlacement) (made nvml.GpuInstance, ret nvml.Return) {
	takeReshapeTime(d)
	ret = reshape(d, func(g *GPU) nvml.Return {
		profiles := g.model().Profiles
		p := mig.Find(profiles, info.Id)
		at := p.At(int(placement.Start))
		inTheWay := func(in *Instance) bool {
			return in.Place.Mask()&at.Mask() != 0 || p.Media() && mig.Find(profiles, in.Place.Profile).Media()
		}
		switch {
		case !g.MIG:
			return nvml.ERROR_NOT_SUPPORTED
		case !p.Allows(at) || int(placement.Size) != p.Span:
			return nvml.ERROR_INVALID_ARGUMENT
		case slices.ContainsFunc(g.Instances, inTheWay), g.Faults.CreateGIFails.strikes():
			return nvml.ERROR_INSUFFICIENT_RESOURCES
		}
		made = gpuInstance{device: d, serial: g.addInstance(at).Serial}
		return nvml.SUCCESS
	})
	return made, ret
}

// gpuInstance is a handle, which is invalid once its instance is gone.
type gpuInstance struct {
	nvml.GpuInstance
	device device
	serial int
}

func (h gpuInstance) find(g *GPU) int {
	return slices.IndexFunc(g.Instances, func(in *Instance) bool { return in.Serial == h.serial })
}

func readInstance[T any](h gpuInstance, answer func(*GPU, *Instance) (T, nvml.Return)) (T, nvml.Return) {
	return read(h.device, func(g *GPU) (none T, ret nvml.Return) {
		if i := h.find(g); i >= 0 {
			return answer(g, g.Instances[i])
		}
		return none, nvml.ERROR_INVALID_ARGUMENT
	})
}

func (h gpuInstance) reshape(change func(*GPU, *Instance) nvml.Return) nvml.Return {
	return reshape(h.device, func(g *GPU) nvml.Return {
		if i := h.find(g); i >= 0 {
			return change(g, g.Instances[i])
		}
		return nvml.ERROR_INVALID_ARGUMENT
	})
}

func (h gpuInstance) GetInfo() (nvml.GpuInstanceInfo, nvml.Return) {
	return readInstance(h, func(_ *GPU, in *Instance) (nvml.GpuInstanceInfo, nvml.Return) {
		placement := nvml.GpuInstancePlacement{Start: uint32(in.Place.Start), Size: uint32(in.Place.Span)}
		return nvml.GpuInstanceInfo{Device: h.device, Id: in.ID, ProfileId: in.Place.Profile, Placement: placement}, nvml.SUCCESS
	})
}

func (h gpuInstance) Destroy() nvml.Return {
	takeReshapeTime(h.device)
	return h.reshape(func(g *GPU, in *Instance) nvml.Return {
		if len(in.Computes) > 0 || g.Faults.DestroyInUse.strikes() || g.Faults.DestroyGIInUse.strikes() {
			return nvml.ERROR_IN_USE
		} else if !g.Faults.LeavesRemnant.strikes() {
			g.Instances = slices.DeleteFunc(g.Instances, func(other *Instance) bool { return other == in })
		}
		return nvml.SUCCESS
	})
}
