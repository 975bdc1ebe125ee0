package state

import (
	"cmp"
	"slices"

	"basalt/pkg/host"
)

// ChangeGPUs gives some of a host's GPUs a task. They take no job until it has been tried.
type ChangeGPUs struct {
	Host    string       `cbor:"1,keyasint,omitempty"`
	GPUs    []string     `cbor:"2,keyasint,omitempty"` // by UUID
	On      bool         `cbor:"3,keyasint,omitempty"`
	Task    host.GPUTask `cbor:"4,keyasint,omitempty"`
	Comment string       `cbor:"5,keyasint,omitempty"`
}

func (s *State) changeGPUs(c *ChangeGPUs) {
	s.updateHost(c.Host, func(h *Host) {
		for _, uuid := range c.GPUs {
			mode := host.FindMode(h.Modes, uuid)
			if c.Task == host.Close || c.Task == host.Open {
				mode.Closed, mode.Comment = c.Task == host.Close, c.Comment
			}
			g := cmp.Or(h.Inventory, &host.Inventory{}).GPU(uuid)
			already := c.Task == host.SwitchMIG && !mode.Pending && g != nil && g.Fault == "" && g.MIG == c.On
			switch {
			case already: // so its jobs need not end
				mode.On, mode.Task, mode.Failure = c.On, c.Task, ""
			case c.Task == host.SwitchMIG:
				mode.On = c.On
			case c.Task != host.Close && mode.Pending && g != nil:
				mode.On = g.MIG // this task takes the place of the one that waited
			}
			if c.Task != host.Close && !already {
				mode.Task, mode.Pending, mode.Attempt, mode.Failure, mode.Trouble = c.Task, true, mode.Attempt+1, "", ""
			}
			h.setMode(mode)
		}
	})
}

func (h *Host) setMode(mode host.GPUIntent) {
	h.Modes = append(slices.DeleteFunc(slices.Clone(h.Modes), func(m host.GPUIntent) bool { return m.GPU == mode.GPU }), mode)
}

// noteAttempt records how a change of mode went, unless another has been asked for since.
func (h *Host) noteAttempt(result host.GPUIntent) {
	if mode := host.FindMode(h.Modes, result.GPU); mode.Pending && mode.Attempt == result.Attempt {
		if mode.Pending = false; mode.Task == host.SwitchMIG {
			mode.Failure = result.Failure
		} else {
			mode.Trouble = result.Failure
		}
		h.setMode(mode)
	}
}

// noteModes remembers which GPUs have MIG on. If Basalt manages MIG, one that
// has lost the mode, as Hopper does at a reboot, gets it back.
func (h *Host) noteModes(before *host.Inventory, managed bool) {
	for _, g := range h.Inventory.GPUs {
		mode := host.FindMode(h.Modes, g.UUID)
		if g.Fault != "" || mode.Pending {
			continue
		}
		if before == nil || before.GPU(g.UUID) == nil || before.GPU(g.UUID).Fault != "" {
			mode.Failure = "" // it has been reset since, so another try may work
		}
		switch {
		case g.MIG == mode.On:
			mode.Failure = ""
		case mode.Failure != "":
		case mode.On && managed:
			mode.Task, mode.Pending, mode.Attempt = host.SwitchMIG, true, mode.Attempt+1
		default:
			mode.On = g.MIG
		}
		if mode != host.FindMode(h.Modes, g.UUID) {
			h.setMode(mode)
		}
	}
}

// LeftoverGPUs returns the UUIDs of the GPUs that the host's leftovers hold some of. Their tasks must wait.
func (h *Host) LeftoverGPUs() (uuids []string) {
	for _, l := range h.Leftovers {
		for _, grant := range l.Grants {
			uuids = append(uuids, grant.GPU)
		}
	}
	return uuids
}
