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
	Flagged bool   `cbor:"3,keyasint,omitempty"` // the driver has asked for a reset since, and so will show when that is done
	Doubt   string `cbor:"4,keyasint,omitempty"` // an XID that keeps new jobs off, unless the driver says that it needs no recovery
}

// closure returns why the GPU takes no new job, or "".
func (a ailment) closure() string { return cmp.Or(a.Closed, a.Doubt) }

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

func (m *Manager) ailmentOf(uuid string) ailment {
	m.healthMu.Lock()
	defer m.healthMu.Unlock()
	return m.ailments[uuid]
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

// Forgive opens a GPU that an XID has closed, and has the next Refresh forget what its driver has refused.
func (m *Manager) Forgive(uuid string) {
	m.card(uuid).forgiven.Store(true)
	m.changeHealth(uuid, func(a *ailment) { *a = ailment{} })
}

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
	c.manager.changeHealth(c.uuid, func(a *ailment) { a.Flagged = a.closure() != "" })
	for _, h := range c.holds {
		c.manager.befall(h, 0, errLost.Error())
	}
}

// checkHealth does as the driver's recovery action says.
func (c *card) checkHealth() {
	m := c.manager
	doubt := m.ailmentOf(c.uuid).Doubt // one that comes after the driver's answer is not settled by it
	asked, known := c.recoveryAction()
	m.changeHealth(c.uuid, func(a *ailment) {
		switch {
		case asked.resets:
			a.Flagged = *a != ailment{}
		case asked.action != "": // it passes with no reset, and so mends nothing that an XID has told of
		case a.Flagged:
			*a = ailment{}
		case known && a.Doubt == doubt:
			a.Doubt = ""
		}
	})
	if asked.action != "" {
		c.info.Fault = "the driver asks for " + asked.action
	}
	closed := m.ailmentOf(c.uuid).Closed
	if asked.endsJobs { // the XID may have come while nobody listened
		closed = cmp.Or(closed, joinCauses(doubt, c.info.Fault))
	}
	if closed == "" {
		return
	}
	for _, h := range c.holds {
		m.befall(h, 0, closed)
	}
}

// checkInstances ends the jobs whose MIG devices are gone. It follows a discovery that worked, or all would seem to be.
func (c *card) checkInstances() {
	for _, h := range c.holds {
		gone := h.grant.Place != nil && slices.ContainsFunc(h.devices, func(d job.Device) bool {
			return !slices.ContainsFunc(c.instances, func(in instance) bool { return in.Place == *h.grant.Place && in.computes[d.Compute.ID] != nil })
		})
		if gone {
			c.manager.befall(h, 0, "its MIG instance was destroyed, and not by Basalt")
		}
	}
}

func joinCauses(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "; " + second
}

// recheck has the driver's recovery action read soon, without waiting for it.
func (c *card) recheck() {
	if !c.checking.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer c.manager.Changed()
		defer c.lock()()
		c.checking.Store(false)
		if c.device != nil {
			c.checkHealth()
		}
	}()
}

// recovery is what the driver asks for. Any action closes the GPU to new jobs.
type recovery struct {
	action   string // empty if it asks for none
	resets   bool   // only a reset or a reboot ends it
	endsJobs bool
}

// recoveryAction is not known if the driver is older than release 570.
func (c *card) recoveryAction() (asked recovery, known bool) {
	action, known := c.fieldValue(nvml.FI_DEV_GET_GPU_RECOVERY_ACTION)
	switch nvml.DeviceGpuRecoveryAction(action) {
	case nvml.GPU_RECOVERY_ACTION_NONE:
	case nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.GPU_RECOVERY_ACTION_BUS_RESET:
		asked = recovery{action: "a reset; run badmin gpu reset", resets: true, endsJobs: true}
	case nvml.GPU_RECOVERY_ACTION_NODE_REBOOT, nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:
		asked = recovery{action: "a reboot of the host", resets: true, endsJobs: true}
	case nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET:
		asked = recovery{action: "a reset once its jobs have ended; run badmin gpu reset", resets: true}
	case nvml.GPU_RECOVERY_ACTION_DRAIN_P2P:
		asked.action = "an end to peer-to-peer traffic, and will say more once the GPU's jobs have ended"
	case nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN:
		asked.action = imexRecovery
	default:
		asked.action = fmt.Sprintf("recovery action %d, which nvidia-smi -q names", action)
	}
	return asked, known
}

const imexRecovery = "a recovery of the IMEX domain"

// fieldValue reads one of NVML's 32-bit fields. It is 0 if it is not known.
func (c *card) fieldValue(id uint32) (value uint32, known bool) {
	values := []nvml.FieldValue{{FieldId: id}}
	if !c.manager.has("nvmlDeviceGetFieldValues") || c.device.GetFieldValues(values) != nvml.SUCCESS {
		return 0, false
	}
	if nvml.Return(values[0].NvmlReturn) != nvml.SUCCESS {
		return 0, false
	}
	return binary.NativeEndian.Uint32(values[0].Value[:]), true
}
