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

// readInstances lists by profile, since a walk of the MIG devices would miss an empty GPU instance.
func (c *card) readInstances() error {
	uuids, err := c.readUUIDs()
	if err != nil {
		return err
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

func (c *card) readUUIDs() (map[deviceIDs]string, error) {
	count, ret := c.device.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return nil, check("counting the MIG devices", ret)
	}
	uuids := map[deviceIDs]string{}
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
			uuids[deviceIDs{uint32(gi), uint32(ci)}] = uuid
		case nvml.ERROR_NOT_FOUND, nvml.ERROR_INVALID_ARGUMENT: // another process has destroyed it
		default:
			return nil, check("reading a MIG device", ret)
		}
	}
	return uuids, nil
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
