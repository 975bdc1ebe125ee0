package replay

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"basalt/lsfconf"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// Hardware is hosts that are all alike. They are named host1, host2 and so on.
type Hardware struct {
	Hosts, Slots int
	MemoryMiB    int64
	GPUs         []GPU
}

// GPU is one GPU of each host.
type GPU struct {
	Model mig.Model
	Whole bool // MIG is off
}

func (hw Hardware) names() (names []string) {
	for i := range hw.Hosts {
		names = append(names, fmt.Sprint("host", i+1))
	}
	return names
}

// inventory has two sockets, and NVLink between whole GPUs of one model.
func (hw Hardware) inventory(name string) *host.Inventory {
	inventory := &host.Inventory{Type: "X86_64", CPUs: hw.Slots, MemoryMiB: hw.MemoryMiB, SwapMiB: hw.MemoryMiB, TmpMiB: hw.MemoryMiB}
	for i, g := range hw.GPUs {
		gpu := host.GPU{
			UUID: fmt.Sprintf("GPU-%s-%d", name, i), Index: i, Model: resreq.ModelName(g.Model.Product), MemoryMiB: g.Model.MemoryMiB,
			Capability: fmt.Sprintf("%d.%d", g.Model.Capability[0], g.Model.Capability[1]), NUMANode: 2 * i / len(hw.GPUs), Simulated: true, MIG: !g.Whole,
		}
		if gpu.MIG {
			gpu.Profiles = g.Model.Profiles
		}
		for k, other := range hw.GPUs {
			if k != i && g.Whole && other.Whole && other.Model.Name == g.Model.Name {
				gpu.Links = append(gpu.Links, k)
			}
		}
		inventory.GPUs = append(inventory.GPUs, gpu)
	}
	for cpu := range min(hw.Slots, maxThreads) {
		socket := 2 * cpu / min(hw.Slots, maxThreads)
		inventory.Threads = append(inventory.Threads, host.Thread{CPU: cpu, Core: cpu, Socket: socket, Node: socket})
	}
	return inventory
}

const maxThreads = 256

// Files is how a replay's configuration is read: Basalt's defaults, for the hardware's hosts, in the directory "/".
func (hw Hardware) Files(file string) ([]byte, error) {
	switch name := path.Base(file); name {
	case "lsf.conf":
		return []byte("LSF_MASTER_LIST=host1\nLSF_MANAGE_MIG=Y\n"), nil
	case "lsf.shared":
		return []byte("Begin Cluster\nClusterName\nreplay\nEnd Cluster\n"), nil
	case "lsf.cluster.replay":
		return []byte("Begin Host\nHOSTNAME\n" + strings.Join(hw.names(), "\n") + "\nEnd Host\n"), nil
	case "lsb.queues", "lsb.params":
		return lsfconf.Files.ReadFile(name)
	}
	return nil, fs.ErrNotExist
}

// Under returns the hardware under a policy. Where that was written for other hosts, what it says of hosts by name is left out.
func (hw Hardware) Under(policy *conf.Config) Cluster {
	config := *policy
	c, names := Cluster{&config, map[string]*host.Inventory{}}, slices.Sorted(slices.Values(hw.names()))
	for _, name := range names {
		c.Inventories[name] = hw.inventory(name)
	}
	config.Policy.ManageMIG = true
	if slices.EqualFunc(config.Hosts, names, func(h conf.Host, name string) bool { return h.Name == name }) {
		return c
	}
	config.Hosts, config.HostGroups = nil, nil
	for _, name := range names {
		config.Hosts = append(config.Hosts, conf.Host{Name: name, Server: true, Slots: conf.SlotPerCPU, CPUFactor: 1})
	}
	config.Queues, config.Pools = slices.Clone(config.Queues), slices.Clone(config.Pools)
	for i := range config.Queues {
		config.Queues[i].Hosts = nil
	}
	for i := range config.Pools {
		config.Pools[i].Hosts = nil
	}
	config.Limits = slices.DeleteFunc(slices.Clone(config.Limits), func(l conf.Limit) bool {
		return len(l.Hosts.Words) > 0 && !slices.Equal(l.Hosts.Words, []string{"all"})
	})
	for i := range config.Limits {
		config.Limits[i].OnHosts = names
	}
	return c
}
