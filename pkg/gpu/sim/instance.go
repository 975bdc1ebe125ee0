package sim

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/mig"
)

// profileIndex gives the constant by which a profile is looked up. It is not the profile's ID.
func profileIndex(p mig.Profile, unit int) int {
	switch suffix := p.Suffix(); {
	case suffix == "+me":
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV1 + p.Slices - 1
	case suffix == "+me.all":
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME + p.Slices - 1
	case suffix == "-me":
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_NO_ME + p.Slices - 1
	case suffix == "+gfx" && p.Slices == 3:
		return nvml.GPU_INSTANCE_PROFILE_3_SLICE_GFX
	case suffix == "+gfx":
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_GFX + p.Slices/2
	case p.Slices == 1 && p.Span == 2*unit:
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV2
	case p.Slices == 7:
		return nvml.GPU_INSTANCE_PROFILE_7_SLICE
	}
	return nvml.GPU_INSTANCE_PROFILE_1_SLICE + p.Slices - 1
}

func (g *GPU) profileAt(index int) (p mig.Profile, offered bool) {
	profiles := g.model().Profiles
	unit := mig.Unit(profiles)
	for _, p := range profiles {
		if profileIndex(p, unit) == index {
			return p, true
		}
	}
	return p, false
}

// ProfileName stands for NVML's versioned profile call, which go-nvml's interface gives no way to simulate.
func (d device) ProfileName(id uint32) string {
	name, _ := get(d, func(g *GPU) string { return mig.Find(g.model().Profiles, id).Name })
	return name
}

func (d device) GetGpuInstanceProfileInfo(index int) (nvml.GpuInstanceProfileInfo, nvml.Return) {
	return read(d, func(g *GPU) (info nvml.GpuInstanceProfileInfo, ret nvml.Return) {
		if index < 0 || index >= nvml.GPU_INSTANCE_PROFILE_COUNT || d.lib.old() && index > nvml.GPU_INSTANCE_PROFILE_7_SLICE {
			return info, nvml.ERROR_INVALID_ARGUMENT
		}
		p, offered := g.profileAt(index)
		if !offered || !g.MIG && g.model().Capability[0] < hopper {
			return info, nvml.ERROR_NOT_SUPPORTED
		}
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
		p := mig.Find(g.model().Profiles, info.Id)
		at := p.At(int(placement.Start))
		switch {
		case !g.MIG:
			return nvml.ERROR_NOT_SUPPORTED
		case !p.Allows(at) || int(placement.Size) != p.Span:
			return nvml.ERROR_INVALID_ARGUMENT
		case !g.hasRoom(p, at), g.refuses(at), g.Faults.CreateGIFails.strikes():
			return g.Faults.refusal()
		}
		if g.Faults.Misplaces {
			first := slices.IndexFunc(p.Starts, func(start int) bool { return g.hasRoom(p, p.At(start)) })
			at = p.At(p.Starts[first])
		}
		made = gpuInstance{device: d, serial: g.addInstance(at).Serial}
		return nvml.SUCCESS
	})
	return made, ret
}

// hasRoom has the driver's rules. It does not ask package mig, so that a mistake there shows.
func (g *GPU) hasRoom(p mig.Profile, at mig.Place) bool {
	alike := 0
	for _, in := range g.Instances {
		other := mig.Find(g.model().Profiles, in.Place.Profile)
		suffixes := []string{p.Suffix(), other.Suffix()}
		switch {
		case in.Place.Mask()&at.Mask() != 0, p.Media() && other.Media():
			return false
		case slices.Contains(suffixes, "+me.all") && !slices.Contains(suffixes, "-me"):
			return false
		case other.ID == p.ID:
			alike++
		}
	}
	return alike < p.MaxCount
}

func (d device) GetGpuInstanceRemainingCapacity(info *nvml.GpuInstanceProfileInfo) (int, nvml.Return) {
	return get(d, func(g *GPU) (left int) {
		p, filled := mig.Find(g.model().Profiles, info.Id), *g
		filled.Instances = slices.Clone(g.Instances)
		for _, start := range p.Starts {
			if at := p.At(start); filled.hasRoom(p, at) && !filled.refuses(at) {
				filled.Instances = append(filled.Instances, &Instance{Place: at})
				left++
			}
		}
		return left
	})
}

// refuses reports whether a fault rules out a place that the driver lists.
func (g *GPU) refuses(at mig.Place) bool {
	f := &g.Faults
	return slices.Contains(f.RefusedSizes, at.Slices) || slices.Contains(f.RefusedStarts, at.Start) || f.OneInstance && len(g.Instances) > 0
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
