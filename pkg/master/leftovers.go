package master

import (
	"basalt/pkg/host"
	"basalt/pkg/state"
)

// showLeftovers returns an inventory for the views, in which what killed runs still hold is not free.
func (c *call) showLeftovers(h *state.Host, inventory *host.Inventory) *host.Inventory {
	if len(h.Leftovers) == 0 || inventory == nil {
		return inventory
	}
	v, shown := c.viewer(), *inventory
	shown.GPUs = nil
	for i := range inventory.GPUs {
		g := *h.WithLeftovers(&inventory.GPUs[i])
		g.Fault, g.WhyStuck = v.sentence(g.Fault), v.sentence(g.WhyStuck)
		shown.GPUs = append(shown.GPUs, g)
	}
	return &shown
}
