package gpu

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// events is the subscription to XIDs, which lasts as long as NVML is open.
type events struct {
	set     nvml.EventSet
	stop    chan struct{}
	stopped chan struct{}
	cards   sync.Map // by the handle that is registered
}

const (
	waitMillis  = 250
	noInstance  = 0xFFFFFFFF
	remappedRow = 63
	newRecovery = 154 // the driver asks for another recovery action than before
)

func (m *Manager) openEvents() {
	if set, ret := m.lib.EventSetCreate(); ret == nvml.SUCCESS {
		e := &events{set: set, stop: make(chan struct{}), stopped: make(chan struct{})}
		m.events.Store(e)
		go m.listen(e)
	} else {
		slog.Warn("XIDs will go unseen", "cause", ret)
	}
}

func (m *Manager) closeEvents() {
	if e := m.events.Swap(nil); e != nil {
		close(e.stop)
		<-e.stopped
		_ = e.set.Free() // stopping NVML frees it too
	}
}

// Close stops listening for XIDs.
func (m *Manager) Close() { m.closeEvents() }

func (c *card) subscribe() {
	e := c.manager.events.Load()
	if e == nil {
		return
	}
	if _, known := e.cards.LoadOrStore(c.device, c); !known {
		if ret := c.device.RegisterEvents(nvml.EventTypeXidCriticalError, e.set); ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
			e.cards.Delete(c.device)
			c.manager.amiss.Store(true) // the set may be ruined
		}
	}
}

// listen blames no GPU for a wait that fails. A refresh finds one that is lost.
func (m *Manager) listen(e *events) {
	defer close(e.stopped)
	for failing := false; ; {
		var pause time.Duration
		switch event, ret := e.set.Wait(waitMillis); ret {
		case nvml.SUCCESS:
			if event.EventType == nvml.EventTypeXidCriticalError {
				e.deliver(event)
			}
			failing = false
		case nvml.ERROR_TIMEOUT:
			failing, pause = false, time.Millisecond // it may come early
		default:
			if !failing {
				slog.Warn("cannot wait for XIDs, and will try again", "cause", ret)
			}
			failing, pause = true, time.Second
		}
		select {
		case <-e.stop:
			return
		case <-time.After(pause):
		}
	}
}

func (e *events) deliver(event nvml.EventData) {
	if c := e.cardOf(event.Device); c != nil {
		c.strike(int(event.EventData), event.GpuInstanceId, event.ComputeInstanceId)
	} else {
		slog.Warn("an XID is of no known GPU", "xid", event.EventData)
	}
}

// cardOf tries the handle first, since a GPU that has failed may not tell its UUID.
// But NVML does not promise that an event has the very handle that was registered.
func (e *events) cardOf(device nvml.Device) *card {
	if c, known := e.cards.Load(device); known {
		return c.(*card)
	}
	uuid, ret := device.GetUUID()
	for _, c := range e.cards.Range {
		if ret == nvml.SUCCESS && c.(*card).uuid == uuid {
			return c.(*card)
		}
	}
	return nil
}

// strike deals with an XID without holding the card.
func (c *card) strike(xid int, instance, compute uint32) {
	m, v := c.manager, c.view.Load()
	class := cmp.Or(m.XIDs[xid], host.ClassOfXID(xid))
	what, cause := fmt.Sprintf("XID %d, %s", xid, class), ""
	slog.Warn(what, "gpu", v.Index, "uuid", c.uuid)
	switch {
	case class == host.XIDHardware:
		cause, instance = what, noInstance
		m.changeHealth(c.uuid, func(a *ailment) { a.Closed = cmp.Or(a.Closed, what) })
	case class == host.XIDConditional:
		m.changeHealth(c.uuid, func(a *ailment) { a.Doubt = cmp.Or(a.Doubt, what) })
		defer c.recheck()
	case xid == newRecovery:
		defer c.recheck()
	case class == host.XIDContained:
		cause, compute = what, noInstance // a GPU instance's memory is common to all of it
	case class == host.XIDUnlisted:
		m.changeHealth(c.uuid, func(a *ailment) { a.Notice = what })
	case xid == remappedRow:
		m.changeHealth(c.uuid, func(a *ailment) { a.Notice = "XID 63: " + pendingRemap })
	}
	for _, h := range v.holds {
		hit := instance == noInstance || h.grant.Place == nil || slices.ContainsFunc(h.devices, func(d job.Device) bool {
			return d.Instance == instance && (compute == noInstance || d.Compute.ID == compute)
		})
		anonymous := class == host.XIDApplication && instance == noInstance && len(v.holds) > 1 // it could be any job's
		if hit && class != host.XIDNotice && !anonymous {
			m.befall(h, xid, cause)
		}
	}
}
