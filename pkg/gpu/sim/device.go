package sim

import (
	"math/bits"
	"runtime"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// device is a physical GPU. No program runs on it, so its readings are an idle GPU's.
type device struct {
	nvml.Device
	lib   *library
	index int
}

func (d device) GetUUID() (string, nvml.Return) {
	return get(d, func(g *GPU) string { return g.UUID })
}

func (d device) GetName() (string, nvml.Return) {
	return get(d, func(g *GPU) string { return g.model().Product })
}

func (d device) GetCudaComputeCapability() (major, minor int, ret nvml.Return) {
	capability, ret := get(d, func(g *GPU) [2]int { return g.model().Capability })
	return capability[0], capability[1], ret
}

func (d device) GetMemoryInfo() (nvml.Memory, nvml.Return) {
	return get(d, func(g *GPU) nvml.Memory {
		total := uint64(g.model().MemoryMiB) << 20
		return nvml.Memory{Total: total, Free: total}
	})
}

func (d device) GetUtilizationRates() (nvml.Utilization, nvml.Return) {
	return read(d, func(g *GPU) (nvml.Utilization, nvml.Return) {
		if g.MIG {
			return nvml.Utilization{}, nvml.ERROR_NOT_SUPPORTED
		}
		return nvml.Utilization{}, nvml.SUCCESS
	})
}

func (d device) GetTemperature(nvml.TemperatureSensors) (uint32, nvml.Return) {
	return get(d, func(*GPU) uint32 { return 30 })
}

func (d device) GetTotalEccErrors(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) {
	return get(d, func(*GPU) uint64 { return 0 })
}

func (d device) GetPerformanceState() (nvml.Pstates, nvml.Return) {
	return get(d, func(*GPU) nvml.Pstates { return nvml.PSTATE_0 })
}

func (d device) GetComputeMode() (nvml.ComputeMode, nvml.Return) {
	return get(d, func(g *GPU) nvml.ComputeMode { return g.ComputeMode })
}

func (d device) SetComputeMode(mode nvml.ComputeMode) nvml.Return {
	return write(d, func(_ *Machine, g *GPU) nvml.Return {
		if g.MIG {
			return nvml.ERROR_NOT_SUPPORTED
		}
		g.ComputeMode = mode
		return nvml.SUCCESS
	})
}

// socket gives the machine two sockets, with the first half of its GPUs on the first.
func (d device) socket() (int, nvml.Return) {
	count, _ := d.lib.DeviceGetCount()
	return get(d, func(*GPU) int { return 2 * d.index / count })
}

func (d device) GetMemoryAffinity(int, nvml.AffinityScope) ([]uint, nvml.Return) {
	socket, ret := d.socket()
	return []uint{1 << socket}, ret
}

// GetCpuAffinity gives each socket half of the real machine's CPUs.
func (d device) GetCpuAffinity(cpus int) ([]uint, nvml.Return) { //nolint:revive // NVML's name
	socket, ret := d.socket()
	set := make([]uint, (cpus+bits.UintSize-1)/bits.UintSize)
	for cpu := range min(cpus, runtime.NumCPU()) {
		if 2*cpu/runtime.NumCPU() == socket {
			set[cpu/bits.UintSize] |= 1 << (cpu % bits.UintSize)
		}
	}
	return set, ret
}

// GetP2PStatus links all GPUs of one SXM model, as a switch does, and A30s in
// pairs, as bridges do. MIG mode turns a GPU's links off.
func (d device) GetP2PStatus(peer nvml.Device, kind nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
	other, physical := peer.(device)
	if !physical || kind != nvml.P2P_CAPS_INDEX_NVLINK {
		return nvml.P2P_STATUS_UNKNOWN, nvml.ERROR_INVALID_ARGUMENT
	}
	return read(d, func(a *GPU) (nvml.GpuP2PStatus, nvml.Return) {
		return get(other, func(b *GPU) nvml.GpuP2PStatus {
			if a.MIG || b.MIG || a.Model != b.Model || a.Model == "A30" && d.index/2 != other.index/2 {
				return nvml.P2P_STATUS_NOT_SUPPORTED
			}
			return nvml.P2P_STATUS_OK
		})
	})
}

func (d device) GetMigMode() (current, pending int, ret nvml.Return) {
	modes, ret := get(d, func(g *GPU) [2]int { return [2]int{migMode(g.MIG), migMode(g.PendingMIG)} })
	return modes[0], modes[1], ret
}

func migMode(on bool) int {
	if on {
		return nvml.DEVICE_MIG_ENABLE
	}
	return nvml.DEVICE_MIG_DISABLE
}

func (d device) SetMigMode(mode int) (activation, ret nvml.Return) {
	ret = reshape(d, func(g *GPU) nvml.Return {
		if mode != nvml.DEVICE_MIG_ENABLE && mode != nvml.DEVICE_MIG_DISABLE {
			return nvml.ERROR_INVALID_ARGUMENT
		}
		switch g.PendingMIG = mode == nvml.DEVICE_MIG_ENABLE; {
		case g.PendingMIG == g.MIG:
		case len(g.Instances) > 0:
			activation = nvml.ERROR_IN_USE
		case g.Faults.NeedsReset:
			activation = nvml.ERROR_RESET_REQUIRED
		default:
			g.MIG = g.PendingMIG
		}
		return nvml.SUCCESS
	})
	return activation, ret
}
