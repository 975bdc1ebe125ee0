// Package sim simulates a host's NVIDIA GPUs behind go-nvml's own interface, so
// tests run the adapter that production runs. It refuses what a driver refuses,
// with the driver's codes. Its state is a file, as hardware outlasts lim.
package sim

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/gpu/capture"
	"basalt/pkg/mig"
)

// Machine is one host's simulated hardware.
type Machine struct {
	GPUs []*GPU
	// MIGCalls counts the calls that tried to change a MIG layout or mode.
	MIGCalls int
}

// GPU is one simulated GPU.
type GPU struct {
	Model       string
	Captured    *capture.GPU `json:",omitempty"` // stands in for a model
	UUID        string
	MIG         bool
	PendingMIG  bool
	ComputeMode nvml.ComputeMode
	Instances   []*Instance
	// A driver may give a recreated instance its old UUID or a new one. Both are simulated.
	RepeatsUUIDs bool
	Serial       int // of the latest instance
	Faults       Faults
	Minor        *int // if it is not the index
	Major        int  // if it is not the usual one
	Events       []Event
	Processes    []Process
	Boots        int
	NVLinkDomain int // 0 if NVLink reaches no other host
	// What is installed is loaded at the next reboot.
	Installed, Loaded Software
}

// Software is the host's, if any of its GPUs has it.
type Software struct {
	Driver string
	CUDA   int // as NVML gives it
}

// Boots changes whenever any of the GPUs has a reboot.
func (m *Machine) Boots() (n int) {
	for _, g := range m.GPUs {
		n += g.Boots
	}
	return n
}

// Instance is a GPU instance.
type Instance struct {
	Serial   int // unlike ID, never reused, so a stale handle is caught
	ID       uint32
	Place    mig.Place
	Computes []*Compute
}

// Compute is a compute instance.
type Compute struct {
	Serial  int
	Profile uint32
	mig.Compute
	ComputeMode nvml.ComputeMode
}

// NewGPU returns a GPU whose layout is mig, whole, or instances such as 3g+2g+1g+1g.
func NewGPU(model mig.Model, layout string) (*GPU, error) {
	g := &GPU{Model: model.Name, UUID: uuid("GPU", rand.Text()), RepeatsUUIDs: model.Capability[0] < hopper}
	return g, g.Reshape(layout)
}

const hopper = 9

// Reshape replaces the GPU's layout, as an administrator would with nvidia-smi.
func (g *GPU) Reshape(layout string) error {
	var places []mig.Place
	whole := strings.EqualFold(layout, "whole")
	if !whole && !strings.EqualFold(layout, "mig") {
		var err error
		if places, err = g.model().Arrange(layout); err != nil {
			return err
		}
	}
	g.MIG, g.PendingMIG, g.Instances = !whole, !whole, nil
	for _, at := range places {
		instance := g.addInstance(at)
		g.addCompute(instance, computeProfileID(at.Slices), at.Slices, 0)
	}
	return nil
}

func uuid(kind, seed string) string {
	h := sha256.Sum256([]byte(seed))
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", kind, h[:4], h[4:6], h[6:8], h[8:10], h[10:16])
}

var models = sync.OnceValue(mig.Models)

func (g *GPU) model() mig.Model {
	if g.Captured != nil {
		return g.capturedModel()
	}
	return models()[slices.IndexFunc(models(), func(m mig.Model) bool { return m.Name == g.Model })]
}

// addInstance numbers instances as the driver does: 0 is the whole GPU, 1 and 2 are halves, and so on.
func (g *GPU) addInstance(at mig.Place) *Instance {
	whole := slices.MaxFunc(g.model().Profiles, func(a, b mig.Profile) int { return a.Span - b.Span })
	id := uint32(whole.Span/at.Span - 1)
	for slices.ContainsFunc(g.Instances, func(i *Instance) bool { return i.ID == id }) {
		id++
	}
	g.Serial++
	instance := &Instance{Serial: g.Serial, ID: id, Place: at}
	g.Instances = append(g.Instances, instance)
	return instance
}

func (g *GPU) addCompute(in *Instance, profile uint32, size, start int) *Compute {
	var id uint32
	for slices.ContainsFunc(in.Computes, func(c *Compute) bool { return c.ID == id }) {
		id++
	}
	g.Serial++
	seed := fmt.Sprint(g.UUID, " ", in.ID, " ", start)
	if !g.RepeatsUUIDs {
		seed = fmt.Sprint(g.UUID, " ", g.Serial)
	}
	c := &Compute{Serial: g.Serial, Profile: profile, Compute: mig.Compute{ID: id, Slices: size, Start: start, UUID: uuid("MIG", seed)}}
	in.Computes = append(in.Computes, c)
	return c
}

// File is the file that holds a Machine. Any number of processes may use it.
type File struct {
	Path string

	mu      sync.Mutex
	pinned  *os.File // what was decoded, held open so that no later file has its inode
	info    os.FileInfo
	decoded *Machine
}

// Read returns the machine as it is now. The caller must not change it.
func (f *File) Read() (*Machine, error) {
	now, err := os.Stat(f.Path)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.decoded != nil && os.SameFile(now, f.info) && now.ModTime().Equal(f.info.ModTime()) {
		return f.decoded, nil
	}
	f.pinned.Close()
	f.decoded = nil
	if f.pinned, err = os.Open(f.Path); err != nil {
		return nil, err
	}
	if f.info, err = f.pinned.Stat(); err != nil {
		return nil, err
	}
	content, err := io.ReadAll(f.pinned)
	if err == nil {
		f.decoded, err = f.decode(content)
	}
	return f.decoded, err
}

func (f *File) decode(content []byte) (*Machine, error) {
	m := &Machine{}
	if err := json.Unmarshal(content, m); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	for _, g := range m.GPUs {
		if g.Captured == nil && !slices.ContainsFunc(models(), func(m mig.Model) bool { return m.Name == g.Model }) {
			return nil, fmt.Errorf("%s: no GPU model %q", f.Path, g.Model)
		}
	}
	return m, nil
}

// Write replaces the machine.
func (f *File) Write(m *Machine) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.Path+".new", content, 0o644); err != nil {
		return err
	}
	return os.Rename(f.Path+".new", f.Path)
}

// Update changes the machine, unless change fails.
func (f *File) Update(change func(*Machine) error) error {
	lock, err := os.OpenFile(f.Path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	content, err := os.ReadFile(f.Path)
	if err != nil {
		return err
	}
	m, err := f.decode(content)
	if err != nil {
		return err
	}
	if err := change(m); err != nil {
		return err
	}
	return f.Write(m)
}
