package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/mig"
)

// Faults is what is wrong with a GPU. Those of the driver strike if any of a host's GPUs has them.
type Faults struct {
	Lost, Absent, Hung bool
	LostAfter          countdown // changing calls
	NeedsReset         bool      // a change of MIG mode stays pending
	MonitorHolds       bool
	DestroyInUse       countdown
	DestroyGIInUse     countdown
	LeavesRemnant      countdown
	CreateGIFails      countdown
	CreateCIFails      countdown
	StaleHandles       bool
	ShiftedIndices     bool
	MinorShifts        bool
	NoMemoryInfo       bool
	LessMemory         bool
	TwoCIProfiles      bool
	NoPersistence      bool
	SlowMillis         int // every call
	ReshapeMillis      int // creating or destroying a GPU instance
	Recovery           nvml.DeviceGpuRecoveryAction
	FabricDown         bool
	RemapFailed        bool

	// What the driver lists, and yet will not make.
	RefusedSizes, RefusedStarts              []int
	RefusedComputeSizes, MissingComputeSizes []int
	MostComputes                             int // in one GPU instance
	OneInstance, Misplaces                   bool
	RefusalCode                              nvml.Return // in place of ERROR_INSUFFICIENT_RESOURCES

	CUDAFails, CUDAWrongDevice, CUDASeesAll, CUDAHalfMemory bool

	OldDriver, Unloaded, WaitFails, MissingNodes, DriverReplaced bool
	InitMillis                                                   int
}

// refusal is what the driver answers when it will not make an instance.
func (f *Faults) refusal() nvml.Return {
	return cmp.Or(f.RefusalCode, nvml.ERROR_INSUFFICIENT_RESOURCES)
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

// fault is one that can be injected. Its form has N where it takes a number, and [-N] where it may.
type fault struct {
	form   string
	inject func(g *GPU, numbers []int) error
}

func flag(form string, field func(*GPU) *bool) fault {
	return fault{form, func(g *GPU, _ []int) error {
		*field(g) = true
		return nil
	}}
}

func number[N ~int | ~int32](form string, field func(*GPU) *N) fault {
	return fault{form, func(g *GPU, numbers []int) error {
		*field(g) = N(append(numbers, -1)[0])
		return nil
	}}
}

func among(form string, field func(*GPU) *[]int) fault {
	return fault{form, func(g *GPU, numbers []int) error {
		*field(g) = append(*field(g), numbers[0])
		return nil
	}}
}

func action(form string, do func(*GPU)) fault {
	return fault{form, func(g *GPU, _ []int) error {
		do(g)
		return nil
	}}
}

func faults() []fault {
	return []fault{
		number("destroy-in-use[-N]", func(g *GPU) *countdown { return &g.Faults.DestroyInUse }),
		number("destroy-gi-in-use[-N]", func(g *GPU) *countdown { return &g.Faults.DestroyGIInUse }),
		number("destroy-leaves-remnant[-N]", func(g *GPU) *countdown { return &g.Faults.LeavesRemnant }),
		number("create-gi-fails[-N]", func(g *GPU) *countdown { return &g.Faults.CreateGIFails }),
		number("create-ci-fails[-N]", func(g *GPU) *countdown { return &g.Faults.CreateCIFails }),
		among("refuse-gi-N", func(g *GPU) *[]int { return &g.Faults.RefusedSizes }),
		among("refuse-start-N", func(g *GPU) *[]int { return &g.Faults.RefusedStarts }),
		among("refuse-ci-N", func(g *GPU) *[]int { return &g.Faults.RefusedComputeSizes }),
		among("no-compute-size-N", func(g *GPU) *[]int { return &g.Faults.MissingComputeSizes }),
		number("refusal-code-N", func(g *GPU) *nvml.Return { return &g.Faults.RefusalCode }),
		action("fewer-computes", func(g *GPU) { g.Faults.MostComputes = 2 }),
		flag("one-instance", func(g *GPU) *bool { return &g.Faults.OneInstance }),
		flag("misplace", func(g *GPU) *bool { return &g.Faults.Misplaces }),
		flag("cuda-fails", func(g *GPU) *bool { return &g.Faults.CUDAFails }),
		flag("cuda-wrong-device", func(g *GPU) *bool { return &g.Faults.CUDAWrongDevice }),
		flag("cuda-sees-all", func(g *GPU) *bool { return &g.Faults.CUDASeesAll }),
		flag("cuda-half-memory", func(g *GPU) *bool { return &g.Faults.CUDAHalfMemory }),
		flag("fabric-down", func(g *GPU) *bool { return &g.Faults.FabricDown }),
		flag("remap-failed", func(g *GPU) *bool { return &g.Faults.RemapFailed }),
		flag("driver-replaced", func(g *GPU) *bool { return &g.Faults.DriverReplaced }),
		number("recovery-N", func(g *GPU) *nvml.DeviceGpuRecoveryAction { return &g.Faults.Recovery }),
		number("nvlink-domain-N", func(g *GPU) *int { return &g.NVLinkDomain }),
		action("delete-instances", func(g *GPU) { g.Instances, g.Faults.StaleHandles = nil, true }),
		{"stray-instance-N", (*GPU).addStray},
		flag("needs-reset", func(g *GPU) *bool { return &g.Faults.NeedsReset }),
		flag("monitor-holds", func(g *GPU) *bool { return &g.Faults.MonitorHolds }),
		action("reboot", (*GPU).reboot),
		{"install-driver-N-N-cuda-N-N", func(g *GPU, n []int) error {
			g.Installed = Software{fmt.Sprintf("%d.%02d", n[0], n[1]), 1000*n[2] + 10*n[3]}
			return nil
		}},
		action("mig-empty", func(g *GPU) { g.MIG, g.PendingMIG, g.Instances = true, true, nil }),
		{"minor-N", func(g *GPU, numbers []int) error {
			if g.Minor = &numbers[0]; numbers[0] >= maxMinors {
				return fmt.Errorf("want a minor number below %d", maxMinors)
			}
			return nil
		}},
		flag("minor-shifts", func(g *GPU) *bool { return &g.Faults.MinorShifts }),
		number("major-N", func(g *GPU) *int { return &g.Major }),
		flag("shift-indices", func(g *GPU) *bool { return &g.Faults.ShiftedIndices }),
		flag("missing-nodes", func(g *GPU) *bool { return &g.Faults.MissingNodes }),
		flag("no-memory-info", func(g *GPU) *bool { return &g.Faults.NoMemoryInfo }),
		flag("old-driver", func(g *GPU) *bool { return &g.Faults.OldDriver }),
		flag("less-memory", func(g *GPU) *bool { return &g.Faults.LessMemory }),
		flag("two-ci-profiles", func(g *GPU) *bool { return &g.Faults.TwoCIProfiles }),
		number("slow-N", func(g *GPU) *int { return &g.Faults.SlowMillis }),
		number("slow-reshape-N", func(g *GPU) *int { return &g.Faults.ReshapeMillis }),
		number("slow-init-N", func(g *GPU) *int { return &g.Faults.InitMillis }),
		flag("hang", func(g *GPU) *bool { return &g.Faults.Hung }),
		{"xid-N", (*GPU).raise},
		{"xid-N-gi-N", (*GPU).raise},
		flag("wait-fails", func(g *GPU) *bool { return &g.Faults.WaitFails }),
		flag("lost", func(g *GPU) *bool { return &g.Faults.Lost }),
		number("lost-after-N", func(g *GPU) *countdown { return &g.Faults.LostAfter }),
		flag("absent", func(g *GPU) *bool { return &g.Faults.Absent }),
		flag("driver-unloaded", func(g *GPU) *bool { return &g.Faults.Unloaded }),
		flag("no-persistence", func(g *GPU) *bool { return &g.Faults.NoPersistence }),
		flag("repeat-uuids", func(g *GPU) *bool { return &g.RepeatsUUIDs }),
		action("fresh-uuids", func(g *GPU) { g.RepeatsUUIDs = false }),
		action("clear", func(g *GPU) { g.Faults = Faults{} }),
	}
}

// FaultNames lists what Inject takes.
func FaultNames() string {
	var forms []string
	for _, f := range faults() {
		forms = append(forms, f.form)
	}
	return strings.Join(forms, ", ")
}

// Inject gives the GPU a fault.
func (g *GPU) Inject(name string) error {
	var numbers []int
	words := strings.Split(strings.ToLower(name), "-")
	for i, word := range words {
		if n, err := strconv.ParseUint(word, 10, 20); err == nil {
			words[i], numbers = "N", append(numbers, int(n))
		}
	}
	written := strings.Join(words, "-")
	for _, f := range faults() {
		if bare, optional := strings.CutSuffix(f.form, "[-N]"); written == bare || optional && written == bare+"-N" {
			return f.inject(g, numbers)
		}
	}
	return fmt.Errorf("no fault %q; the faults are %s", name, FaultNames())
}

// addStray makes a 1g that nobody booked, at a slice.
func (g *GPU) addStray(numbers []int) error {
	p := slices.MinFunc(g.model().Profiles, func(a, b mig.Profile) int { return cmp.Or(a.Span-b.Span, len(a.Name)-len(b.Name)) })
	at := p.At(numbers[0])
	if !g.MIG || !p.Allows(at) || slices.ContainsFunc(g.Instances, func(in *Instance) bool { return in.Place.Mask()&at.Mask() != 0 }) {
		return fmt.Errorf("no 1g fits at slice %d; choose a free slice of a GPU in MIG mode", numbers[0])
	}
	g.addCompute(g.addInstance(at), computeProfileID(1), 1, 0)
	return nil
}

// Reset loses the instances, ends the need for a recovery, and carries out a pending change of MIG mode.
func (g *GPU) Reset() error {
	if g.Faults.MonitorHolds || g.Faults.Lost {
		return errors.New("the simulated GPU is held by another program, or lost")
	}
	g.MIG, g.Instances, g.ComputeMode = g.PendingMIG, nil, nvml.COMPUTEMODE_DEFAULT
	g.Faults = Faults{RemapFailed: g.Faults.RemapFailed, FabricDown: g.Faults.FabricDown, DriverReplaced: g.Faults.DriverReplaced}
	return nil
}

// reboot is a reset that always works. Only Ampere remembers its MIG mode.
func (g *GPU) reboot() {
	g.PendingMIG, g.Faults = g.PendingMIG && g.model().Capability[0] < hopper, Faults{RemapFailed: g.Faults.RemapFailed}
	g.Boots, g.Loaded = g.Boots+1, g.Installed
	_ = g.Reset()
}

func (m *Machine) suffers(has func(*Faults) bool) bool {
	return slices.ContainsFunc(m.GPUs, func(g *GPU) bool { return has(&g.Faults) })
}
