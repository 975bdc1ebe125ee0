package job

import (
	"slices"
	"strconv"

	"basalt/pkg/host"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// Allocation is what the master booked for one run.
type Allocation struct {
	At     Time    `cbor:"1,keyasint,omitempty"`
	Shares []Share `cbor:"2,keyasint,omitempty"` // one for each host; the command runs on the first
	Choice int     `cbor:"3,keyasint,omitempty"` // which of the request's alternatives
	// Closing is set once any host's part is over. The run ends when all are.
	Closing bool `cbor:"4,keyasint,omitempty"`
	Outcome *End `cbor:"5,keyasint,omitempty"` // so far; nil if the command has not run
}

// Share is one host's part of a run.
type Share struct {
	Host        string        `cbor:"1,keyasint,omitempty"`
	Tasks       int           `cbor:"2,keyasint,omitempty"`
	GPU         *resreq.GPU   `cbor:"3,keyasint,omitempty"`
	Grants      []Grant       `cbor:"4,keyasint,omitempty"`
	Reserved    []Reservation `cbor:"5,keyasint,omitempty"`
	CPUs        [][]int       `cbor:"6,keyasint,omitempty"` // each task's own, from affinity[]
	LocalMemory bool          `cbor:"7,keyasint,omitempty"`
	Exclusive   bool          `cbor:"8,keyasint,omitempty"`
	Devices     []Device      `cbor:"9,keyasint,omitempty"` // once it is ready
	Ready       bool          `cbor:"10,keyasint,omitempty"`
	Over        bool          `cbor:"11,keyasint,omitempty"`
}

// Reservation is an amount of memory or of a site's resource.
type Reservation struct {
	Resource string `cbor:"1,keyasint,omitempty"`
	Amount   int64  `cbor:"2,keyasint,omitempty"` // MiB, or thousandths
	Pool     string `cbor:"3,keyasint,omitempty"` // where it is counted, if not on the host
	Until    Time   `cbor:"4,keyasint,omitempty"` // 0 for the whole run; in a plan, the milliseconds from dispatch
}

// Grant is a whole GPU, or Count compute instances in one GPU instance.
type Grant struct {
	GPU       string     `cbor:"1,keyasint,omitempty"` // UUID
	Index     int        `cbor:"2,keyasint,omitempty"` // the GPU's number on its host at the time
	Place     *mig.Place `cbor:"3,keyasint,omitempty"` // nil for a whole GPU
	CI        int        `cbor:"4,keyasint,omitempty"` // compute slices of each compute instance
	Count     int        `cbor:"5,keyasint,omitempty"`
	Model     string     `cbor:"6,keyasint,omitempty"` // these two outlast the host's inventory
	MemoryMiB int64      `cbor:"7,keyasint,omitempty"`

	GPUSlices int  `cbor:"8,keyasint,omitempty" format:"4"` // the compute slices of a GPU in MIG mode, unless it has seven
	Channel   *int `cbor:"9,keyasint,omitempty" format:"4"` // the run's IMEX channel, where the host has channels
}

// Device is a GPU or compute instance as the host read it back from the hardware.
type Device struct {
	Grant      int         `cbor:"1,keyasint,omitempty"` // index into the share's grants
	Visible    string      `cbor:"2,keyasint,omitempty"` // its item in CUDA_VISIBLE_DEVICES
	Instance   uint32      `cbor:"3,keyasint,omitempty"` // NVML's ID of the GPU instance
	Compute    mig.Compute `cbor:"4,keyasint,omitempty"`
	FormerMode *int32      `cbor:"5,keyasint,omitempty"` // NVML's compute mode of a whole GPU, if it was changed for the job
}

// DevicesOf returns the devices of one grant.
func DevicesOf(devices []Device, grant int) []Device {
	return slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return d.Grant != grant })
}

// CPUsNear returns the CPUs that are near any of the granted GPUs.
func CPUsNear(gpus []host.GPU, grants []Grant) (cpus []int) {
	for _, g := range gpus {
		if slices.ContainsFunc(grants, func(grant Grant) bool { return grant.GPU == g.UUID }) {
			cpus = append(cpus, g.CPUs...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(cpus)))
}

// SlotsOn writes a host with its slots as LSF does: hostA, or 4*hostA.
func SlotsOn(host string, slots int) string {
	if slots == 1 {
		return host
	}
	return strconv.Itoa(slots) + "*" + host
}

// On returns the index of a host's share, or -1. a may be nil.
func (a *Allocation) On(host string) int {
	if a == nil {
		return -1
	}
	return slices.IndexFunc(a.Shares, func(s Share) bool { return s.Host == host })
}

// Edit returns a copy whose shares may be changed.
func (a *Allocation) Edit() *Allocation {
	next := *a
	next.Shares = slices.Clone(a.Shares)
	return &next
}

// DeviceUse is one task's use of one GPU or MIG device.
type DeviceUse struct {
	Task   int // on its host
	Grant  Grant
	Device Device // zero until the share is ready
}

// maxUses bounds a listing that would repeat every device for each of very many tasks.
const maxUses = 1 << 14

// Uses lists the devices of each task.
func (s *Share) Uses() (uses []DeviceUse) {
	var devices []DeviceUse
	for i, grant := range s.Grants {
		ready := append(DevicesOf(s.Devices, i), make([]Device, grant.Count)...)
		for _, device := range ready[:grant.Count] {
			devices = append(devices, DeviceUse{Grant: grant, Device: device})
		}
	}
	for task := 0; task < s.Tasks && len(devices) > 0 && len(uses) < maxUses; task++ {
		from, to := s.GPU.Share(task, s.Tasks)
		for _, use := range devices[from:to] {
			use.Task = task
			uses = append(uses, use)
		}
	}
	return uses
}

// GPUUse returns the whole GPUs and the compute slices that a run is charged for. A GPU instance
// that is not shared counts in full, since nobody else can have the rest. a may be nil.
func (a *Allocation) GPUUse() (gpus, slices int) {
	for i := 0; a != nil && i < len(a.Shares); i++ {
		whole, parts := a.Shares[i].GPUUse()
		gpus, slices = gpus+whole, slices+parts
	}
	return gpus, slices
}

// GPUUse is one host's part of Allocation.GPUUse.
func (s *Share) GPUUse() (gpus, slices int) {
	for _, grant := range s.Grants {
		if grant.Place == nil {
			gpus++
		} else {
			slices += s.ChargedSlices(grant)
		}
	}
	return gpus, slices
}

// ChargedSlices returns the compute slices that one of the share's MIG grants counts for.
func (s *Share) ChargedSlices(grant Grant) int {
	if s.GPU.Shares() {
		return grant.CI * grant.Count
	}
	return grant.Place.Slices
}
