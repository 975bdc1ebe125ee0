package gpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/job"
	"basalt/pkg/mig"
)

// takeSlices makes the hardware match a grant if it may, and returns what it then reads back.
func (c *card) takeSlices(grant job.Grant) ([]job.Device, error) {
	if !c.manager.canPlace() {
		return nil, errTooOld // the master may have booked it before the driver was changed
	}
	if c.manager.manageMIG.Load() {
		if err := c.provide(grant); err != nil {
			return nil, err
		}
	}
	if err := c.readInstances(); err != nil {
		return nil, err
	}
	free := slices.DeleteFunc(c.freeDevices(grant), func(d job.Device) bool { return d.Visible == "" })
	if len(free) < grant.Count {
		return nil, fmt.Errorf("%v has %d free compute instances of size %d, not %d", grant.Place, len(free), grant.CI, grant.Count)
	}
	return free[:grant.Count], nil
}

func (c *card) freeDevices(grant job.Grant) (free []job.Device) {
	for _, in := range c.instances {
		for _, compute := range in.Computes {
			if in.Place == *grant.Place && compute.Slices == grant.CI && !c.holdsCompute(in, compute) {
				free = append(free, job.Device{Visible: compute.UUID, Instance: in.ID, Compute: compute})
			}
		}
	}
	return free
}

func (c *card) holdsCompute(in instance, compute mig.Compute) bool {
	return slices.ContainsFunc(c.holds, func(h hold) bool {
		return slices.ContainsFunc(h.devices, func(d job.Device) bool {
			return h.grant.Place != nil && *h.grant.Place == in.Place && d.Compute.ID == compute.ID
		})
	})
}

// provide makes what a grant needs, unless that stands idle already.
func (c *card) provide(grant job.Grant) error {
	if err := c.readLayout(); err != nil || len(c.freeDevices(grant)) >= grant.Count {
		return err
	}
	at := *grant.Place
	i := slices.IndexFunc(c.info.Profiles, func(p mig.Profile) bool { return p.Allows(at) })
	if i < 0 {
		return fmt.Errorf("the GPU offers no place %v", at)
	}
	var handle nvml.GpuInstance
	var held int
	for _, in := range c.instances {
		var err error
		if in.Place == at {
			handle = in.handle
			held, err = c.destroyIdleComputes(in)
		} else if in.Place.Mask()&at.Mask() != 0 || c.info.Profiles[i].Excludes(mig.Find(c.info.Profiles, in.Place.Profile)) {
			err = c.destroyIdle(in)
		}
		if err != nil {
			return err
		}
	}
	if handle == nil {
		var err error
		if handle, err = c.createInstance(&c.profiles[i], at); err != nil {
			return err
		}
	}
	return createComputes(handle, grant, held)
}

func (c *card) createInstance(profile *nvml.GpuInstanceProfileInfo, at mig.Place) (nvml.GpuInstance, error) {
	placement := nvml.GpuInstancePlacement{Start: uint32(at.Start), Size: uint32(at.Span)}
	handle, ret := c.device.CreateGpuInstanceWithPlacement(profile, &placement)
	if ret == nvml.ERROR_INSUFFICIENT_RESOURCES && c.reclaim(profile) {
		handle, ret = c.device.CreateGpuInstanceWithPlacement(profile, &placement)
	}
	if ret != nvml.SUCCESS {
		return nil, refusal(mig.Refusal{Place: at}, check("creating "+at.String(), ret))
	}
	if info, ret := handle.GetInfo(); ret == nvml.SUCCESS && info.Placement.Start != placement.Start {
		misplaced := fmt.Errorf("creating %v: the driver put it at %d", at, info.Placement.Start)
		return nil, cmp.Or(check("destroying a misplaced instance", handle.Destroy()), refusal(mig.Refusal{Place: at}, misplaced))
	}
	return handle, nil
}

// reclaim destroys idle instances for as long as the driver says that it has no room for a profile, since they
// may have engines that it needs. It reports whether that has made room.
func (c *card) reclaim(profile *nvml.GpuInstanceProfileInfo) bool {
	full := func() bool {
		left, ret := c.device.GetGpuInstanceRemainingCapacity(profile)
		return ret == nvml.SUCCESS && left == 0
	}
	if !c.manager.has("nvmlDeviceGetGpuInstanceRemainingCapacity") || !full() || c.readLayout() != nil {
		return false
	}
	for _, in := range c.instances {
		if c.destroyIdle(in) == nil && !full() {
			return true
		}
	}
	return false
}

// createComputes adds to the compute instances that jobs hold in a GPU instance.
func createComputes(handle nvml.GpuInstance, grant job.Grant, held int) error {
	shapes, err := computeProfiles(handle)
	if err != nil {
		return err
	}
	refused := mig.Refusal{Place: *grant.Place, CI: grant.CI}
	shapes = slices.DeleteFunc(shapes, func(shape nvml.ComputeInstanceProfileInfo) bool { return int(shape.SliceCount) != grant.CI })
	if len(shapes) == 0 {
		return refusal(refused, fmt.Errorf("%v takes no compute instance of size %d", grant.Place, grant.CI))
	}
	// Sharers may come later, so the profile must be able to fill the GPU instance. Of those that can, the one with most SMs is best.
	filling := uint32(grant.Place.Slices / grant.CI)
	best := slices.MaxFunc(shapes, func(a, b nvml.ComputeInstanceProfileInfo) int {
		byCount := cmp.Compare(min(a.InstanceCount, filling), min(b.InstanceCount, filling))
		return cmp.Or(byCount, cmp.Compare(a.MultiprocessorCount, b.MultiprocessorCount))
	})
	for made := range grant.Count {
		if _, ret := handle.CreateComputeInstance(&best); ret != nvml.SUCCESS {
			refused.Most = held + made
			return refusal(refused, check("creating a compute instance in "+grant.Place.String(), ret))
		}
	}
	return nil
}

func (c *card) destroyIdleComputes(in instance) (held int, err error) {
	for _, compute := range in.Computes {
		if c.holdsCompute(in, compute) {
			held++
		} else if ret := in.computes[compute.ID].Destroy(); ret != nvml.SUCCESS {
			return 0, check("destroying a compute instance in "+in.Place.String(), ret)
		}
	}
	return held, nil
}

// destroyIdle destroys all of an instance that no job holds.
func (c *card) destroyIdle(in instance) error {
	if held, err := c.destroyIdleComputes(in); err != nil || held > 0 {
		return err
	}
	return check("destroying "+in.Place.String(), in.handle.Destroy())
}

// tidy clears what is idle in a place, if Basalt manages MIG. A place that will not clear is stuck.
func (c *card) tidy(at mig.Place) (cleared bool) {
	if !c.manager.manageMIG.Load() || !c.info.MIG {
		return true
	}
	err := c.clear(at)
	if err != nil {
		c.stuck = append(c.stuck, stuck{at, err})
	}
	return err == nil
}

func (c *card) clear(at mig.Place) error {
	if err := c.readLayout(); err != nil {
		return err
	}
	var failure error
	for _, in := range c.instances {
		if in.Place.Mask()&at.Mask() != 0 && failure == nil {
			failure = c.destroyIdle(in)
		}
	}
	if err := c.readLayout(); err != nil {
		return err
	}
	for _, in := range c.instances {
		if in.Place.Mask()&at.Mask() != 0 && !slices.ContainsFunc(in.Computes, func(compute mig.Compute) bool { return c.holdsCompute(in, compute) }) {
			return cmp.Or(failure, fmt.Errorf("%v was destroyed, and the driver still lists it", in.Place))
		}
	}
	return failure
}
