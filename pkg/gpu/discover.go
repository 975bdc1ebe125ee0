package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// discover reads all that can change, and on first sight what cannot.
func (c *card) discover(d found, peers []found) error {
	if !c.known {
		c.info, c.known = c.manager.identify(d), true
	}
	c.subscribe()
	c.info.Driver, c.info.CUDA = c.manager.versions()
	persistence, _ := d.GetPersistenceMode()
	c.info.Index, c.info.Persistent = d.index, persistence == nvml.FEATURE_ENABLED
	c.readLinks(d, peers)
	var ret nvml.Return
	if c.info.Minor, ret = d.GetMinorNumber(); ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
		return check("reading the minor number", ret)
	}
	on, err := c.readMIGMode()
	if err != nil {
		return err
	}
	if c.info.MIG = on; !on {
		c.info.Profiles, c.profiles, c.instances = nil, nil, nil
		return nil
	}
	if !c.manager.canPlace() {
		return errTooOld
	}
	if c.profiles == nil {
		if err := c.readProfiles(); err != nil {
			return err
		}
	}
	return c.readInstances()
}

// versions are read afresh, since a driver can be replaced under a running lim.
func (m *Manager) versions() (driver, cuda string) {
	driver, _ = m.lib.SystemGetDriverVersion()
	if !m.has("nvmlSystemGetCudaDriverVersion") {
		return driver, ""
	} else if n, ret := m.lib.SystemGetCudaDriverVersion(); ret == nvml.SUCCESS {
		cuda = fmt.Sprintf("%d.%d", n/1000, n%1000/10) // as nvml.h's NVML_CUDA_DRIVER_VERSION_MAJOR and MINOR
	}
	return driver, cuda
}

// identify leaves out what the driver does not tell.
func (m *Manager) identify(d found) host.GPU {
	g := host.GPU{UUID: d.uuid, Simulated: m.Simulated, NUMANode: host.Unknown}
	name, _ := d.GetName()
	g.Model = resreq.ModelName(name)
	if major, minor, ret := d.GetCudaComputeCapability(); ret == nvml.SUCCESS {
		g.Capability = fmt.Sprintf("%d.%d", major, minor)
	}
	if memory, ret := d.GetMemoryInfo(); ret == nvml.SUCCESS {
		g.MemoryMiB = int64(memory.Total >> 20)
	}
	// GetNumaNodeId is only for GPUs that are NUMA nodes themselves.
	if m.has("nvmlDeviceGetMemoryAffinity") {
		if nodes := members(d.GetMemoryAffinity(maxSet, nvml.AFFINITY_SCOPE_NODE)); len(nodes) > 0 {
			g.NUMANode = nodes[0]
		}
	}
	g.CPUs = members(d.GetCpuAffinity(maxSet))
	return g
}

// maxSet is the size of the kernel's usual sets of CPUs and of nodes.
const maxSet = 1024

func members(set []uint, ret nvml.Return) (all []int) {
	for i := 0; ret == nvml.SUCCESS && i < len(set)*bits.UintSize; i++ {
		if set[i/bits.UintSize]>>(i%bits.UintSize)&1 == 1 {
			all = append(all, i)
		}
	}
	return all
}

// readLinks asks only when the GPUs or their modes have changed, since a peer may hang.
func (c *card) readLinks(d found, peers []found) {
	var now string
	for _, peer := range peers {
		now += fmt.Sprint(peer.uuid, peer.index, c.manager.card(peer.uuid).view.Load().MIG)
	}
	if now != c.peers {
		c.info.Links, c.peers = linked(d, peers), now
	}
}

// linked asks for peer access, which unlike a walk of the links also sees through a switch.
func linked(d found, peers []found) (indices []int) {
	for _, peer := range peers {
		if peer.index == d.index {
			continue
		}
		if status, ret := d.GetP2PStatus(peer.Device, nvml.P2P_CAPS_INDEX_NVLINK); ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			indices = append(indices, peer.index)
		}
	}
	return indices
}

var errNeedsReset = errors.New("a change of MIG mode is pending; reset the GPU or reboot the host")

var errTooOld = errors.New("the driver is too old for MIG; install release 470 or later")

// canPlace is false for the first drivers with MIG. go-nvml asks for placements in a way that only the second version allows.
func (m *Manager) canPlace() bool {
	return m.has("nvmlDeviceGetGpuInstancePossiblePlacements_v2") && m.has("nvmlDeviceCreateGpuInstanceWithPlacement")
}

func (c *card) readMIGMode() (on bool, err error) {
	if !c.manager.has("nvmlDeviceGetMigMode") {
		return false, nil
	}
	current, pending, ret := c.device.GetMigMode()
	switch {
	case ret == nvml.ERROR_NOT_SUPPORTED:
		return false, nil
	case ret != nvml.SUCCESS:
		return false, check("reading the MIG mode", ret)
	case current != pending:
		return false, errNeedsReset
	}
	return current == nvml.DEVICE_MIG_ENABLE, nil
}

// absent reports whether a profile index is a gap, or newer than the driver.
func absent(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_INVALID_ARGUMENT
}

func (c *card) readProfiles() error {
	var infos []nvml.GpuInstanceProfileInfo
	var profiles []mig.Profile
	var largest int64
	var indices []int
	for index := range nvml.GPU_INSTANCE_PROFILE_COUNT {
		info, ret := c.device.GetGpuInstanceProfileInfo(index)
		if absent(ret) || ret == nvml.SUCCESS && info.InstanceCount == 0 {
			continue
		} else if ret != nvml.SUCCESS {
			return check("reading the MIG profiles", ret)
		}
		places, ret := c.device.GetGpuInstancePossiblePlacements(&info)
		if ret != nvml.SUCCESS {
			return check("reading the MIG placements, which takes root", ret)
		}
		p := mig.Profile{ID: info.Id, Slices: int(info.SliceCount), MemoryMiB: int64(info.MemorySizeMB), MaxCount: int(info.InstanceCount)}
		for _, place := range places {
			p.Starts, p.Span = append(p.Starts, int(place.Start)), int(place.Size)
		}
		infos, profiles, indices = append(infos, info), append(profiles, p), append(indices, index)
		largest = max(largest, p.MemoryMiB)
	}
	// Under MIG a driver may not tell the GPU's memory. The largest profile has nearly all of it.
	c.info.MemoryMiB = max(c.info.MemoryMiB, largest)
	for i, p := range profiles {
		computed := mig.ProfileName(p.Slices, p.MemoryMiB, c.info.MemoryMiB) + suffix(indices[i])
		profiles[i].Name = cmp.Or(c.driversName(indices[i], p), computed)
	}
	c.profiles, c.info.Profiles = infos, profiles
	return nil
}

// namingDevice is a simulated GPU, for which go-nvml's versioned calls cannot be made.
type namingDevice interface{ ProfileName(id uint32) string }

// driversName returns a profile's name as nvidia-smi shows it, which no formula gives on every GPU.
// It is empty if the driver is too old to tell, or if a job could not ask for that name.
func (c *card) driversName(index int, p mig.Profile) (name string) {
	if d, simulated := c.device.(namingDevice); simulated {
		name = d.ProfileName(p.ID)
	} else if c.manager.has("nvmlDeviceGetGpuInstanceProfileInfoV") {
		info, _ := c.device.GetGpuInstanceProfileInfoV(index).V2()
		for _, char := range info.Name {
			if char == 0 {
				break
			}
			name += string(rune(char))
		}
	}
	size, err := mig.ParseSize(strings.TrimPrefix(name, "MIG "))
	if err != nil || size.GI != p.Slices || (mig.Profile{Name: size.Profile}).Suffix() != suffix(index) {
		return ""
	}
	return size.Profile
}

func suffix(profileIndex int) string {
	switch profileIndex {
	case nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV1, nvml.GPU_INSTANCE_PROFILE_2_SLICE_REV1:
		return "+me"
	case nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME, nvml.GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME:
		return "+me.all"
	case nvml.GPU_INSTANCE_PROFILE_1_SLICE_NO_ME, nvml.GPU_INSTANCE_PROFILE_2_SLICE_NO_ME:
		return "-me"
	case nvml.GPU_INSTANCE_PROFILE_1_SLICE_GFX, nvml.GPU_INSTANCE_PROFILE_2_SLICE_GFX,
		nvml.GPU_INSTANCE_PROFILE_3_SLICE_GFX, nvml.GPU_INSTANCE_PROFILE_4_SLICE_GFX:
		return "+gfx"
	}
	return ""
}
