package sim

import (
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// GetGpuFabricInfo is that of a Hopper or later GPU behind NVSwitches. With the fault fabric-down, any model is one.
func (d device) GetGpuFabricInfo() (nvml.GpuFabricInfo, nvml.Return) {
	return read(d, func(g *GPU) (info nvml.GpuFabricInfo, ret nvml.Return) {
		switch {
		case g.Faults.FabricDown:
			info.State = nvml.GPU_FABRIC_STATE_IN_PROGRESS
		case g.model().Capability[0] < hopper && g.NVLinkDomain == 0:
			ret = nvml.ERROR_NOT_SUPPORTED
		default:
			info.State = nvml.GPU_FABRIC_STATE_COMPLETED
			binary.BigEndian.PutUint32(info.ClusterUuid[:], uint32(g.NVLinkDomain))
		}
		return info, ret
	})
}

// GetRemappedRows does not answer while the GPU has MIG instances.
func (d device) GetRemappedRows() (corrected, uncorrected int, pending, failed bool, ret nvml.Return) {
	failed, ret = read(d, func(g *GPU) (bool, nvml.Return) {
		if len(g.Instances) > 0 {
			return false, nvml.ERROR_NOT_SUPPORTED
		}
		return g.Faults.RemapFailed, nvml.SUCCESS
	})
	return 0, 0, false, failed, ret
}
