// Package gpu is the only user of NVML. It finds a host's GPUs, reads their load
// and health, and makes their MIG layout match what the master booked. It trusts
// the hardware over any record, and never touches an instance that a job holds.
package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Options are a Manager's surroundings. Any may be left out.
type Options struct {
	System    System
	Simulated bool
	// OnlyLooks keeps Refresh from making the device nodes that are missing.
	OnlyLooks bool
	// Patience is how long NVML may take over one GPU before that counts as hung.
	Patience time.Duration
	// XIDs overrides the classes of some.
	XIDs map[int]host.XIDClass
	// HealthFile remembers the GPUs that an XID has closed, for the rest of the boot that Boot names.
	HealthFile, Boot string
	// Reset resets a GPU. The default runs nvidia-smi.
	Reset func(uuid string) error
	// Changed is called when a GPU's health or a run's fate may have changed. It must not block.
	Changed func()
}

// Manager owns one host's GPUs. It is safe for concurrent use, and a call that hangs
// on one GPU holds up no other. Only one goroutine may call Refresh, Measure, SetMIG and Reset.
type Manager struct {
	Options
	lib       nvml.Interface
	manageMIG atomic.Bool
	format3   atomic.Bool
	library   atomic.Pointer[library]
	hostFiles atomic.Pointer[hostFiles]
	leave     atomic.Pointer[leave]
	driver
	health

	mu      sync.Mutex
	cards   map[string]*card // by UUID
	failure error            // of the latest listing
	whyNone string
	broken  bool // whyNone is a fault
}

const unanswered = "NVML has not answered yet"

// New returns a Manager that has not yet looked for GPUs.
func New(lib nvml.Interface, options Options) *Manager {
	m := &Manager{Options: options, lib: lib, cards: map[string]*card{}, whyNone: unanswered}
	if m.Patience = cmp.Or(m.Patience, 2*time.Minute); m.Changed == nil {
		m.Changed = func() {}
	}
	m.hostFiles.Store(&hostFiles{})
	m.loadHealth()
	return m
}

// Driver returns the real NVML.
func Driver() nvml.Interface { return nvml.New() }

// None returns the Manager of a host that does not look for GPUs.
func None(why string) *Manager {
	m := New(nil, Options{})
	m.whyNone = why
	return m
}

// SetManageMIG says whether instances may be created and destroyed. At first they may not.
func (m *Manager) SetManageMIG(on bool) { m.manageMIG.Store(on) }

// SetFormat3 says whether the cluster still writes format 3, in which the masters store no refusals and give out no IMEX channels.
func (m *Manager) SetFormat3(on bool) { m.format3.Store(on) }

// check turns an NVML result into an error that keeps its code.
func check(doing string, ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, ret)
}

// Refresh reads the hardware again, and tries again to clear slices that are stuck.
// It cannot fail: a host without GPUs is a CPU host that can say why.
func (m *Manager) Refresh() {
	if m.lib == nil {
		return
	}
	if l := m.leave.Swap(nil); l != nil {
		m.stayAway(l)
	}
	if m.wantsRestart() {
		_ = m.restart(nil) // a GPU that hangs prevents it, and says so itself
	}
	l := m.list()
	m.hostFiles.Store(m.System.readHostFiles()) // only now, since starting NVML may load the module
	if m.open {
		m.library.Store(m.System.loadedLibrary())
	}
	for _, d := range l.found {
		m.card(d.uuid)
	}
	m.pollAll(func(c *card) { c.refresh(l) })
	gpus, _ := m.Survey()
	if !m.OnlyLooks {
		m.System.makeNodes(m.System.hostNodes(gpus))
	}
	m.mu.Lock()
	m.failure = l.err
	m.mu.Unlock()
	why, broken := m.explainMissing(len(gpus))
	m.mu.Lock()
	m.whyNone, m.broken = why, broken
	m.mu.Unlock()
	m.Changed()
}

// pollAll does something on every GPU at once. It passes over one that is still at the last, and does not wait long for any.
func (m *Manager) pollAll(f func(*card)) {
	var all sync.WaitGroup
	for _, c := range m.all() {
		if c.polling.CompareAndSwap(false, true) {
			all.Go(func() {
				c.do(m.Patience/10, func() {
					defer c.polling.Store(false)
					f(c)
				}, nil)
			})
		}
	}
	all.Wait()
}

// card returns the record of a GPU, even one that has not been seen: a job may hold it.
func (m *Manager) card(uuid string) *card {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cards[uuid] == nil {
		m.cards[uuid] = newCard(m, uuid)
	}
	return m.cards[uuid]
}

func (m *Manager) all() []*card {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.cards))
}

// Survey returns the GPUs as they were last read, and why there are none or some are missing. It never waits for NVML.
func (m *Manager) Survey() (gpus []host.GPU, whyMissing string) {
	for _, c := range m.all() {
		if g := c.survey(); g != nil {
			gpus = append(gpus, *g)
		}
	}
	slices.SortFunc(gpus, host.CompareGPUs)
	m.mu.Lock()
	defer m.mu.Unlock()
	return gpus, m.whyNone
}

// GPU returns one of those that Survey would, or nil.
func (m *Manager) GPU(uuid string) *host.GPU { return m.card(uuid).survey() }

func (c *card) survey() *host.GPU {
	g := c.view.Load().GPU
	if g.UUID == "" {
		return nil
	}
	if c.hung() {
		g.Fault = errHung.Error()
	}
	a := c.manager.ailmentOf(g.UUID)
	g.Fault, g.Notice = cmp.Or(a.Closed, joinCauses(a.Doubt, g.Fault)), cmp.Or(a.Notice, g.Notice)
	return &g
}

// Amiss reports whether GPUs are missing that the host should have.
func (m *Manager) Amiss() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.broken
}

// Load returns each GPU's load as it was last read.
func (m *Manager) Load() map[string]host.GPULoad {
	loads := map[string]host.GPULoad{}
	for _, c := range m.all() {
		if !c.hung() {
			loads[c.uuid] = c.view.Load().load
		}
	}
	return loads
}

// Acquire gives a run its devices. If it fails the run holds nothing, and Survey
// shows the GPU, slices or refused instance at fault until a Refresh finds them well.
// The user's next run may get the same MIG instances, unless that name is empty.
func (m *Manager) Acquire(run job.RunID, user string, grants []job.Grant, want *resreq.GPU) ([]job.Device, error) {
	got, failures := make([][]job.Device, len(grants)), make([]error, len(grants))
	m.onEachGPU(grants, func(c *card) {
		for i, grant := range grants {
			if grant.GPU != c.uuid {
				continue
			}
			devices, err := c.acquire(hold{run: run, grant: grant, shares: want.Shares(), user: user}, want.Mode)
			if err != nil {
				failures[i] = fmt.Errorf("GPU %d: %w", grant.Index, err)
				return
			}
			for _, device := range devices {
				device.Grant = i
				got[i] = append(got[i], device)
			}
		}
	})
	if err := cmp.Or(failures...); err != nil {
		var held []job.Grant
		for i, grant := range grants {
			if got[i] != nil {
				held = append(held, grant)
			}
		}
		m.Release(run, held)
		return nil, err
	}
	return slices.Concat(got...), nil
}

// onEachGPU calls f for all of the grants' GPUs at once, since each takes its own time to reshape.
func (m *Manager) onEachGPU(grants []job.Grant, f func(*card)) {
	var all sync.WaitGroup
	for i, grant := range grants {
		if !slices.ContainsFunc(grants[:i], func(earlier job.Grant) bool { return earlier.GPU == grant.GPU }) {
			all.Go(func() { f(m.card(grant.GPU)) })
		}
	}
	all.Wait()
}

// Adopt records what a run acquired before this process started. It comes before the first Refresh.
func (m *Manager) Adopt(run job.RunID, user string, grants []job.Grant, want *resreq.GPU, devices []job.Device) {
	for i, grant := range grants {
		if grant.Place == nil && len(devices) <= i && want.Mode == resreq.ExclusiveProcess {
			// The mode may have been set, and what it was before was never written down.
			devices = append(devices, job.Device{Grant: i, FormerMode: new(int32(nvml.COMPUTEMODE_DEFAULT))})
		}
		c := m.card(grant.GPU)
		unlock := c.lock()
		c.holds = append(c.holds, hold{run: run, grant: grant, devices: job.DevicesOf(devices, i), shares: want.Shares(), user: user, adopted: true})
		unlock()
	}
}

// RunsOn returns those of a user's runs that hold a device, named as the host names it.
func (m *Manager) RunsOn(name, user string) (runs []job.RunID) {
	for _, c := range m.all() {
		for _, h := range c.view.Load().holds {
			if h.user == user && slices.ContainsFunc(h.devices, func(d job.Device) bool { return d.Visible == name }) {
				runs = append(runs, h.run)
			}
		}
	}
	return runs
}

// Owes reports whether a run that was released has still to be cleared up after.
func (m *Manager) Owes(run job.RunID, grants []job.Grant) bool {
	return slices.ContainsFunc(grants, func(g job.Grant) bool {
		v := m.card(g.GPU).view.Load()
		return slices.ContainsFunc(slices.Concat(v.holds, v.owed), func(h hold) bool { return h.run == run })
	})
}

// Release frees what a run holds, and returns what befell it. All of its processes must be gone.
func (m *Manager) Release(run job.RunID, grants []job.Grant) Fate {
	m.onEachGPU(grants, func(c *card) { c.do(m.Patience, func() { c.release(run) }, nil) })
	return m.takeFate(run)
}
