package api

import (
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/mig"
)

// HostStatus says whether a host takes jobs, in LSF's words.
type HostStatus string

// The statuses.
const (
	HostOK        HostStatus = "ok"
	HostUnavail   HostStatus = "unavail"
	HostDraining  HostStatus = "closed_Drain"
	HostRebooting HostStatus = "closed_Boot"
	HostFailed    HostStatus = "closed_Fail"
	HostClosed    HostStatus = "closed_Adm"
	HostFaulty    HostStatus = "closed_LIM"
	HostOffHours  HostStatus = "closed_Wind"
	HostExclusive HostStatus = "closed_Excl"
	HostFull      HostStatus = "closed_Full"
)

// Status spells out why a host is closed.
func (h *HostInfo) Status() HostStatus {
	switch {
	case h.Reboot.Stage == host.Rebooting:
		return HostRebooting
	case h.Reboot.Stage == host.Failed:
		return HostFailed
	case !h.Up:
		return HostUnavail
	case h.Reboot.Stage == host.Draining:
		return HostDraining
	case h.Closed:
		return HostClosed
	case h.Inventory != nil && h.Inventory.Fault != "":
		return HostFaulty
	case h.OutsideWindow:
		return HostOffHours
	case h.Exclusive:
		return HostExclusive
	case h.Used.Total >= h.Slots:
		return HostFull
	}
	return HostOK
}

// Card is one GPU with the jobs that are on it.
type Card struct {
	*host.GPU
	Up    bool // its host is
	Mode  host.GPUIntent
	Holds []Hold
}

// Cards returns the host's GPUs.
func (h *HostInfo) Cards() []Card {
	if h.Inventory == nil {
		return nil
	}
	cards, holds := make([]Card, len(h.Inventory.GPUs)), make([]Hold, 0, len(h.Holds))
	for i := range cards {
		g, from := &h.Inventory.GPUs[i], len(holds)
		for k := range h.Holds {
			if h.Holds[k].Grant.GPU == g.UUID {
				holds = append(holds, h.Holds[k])
			}
		}
		cards[i] = Card{g, h.Up, host.FindMode(h.Modes, g.UUID), slices.Clip(holds[from:])}
	}
	return cards
}

// Closed reports whether the GPU takes no new job.
func (c Card) Closed() bool { return c.Fault != "" || c.Mode.Closed || c.Mode.Pending }

// Problem says what is wrong with the GPU, or returns "".
func (c Card) Problem() string {
	switch mode := c.Mode; {
	case c.Fault != "":
		return c.Fault
	case c.Stuck != 0:
		return "stuck: " + c.WhyStuck
	case mode.Closed && mode.Comment != "":
		return "closed by an administrator: " + mode.Comment
	case mode.Closed:
		return "closed by an administrator"
	case mode.Pending && mode.Task == host.SwitchMIG && mode.On:
		return "closed until MIG mode is on"
	case mode.Pending && mode.Task == host.SwitchMIG:
		return "closed until MIG mode is off"
	case mode.Pending:
		return "closed for an administrator's " + string(mode.Task)
	case mode.On != c.MIG:
		return mode.Failure
	case len(c.Refused) > 0:
		return "the driver refuses an instance: " + c.Refused[0].Why
	}
	return c.Notice
}

// GPUStatus is a GPU's health.
type GPUStatus string

// The statuses.
const (
	GPUOK      GPUStatus = "ok"
	GPUWarning GPUStatus = "warning"
	GPUClosed  GPUStatus = "closed"
	GPUError   GPUStatus = "error"
	GPUUnavail GPUStatus = "unavail"
)

// Status returns the GPU's health.
func (c Card) Status() GPUStatus {
	switch {
	case !c.Up:
		return GPUUnavail
	case c.Fault != "":
		return GPUError
	case c.Closed():
		return GPUClosed
	case c.Problem() != "":
		return GPUWarning
	}
	return GPUOK
}

// WholeSpan is the memory slices that a GPU is drawn with if it is not in MIG mode.
const WholeSpan = 8

// Block is a run of one GPU's memory slices in one state. Its Place has Slices only if it is a GPU instance.
type Block struct {
	mig.Place
	Holds  []Hold
	Broken bool // no job holds it, and none could
}

// Sliced reports whether the GPU is handed out in slices.
func (c Card) Sliced() bool { return c.MIG && len(c.Profiles) > 0 }

// Blocks appends the GPU's memory to blocks, from its first slice to its last.
func (c Card) Blocks(blocks []Block) []Block {
	if !c.Sliced() {
		return append(blocks, Block{mig.Place{Span: WholeSpan}, c.Holds, len(c.Holds) == 0 && c.Fault != ""})
	}
	total := slices.MaxFunc(c.Profiles, func(a, b mig.Profile) int { return a.Span - b.Span }).Span
	for start := 0; start < total; start += max(blocks[len(blocks)-1].Span, 1) {
		blocks = append(blocks, c.blockAt(start))
	}
	return blocks
}

func (c Card) blockAt(start int) Block {
	b := Block{Place: mig.Place{Start: start, Span: mig.Unit(c.Profiles)}}
	for i := range c.Holds {
		if at := c.Holds[i].Grant.Place; at != nil && at.Start == start && b.Holds == nil {
			b.Place, b.Holds = *at, c.Holds[i:i+1:i+1]
		} else if at != nil && at.Start == start {
			b.Holds = append(b.Holds, c.Holds[i])
		}
	}
	if b.Broken = b.Holds == nil && (c.Fault != "" || c.Stuck>>start&1 == 1); b.Broken || b.Holds != nil {
		return b
	}
	for _, in := range c.Instances {
		if in.Place.Start == start {
			return Block{Place: in.Place}
		}
	}
	return b
}
