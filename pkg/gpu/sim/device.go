package sim

import (
	"cmp"
	"math/bits"
	"runtime"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// device is a physical GPU.
type device struct {
	nvml.Device
	lib     *library
	session *session
	index   int // in the machine
}

func (d device) GetUUID() (string, nvml.Return) {
	return get(d, func(g *GPU) string { return g.UUID })
}

func (d device) GetMinorNumber() (int, nvml.Return) {
	return get(d, func(g *GPU) int { return *cmp.Or(g.Minor, &d.index) })
}

func (d device) GetPersistenceMode() (nvml.EnableState, nvml.Return) {
	return get(d, func(g *GPU) nvml.EnableState {
		if g.Faults.NoPersistence {
			return nvml.FEATURE_DISABLED
		}
		return nvml.FEATURE_ENABLED
	})
}

func (d device) GetName() (string, nvml.Return) {
	return get(d, func(g *GPU) string { return g.model().Product })
}

func (d device) GetCudaComputeCapability() (major, minor int, ret nvml.Return) {
	capability, ret := get(d, func(g *GPU) [2]int { return g.model().Capability })
	return capability[0], capability[1], ret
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
	m, _ := d.lib.machine()
	return get(d, func(*GPU) int { return 2 * d.index / len(m.GPUs) })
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
		case len(g.Instances) > 0, g.Faults.MonitorHolds, d.lib.watchers.Load() > 0:
			activation = nvml.ERROR_IN_USE
		case g.Faults.NeedsReset:
			activation = nvml.ERROR_RESET_REQUIRED
		default:
			if g.MIG = g.PendingMIG; g.Faults.MinorShifts {
				g.Minor = new(maxMinors - 1 - *cmp.Or(g.Minor, &d.index))
			}
		}
		return nvml.SUCCESS
	})
	return activation, ret
}
