package gpu

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// card is one GPU and who holds what on it.
type card struct {
	manager   *Manager
	uuid      string
	published atomic.Pointer[host.GPU] // nil until the GPU has been seen

	mu        sync.Mutex  // held across NVML calls
	device    nvml.Device // nil while the GPU does not answer
	info      host.GPU
	profiles  []nvml.GpuInstanceProfileInfo // beside info.Profiles
	instances []instance
	holds     []hold
	stuck     []stuck
	owed      []hold // released, and not yet cleared up
}

// hold is one grant that a run has been given.
type hold struct {
	run     job.RunID
	grant   job.Grant
	devices []job.Device
}

// stuck is a place that could not be shaped or cleared.
type stuck struct {
	at    mig.Place
	cause error
}

var errLost = errors.New("the driver no longer reaches the GPU")

// lock holds the card until the function that it returns, which shows others what changed.
func (c *card) lock() (unlock func()) {
	c.mu.Lock()
	return func() {
		defer c.mu.Unlock()
		if c.info.UUID == "" {
			return
		}
		g := c.info
		for _, in := range c.instances {
			g.Instances = append(g.Instances, in.Instance)
		}
		for _, s := range c.stuck {
			g.Stuck, g.WhyStuck = g.Stuck|s.at.Mask(), s.cause.Error()
		}
		c.published.Store(&g)
	}
}

// refresh takes the GPUs that answer. The caller holds the card.
func (c *card) refresh(peers []found) {
	i := slices.IndexFunc(peers, func(d found) bool { return d.uuid == c.uuid })
	if i < 0 {
		c.device, c.info.Fault = nil, errLost.Error()
		return
	}
	d := peers[i]
	c.device, c.info.Fault = d.Device, ""
	if err := c.discover(d, peers); err != nil {
		c.info.Fault = err.Error()
		return
	}
	retry := c.stuck
	c.stuck = nil
	owed := c.owed
	c.owed = nil
	for _, h := range owed {
		c.clearUp(h)
	}
	for _, s := range retry {
		if !slices.ContainsFunc(owed, func(h hold) bool { return h.grant.Place != nil && *h.grant.Place == s.at }) {
			c.tidy(s.at)
		}
	}
}

func (c *card) acquire(h hold, mode resreq.Mode) (_ []job.Device, err error) {
	defer c.lock()()
	if c.device == nil {
		return nil, errLost
	}
	if h.grant.Place == nil {
		if h.devices, err = c.takeWhole(mode); err != nil {
			c.info.Fault = err.Error()
			return nil, err
		}
	} else if h.devices, err = c.takeSlices(h.grant); err != nil {
		c.tidy(*h.grant.Place)
		c.stuck = append(c.stuck, stuck{*h.grant.Place, err})
		return nil, err
	}
	c.holds = append(c.holds, h)
	return h.devices, nil
}

func (c *card) adopt(h hold) {
	defer c.lock()()
	c.holds = append(c.holds, h)
}

func (c *card) release(run job.RunID) {
	defer c.lock()()
	held := c.holds
	c.holds = slices.DeleteFunc(slices.Clone(held), func(h hold) bool { return h.run == run })
	for _, h := range held {
		if h.run == run {
			c.clearUp(h)
		}
	}
}

// clearUp undoes what was done for a hold, now or at a later refresh.
func (c *card) clearUp(h hold) {
	done := c.device != nil
	switch {
	case !done:
	case h.grant.Place != nil:
		done = c.tidy(*h.grant.Place)
	case len(c.holds) == 0 && formerMode(h) != nil:
		if ret := c.device.SetComputeMode(nvml.ComputeMode(*formerMode(h))); ret != nvml.SUCCESS && !modeIsFixed(ret) {
			done, c.info.Fault = false, check("restoring the compute mode", ret).Error()
		}
	}
	if !done {
		c.owed = append(c.owed, h)
	}
}

// modeIsFixed is no fault: the booking still keeps other jobs off.
func modeIsFixed(ret nvml.Return) bool {
	return ret == nvml.ERROR_NO_PERMISSION || ret == nvml.ERROR_NOT_SUPPORTED
}

func (c *card) owes(run job.RunID) bool {
	defer c.lock()()
	return slices.ContainsFunc(c.owed, func(h hold) bool { return h.run == run })
}

// formerMode returns the compute mode that a whole GPU goes back to, or nil if it was not changed.
func formerMode(h hold) *int32 {
	if len(h.devices) == 0 {
		return nil
	}
	return h.devices[0].FormerMode
}

func (c *card) takeWhole(mode resreq.Mode) ([]job.Device, error) {
	if on, err := c.readMIGMode(); err != nil {
		return nil, err
	} else if on {
		return nil, errors.New("MIG mode has been turned on")
	}
	device := job.Device{Visible: strconv.Itoa(c.info.Index)}
	if len(c.holds) > 0 {
		device.FormerMode = formerMode(c.holds[0]) // the last to leave restores it
	}
	want := nvml.COMPUTEMODE_DEFAULT
	if mode == resreq.ExclusiveProcess {
		want = nvml.COMPUTEMODE_EXCLUSIVE_PROCESS
	}
	if current, ret := c.device.GetComputeMode(); mode != "" && ret == nvml.SUCCESS && current != want {
		if ret := c.device.SetComputeMode(want); ret == nvml.SUCCESS {
			device.FormerMode = new(int32(current))
		} else if !modeIsFixed(ret) {
			return nil, check("setting the compute mode", ret)
		}
	}
	return []job.Device{device}, nil
}

func (c *card) load() host.GPULoad {
	defer c.lock()()
	if c.device == nil {
		return host.UnknownGPULoad
	}
	memory, memoryRet := c.device.GetMemoryInfo()
	rates, ratesRet := c.device.GetUtilizationRates()
	return host.GPULoad{
		UsedMiB:       reading(memory.Used>>20, memoryRet),
		Percent:       reading(rates.Gpu, ratesRet),
		MemoryPercent: reading(rates.Memory, ratesRet),
		Celsius:       reading(c.device.GetTemperature(nvml.TEMPERATURE_GPU)),
		ECCErrors:     reading(c.device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)),
		PowerState:    reading(c.device.GetPerformanceState()),
		ComputeMode:   reading(c.device.GetComputeMode()),
	}
}

func reading[T ~int32 | ~uint32 | ~uint64](value T, ret nvml.Return) int64 {
	if ret != nvml.SUCCESS {
		return host.Unknown
	}
	return int64(value)
}
