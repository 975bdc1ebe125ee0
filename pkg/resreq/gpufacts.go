package resreq

import (
	"slices"
	"strconv"
	"strings"
)

// GPUModel is the resource that same[] takes to give a job GPUs of one model.
const GPUModel = "gpu_model"

// perGPU are the resources of which each GPU has its own. The GPU's number follows the name, and is 0 if it is left out.
var perGPU = []Resource{
	{GPUModel, String, false, false, "Model of GPU 0; gpu_model1 is that of GPU 1"},
	{"gpu_mtotal", Numeric, false, false, "Memory of GPU 0, in MB"},
	{"gpu_factor", Numeric, false, false, "CUDA compute capability of GPU 0"},
	{"gpu_status", String, false, false, "Health of GPU 0"},
	{"gpu_mused", Numeric, true, true, "Memory in use on GPU 0, in MB"},
	{"gpu_ut", Numeric, true, true, "Utilization of GPU 0, from 0 to 1"},
	{"gpu_mut", Numeric, true, true, "Memory utilization of GPU 0, from 0 to 1"},
	{"gpu_temp", Numeric, true, true, "Temperature of GPU 0, in degrees Celsius"},
	{"gpu_ecc", Numeric, true, true, "ECC errors of GPU 0"},
	{"gpu_mode", Numeric, true, false, "Compute mode of GPU 0"},
	{"gpu_pstate", Numeric, true, false, "Performance state of GPU 0"},
}

// PerGPU splits a name such as gpu_mtotal3 into the resource and the number of its GPU.
func PerGPU(name string) (r Resource, gpu int, found bool) {
	if !strings.HasPrefix(name, "gpu_") {
		return r, 0, false
	}
	base := strings.TrimRight(name, "0123456789")
	i := slices.IndexFunc(perGPU, func(r Resource) bool { return r.Name == base })
	if i < 0 {
		return r, 0, false
	}
	if base == name {
		return perGPU[i], 0, true
	}
	gpu, err := strconv.Atoi(name[len(base):])
	return perGPU[i], gpu, err == nil && gpu < MaxGPUs
}

// isGPUMemory reports whether a resource is an amount of one GPU's memory.
func isGPUMemory(name string) bool {
	r, _, _ := PerGPU(name)
	return r.Name == "gpu_mtotal" || r.Name == "gpu_mused"
}
