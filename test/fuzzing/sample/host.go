// Package sample is what a host reports, for the fuzz targets to start from.
package sample

import (
	"basalt/pkg/host"
	"basalt/pkg/mig"
)

// Inventory returns that of a small host with a bit of everything. It shares no memory with another.
func Inventory(name string) *host.Inventory {
	profiles := mig.Models()[0].Profiles
	var instances []mig.Instance
	for _, p := range profiles {
		if p.Slices == 3 {
			instances = []mig.Instance{{Place: p.At(0), Computes: []mig.Compute{{Slices: 3, UUID: "MIG-" + name}}}}
		}
	}
	return &host.Inventory{
		Type: "X86_64", CPUs: 4, MemoryMiB: 8192, Threads: []host.Thread{{}, {CPU: 1}, {CPU: 2, Core: 2, Socket: 1, Node: 1}},
		GPUs: []host.GPU{
			{UUID: name + "0", Model: "A100", Driver: "535.1", Capability: "8.0", MemoryMiB: 40960, MIG: true, Profiles: profiles, Instances: instances},
			{UUID: name + "1", Index: 1, MemoryMiB: 40960, Links: []int{2}, CPUs: []int{0, 1}},
			{UUID: name + "2", Index: 2, MemoryMiB: 40960, Links: []int{1}, NUMANode: 1},
		},
	}
}

// Load returns that of the same host.
func Load(name string) *host.Load {
	return &host.Load{MemoryMiB: 8192, GPUs: map[string]host.GPULoad{name + "0": {UsedMiB: 5}}, Site: map[string]string{"free": "2"}}
}
