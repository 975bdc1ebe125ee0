package sim

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/cuda"
	"basalt/pkg/mig"
)

// CUDA returns the machine's CUDA, as this process finds it. Like the real one it
// goes by CUDA_VISIBLE_DEVICES, and by which device files the kernel lets it open.
func (f *File) CUDA() cuda.Driver { return &simulatedCUDA{file: f} }

type simulatedCUDA struct {
	file  *File
	shown []cudaDevice
}

type cudaDevice struct {
	cuda.Device
	gpu *GPU
}

func (c *simulatedCUDA) Devices() ([]cuda.Device, error) {
	m, err := c.file.Read()
	if err != nil {
		return nil, err
	}
	c.shown = c.reachable(m)
	if names, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		c.shown = named(c.shown, names)
	}
	if len(c.shown) == 0 {
		return nil, errors.New("cuInit gives error 100, CUDA_ERROR_NO_DEVICE")
	}
	var devices []cuda.Device
	for _, d := range c.shown {
		if d.gpu.Faults.CUDAWrongDevice {
			d.UUID = cuda.Bare(uuid("GPU", d.UUID))
		}
		if d.gpu.Faults.CUDAHalfMemory {
			d.MemoryMiB /= 2
		}
		devices = append(devices, d.Device)
	}
	return devices, nil
}

func (c *simulatedCUDA) reachable(m *Machine) (devices []cudaDevice) {
	unfenced := m.suffers(func(f *Faults) bool { return f.CUDASeesAll })
	reaches := func(node string) bool { return unfenced || cuda.Reaches(filepath.Join(c.file.Root(), "dev", node)) }
	table, _ := os.ReadFile(filepath.Join(c.file.Root(), "proc/driver/nvidia-caps/mig-minors"))
	hasCapability := func(name string) bool {
		_, rest, _ := strings.Cut(string(table), "\n"+name+"/access ")
		minor, _, _ := strings.Cut(rest, "\n")
		return reaches("nvidia-caps/nvidia-cap" + minor)
	}
	for index, g := range m.GPUs {
		minor := *cmp.Or(g.Minor, &index)
		if g.Faults.Lost || g.Faults.Absent || !reaches(fmt.Sprint("nvidia", minor)) {
			continue
		}
		model := g.model()
		if !g.MIG {
			devices = append(devices, cudaDevice{cuda.Device{UUID: cuda.Bare(g.UUID), MemoryMiB: g.memory(model.MemoryMiB)}, g})
		}
		for _, in := range g.Instances {
			instance, memory := fmt.Sprintf("gpu%d/gi%d", minor, in.ID), g.memory(mig.Find(model.Profiles, in.Place.Profile).MemoryMiB)
			for _, compute := range in.Computes {
				if hasCapability(instance) && hasCapability(fmt.Sprintf("%s/ci%d", instance, compute.ID)) {
					profile, _ := g.computeProfile(in, int(compute.Profile))
					device := cuda.Device{UUID: cuda.Bare(compute.UUID), MemoryMiB: memory, SMs: int(profile.MultiprocessorCount)}
					devices = append(devices, cudaDevice{device, g})
				}
			}
		}
	}
	return devices
}

// named stops at the first name that is no device's, as CUDA does.
func named(devices []cudaDevice, names string) (shown []cudaDevice) {
	for name := range strings.SplitSeq(names, ",") {
		i, err := strconv.Atoi(name)
		if err != nil {
			i = slices.IndexFunc(devices, func(d cudaDevice) bool { return d.Is(name) })
		}
		if i < 0 || i >= len(devices) {
			break
		}
		shown = append(shown, devices[i])
	}
	return shown
}

func (c *simulatedCUDA) Open(ordinal int) error {
	if c.shown[ordinal].gpu.Faults.CUDAFails {
		return errors.New("cuCtxCreate_v2 gives error 999, CUDA_ERROR_UNKNOWN")
	}
	return nil
}

// CreateComputeInstanceWithPlacement is how a layout is put back. Jobs leave the place to the driver.
func (h gpuInstance) CreateComputeInstanceWithPlacement(
	info *nvml.ComputeInstanceProfileInfo, placement *nvml.ComputeInstancePlacement,
) (made nvml.ComputeInstance, ret nvml.Return) {
	ret = h.reshape(func(g *GPU, in *Instance) nvml.Return {
		profile, ret := g.computeProfile(in, int(info.Id))
		if ret != nvml.SUCCESS {
			return ret
		}
		start, size := int(placement.Start), int(profile.SliceCount)
		overlaps := func(c *Compute) bool {
			return c.Start < start+slots(profile.Id, size) && start < c.Start+slots(c.Profile, c.Slices)
		}
		if slices.ContainsFunc(in.Computes, overlaps) || g.Faults.CreateCIFails.strikes() {
			return nvml.ERROR_INSUFFICIENT_RESOURCES
		}
		made = computeInstance{h, g.addCompute(in, profile.Id, size, start).Serial}
		return nvml.SUCCESS
	})
	return made, ret
}
