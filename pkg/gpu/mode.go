package gpu

import (
	"errors"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// SetMIG turns a GPU's MIG mode on or off, destroying its instances. No job may hold it.
func (m *Manager) SetMIG(uuid string, on bool) error {
	c := m.card(uuid)
	// The change may reset the GPU and kill its handles, and only a fresh NVML finds it again.
	cards := m.all()
	for _, other := range cards {
		defer other.lock()()
	}
	switch {
	case c.device == nil:
		return errLost
	case len(c.holds) > 0:
		return errors.New("a job still holds the GPU")
	case !m.has("nvmlDeviceSetMigMode"):
		return errors.New("the driver is too old for MIG")
	}
	if now, err := c.readMIGMode(); err == nil && now == on {
		c.refresh(m.devicesOrNone())
		return nil
	}
	err := c.switchMode(on)
	if ret := m.lib.Shutdown(); ret == nvml.SUCCESS {
		m.open = false
	}
	devices := m.devicesOrNone()
	for _, other := range cards {
		other.refresh(devices)
	}
	switch {
	case err != nil:
		return err
	case c.info.Fault != "":
		return errors.New(c.info.Fault)
	case c.info.MIG != on:
		return errNeedsReset
	}
	return nil
}

func (m *Manager) devicesOrNone() []found {
	devices, _ := m.devices() // each card that is missing says so
	return devices
}

func (c *card) switchMode(on bool) error {
	if c.info.MIG {
		if err := c.readInstances(); err != nil {
			return err
		}
	}
	for _, in := range c.instances {
		if err := c.destroyIdle(in); err != nil {
			return err
		}
	}
	mode := nvml.DEVICE_MIG_DISABLE
	if on {
		mode = nvml.DEVICE_MIG_ENABLE
	}
	switch activation, ret := c.device.SetMigMode(mode); {
	case ret != nvml.SUCCESS:
		return check("setting the MIG mode", ret)
	case activation == nvml.ERROR_IN_USE:
		return errors.New("another program, such as DCGM, holds the GPU; stop it and try again, or reset the GPU")
	case activation != nvml.SUCCESS:
		return errNeedsReset
	}
	return nil
}
