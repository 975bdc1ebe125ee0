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
	if err := c.readInstances(); err != nil {
		return nil, err
	}
	if c.manager.manageMIG.Load() && len(c.freeDevices(grant)) < grant.Count {
		if err := c.shape(grant); err != nil {
			return nil, err
		}
		if err := c.readInstances(); err != nil {
			return nil, err
		}
	}
	free := c.freeDevices(grant)
	if len(free) < grant.Count {
		return nil, fmt.Errorf("%v has %d free compute instances of size %d, not %d", grant.Place, len(free), grant.CI, grant.Count)
	}
	return free[:grant.Count], nil
}

func (c *card) freeDevices(grant job.Grant) (free []job.Device) {
	for _, in := range c.instances {
		for _, compute := range in.Computes {
			if in.Place == *grant.Place && compute.Slices == grant.CI && compute.UUID != "" && !c.holdsCompute(in, compute) {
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

func (c *card) shape(grant job.Grant) error {
	at := *grant.Place
	i := slices.IndexFunc(c.info.Profiles, func(p mig.Profile) bool { return p.Allows(at) })
	if i < 0 {
		return fmt.Errorf("the GPU offers no place %v", at)
	}
	var handle nvml.GpuInstance
	for _, in := range c.instances {
		var err error
		if in.Place == at {
			handle = in.handle
			_, err = c.destroyIdleComputes(in)
		} else if in.Place.Mask()&at.Mask() != 0 || c.info.Profiles[i].Media() && mig.Find(c.info.Profiles, in.Place.Profile).Media() {
			err = c.destroyIdle(in)
		}
		if err != nil {
			return err
		}
	}
	if handle == nil {
		var ret nvml.Return
		placement := nvml.GpuInstancePlacement{Start: uint32(at.Start), Size: uint32(at.Span)}
		if handle, ret = c.device.CreateGpuInstanceWithPlacement(&c.profiles[i], &placement); ret != nvml.SUCCESS {
			return check("creating "+at.String(), ret)
		}
	}
	return createComputes(handle, grant)
}

// createComputes takes, of the profiles with which the GPU instance can be filled, the one with most SMs.
func createComputes(handle nvml.GpuInstance, grant job.Grant) error {
	shapes, err := computeProfiles(handle)
	if err != nil {
		return err
	}
	var best nvml.ComputeInstanceProfileInfo
	for _, shape := range shapes {
		fills := int(shape.SliceCount) == grant.CI && int(shape.InstanceCount) >= grant.Place.Slices/grant.CI
		if fills && shape.MultiprocessorCount > best.MultiprocessorCount {
			best = shape
		}
	}
	if best.SliceCount == 0 {
		return fmt.Errorf("%v takes no compute instance of size %d", grant.Place, grant.CI)
	}
	for range grant.Count {
		if _, ret := handle.CreateComputeInstance(&best); ret != nvml.SUCCESS {
			return check("creating a compute instance in "+grant.Place.String(), ret)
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
	if err := c.readInstances(); err != nil {
		return err
	}
	var failure error
	for _, in := range c.instances {
		if in.Place.Mask()&at.Mask() != 0 && failure == nil {
			failure = c.destroyIdle(in)
		}
	}
	if err := c.readInstances(); err != nil {
		return err
	}
	for _, in := range c.instances {
		if in.Place.Mask()&at.Mask() != 0 && !slices.ContainsFunc(in.Computes, func(compute mig.Compute) bool { return c.holdsCompute(in, compute) }) {
			return cmp.Or(failure, fmt.Errorf("%v was destroyed, and the driver still lists it", in.Place))
		}
	}
	return failure
}
