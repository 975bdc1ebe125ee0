package gpu

import (
	"errors"
	"strconv"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// modeIsFixed is no fault: the booking still keeps other jobs off.
func modeIsFixed(ret nvml.Return) bool {
	return ret == nvml.ERROR_NO_PERMISSION || ret == nvml.ERROR_NOT_SUPPORTED
}

// formerMode returns the compute mode that a whole GPU goes back to, or nil if it was not changed.
func formerMode(h hold) *int32 {
	if len(h.devices) == 0 {
		return nil
	}
	return h.devices[0].FormerMode
}

func (c *card) takeWhole(mode resreq.Mode) ([]job.Device, error) {
	if on, err := c.readMIGMode(); err != nil {
		return nil, err
	} else if on {
		return nil, errors.New("MIG mode has been turned on")
	}
	device := job.Device{Visible: strconv.Itoa(c.info.Index)}
	if len(c.holds) > 0 {
		device.FormerMode = formerMode(c.holds[0]) // the last to leave restores it
	}
	want := nvml.COMPUTEMODE_DEFAULT
	if mode == resreq.ExclusiveProcess {
		want = nvml.COMPUTEMODE_EXCLUSIVE_PROCESS
	}
	if current, ret := c.device.GetComputeMode(); mode != "" && ret == nvml.SUCCESS && current != want {
		if ret := c.device.SetComputeMode(want); ret == nvml.SUCCESS {
			device.FormerMode = new(int32(current))
		} else if !modeIsFixed(ret) {
			return nil, check("setting the compute mode", ret)
		}
	}
	return []job.Device{device}, nil
}
