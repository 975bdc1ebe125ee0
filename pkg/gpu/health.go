package gpu

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// Fate is what has befallen a run's GPUs.
type Fate struct {
	XIDs  []int
	Cause string // why it cannot go on, if it cannot
}

// ailment is what an XID has left a GPU with.
type ailment struct {
	Closed  string `cbor:"1,keyasint,omitempty"`
	Notice  string `cbor:"2,keyasint,omitempty"`
	Flagged bool   `cbor:"3,keyasint,omitempty"` // the driver has asked for a recovery since, and so will show when that is done
}

// health has a lock of its own, since NVML often hangs on a GPU that fails.
type health struct {
	healthMu sync.Mutex
	ailments map[string]ailment // by UUID
	fates    map[job.RunID]Fate
}

type savedHealth struct {
	Boot     string             `cbor:"1,keyasint,omitempty"`
	Ailments map[string]ailment `cbor:"2,keyasint,omitempty"`
}

func (m *Manager) loadHealth() {
	var saved savedHealth
	m.ailments, m.fates = map[string]ailment{}, map[job.RunID]Fate{}
	if content, err := os.ReadFile(m.HealthFile); err == nil && codec.Unmarshal(content, &saved) == nil && saved.Boot == m.Boot {
		maps.Copy(m.ailments, saved.Ailments)
	}
}

func (m *Manager) healthOf(uuid string) (closed, notice string) {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	return m.ailments[uuid].Closed, m.ailments[uuid].Notice
}

func (m *Manager) changeHealth(uuid string, change func(*ailment)) {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	a := m.ailments[uuid]
	if change(&a); a == m.ailments[uuid] {
		return
	}
	m.ailments[uuid] = a
	defer m.Changed()
	// A reboot ends its use, so it needs no sync.
	if file := m.HealthFile; file != "" {
		if err := cmp.Or(os.WriteFile(file+".new", codec.Marshal(savedHealth{m.Boot, m.ailments}), 0o600), os.Rename(file+".new", file)); err != nil {
			slog.Warn("cannot record a GPU's health", "error", err)
		}
	}
}

// Forgive opens a GPU that an XID has closed.
func (m *Manager) Forgive(uuid string) { m.changeHealth(uuid, func(a *ailment) { *a = ailment{} }) }

// Fates returns what has befallen the runs that hold GPUs, where anything has.
func (m *Manager) Fates() map[job.RunID]Fate {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	return maps.Clone(m.fates)
}

func (m *Manager) befallen(run job.RunID) bool {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	_, known := m.fates[run]
	return known
}

func (m *Manager) takeFate(run job.RunID) Fate {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	defer delete(m.fates, run)
	return m.fates[run]
}

// befall notes an XID, or 0, and any cause for which the run must end.
func (m *Manager) befall(h hold, xid int, cause string) {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	fate := m.fates[h.run]
	if xid != 0 && !slices.Contains(fate.XIDs, xid) {
		fate.XIDs = append(slices.Clip(fate.XIDs), xid)
	}
	if fate.Cause == "" && cause != "" {
		fate.Cause = fmt.Sprintf("GPU %d: %s", h.grant.Index, cause)
	}
	m.fates[h.run] = fate
	m.Changed()
}

// lose ends the jobs of a GPU that is gone. If it comes back, it has been reset.
func (c *card) lose() {
	c.manager.amiss.Store(true)
	c.manager.changeHealth(c.uuid, func(a *ailment) { a.Flagged = a.Closed != "" })
	for _, h := range c.holds {
		c.manager.befall(h, 0, errLost.Error())
	}
}

// checkHealth follows a discovery that worked.
func (c *card) checkHealth() {
	m := c.manager
	action, urgent := c.recoveryAction()
	m.changeHealth(c.uuid, func(a *ailment) {
		if action != "" {
			a.Flagged = *a != ailment{}
		} else if a.Flagged {
			*a = ailment{}
		}
	})
	if action != "" {
		c.info.Fault = "the driver asks for " + action
	}
	closed, _ := m.healthOf(c.uuid)
	if urgent { // the XID may have come while nobody listened
		closed = cmp.Or(closed, c.info.Fault)
	}
	for _, h := range c.holds {
		gone := h.grant.Place != nil && slices.ContainsFunc(h.devices, func(d job.Device) bool {
			return !slices.ContainsFunc(c.instances, func(in instance) bool { return in.Place == *h.grant.Place && in.computes[d.Compute.ID] != nil })
		})
		if closed != "" {
			m.befall(h, 0, closed)
		} else if gone {
			m.befall(h, 0, "its MIG instance was destroyed, and not by Basalt")
		}
	}
}

// recoveryAction is empty if none is needed, or the driver is too old to say.
func (c *card) recoveryAction() (action string, endsJobs bool) {
	values := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if !c.manager.has("nvmlDeviceGetFieldValues") || c.device.GetFieldValues(values) != nvml.SUCCESS || nvml.Return(values[0].NvmlReturn) != nvml.SUCCESS {
		return "", false
	}
	switch nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(values[0].Value[:])) {
	case nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.GPU_RECOVERY_ACTION_BUS_RESET:
		return "a reset; run badmin gpu reset", true
	case nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET:
		return "a reset once its jobs have ended; run badmin gpu reset", false
	case nvml.GPU_RECOVERY_ACTION_NODE_REBOOT, nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:
		return "a reboot of the host", true
	}
	return "", false
}
