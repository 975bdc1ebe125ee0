package sim

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Event is an XID that a GPU has raised.
type Event struct {
	XID      int
	Instance uint32
}

const noInstance = 0xFFFFFFFF

// raise takes an XID, and perhaps a GPU instance's ID, which need not exist.
func (g *GPU) raise(numbers []int) error {
	event := Event{numbers[0], noInstance}
	if len(numbers) > 1 {
		event.Instance = uint32(numbers[1])
	}
	g.Events = append(g.Events, event)
	// The driver asks for no recovery after the other XIDs, unless the fault recovery-N has it do so.
	switch event.XID {
	case 79:
		g.Faults.Lost = true
	case 48:
		g.Faults.Recovery = nvml.GPU_RECOVERY_ACTION_GPU_RESET
		if event.Instance != noInstance { // the error was contained
			g.Faults.Recovery = nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET
		}
	case 46, 62, 64, 74, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158:
		g.Faults.Recovery = nvml.GPU_RECOVERY_ACTION_GPU_RESET
	}
	return nil
}

// GetFieldValues knows whether remapping has failed, and the recovery action. An old driver knows neither.
func (d device) GetFieldValues(values []nvml.FieldValue) nvml.Return {
	known, ret := get(d, func(g *GPU) map[uint32]uint32 {
		fields := map[uint32]uint32{nvml.FI_DEV_GET_GPU_RECOVERY_ACTION: uint32(g.Faults.Recovery), nvml.FI_DEV_REMAPPED_FAILURE: 0}
		if g.Faults.RemapFailed {
			fields[nvml.FI_DEV_REMAPPED_FAILURE] = 1
		}
		return fields
	})
	for i := range values {
		values[i].NvmlReturn = uint32(nvml.ERROR_NOT_SUPPORTED)
		if value, is := known[values[i].FieldId]; is && !d.lib.old() {
			values[i].NvmlReturn, values[i].ValueType = uint32(nvml.SUCCESS), uint32(nvml.VALUE_TYPE_UNSIGNED_INT)
			binary.NativeEndian.PutUint32(values[i].Value[:], value)
		}
	}
	return ret
}

type eventSet struct {
	nvml.EventSet
	lib *library

	mu   sync.Mutex
	seen map[device]int // how many of its events, since earlier ones are never delivered
}

func (l *library) EventSetCreate() (nvml.EventSet, nvml.Return) {
	_, ret := l.machine()
	return &eventSet{lib: l, seen: map[device]int{}}, ret
}

func (d device) RegisterEvents(_ uint64, set nvml.EventSet) nvml.Return {
	count, ret := get(d, func(g *GPU) int { return len(g.Events) })
	if s := set.(*eventSet); ret == nvml.SUCCESS {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.seen) == 0 {
			d.lib.watchers.Add(1)
		}
		s.seen[d] = count
	}
	return ret
}

func (s *eventSet) Free() nvml.Return {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.seen) > 0 {
		s.lib.watchers.Add(-1)
	}
	clear(s.seen)
	return nvml.SUCCESS
}

// Wait times out early, as nvml.h says that it may.
func (s *eventSet) Wait(uint32) (nvml.EventData, nvml.Return) {
	m, ret := s.lib.machine()
	if ret != nvml.SUCCESS || m.suffers(func(f *Faults) bool { return f.WaitFails }) {
		return nvml.EventData{}, nvml.ERROR_UNKNOWN
	}
	if event, found := s.next(m); found {
		return event, nvml.SUCCESS
	}
	time.Sleep(2 * pollPause)
	return nvml.EventData{}, nvml.ERROR_TIMEOUT
}

func (s *eventSet) next(m *Machine) (_ nvml.EventData, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for d, seen := range s.seen {
		if events := m.GPUs[d.index].Events; seen < len(events) {
			s.seen[d]++
			return nvml.EventData{
				Device: d, EventType: nvml.EventTypeXidCriticalError, EventData: uint64(events[seen].XID), GpuInstanceId: events[seen].Instance, ComputeInstanceId: noInstance,
			}, true
		}
	}
	return nvml.EventData{}, false
}
