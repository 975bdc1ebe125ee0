package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Process is a real process that stands for a program on a GPU, for as long as it lives.
type Process struct {
	PID               int
	Instance, Compute uint32
	MemoryMiB         int64
	Percent           uint32
}

const maxProcesses = 1024

// Use puts a process on a whole GPU or a MIG device, named as in CUDA_VISIBLE_DEVICES.
func (m *Machine) Use(name string, p Process) error {
	for index, g := range m.GPUs {
		found := !g.MIG && (name == strconv.Itoa(index) || name == g.UUID)
		p.Instance, p.Compute = noInstance, noInstance
		for _, in := range g.Instances {
			for _, c := range in.Computes {
				if c.UUID == name {
					found, p.Instance, p.Compute = true, in.ID, c.ID
				}
			}
		}
		if found && len(g.running(noInstance)) >= maxProcesses {
			return fmt.Errorf("GPU %d has %d processes, which is the limit", index, maxProcesses)
		} else if found {
			g.Processes = append(g.running(noInstance), p)
			return nil
		}
	}
	return fmt.Errorf("no device is called %q; run this inside a job that has one", name)
}

// running returns the live processes in a GPU instance, or with noInstance all.
func (g *GPU) running(instance uint32) []Process {
	return slices.DeleteFunc(slices.Clone(g.Processes), func(p Process) bool {
		return instance != noInstance && p.Instance != instance || errors.Is(syscall.Kill(p.PID, 0), syscall.ESRCH)
	})
}

func (g *GPU) usage(instance uint32) (percent uint32, bytes uint64) {
	for _, p := range g.running(instance) {
		percent, bytes = percent+p.Percent, bytes+uint64(p.MemoryMiB)<<20
	}
	return min(percent, 100), bytes
}

func (d device) GetMemoryInfo() (nvml.Memory, nvml.Return) {
	return read(d, func(g *GPU) (nvml.Memory, nvml.Return) {
		if g.MIG && g.Faults.NoMemoryInfo {
			return nvml.Memory{}, nvml.ERROR_NO_PERMISSION
		}
		total := uint64(g.memory(g.model().MemoryMiB)) << 20
		_, used := g.usage(noInstance)
		return nvml.Memory{Total: total, Used: used, Free: total - min(used, total)}, nvml.SUCCESS
	})
}

func (d device) GetMemoryInfo_v2() (nvml.Memory_v2, nvml.Return) { //nolint:revive // NVML's name
	memory, ret := d.GetMemoryInfo()
	return nvml.Memory_v2{Total: memory.Total, Used: memory.Used, Free: memory.Free}, ret
}

func (g *GPU) memory(mib int64) int64 {
	if g.Faults.LessMemory {
		return mib * 9 / 10
	}
	return mib
}

// GetUtilizationRates has a program use half as much of the memory's bandwidth as of the SMs.
func (d device) GetUtilizationRates() (nvml.Utilization, nvml.Return) {
	return read(d, func(g *GPU) (nvml.Utilization, nvml.Return) {
		if g.MIG {
			return nvml.Utilization{}, nvml.ERROR_NOT_SUPPORTED
		}
		percent, _ := g.usage(noInstance)
		return nvml.Utilization{Gpu: percent, Memory: percent / 2}, nvml.SUCCESS
	})
}

// GetTotalEnergyConsumption is that of a steady 100 W.
func (d device) GetTotalEnergyConsumption() (uint64, nvml.Return) {
	return get(d, func(*GPU) uint64 { return 100 * uint64(time.Now().UnixMilli()) })
}

func (d device) GetComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return get(d, func(g *GPU) (all []nvml.ProcessInfo) {
		for _, p := range g.running(noInstance) {
			all = append(all, nvml.ProcessInfo{Pid: uint32(p.PID), UsedGpuMemory: uint64(p.MemoryMiB) << 20, GpuInstanceId: p.Instance, ComputeInstanceId: p.Compute})
		}
		return all
	})
}

func (d device) GetMPSComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	d.lib.use("nvmlDeviceGetMPSComputeRunningProcesses")
	return get(d, func(*GPU) []nvml.ProcessInfo { return nil })
}

type gpmSample struct {
	nvml.GpmSample
	at      time.Time
	percent uint32
}

func (*gpmSample) Free() nvml.Return { return nvml.SUCCESS }

func (l *library) GpmSampleAlloc() (nvml.GpmSample, nvml.Return) {
	l.use("nvmlGpmSampleAlloc")
	return &gpmSample{}, nvml.SUCCESS
}

func (d device) GpmQueryDeviceSupport() (nvml.GpmSupport, nvml.Return) {
	d.lib.use("nvmlGpmQueryDeviceSupport")
	return get(d, func(g *GPU) (support nvml.GpmSupport) {
		if g.model().Capability[0] >= hopper {
			support.IsSupportedDevice = 1
		}
		return support
	})
}

func (d device) GpmMigSampleGet(instance int, sample nvml.GpmSample) nvml.Return {
	percent, ret := read(d, func(g *GPU) (uint32, nvml.Return) {
		if g.model().Capability[0] < hopper {
			return 0, nvml.ERROR_NOT_SUPPORTED
		}
		percent, _ := g.usage(uint32(instance))
		return percent, nvml.SUCCESS
	})
	*sample.(*gpmSample) = gpmSample{at: time.Now(), percent: percent}
	return ret
}

func (l *library) GpmMetricsGet(get *nvml.GpmMetricsGetType) nvml.Return {
	first, second := get.Sample1.(*gpmSample), get.Sample2.(*gpmSample)
	if second.at.Sub(first.at) < 100*time.Millisecond {
		return nvml.ERROR_INVALID_ARGUMENT
	}
	for i := range get.Metrics[:get.NumMetrics] {
		switch metric := &get.Metrics[i]; nvml.GpmMetricId(metric.MetricId) {
		case nvml.GPM_METRIC_SM_UTIL:
			metric.Value = float64(second.percent)
		case nvml.GPM_METRIC_DRAM_BW_UTIL:
			metric.Value = float64(second.percent / 2)
		default:
			metric.NvmlReturn = uint32(nvml.ERROR_NOT_SUPPORTED)
		}
	}
	return nvml.SUCCESS
}
