package sim

import (
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const driverVersion = "550.54.15"

// library answers the calls that Basalt makes. Any other panics on the nil
// Interface, so a new call cannot go unsimulated.
type library struct {
	nvml.Interface
	file  *File
	users atomic.Int32
}

// New returns an NVML whose hardware is the file at path.
func New(path string) nvml.Interface { return &library{file: &File{Path: path}} }

func (l *library) Init() nvml.Return {
	if _, err := l.file.Read(); err != nil {
		return nvml.ERROR_DRIVER_NOT_LOADED
	}
	l.users.Add(1)
	return nvml.SUCCESS
}

func (l *library) Shutdown() nvml.Return {
	if l.users.Load() == 0 {
		return nvml.ERROR_UNINITIALIZED
	}
	l.users.Add(-1)
	return nvml.SUCCESS
}

func (l *library) Extensions() nvml.ExtendedInterface { return l }
func (l *library) LookupSymbol(string) error          { return nil }

func (l *library) machine() (*Machine, nvml.Return) {
	if l.users.Load() == 0 {
		return nil, nvml.ERROR_UNINITIALIZED
	}
	m, err := l.file.Read()
	if err != nil {
		return nil, nvml.ERROR_UNKNOWN
	}
	return m, nvml.SUCCESS
}

func (l *library) SystemGetDriverVersion() (string, nvml.Return) {
	_, ret := l.machine()
	return driverVersion, ret
}

func (l *library) DeviceGetCount() (int, nvml.Return) {
	m, ret := l.machine()
	if ret != nvml.SUCCESS {
		return 0, ret
	}
	return len(m.GPUs), ret
}

func (l *library) DeviceGetHandleByIndex(index int) (nvml.Device, nvml.Return) {
	d := device{lib: l, index: index}
	return read(d, func(*GPU) (nvml.Device, nvml.Return) { return d, nvml.SUCCESS })
}

func (m *Machine) gpu(index int) (*GPU, nvml.Return) {
	switch {
	case index < 0 || index >= len(m.GPUs):
		return nil, nvml.ERROR_INVALID_ARGUMENT
	case m.GPUs[index].Faults.Lost:
		return nil, nvml.ERROR_GPU_IS_LOST
	}
	return m.GPUs[index], nvml.SUCCESS
}

// read answers a call that changes nothing.
func read[T any](d device, answer func(*GPU) (T, nvml.Return)) (none T, ret nvml.Return) {
	m, ret := d.lib.machine()
	if ret != nvml.SUCCESS {
		return none, ret
	}
	g, ret := m.gpu(d.index)
	if ret != nvml.SUCCESS {
		return none, ret
	}
	return answer(g)
}

// get answers a call that only a lost GPU fails.
func get[T any](d device, answer func(*GPU) T) (T, nvml.Return) {
	return read(d, func(g *GPU) (T, nvml.Return) { return answer(g), nvml.SUCCESS })
}

// write carries out a call that changes the hardware.
func write(d device, change func(*Machine, *GPU) nvml.Return) nvml.Return {
	_, ret := d.lib.machine()
	if ret != nvml.SUCCESS {
		return ret
	}
	err := d.lib.file.Update(func(m *Machine) error {
		var g *GPU
		if g, ret = m.gpu(d.index); ret == nvml.SUCCESS {
			ret = change(m, g)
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
