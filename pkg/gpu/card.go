package gpu

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	view      atomic.Pointer[view] // for those who must not wait
	busySince atomic.Int64
	polling   atomic.Bool
	checking  atomic.Bool // a look at its health is waiting for the card
	forgiven  atomic.Bool // the next refresh forgets its refusals

	mu        sync.Mutex  // held across NVML calls
	device    nvml.Device // nil while the GPU does not answer
	known     bool        // what cannot change has been read
	peers     string      // what Links was read for
	info      host.GPU
	load      host.GPULoad
	profiles  []nvml.GpuInstanceProfileInfo // beside info.Profiles
	instances []instance
	holds     []hold
	stuck     []stuck
	refusals  []refused
	owed      []hold // released, and not yet cleared up
	kept      []hold // released, with their instances left for their users
	samples   map[uint32]sample
	readings  []runReading

	remapFailed bool
}

// view is a card as it last was. Its UUID is empty until the GPU has been seen.
type view struct {
	host.GPU
	load         host.GPULoad
	holds, owed  []hold
	readings     []runReading
	freshRefusal bool // it may yet prove to be bad luck
}

// hold is one grant that a run has been given.
type hold struct {
	run     job.RunID
	grant   job.Grant
	devices []job.Device
	shares  bool
	user    string
	adopted bool // from an earlier process, which may have kept its instance already
}

// stuck is a place that could not be shaped or cleared.
type stuck struct {
	at    mig.Place
	cause error
}

var (
	errLost = errors.New("the driver no longer reaches the GPU")
	errHung = errors.New("a call to NVML has not returned")
)

func newCard(m *Manager, uuid string) *card {
	c := &card{manager: m, uuid: uuid, load: host.UnknownGPULoad}
	c.loadRefusals()
	c.lock()()
	return c
}

// lock holds the card until the function that it returns, which shows others what changed.
func (c *card) lock() (unlock func()) {
	c.mu.Lock()
	c.busySince.Store(time.Now().UnixNano())
	return func() {
		defer c.mu.Unlock()
		v := &view{GPU: c.info, load: c.load, holds: slices.Clone(c.holds), owed: slices.Concat(c.owed, c.kept), readings: c.readings}
		for _, in := range c.instances {
			v.Instances = append(v.Instances, in.Instance)
		}
		for _, s := range c.stuck {
			v.Stuck, v.WhyStuck = v.Stuck|s.at.Mask(), s.cause.Error()
		}
		for _, r := range c.refusals {
			if !r.lifted {
				v.Refused = append(v.Refused, r.Refusal)
				v.freshRefusal = v.freshRefusal || r.count < lastingRefusal
			}
		}
		c.view.Store(v)
		c.busySince.Store(0)
	}
}

func (c *card) hung() bool {
	since := c.busySince.Load()
	return since != 0 && time.Since(time.Unix(0, since)) >= c.manager.Patience
}

// do holds the card for f, and reports whether that ended in time. NVML's calls
// cannot be cancelled, so f runs in any case, and if it is late, undo follows it.
func (c *card) do(patience time.Duration, f, undo func()) (inTime bool) {
	var settled atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer c.lock()()
		if f(); settled.Swap(true) && undo != nil {
			undo()
		}
	}()
	if c.hung() {
		patience = 0
	}
	select {
	case <-done:
	case <-time.After(patience):
		if !settled.Swap(true) {
			go func() {
				<-done
				c.manager.Changed()
			}()
			return false
		}
		<-done
	}
	return true
}

// forgetHandles is for when NVML has stopped. The driver may be another when it starts.
func (c *card) forgetHandles() {
	c.device, c.known, c.peers, c.profiles, c.instances = nil, false, "", nil, nil
}

// refresh takes the GPUs that answer. The caller holds the card.
func (c *card) refresh(l listing) {
	i := slices.IndexFunc(l.found, func(d found) bool { return d.uuid == c.uuid })
	if i < 0 {
		c.device, c.load, c.info.Fault = nil, host.UnknownGPULoad, errLost.Error()
		if l.certain() {
			c.lose()
		} else {
			c.info.Fault = l.err.Error()
		}
		return
	}
	c.device, c.info.Fault = l.found[i].Device, ""
	if err := c.discover(l.found[i], l.found); err != nil {
		if c.info.Fault = err.Error(); errors.Is(err, nvml.ERROR_GPU_IS_LOST) {
			c.lose()
		}
		return
	}
	if err := c.checkFitness(); err != nil {
		c.info.Fault = err.Error()
	}
	c.checkHealth()
	c.checkInstances()
	retry, owed := c.stuck, c.owed
	c.stuck, c.owed = nil, nil
	for _, h := range owed {
		c.clearUp(h)
	}
	for _, s := range retry {
		if !slices.ContainsFunc(owed, func(h hold) bool { return h.grant.Place != nil && *h.grant.Place == s.at }) {
			c.tidy(s.at)
		}
	}
	c.retryRefusals()
	c.readLoad()
}

func (c *card) acquire(h hold, mode resreq.Mode) ([]job.Device, error) {
	var err error
	if !c.hung() && c.do(c.manager.Patience, func() { h.devices, err = c.take(h, mode) }, func() { c.release(h.run) }) {
		return h.devices, err
	}
	return nil, errHung
}

func (c *card) take(h hold, mode resreq.Mode) (_ []job.Device, err error) {
	if closed := c.manager.ailmentOf(c.uuid).closure(); closed != "" {
		return nil, errors.New(closed)
	}
	if c.device == nil {
		return nil, errLost
	}
	if err := c.checkFitness(); err != nil {
		c.info.Fault = err.Error()
		return nil, err
	}
	if h.grant.Place != nil {
		h.devices, err = c.takePlace(h, mode)
	} else if h.devices, err = c.takeWhole(mode); err != nil {
		c.info.Fault = err.Error()
	}
	if err != nil {
		return nil, err
	}
	c.holds = append(c.holds, h)
	return h.devices, nil
}

func (c *card) takePlace(h hold, mode resreq.Mode) ([]job.Device, error) {
	if err := c.makeWay(h); err != nil {
		return nil, err
	}
	devices, err := c.takeSlices(h.grant)
	if err == nil && mode == resreq.ExclusiveProcess {
		err = c.makeExclusive(devices)
	}
	if err != nil {
		cleared := c.tidy(*h.grant.Place)
		if !cleared || !c.noteRefusal(err) {
			c.stuck = append(c.stuck, stuck{*h.grant.Place, err})
		}
	}
	return devices, err
}

func (c *card) release(run job.RunID) {
	// A job may die of its GPU's loss before anything else has noticed that.
	if c.device != nil {
		if _, ret := c.device.GetMemoryInfo(); ret == nvml.ERROR_GPU_IS_LOST {
			c.device, c.info.Fault = nil, errLost.Error()
			c.lose()
		}
	}
	if c.device != nil && c.manager.ailmentOf(c.uuid).Doubt != "" {
		c.checkHealth()
	}
	held := c.holds
	c.holds = slices.DeleteFunc(slices.Clone(held), func(h hold) bool { return h.run == run })
	for _, h := range held {
		if h.run == run && (changedModes(h) || !c.keep(h)) {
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
		restored := c.restoreModes(h)
		done = c.tidy(*h.grant.Place) && restored
	case len(c.holds) == 0 && formerMode(h) != nil:
		if ret := c.device.SetComputeMode(nvml.ComputeMode(*formerMode(h))); ret != nvml.SUCCESS && !modeIsFixed(ret) {
			done, c.info.Fault = false, check("restoring the compute mode", ret).Error()
		}
	}
	if !done {
		c.owed = append(c.owed, h)
	}
}
