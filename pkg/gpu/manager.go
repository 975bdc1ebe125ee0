// Package gpu is the only user of NVML. It finds a host's GPUs, reads their
// load, and makes their MIG layout match what the master booked. It trusts the
// hardware over any record, and never touches an instance that a job holds.
package gpu

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Manager owns one host's GPUs. It is safe for concurrent use, and a slow call
// on one GPU holds up no other. Only one goroutine may call Refresh and SetMIG.
type Manager struct {
	lib       nvml.Interface
	simulated bool
	open      bool // Init has succeeded
	manageMIG atomic.Bool

	mu      sync.Mutex
	cards   map[string]*card // by UUID
	whyNone string
}

// Open finds the GPUs. It cannot fail: a host without them is a CPU host that can say why.
func Open(lib nvml.Interface, simulated bool) *Manager {
	m := &Manager{lib: lib, simulated: simulated, cards: map[string]*card{}}
	m.Refresh()
	return m
}

// OpenDriver is Open on the real driver.
func OpenDriver() *Manager { return Open(nvml.New(), false) }

// None returns the Manager of a host that does not look for GPUs.
func None(why string) *Manager { return &Manager{cards: map[string]*card{}, whyNone: why} }

// SetManageMIG says whether instances may be created and destroyed. At first they may not.
func (m *Manager) SetManageMIG(on bool) { m.manageMIG.Store(on) }

// check turns an NVML result into an error that keeps its code.
func check(doing string, ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, ret)
}

// Refresh reads the hardware again, and tries again to clear slices that are stuck.
func (m *Manager) Refresh() {
	if m.lib == nil {
		return
	}
	devices, err := m.devices()
	for _, d := range devices {
		m.card(d.uuid)
	}
	for _, c := range m.all() {
		unlock := c.lock()
		c.refresh(devices)
		unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.whyNone = "the NVIDIA driver lists no GPU"; err != nil {
		m.whyNone = err.Error()
	}
}

// found is a GPU that answers.
type found struct {
	nvml.Device
	uuid  string
	index int
}

// devices returns the GPUs that answer, and why any other does not.
func (m *Manager) devices() (devices []found, err error) {
	if !m.open {
		// After a failed Init, any other call may kill the process.
		switch ret := m.lib.Init(); ret {
		case nvml.SUCCESS:
			m.open = true
		case nvml.ERROR_LIBRARY_NOT_FOUND:
			return nil, errors.New("no NVIDIA driver is installed (libnvidia-ml.so.1 was not found)")
		default:
			return nil, check("starting NVML", ret)
		}
	}
	count, ret := m.lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, check("counting the GPUs", ret)
	}
	for index := range count {
		d := found{index: index}
		if d.Device, ret = m.lib.DeviceGetHandleByIndex(index); ret == nvml.SUCCESS {
			d.uuid, ret = d.GetUUID()
		}
		if ret != nvml.SUCCESS {
			err = check(fmt.Sprintf("opening GPU %d", index), ret)
			continue
		}
		devices = append(devices, d)
	}
	return devices, err
}

// card returns the record of a GPU, even one that has not been seen: a job may hold it.
func (m *Manager) card(uuid string) *card {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cards[uuid] == nil {
		m.cards[uuid] = &card{manager: m, uuid: uuid}
	}
	return m.cards[uuid]
}

func (m *Manager) all() (cards []*card) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.cards {
		cards = append(cards, c)
	}
	return cards
}

// Survey returns the GPUs as they were last read, or why there are none. It never waits for NVML.
func (m *Manager) Survey() (gpus []host.GPU, whyNone string) {
	for _, c := range m.all() {
		if g := c.published.Load(); g != nil {
			gpus = append(gpus, *g)
		}
	}
	if len(gpus) > 0 {
		slices.SortFunc(gpus, host.CompareGPUs)
		return gpus, ""
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return nil, m.whyNone
}

// Load reads each GPU's load.
func (m *Manager) Load() map[string]host.GPULoad {
	loads := map[string]host.GPULoad{}
	for _, c := range m.all() {
		loads[c.uuid] = c.load()
	}
	return loads
}

// Acquire gives a run its devices. If it fails the run holds nothing, and Survey
// shows the GPU or slices at fault until a Refresh finds them well.
func (m *Manager) Acquire(run job.RunID, grants []job.Grant, mode resreq.Mode) (devices []job.Device, err error) {
	for i, grant := range grants {
		got, err := m.card(grant.GPU).acquire(hold{run: run, grant: grant}, mode)
		if err != nil {
			m.Release(run, grants[:i])
			return nil, fmt.Errorf("GPU %d: %w", grant.Index, err)
		}
		for _, device := range got {
			device.Grant = i
			devices = append(devices, device)
		}
	}
	return devices, nil
}

// Adopt records what a run acquired before this process started.
func (m *Manager) Adopt(run job.RunID, grants []job.Grant, mode resreq.Mode, devices []job.Device) {
	for i, grant := range grants {
		if grant.Place == nil && len(devices) <= i && mode == resreq.ExclusiveProcess {
			// The mode may have been set, and what it was before was never written down.
			devices = append(devices, job.Device{Grant: i, FormerMode: new(int32(nvml.COMPUTEMODE_DEFAULT))})
		}
		m.card(grant.GPU).adopt(hold{run, grant, job.DevicesOf(devices, i)})
	}
}

// Owes reports whether a run that was released has still to be cleared up after.
func (m *Manager) Owes(run job.RunID, grants []job.Grant) bool {
	return slices.ContainsFunc(grants, func(g job.Grant) bool { return m.card(g.GPU).owes(run) })
}

// Release frees what a run holds. All of its processes must be gone.
func (m *Manager) Release(run job.RunID, grants []job.Grant) {
	for _, grant := range grants {
		m.card(grant.GPU).release(run)
	}
}
