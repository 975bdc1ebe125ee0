package sim

import (
	"cmp"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// library answers the calls that Basalt makes. Any other panics on the nil
// Interface, so a new call cannot go unsimulated.
type library struct {
	nvml.Interface
	file     *File
	session  atomic.Pointer[session] // nil unless Init has been called
	watchers atomic.Int32            // event sets that have a GPU registered
}

// session is what NVML finds when it starts, and never looks for again.
type session struct {
	present []int // the machine's GPUs, by NVML's index
	old     bool
}

// New returns an NVML whose hardware is the file at path.
func New(path string) nvml.Interface { return &library{file: &File{Path: path}} }

func (l *library) Init() nvml.Return {
	m, err := l.file.Read()
	if err != nil || m.suffers(func(f *Faults) bool { return f.Unloaded }) {
		return nvml.ERROR_DRIVER_NOT_LOADED
	}
	if m.suffers(func(f *Faults) bool { return f.DriverReplaced }) {
		return nvml.ERROR_LIB_RM_VERSION_MISMATCH
	}
	s := &session{old: m.suffers(func(f *Faults) bool { return f.OldDriver })}
	for i, g := range m.GPUs {
		if time.Sleep(time.Duration(g.Faults.InitMillis) * time.Millisecond); !g.Faults.Absent {
			s.present = append(s.present, i)
		}
	}
	l.session.CompareAndSwap(nil, s)
	return nvml.SUCCESS
}

func (l *library) Shutdown() nvml.Return {
	if l.session.Swap(nil) == nil {
		return nvml.ERROR_UNINITIALIZED
	}
	return nvml.SUCCESS
}

func (l *library) Extensions() nvml.ExtendedInterface { return l }

func (l *library) old() bool { return cmp.Or(l.session.Load(), &session{}).old }

func (l *library) LookupSymbol(name string) error {
	if l.old() && (strings.HasPrefix(name, "nvmlGpm") || strings.Contains(name, "MPS")) {
		return errors.New("undefined symbol: " + name)
	}
	return nil
}

// use dies as a process does that calls what its library lacks.
func (l *library) use(symbol string) {
	if err := l.LookupSymbol(symbol); err != nil {
		panic(err)
	}
}

func (l *library) machine() (*Machine, nvml.Return) {
	if l.session.Load() == nil {
		return nil, nvml.ERROR_UNINITIALIZED
	}
	switch m, err := l.file.Read(); {
	case err != nil:
		return nil, nvml.ERROR_UNKNOWN
	case m.suffers(func(f *Faults) bool { return f.Unloaded }):
		return nil, nvml.ERROR_DRIVER_NOT_LOADED
	default:
		return m, nvml.SUCCESS
	}
}

// software returns the versions that the host has booted with.
func (l *library) software() (Software, nvml.Return) {
	m, ret := l.machine()
	if l.old() {
		return Software{"470.57.02", 11040}, nvml.SUCCESS
	}
	s := Software{"550.54.15", 12040}
	for i := 0; m != nil && i < len(m.GPUs); i++ {
		s = Software{cmp.Or(m.GPUs[i].Loaded.Driver, s.Driver), cmp.Or(m.GPUs[i].Loaded.CUDA, s.CUDA)}
	}
	return s, ret
}

func (l *library) SystemGetDriverVersion() (string, nvml.Return) {
	s, ret := l.software()
	return s.Driver, ret
}

func (l *library) SystemGetCudaDriverVersion() (int, nvml.Return) {
	s, ret := l.software()
	return s.CUDA, ret
}

func (l *library) DeviceGetCount() (int, nvml.Return) {
	_, ret := l.machine()
	return len(cmp.Or(l.session.Load(), &session{}).present), ret
}

func (l *library) DeviceGetHandleByIndex(index int) (nvml.Device, nvml.Return) {
	s := cmp.Or(l.session.Load(), &session{})
	if index < 0 || index >= len(s.present) {
		return nil, nvml.ERROR_INVALID_ARGUMENT
	}
	d := device{lib: l, session: s, index: s.present[index]}
	return get(d, func(g *GPU) nvml.Device {
		if g.Captured != nil {
			return capturedDevice{d}
		}
		return d
	})
}

func (m *Machine) gpu(index int) (*GPU, nvml.Return) {
	switch {
	case index < 0 || index >= len(m.GPUs):
		return nil, nvml.ERROR_INVALID_ARGUMENT
	case m.GPUs[index].Faults.Lost, m.GPUs[index].Faults.Absent:
		return nil, nvml.ERROR_GPU_IS_LOST
	}
	return m.GPUs[index], nvml.SUCCESS
}

// pollPause is how often a call that waits looks at the file.
const pollPause = 50 * time.Millisecond

// read answers a call that changes nothing. A handle dies with its session.
func read[T any](d device, answer func(*GPU) (T, nvml.Return)) (none T, ret nvml.Return) {
	for ; ; time.Sleep(pollPause) {
		m, ret := d.lib.machine()
		if ret != nvml.SUCCESS {
			return none, ret
		} else if d.session != d.lib.session.Load() {
			return none, nvml.ERROR_INVALID_ARGUMENT
		}
		g, ret := m.gpu(d.index)
		if ret != nvml.SUCCESS {
			return none, ret
		} else if !g.Faults.Hung {
			time.Sleep(time.Duration(g.Faults.SlowMillis) * time.Millisecond)
			return answer(g)
		}
	}
}

// get answers a call that only a lost GPU fails.
func get[T any](d device, answer func(*GPU) T) (T, nvml.Return) {
	return read(d, func(g *GPU) (T, nvml.Return) { return answer(g), nvml.SUCCESS })
}

// write carries out a call that changes the hardware.
func write(d device, change func(*Machine, *GPU) nvml.Return) nvml.Return {
	_, ret := get(d, func(*GPU) bool { return true })
	if ret != nvml.SUCCESS {
		return ret
	}
	err := d.lib.file.Update(func(m *Machine) error {
		var g *GPU
		if g, ret = m.gpu(d.index); ret == nvml.SUCCESS {
			ret = change(m, g)
			g.Faults.Lost = g.Faults.LostAfter.strikes() && g.Faults.LostAfter == 0
		}
		return nil
	})
	if err != nil {
		return nvml.ERROR_UNKNOWN
	}
	return ret
}

// reshape carries out a call that changes a MIG layout or mode.
func reshape(d device, change func(*GPU) nvml.Return) nvml.Return {
	return write(d, func(m *Machine, g *GPU) nvml.Return {
		m.MIGCalls++
		return change(g)
	})
}

// takeReshapeTime is for creating and destroying a GPU instance, which takes a real driver about 200 ms.
func takeReshapeTime(d device) {
	millis, _ := get(d, func(g *GPU) int { return g.Faults.ReshapeMillis })
	time.Sleep(time.Duration(millis) * time.Millisecond)
}

// ReshapesAtOnce tells package gpu that an idle instance is not worth keeping.
func (d device) ReshapesAtOnce() bool {
	millis, _ := get(d, func(g *GPU) int { return g.Faults.ReshapeMillis })
	return millis == 0
}
