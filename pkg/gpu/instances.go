package gpu

import (
	"cmp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/mig"
)

// instance is a GPU instance with its handles. It is never changed in place.
type instance struct {
	mig.Instance
	handle   nvml.GpuInstance
	computes map[uint32]nvml.ComputeInstance // by ID
}

// readInstances reads the layout, and walks the MIG devices for their UUIDs. Under load that walk can take seconds.
func (c *card) readInstances() error {
	if err := c.readLayout(); err != nil {
		return err
	}
	if !slices.ContainsFunc(c.instances, func(in instance) bool { return len(in.Computes) > 0 }) {
		return nil
	}
	devices, err := c.readDevices()
	for _, in := range c.instances { // nobody else has these yet
		for i, compute := range in.Computes {
			in.Computes[i].UUID = devices[deviceIDs{in.ID, compute.ID}].uuid
		}
	}
	return err
}

// readLayout lists by profile, since a walk of the MIG devices would miss an empty GPU instance. UUIDs stay as they were last read.
func (c *card) readLayout() error {
	uuids := map[deviceIDs]string{}
	for _, in := range c.instances {
		for _, compute := range in.Computes {
			uuids[deviceIDs{in.ID, compute.ID}] = compute.UUID
		}
	}
	var all []instance
	for i, profile := range c.info.Profiles {
		handles, ret := c.device.GetGpuInstances(&c.profiles[i])
		if ret != nvml.SUCCESS {
			return check("listing the GPU instances", ret)
		}
		for _, handle := range handles {
			in, err := readInstance(handle, profile, uuids)
			if err != nil {
				return err
			}
			all = append(all, in)
		}
	}
	slices.SortFunc(all, func(a, b instance) int { return a.Place.Start - b.Place.Start })
	c.instances = all
	return nil
}

type deviceIDs struct{ instance, compute uint32 }

// migDevice is a compute instance as programs see it. Its handle is good only until the layout changes.
type migDevice struct {
	nvml.Device
	uuid string
}

func (c *card) readDevices() (map[deviceIDs]migDevice, error) {
	count, ret := c.device.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return nil, check("counting the MIG devices", ret)
	}
	devices := map[deviceIDs]migDevice{}
	for index := range count {
		device, ret := c.device.GetMigDeviceHandleByIndex(index)
		if ret == nvml.ERROR_NOT_FOUND || ret == nvml.ERROR_INVALID_ARGUMENT {
			continue
		} else if ret != nvml.SUCCESS {
			return nil, check("listing the MIG devices", ret)
		}
		gi, giRet := device.GetGpuInstanceId()
		ci, ciRet := device.GetComputeInstanceId()
		uuid, ret := device.GetUUID()
		switch ret = cmp.Or(giRet, ciRet, ret); ret {
		case nvml.SUCCESS:
			devices[deviceIDs{uint32(gi), uint32(ci)}] = migDevice{device, uuid}
		case nvml.ERROR_NOT_FOUND, nvml.ERROR_INVALID_ARGUMENT: // another process has destroyed it
		default:
			return nil, check("reading a MIG device", ret)
		}
	}
	return devices, nil
}

func readInstance(handle nvml.GpuInstance, profile mig.Profile, uuids map[deviceIDs]string) (instance, error) {
	info, ret := handle.GetInfo()
	if ret != nvml.SUCCESS {
		return instance{}, check("reading a GPU instance", ret)
	}
	in := instance{mig.Instance{ID: info.Id, Place: profile.At(int(info.Placement.Start))}, handle, map[uint32]nvml.ComputeInstance{}}
	shapes, err := computeProfiles(handle)
	if err != nil {
		return instance{}, err
	}
	for _, shape := range shapes {
		computes, ret := handle.GetComputeInstances(&shape)
		if ret != nvml.SUCCESS {
			return instance{}, check("listing the compute instances", ret)
		}
		for _, compute := range computes {
			info, ret := compute.GetInfo()
			if ret != nvml.SUCCESS {
				return instance{}, check("reading a compute instance", ret)
			}
			if in.computes[info.Id] == nil {
				in.Computes = append(in.Computes, mig.Compute{
					ID: info.Id, Slices: int(shape.SliceCount), Start: int(info.Placement.Start), UUID: uuids[deviceIDs{in.ID, info.Id}],
				})
			}
			in.computes[info.Id] = compute
		}
	}
	slices.SortFunc(in.Computes, func(a, b mig.Compute) int { return cmp.Compare(a.ID, b.ID) })
	return in, nil
}

func computeProfiles(handle nvml.GpuInstance) (shapes []nvml.ComputeInstanceProfileInfo, err error) {
	for index := range nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
		shape, ret := handle.GetComputeInstanceProfileInfo(index, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED)
		if ret != nvml.SUCCESS && !absent(ret) {
			return nil, check("reading the compute instance profiles", ret)
		}
		// go-nvml panics when asked to list a profile of which there can be none.
		if ret == nvml.SUCCESS && shape.InstanceCount > 0 {
			shapes = append(shapes, shape)
		}
	}
	return shapes, nil
}
