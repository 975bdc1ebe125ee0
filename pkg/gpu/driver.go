package gpu

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// driver is the state of NVML itself.
type driver struct {
	open      bool     // Init has succeeded
	bound     []string // the GPUs that the kernel had then
	opening   sync.Map // the indices whose handles are being asked for
	events    atomic.Pointer[events]
	amiss     atomic.Bool
	restartAt time.Time
	pause     time.Duration
}

// found is a GPU that answers.
type found struct {
	nvml.Device
	uuid  string
	index int
}

// listing is the GPUs that answer, and why any other does not.
type listing struct {
	found []found
	err   error
}

// certain reports whether a GPU that is not listed is surely gone.
func (l listing) certain() bool { return l.err == nil || errors.Is(l.err, nvml.ERROR_GPU_IS_LOST) }

var errNoLibrary = errors.New("libnvidia-ml.so.1 cannot be loaded")

func (m *Manager) list() (l listing) {
	if !m.open {
		// After a failed Init, any other call may kill the process.
		switch ret := m.lib.Init(); ret {
		case nvml.SUCCESS:
			m.open, m.bound = true, m.System.boundGPUs()
			m.openEvents()
		case nvml.ERROR_LIBRARY_NOT_FOUND:
			return listing{err: errNoLibrary}
		default:
			return listing{err: check("starting NVML", ret)}
		}
	}
	count, ret := m.lib.DeviceGetCount()
	l.err = check("counting the GPUs", ret)
	for index := 0; ret == nvml.SUCCESS && index < count; index++ {
		if d, err := m.openGPU(index); err != nil {
			l.err = err
		} else {
			l.found = append(l.found, d)
		}
	}
	if l.err != nil {
		m.amiss.Store(true)
	}
	return l
}

// openGPU leaves a call that hangs behind, and makes no other for that index meanwhile.
func (m *Manager) openGPU(index int) (found, error) {
	doing := fmt.Sprint("opening GPU ", index)
	if _, busy := m.opening.LoadOrStore(index, true); !busy {
		d, result := found{index: index}, make(chan nvml.Return, 1)
		go func() {
			var ret nvml.Return
			if d.Device, ret = m.lib.DeviceGetHandleByIndex(index); ret == nvml.SUCCESS {
				d.uuid, ret = d.GetUUID()
			}
			m.opening.Delete(index)
			result <- ret
		}()
		select {
		case ret := <-result:
			return d, check(doing, ret)
		case <-time.After(m.Patience):
		}
	}
	return found{}, fmt.Errorf("%s: %w", doing, errHung)
}

const firstRestartPause, longestRestartPause = 5 * time.Second, 10 * time.Minute

// wantsRestart is true when a GPU has come or gone, since NVML lists them only when it starts.
// While anything is amiss it backs off: a start can take a minute.
func (m *Manager) wantsRestart() bool {
	switch {
	case !m.open:
		return false
	case !slices.Equal(m.bound, m.System.boundGPUs()):
		return true
	case !m.amiss.Swap(false):
		m.pause = 0
		return false
	case time.Now().Before(m.restartAt):
		return false
	}
	m.pause = min(max(2*m.pause, firstRestartPause), longestRestartPause)
	m.restartAt = time.Now().Add(m.pause)
	return m.pause > firstRestartPause
}

// restart lets go of the driver and finds every GPU afresh. change, if not nil, is
// called without the events that would block it, and what it returns once NVML has stopped.
func (m *Manager) restart(change func() (stopped func())) error {
	m.pollAll(func(c *card) { // a GPU that hangs must show that before all are held
		if c.device != nil {
			_, _ = c.device.GetUUID()
		}
	})
	cards, busy := m.all(), false
	m.opening.Range(func(any, any) bool {
		busy = true
		return false
	})
	// A poll that is still under way has handles of this session, and waiting for it would hold up every other GPU.
	if i := slices.IndexFunc(cards, func(c *card) bool { return c.hung() || c.polling.Load() }); i >= 0 {
		return fmt.Errorf("NVML cannot be restarted, since on GPU %d %w", cards[i].view.Load().Index, errHung)
	} else if busy {
		return errHung
	}
	for _, c := range cards {
		defer c.lock()()
	}
	m.closeEvents()
	for _, c := range cards {
		c.freeSamples()
	}
	var stopped func()
	if change != nil {
		stopped = change()
	}
	if m.open {
		_ = m.lib.Shutdown() // if it fails, the driver has gone already
	}
	if m.open = false; stopped != nil {
		stopped()
	}
	l := m.list()
	for _, c := range cards {
		c.forgetHandles()
		c.refresh(l)
	}
	return nil
}

// has guards a call that an older driver lacks, which would kill the process.
func (m *Manager) has(symbol string) bool { return m.lib.Extensions().LookupSymbol(symbol) == nil }
