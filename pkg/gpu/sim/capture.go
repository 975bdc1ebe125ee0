package sim

import (
	"crypto/rand"
	"math/bits"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/gpu/capture"
	"basalt/pkg/mig"
)

// FromCapture returns a machine like a captured host. A copy gets UUIDs of its own.
func FromCapture(h *capture.Host, isCopy bool) *Machine {
	m := &Machine{}
	for i := range h.GPUs {
		captured := &h.GPUs[i]
		// A GPU that did not answer keeps its place, so that the others keep their indices.
		for len(m.GPUs) <= captured.Index {
			lost := capturedGPU(h, captured, true)
			lost.Instances, lost.Faults.Lost = nil, true
			m.GPUs = append(m.GPUs, lost)
		}
		m.GPUs[captured.Index] = capturedGPU(h, captured, isCopy)
	}
	return m
}

func capturedGPU(h *capture.Host, captured *capture.GPU, isCopy bool) *GPU {
	name := func(kind, original string) string {
		if isCopy {
			return uuid(kind, rand.Text())
		}
		return original
	}
	on, software := captured.MIG == capture.On, Software{Driver: h.Driver, CUDA: h.CUDA}
	g := &GPU{
		Model: captured.Product, Captured: captured, UUID: name("GPU", captured.UUID), Minor: &captured.Minor,
		MIG: on, PendingMIG: on, Installed: software, Loaded: software,
	}
	g.Faults.NoPersistence = !captured.Persistent
	for _, in := range captured.Instances {
		g.Serial++
		instance := &Instance{Serial: g.Serial, ID: in.ID, Place: mig.Find(captured.Geometry(), in.Profile).At(in.Start)}
		for _, c := range in.Computes {
			g.Serial++
			compute := mig.Compute{ID: c.ID, Slices: c.Slices, Start: c.Start, UUID: name("MIG", c.UUID)}
			// In the simulator, a compute profile's ID is its index.
			i := slices.IndexFunc(in.ComputeProfiles, func(p capture.ComputeProfile) bool { return p.ID == c.Profile })
			profile := uint32(in.ComputeProfiles[i].Index)
			instance.Computes = append(instance.Computes, &Compute{Serial: g.Serial, Profile: profile, Compute: compute})
		}
		g.Instances = append(g.Instances, instance)
	}
	return g
}

func (g *GPU) capturedModel() mig.Model {
	c := g.Captured
	return mig.Model{Name: c.Product, Product: c.Product, MemoryMiB: c.MemoryMiB, Capability: c.Capability, Profiles: c.Geometry()}
}

// capturedComputeProfile answers for a GPU instance of a profile that the captured host had one of.
// Of any other, NVML told nothing, and the simulator's own rules hold.
func (g *GPU) capturedComputeProfile(in *Instance, index int) (_ nvml.ComputeInstanceProfileInfo, _ nvml.Return, captured bool) {
	var none nvml.ComputeInstanceProfileInfo
	if g.Captured == nil {
		return none, nvml.SUCCESS, false
	}
	i := slices.IndexFunc(g.Captured.Instances, func(other capture.Instance) bool { return other.Profile == in.Place.Profile })
	if i < 0 {
		return none, nvml.SUCCESS, false
	}
	for _, p := range g.Captured.Instances[i].ComputeProfiles {
		if p.Index == index {
			return nvml.ComputeInstanceProfileInfo{
				Id: uint32(index), SliceCount: uint32(p.Slices), InstanceCount: uint32(p.MaxCount), MultiprocessorCount: p.SMs,
			}, nvml.SUCCESS, true
		}
	}
	return none, nvml.ERROR_NOT_SUPPORTED, true
}

// capturedDevice answers from a capture where a device follows a rule of its model.
type capturedDevice struct{ device }

func bitSet(size int, members ...int) []uint {
	set := make([]uint, (size+bits.UintSize-1)/bits.UintSize)
	for _, n := range members {
		if n >= 0 && n < size {
			set[n/bits.UintSize] |= 1 << (n % bits.UintSize)
		}
	}
	return set
}

func (d capturedDevice) GetMemoryAffinity(nodes int, _ nvml.AffinityScope) ([]uint, nvml.Return) {
	return get(d.device, func(g *GPU) []uint { return bitSet(nodes, g.Captured.NUMANode) })
}

func (d capturedDevice) GetCpuAffinity(cpus int) ([]uint, nvml.Return) { //nolint:revive // NVML's name
	return get(d.device, func(g *GPU) []uint { return bitSet(cpus, g.Captured.CPUs...) })
}

func (d capturedDevice) GetCudaComputeCapability() (major, minor int, ret nvml.Return) {
	major, minor, ret = d.device.GetCudaComputeCapability()
	if ret == nvml.SUCCESS && major == 0 {
		ret = nvml.ERROR_NOT_SUPPORTED
	}
	return major, minor, ret
}

// GetP2PStatus keeps the captured links, until MIG is turned on at either end.
func (d capturedDevice) GetP2PStatus(peer nvml.Device, kind nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
	other, physical := peer.(capturedDevice)
	if !physical || kind != nvml.P2P_CAPS_INDEX_NVLINK {
		return nvml.P2P_STATUS_UNKNOWN, nvml.ERROR_INVALID_ARGUMENT
	}
	turnedOn := func(g *GPU) bool { return g.MIG && g.Captured.MIG != capture.On }
	return read(d.device, func(a *GPU) (nvml.GpuP2PStatus, nvml.Return) {
		return get(other.device, func(b *GPU) nvml.GpuP2PStatus {
			if turnedOn(a) || turnedOn(b) || !slices.Contains(a.Captured.Links, b.Captured.Index) {
				return nvml.P2P_STATUS_NOT_SUPPORTED
			}
			return nvml.P2P_STATUS_OK
		})
	})
}

func (d capturedDevice) hasMIG() nvml.Return {
	_, ret := read(d.device, func(g *GPU) (bool, nvml.Return) {
		if g.Captured.MIG == capture.Unsupported {
			return false, nvml.ERROR_NOT_SUPPORTED
		}
		return true, nvml.SUCCESS
	})
	return ret
}

func (d capturedDevice) GetMigMode() (current, pending int, ret nvml.Return) {
	if ret := d.hasMIG(); ret != nvml.SUCCESS {
		return 0, 0, ret
	}
	return d.device.GetMigMode()
}

func (d capturedDevice) SetMigMode(mode int) (activation, ret nvml.Return) {
	if ret := d.hasMIG(); ret != nvml.SUCCESS {
		return ret, ret
	}
	return d.device.SetMigMode(mode)
}

func (d capturedDevice) profile(index int) (capture.Profile, nvml.Return) {
	return read(d.device, func(g *GPU) (capture.Profile, nvml.Return) {
		for _, p := range g.Captured.Profiles {
			if p.Index == index {
				return p, nvml.SUCCESS
			}
		}
		return capture.Profile{}, nvml.ERROR_NOT_SUPPORTED
	})
}

func (d capturedDevice) GetGpuInstanceProfileInfo(index int) (nvml.GpuInstanceProfileInfo, nvml.Return) {
	p, ret := d.profile(index)
	return nvml.GpuInstanceProfileInfo{
		Id: p.ID, SliceCount: uint32(p.Slices), InstanceCount: uint32(p.MaxCount),
		MultiprocessorCount: p.SMs, MemorySizeMB: uint64(p.MemoryMiB),
	}, ret
}
