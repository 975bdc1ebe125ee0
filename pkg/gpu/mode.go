package gpu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// SetMIG turns a GPU's MIG mode on or off, destroying its instances. No job may hold it.
func (m *Manager) SetMIG(uuid string, on bool) (err error) {
	c := m.card(uuid)
	// The change may reset the GPU and kill its handles, and only a fresh NVML finds it again.
	hung := m.restart(func() func() {
		switch {
		case c.device == nil:
			err = errLost
		case len(c.holds) > 0:
			err = errHeld
		case !m.has("nvmlDeviceSetMigMode"), on && !m.canPlace():
			err = errTooOld
		default:
			err = c.switchMode(on)
		}
		return nil
	})
	switch g := c.view.Load(); {
	case hung != nil || err != nil:
		return cmp.Or(hung, err)
	case g.Fault != "":
		return errors.New(g.Fault)
	case g.MIG != on:
		return errNeedsReset
	}
	return nil
}

var errHeld = errors.New("a job still holds the GPU")

func (c *card) switchMode(on bool) error {
	if now, err := c.readMIGMode(); err == nil && now == on {
		return nil
	}
	if c.info.MIG && c.manager.canPlace() {
		if err := c.readInstances(); err != nil {
			return err
		}
	}
	for _, in := range c.instances {
		if err := c.destroyIdle(in); err != nil {
			return err
		}
	}
	modes := map[bool]int{true: nvml.DEVICE_MIG_ENABLE, false: nvml.DEVICE_MIG_DISABLE}
	switch activation, ret := c.device.SetMigMode(modes[on]); {
	case ret != nvml.SUCCESS:
		return check("setting the MIG mode", ret)
	case activation == nvml.ERROR_IN_USE:
		_, _ = c.device.SetMigMode(modes[!on]) // a change that stayed pending would close the GPU
		return errors.New("another program, such as DCGM, holds the GPU; basalt doctor names it; stop it and try again")
	case activation != nvml.SUCCESS:
		return errNeedsReset
	}
	return nil
}

// ResetGPU resets a GPU that no job holds. Its MIG instances are lost.
func (m *Manager) ResetGPU(uuid string) (err error) {
	c, reset := m.card(uuid), m.Reset
	if reset == nil {
		reset = m.runReset
	}
	hung := m.restart(func() func() {
		return func() {
			if err = errHeld; len(c.holds) == 0 {
				err = reset(uuid)
			}
			if err == nil {
				m.Forgive(uuid)
			}
		}
	})
	if fault := c.view.Load().Fault; hung == nil && err == nil && fault != "" {
		return errors.New("after the reset, " + fault)
	}
	return cmp.Or(hung, err)
}

// runReset needs nvidia-smi, since NVML has no public call for it.
func (m *Manager) runReset(uuid string) error {
	ctx, cancel := context.WithTimeout(context.Background(), m.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, m.System.Program("nvidia-smi"), "--gpu-reset", "-i", uuid)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("nvidia-smi --gpu-reset: %w: %s", err, bytes.Join(bytes.Fields(out[:min(len(out), 1000)]), []byte(" ")))
	}
	return nil
}

// leave is a request that NVML stay stopped for a while.
type leave struct{ stopped, over chan struct{} }

// leavePatience bounds the wait for a driver that hangs, which may be why the host is to be rebooted.
const leavePatience = 30 * time.Second

// LetGo has the next Refresh, which refresh must bring about, close the driver until resume is called.
// The kernel module cannot be unloaded while any process has it open.
func (m *Manager) LetGo(refresh func()) (resume func()) {
	if m.lib == nil {
		return func() {}
	}
	l := &leave{make(chan struct{}), make(chan struct{})}
	m.leave.Store(l)
	refresh()
	select {
	case <-l.stopped:
	case <-time.After(leavePatience):
	}
	return func() { close(l.over) }
}

func (m *Manager) stayAway(l *leave) {
	err := m.restart(func() func() {
		return func() {
			for _, c := range m.all() {
				c.busySince.Store(0) // it is held, and no call hangs
			}
			close(l.stopped)
			<-l.over
			m.library.Store(nil)
		}
	})
	if err != nil {
		close(l.stopped)
	}
}
