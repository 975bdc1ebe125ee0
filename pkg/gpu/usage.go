package gpu

import (
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

type runReading struct {
	run job.RunID
	job.GPUReading
}

// sample is the latest GPM sample of a GPU instance, for one run.
type sample struct {
	nvml.GpmSample
	run job.RunID
	at  time.Time
}

// minSampleGap is what NVML needs between the two samples of a metric.
const minSampleGap = 100 * time.Millisecond

func (c *card) readLoad() {
	rates, ratesRet := c.device.GetUtilizationRates()
	c.load = host.GPULoad{
		UsedMiB:       c.usedMiB(),
		Percent:       reading(rates.Gpu, ratesRet),
		MemoryPercent: reading(rates.Memory, ratesRet),
		Celsius:       host.Unknown,
		ECCErrors:     reading(c.device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)),
		PowerState:    reading(c.device.GetPerformanceState()),
		ComputeMode:   reading(c.device.GetComputeMode()),
	}
	// NVML 13 deprecates the call, so a later driver may lack it.
	if c.manager.has("nvmlDeviceGetTemperature") {
		c.load.Celsius = reading(c.device.GetTemperature(nvml.TEMPERATURE_GPU))
	}
	if c.load.PowerState == int64(nvml.PSTATE_UNKNOWN) {
		c.load.PowerState = host.Unknown
	}
}

// usedMiB leaves out what the driver reserves for itself, where it can tell that apart.
func (c *card) usedMiB() int64 {
	if c.manager.has("nvmlDeviceGetMemoryInfo_v2") {
		if memory, ret := c.device.GetMemoryInfo_v2(); ret == nvml.SUCCESS {
			return int64(memory.Used >> 20)
		}
	}
	memory, ret := c.device.GetMemoryInfo()
	return reading(memory.Used>>20, ret)
}

func reading[T ~int32 | ~uint32 | ~uint64](value T, ret nvml.Return) int64 {
	if ret != nvml.SUCCESS {
		return host.Unknown
	}
	return int64(value)
}

// Measure reads what each run is using. pids lists a run's processes, for a GPU that it shares.
func (m *Manager) Measure(pids func(job.RunID) []int) map[job.RunID][]job.GPUReading {
	m.pollAll(func(c *card) { c.measure(pids) })
	all := map[job.RunID][]job.GPUReading{}
	for _, c := range m.all() {
		for _, r := range c.view.Load().readings {
			all[r.run] = append(all[r.run], r.GPUReading)
		}
	}
	return all
}

// measure leaves unknown whatever cannot be told apart from a neighbour's use.
func (c *card) measure(pids func(job.RunID) []int) {
	if c.readings = nil; c.device == nil || len(c.holds) == 0 {
		return
	}
	processes, listed := c.processes()
	for _, h := range c.holds {
		r := job.GPUReading{GPU: c.uuid, Place: h.grant.Place, At: job.At(time.Now()),
			MemoryMiB: host.Unknown, Percent: host.Unknown, MemoryPercent: host.Unknown, Millijoules: host.Unknown}
		if listed {
			r.MemoryMiB = memoryOf(h, processes, pids)
		}
		switch {
		case h.shares:
		case h.grant.Place == nil:
			rates, ret := c.device.GetUtilizationRates()
			if r.Percent, r.MemoryPercent = reading(rates.Gpu, ret), reading(rates.Memory, ret); c.manager.has("nvmlDeviceGetTotalEnergyConsumption") {
				r.Millijoules = reading(c.device.GetTotalEnergyConsumption())
			}
		case len(h.devices) > 0:
			r.Percent, r.MemoryPercent = c.instanceRates(h)
		}
		c.readings = append(c.readings, runReading{h.run, r})
	}
}

// processes includes the clients of MPS, which the plain list hides behind their server.
func (c *card) processes() (all []nvml.ProcessInfo, listed bool) {
	all, ret := c.device.GetComputeRunningProcesses()
	if ret == nvml.ERROR_GPU_IS_LOST {
		c.info.Fault = errLost.Error()
		c.lose()
	}
	if c.manager.has("nvmlDeviceGetMPSComputeRunningProcesses") {
		clients, _ := c.device.GetMPSComputeRunningProcesses() // a GPU may have no MPS
		for _, client := range clients {
			if !slices.ContainsFunc(all, func(p nvml.ProcessInfo) bool { return p.Pid == client.Pid && p.GpuInstanceId == client.GpuInstanceId }) {
				all = append(all, client)
			}
		}
	}
	return all, ret == nvml.SUCCESS
}

func memoryOf(h hold, processes []nvml.ProcessInfo, pids func(job.RunID) []int) int64 {
	own := func(nvml.ProcessInfo) bool { return true }
	if h.grant.Place != nil {
		own = func(p nvml.ProcessInfo) bool {
			return slices.ContainsFunc(h.devices, func(d job.Device) bool { return d.Instance == p.GpuInstanceId && d.Compute.ID == p.ComputeInstanceId })
		}
	} else if h.shares {
		members := pids(h.run)
		own = func(p nvml.ProcessInfo) bool { return slices.Contains(members, int(p.Pid)) }
	}
	var bytes uint64
	for _, p := range processes {
		switch {
		case h.grant.Place != nil && p.GpuInstanceId == noInstance, own(p) && p.UsedGpuMemory == math.MaxUint64:
			return host.Unknown
		case own(p):
			bytes += p.UsedGpuMemory
		}
	}
	if bytes == 0 { // a short program may have come and gone between readings
		return host.Unknown
	}
	return int64(bytes >> 20)
}

// freeSamples must come before NVML stops.
func (c *card) freeSamples() {
	for _, s := range c.samples {
		_ = s.Free()
	}
	c.samples = nil
}

// instanceRates needs GPM, which came with Hopper. It covers the time since the sample before.
func (c *card) instanceRates(h hold) (sm, bandwidth int64) {
	id, lib := h.devices[0].Instance, c.manager.lib
	before := c.samples[id]
	if !c.manager.has("nvmlGpmMigSampleGet") || time.Since(before.at) < minSampleGap {
		return host.Unknown, host.Unknown
	} else if support, ret := c.device.GpmQueryDeviceSupport(); ret != nvml.SUCCESS || support.IsSupportedDevice == 0 {
		return host.Unknown, host.Unknown
	}
	now, ret := lib.GpmSampleAlloc()
	if ret != nvml.SUCCESS {
		return host.Unknown, host.Unknown
	} else if c.device.GpmMigSampleGet(int(id), now) != nvml.SUCCESS {
		_ = now.Free()
		return host.Unknown, host.Unknown
	}
	if c.samples == nil {
		c.samples = map[uint32]sample{}
	}
	if c.samples[id] = (sample{now, h.run, time.Now()}); before.GpmSample != nil {
		defer func() { _ = before.Free() }()
	}
	metrics := &nvml.GpmMetricsGetType{NumMetrics: 2, Sample1: before.GpmSample, Sample2: now}
	metrics.Metrics[0].MetricId, metrics.Metrics[1].MetricId = uint32(nvml.GPM_METRIC_SM_UTIL), uint32(nvml.GPM_METRIC_DRAM_BW_UTIL)
	if before.run != h.run || before.GpmSample == nil || lib.GpmMetricsGet(metrics) != nvml.SUCCESS {
		return host.Unknown, host.Unknown
	}
	return percentOf(metrics.Metrics[0]), percentOf(metrics.Metrics[1])
}

func percentOf(m nvml.GpmMetric) int64 {
	if nvml.Return(m.NvmlReturn) != nvml.SUCCESS || math.IsNaN(m.Value) {
		return host.Unknown
	}
	return int64(math.Round(min(max(m.Value, 0), 100)))
}
