// Package host describes an execution host: its Inventory, which is replicated,
// and its Load, which only the leader hears of.
package host

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"basalt/pkg/mig"
)

// Inventory is what a host has to offer.
type Inventory struct {
	Type          string         `cbor:"1,keyasint,omitempty"` // such as X86_64
	Model         string         `cbor:"2,keyasint,omitempty"`
	CPUs          int            `cbor:"3,keyasint,omitempty"`
	MemoryMiB     int64          `cbor:"4,keyasint,omitempty"`
	SwapMiB       int64          `cbor:"5,keyasint,omitempty"`
	GPUs          []GPU          `cbor:"6,keyasint,omitempty"`
	WhyNoGPUs     string         `cbor:"7,keyasint,omitempty"`
	Fault         string         `cbor:"8,keyasint,omitempty"` // why the host can start no job at present
	TmpMiB        int64          `cbor:"9,keyasint,omitempty"`
	Threads       []Thread       `cbor:"10,keyasint,omitempty"` // the CPUs that jobs may use
	GPUsAmiss     bool           `cbor:"11,keyasint,omitempty"` // WhyNoGPUs is a fault, and may concern only some
	Build         string         `cbor:"12,keyasint,omitempty"` // of lim
	Boot          string         `cbor:"13,keyasint,omitempty"` // differs after each reboot
	RebootFailure *RebootFailure `cbor:"14,keyasint,omitempty"`
	Format        int            `cbor:"20,keyasint,omitempty"` // the latest that lim's build knows

	Refusals []Refusal `cbor:"30,keyasint,omitempty" format:"4"` // of single users' jobs, by user
}

// Thread is one CPU as the kernel numbers it, with its place in the machine.
type Thread struct {
	CPU    int `cbor:"1,keyasint,omitempty"`
	Core   int `cbor:"2,keyasint,omitempty"` // the lowest CPU of its core
	Socket int `cbor:"3,keyasint,omitempty"`
	Node   int `cbor:"4,keyasint,omitempty"`
}

// Topology is what LSF calls nprocs, ncores and nthreads.
type Topology struct{ Sockets, CoresPerSocket, ThreadsPerCore int }

// Topology counts the CPUs that jobs may use.
func (inv *Inventory) Topology() Topology {
	sockets, cores := map[int]bool{}, map[int]bool{}
	for _, t := range inv.Threads {
		sockets[t.Socket], cores[t.Core] = true, true
	}
	return Topology{len(sockets), len(cores) / max(len(sockets), 1), len(inv.Threads) / max(len(cores), 1)}
}

// GPU is one physical GPU.
type GPU struct {
	UUID       string         `cbor:"1,keyasint,omitempty"`
	Index      int            `cbor:"2,keyasint,omitempty"` // NVML's, which follows the PCI bus and may change at reboot
	Model      string         `cbor:"3,keyasint,omitempty"` // in LSF's spelling, such as NVIDIAA100_SXM4_80GB
	Driver     string         `cbor:"4,keyasint,omitempty"`
	Capability string         `cbor:"5,keyasint,omitempty"` // CUDA compute capability
	MemoryMiB  int64          `cbor:"6,keyasint,omitempty"`
	NUMANode   int            `cbor:"7,keyasint,omitempty"` // -1 if unknown
	Simulated  bool           `cbor:"8,keyasint,omitempty"`
	MIG        bool           `cbor:"9,keyasint,omitempty"` // MIG mode is on
	Profiles   []mig.Profile  `cbor:"10,keyasint,omitempty"`
	Instances  []mig.Instance `cbor:"11,keyasint,omitempty"`
	Fault      string         `cbor:"12,keyasint,omitempty"` // why the GPU takes no new job
	Stuck      mig.Mask       `cbor:"13,keyasint,omitempty"` // slices that could not be shaped or cleared
	WhyStuck   string         `cbor:"14,keyasint,omitempty"`
	Links      []int          `cbor:"15,keyasint,omitempty"` // the GPUs that NVLink reaches, by index
	CPUs       []int          `cbor:"16,keyasint,omitempty"` // those near the GPU
	Minor      int            `cbor:"17,keyasint,omitempty"` // of its device node
	Persistent bool           `cbor:"18,keyasint,omitempty"`
	Notice     string         `cbor:"19,keyasint,omitempty"` // a trouble that closes nothing
	CUDA       string         `cbor:"20,keyasint,omitempty"` // the latest version that its driver runs

	Refused  []mig.Refusal `cbor:"21,keyasint,omitempty" format:"4"`
	Domain   string        `cbor:"22,keyasint,omitempty" format:"4"` // of NVLink, if that reaches other hosts
	Channels int           `cbor:"23,keyasint,omitempty" format:"4"` // how many IMEX channels its jobs may be given
}

// The bounds of an inventory, far above any machine's.
const (
	maxCPUs     = 1 << 20
	maxMiB      = 1 << 40
	maxGPUs     = 1024
	maxUsers    = 1 << 16
	maxProfiles = 64
	maxRefusals = 4096
)

func within[N int | int64](n, most N) bool { return 0 <= n && n <= most }

// Check refuses what the masters could not compute with. inv may be nil.
func (inv *Inventory) Check() error {
	switch {
	case inv == nil:
		return nil
	case !within(inv.CPUs, maxCPUs) || len(inv.Threads) > maxCPUs || len(inv.GPUs) > maxGPUs:
		return fmt.Errorf("it has %d CPUs and %d GPUs, and the limits are %d and %d", inv.CPUs, len(inv.GPUs), maxCPUs, maxGPUs)
	case len(inv.Refusals) > maxUsers:
		return fmt.Errorf("it refuses %d users, and the limit is %d", len(inv.Refusals), maxUsers)
	case !within(inv.MemoryMiB, maxMiB):
		return fmt.Errorf("it has %d MB of memory, and the limit is 1 EB", inv.MemoryMiB)
	}
	for i := range inv.GPUs {
		if err := inv.GPUs[i].check(); err != nil {
			return fmt.Errorf("GPU %d: %w", i, err)
		}
	}
	return nil
}

func (g *GPU) check() error {
	fits := func(at mig.Place) bool {
		return within(at.Slices, mig.MaxSlices) && within(at.Span, mig.MaxSlices) && within(at.Start, mig.MaxSlices-at.Span)
	}
	if len(g.Profiles) > maxProfiles || len(g.Instances) > mig.MaxSlices {
		return fmt.Errorf("it has %d profiles and %d instances, and the limits are %d and %d", len(g.Profiles), len(g.Instances), maxProfiles, mig.MaxSlices)
	}
	for _, p := range g.Profiles {
		if p.Slices < 1 || p.Span < 1 || len(p.Starts) > mig.MaxSlices || slices.ContainsFunc(append([]int{0}, p.Starts...), func(start int) bool { return !fits(p.At(start)) }) {
			return fmt.Errorf("the profile %q does not fit in %d slices", p.Name, mig.MaxSlices)
		}
	}
	if len(g.Refused) > maxRefusals || slices.ContainsFunc(g.Refused, func(r mig.Refusal) bool { return !fits(r.Place) }) {
		return fmt.Errorf("its refused instances are over %d, or do not fit in %d slices", maxRefusals, mig.MaxSlices)
	}
	for _, instance := range g.Instances {
		if !fits(instance.Place) || len(instance.Computes) > mig.MaxSlices {
			return fmt.Errorf("the instance %d does not fit in %d slices", instance.ID, mig.MaxSlices)
		}
	}
	return nil
}

// CompareGPUs orders GPUs by index. One that is lost may share its index with another.
func CompareGPUs(a, b GPU) int { return cmp.Or(a.Index-b.Index, cmp.Compare(a.UUID, b.UUID)) }

// GPU returns the GPU with that UUID, or nil.
func (inv *Inventory) GPU(uuid string) *GPU {
	if i := slices.IndexFunc(inv.GPUs, func(g GPU) bool { return g.UUID == uuid }); i >= 0 {
		return &inv.GPUs[i]
	}
	return nil
}

// GPUIntent is what administrators want of a GPU: its MIG mode, and their latest task.
type GPUIntent struct {
	GPU     string  `cbor:"1,keyasint,omitempty"` // UUID
	On      bool    `cbor:"2,keyasint,omitempty"`
	Pending bool    `cbor:"3,keyasint,omitempty"` // the host has yet to try
	Attempt int     `cbor:"4,keyasint,omitempty"` // counts the tries, so that word of an earlier one is stale
	Failure string  `cbor:"5,keyasint,omitempty"` // of the latest
	Task    GPUTask `cbor:"6,keyasint,omitempty"` // the latest
	Trouble string  `cbor:"7,keyasint,omitempty"` // the failure of that, unless it was SwitchMIG
	Closed  bool    `cbor:"8,keyasint,omitempty"` // by an administrator
	Comment string  `cbor:"9,keyasint,omitempty"`
}

// GPUTask is something that an administrator has done to a GPU.
type GPUTask string

// The tasks. All but Close and Open wait for the GPU's jobs.
const (
	SwitchMIG GPUTask = ""
	Close     GPUTask = "close"
	Open      GPUTask = "open"
	Reset     GPUTask = "reset"
	SelfTest  GPUTask = "test"
	Certify   GPUTask = "certify"
)

// FindMode returns a GPU's mode, which is off if nothing is known.
func FindMode(modes []GPUIntent, uuid string) GPUIntent {
	if i := slices.IndexFunc(modes, func(m GPUIntent) bool { return m.GPU == uuid }); i >= 0 {
		return modes[i]
	}
	return GPUIntent{GPU: uuid}
}

// Load is a host's load indices at one moment.
type Load struct {
	Run15s      float64            `cbor:"1,keyasint,omitempty"`
	Run1m       float64            `cbor:"2,keyasint,omitempty"`
	Run15m      float64            `cbor:"3,keyasint,omitempty"`
	Utilization float64            `cbor:"4,keyasint,omitempty"` // of the CPUs, from 0 to 1
	Paging      float64            `cbor:"5,keyasint,omitempty"` // pages a second
	IO          float64            `cbor:"6,keyasint,omitempty"` // KiB a second
	Logins      int                `cbor:"7,keyasint,omitempty"`
	IdleMinutes int                `cbor:"8,keyasint,omitempty"`
	TmpMiB      int64              `cbor:"9,keyasint,omitempty"`
	SwapMiB     int64              `cbor:"10,keyasint,omitempty"`
	MemoryMiB   int64              `cbor:"11,keyasint,omitempty"`
	GPUs        map[string]GPULoad `cbor:"12,keyasint,omitempty"` // by UUID
	Site        map[string]string  `cbor:"13,keyasint,omitempty"` // what elim programs report
}

// Unknown stands for a reading that the driver does not give.
const Unknown = -1

// GPULoad is one GPU's readings. Any of them may be Unknown.
type GPULoad struct {
	UsedMiB       int64 `cbor:"1,keyasint,omitempty"`
	Percent       int64 `cbor:"2,keyasint,omitempty"`
	MemoryPercent int64 `cbor:"3,keyasint,omitempty"`
	Celsius       int64 `cbor:"4,keyasint,omitempty"`
	ECCErrors     int64 `cbor:"5,keyasint,omitempty"`
	PowerState    int64 `cbor:"6,keyasint,omitempty"`
	ComputeMode   int64 `cbor:"7,keyasint,omitempty"`
}

// UnknownGPULoad is the load of a GPU that cannot be read.
var UnknownGPULoad = GPULoad{Unknown, Unknown, Unknown, Unknown, Unknown, Unknown, Unknown}

// GPU returns the readings of the GPU with that UUID. l may be nil.
func (l *Load) GPU(uuid string) GPULoad {
	if l != nil {
		if load, ok := l.GPUs[uuid]; ok {
			return load
		}
	}
	return UnknownGPULoad
}

// FormatMiB writes an amount of memory as LSF's tables do: 466M, 31.7G or 80G.
func FormatMiB(mib int64) string {
	amount, units := float64(mib), "MGTPE"
	for amount >= 1024 && len(units) > 1 {
		amount, units = amount/1024, units[1:]
	}
	return strconv.FormatFloat(math.Floor(amount*10)/10, 'f', -1, 64) + units[:1]
}
