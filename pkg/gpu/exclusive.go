package gpu

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/job"
)

// makeExclusive sets the compute mode of MIG devices. Where the driver will not, the booking still keeps other jobs off.
func (c *card) makeExclusive(devices []job.Device) error {
	handles, err := c.readDevices()
	for i, d := range devices {
		handle := handles[deviceIDs{d.Instance, d.Compute.ID}]
		if handle.Device == nil {
			continue
		}
		former, ret := handle.GetComputeMode()
		if ret != nvml.SUCCESS || former == nvml.COMPUTEMODE_EXCLUSIVE_PROCESS {
			continue
		}
		if handle.SetComputeMode(nvml.COMPUTEMODE_EXCLUSIVE_PROCESS) == nvml.SUCCESS {
			devices[i].FormerMode = new(int32(former))
		}
	}
	return err
}

// changedModes reports whether any of a hold's devices has a compute mode to be put back.
func changedModes(h hold) bool {
	return slices.ContainsFunc(h.devices, func(d job.Device) bool { return d.FormerMode != nil })
}

// restoreModes undoes makeExclusive on those of a hold's MIG devices that still exist, and reports whether it could.
func (c *card) restoreModes(h hold) bool {
	if !changedModes(h) || !c.info.MIG {
		return true
	}
	handles, err := c.readDevices()
	restored := err == nil
	for _, d := range h.devices {
		handle := handles[deviceIDs{d.Instance, d.Compute.ID}]
		if d.FormerMode != nil && handle.uuid == d.Compute.UUID {
			ret := handle.SetComputeMode(nvml.ComputeMode(*d.FormerMode))
			restored = restored && (ret == nvml.SUCCESS || modeIsFixed(ret))
		}
	}
	return restored
}
