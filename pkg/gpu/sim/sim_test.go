package sim

import (
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/mig"
)

func open(t *testing.T, model, layout string) nvml.Device {
	t.Helper()
	m, _ := mig.FindModel(model)
	g, err := NewGPU(m, layout)
	file := &File{Path: filepath.Join(t.TempDir(), "gpus")}
	if err != nil || file.Write(&Machine{GPUs: []*GPU{g}}) != nil {
		t.Fatal("cannot make the GPU", err)
	}
	lib := New(file.Path)
	if _, ret := lib.DeviceGetCount(); ret != nvml.ERROR_UNINITIALIZED || lib.Init() != nvml.SUCCESS {
		t.Fatalf("before Init: %v", ret)
	}
	device, _ := lib.DeviceGetHandleByIndex(0)
	return device
}

func TestAProfilesIndexIsNotItsID(t *testing.T) {
	for model, ids := range map[string]map[int]uint32{
		"H100-80GB": {0: 19, 1: 14, 2: 9, 3: 5, 4: 0, 7: 20, 9: 15},
		"A30":       {0: 14, 1: 5, 3: 0, 7: 21, 8: 6},
	} {
		device := open(t, model, "mig")
		for index := range nvml.GPU_INSTANCE_PROFILE_COUNT {
			info, ret := device.GetGpuInstanceProfileInfo(index)
			if id, offered := ids[index]; offered != (ret == nvml.SUCCESS) || info.Id != id {
				t.Errorf("%s, index %d: ID %d, %v", model, index, info.Id, ret)
			}
		}
	}
}

func TestItRefusesWhatADriverRefuses(t *testing.T) {
	expect := func(what string, got, want nvml.Return) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	device := open(t, "A100-80GB", "mig")
	create := func(id, start, size uint32) (nvml.GpuInstance, nvml.Return) {
		return device.CreateGpuInstanceWithPlacement(&nvml.GpuInstanceProfileInfo{Id: id}, &nvml.GpuInstancePlacement{Start: start, Size: size})
	}
	four, ret := create(5, 0, 4)
	expect("a 4g", ret, nvml.SUCCESS)
	_, ret = create(19, 3, 1)
	expect("an overlap", ret, nvml.ERROR_INSUFFICIENT_RESOURCES)
	_, ret = create(14, 5, 2)
	expect("an illegal start", ret, nvml.ERROR_INVALID_ARGUMENT)
	_, ret = create(9, 4, 3)
	expect("a size in compute slices", ret, nvml.ERROR_INVALID_ARGUMENT)
	_, ret = create(20, 4, 1)
	expect("the media engines", ret, nvml.SUCCESS)
	_, ret = create(20, 5, 1)
	expect("the media engines again", ret, nvml.ERROR_INSUFFICIENT_RESOURCES)

	_, ret = four.GetComputeInstanceProfileInfo(nvml.COMPUTE_INSTANCE_PROFILE_3_SLICE, 0)
	expect("3c in a 4g", ret, nvml.ERROR_NOT_SUPPORTED)
	shape, _ := four.GetComputeInstanceProfileInfo(nvml.COMPUTE_INSTANCE_PROFILE_4_SLICE, 0)
	compute, ret := four.CreateComputeInstance(&shape)
	expect("4c", ret, nvml.SUCCESS)
	_, ret = four.CreateComputeInstance(&shape)
	expect("4c again", ret, nvml.ERROR_INSUFFICIENT_RESOURCES)
	_, ret = device.GetUtilizationRates()
	expect("utilisation under MIG", ret, nvml.ERROR_NOT_SUPPORTED)
	expect("destroying a GPU instance first", four.Destroy(), nvml.ERROR_IN_USE)
	expect("destroying its compute instance", compute.Destroy(), nvml.SUCCESS)
	expect("destroying it", four.Destroy(), nvml.SUCCESS)
	expect("destroying it again", four.Destroy(), nvml.ERROR_INVALID_ARGUMENT)

	device = open(t, "H200", "whole")
	_, ret = create(19, 0, 1)
	expect("creating with MIG off", ret, nvml.ERROR_NOT_SUPPORTED)
}
