package sim

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Faults is what is wrong with a GPU.
type Faults struct {
	Lost          bool // it has fallen off the bus
	NeedsReset    bool // a change of MIG mode stays pending
	DestroyInUse  countdown
	CreateCIFails countdown
}

// countdown is how many more calls fail. A negative one never runs out.
type countdown int

func (c *countdown) strikes() bool {
	struck := *c != 0
	if *c > 0 {
		*c--
	}
	return struck
}

// FaultNames lists what Inject takes.
const FaultNames = "lost, destroy-in-use[-N], create-ci-fails[-N], needs-reset, reboot and clear"

// Inject gives the GPU a fault. One that ends in a number strikes that many calls.
func (g *GPU) Inject(fault string) error {
	name, count := strings.ToLower(fault), countdown(-1)
	if cut := strings.LastIndex(name, "-"); cut >= 0 {
		if n, err := strconv.ParseUint(name[cut+1:], 10, 16); err == nil {
			name, count = name[:cut], countdown(n)
		}
	}
	switch {
	case name == "destroy-in-use":
		g.Faults.DestroyInUse = count
	case name == "create-ci-fails":
		g.Faults.CreateCIFails = count
	case name == "lost" && count < 0:
		g.Faults.Lost = true
	case name == "needs-reset" && count < 0:
		g.Faults.NeedsReset = true
	case name == "reboot" && count < 0:
		g.reboot()
	case name == "clear" && count < 0:
		g.Faults = Faults{}
	default:
		return fmt.Errorf("no fault %q; the faults are %s", fault, FaultNames)
	}
	return nil
}

// reboot loses the instances. Only Ampere remembers its MIG mode.
func (g *GPU) reboot() {
	g.MIG = g.PendingMIG && g.model().Capability[0] < hopper
	g.PendingMIG, g.Instances, g.ComputeMode, g.Faults = g.MIG, nil, nvml.COMPUTEMODE_DEFAULT, Faults{}
}
