package gpu

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"basalt/pkg/job"
)

// Access is what a job may open of the driver.
type Access struct {
	Majors  []uint32 // all of the driver's
	Allowed []uint64
	Channel string // the path of an IMEX channel that must be given to the job's owner, or ""
}

// GiveChannel makes the channel's node a user's alone, whatever mode its last owner has left it with.
func (a Access) GiveChannel(owner uint32) error {
	if a.Channel == "" {
		return nil
	}
	return cmp.Or(os.Chown(a.Channel, int(owner), -1), os.Chmod(a.Channel, channelMode))
}

const channelMode = 0o600

// hostFiles is what the kernel shows beside the GPUs' own nodes. It is read at each Refresh, and not for each job.
type hostFiles struct {
	drm      []drmNode
	channels int
	channel0 bool // its node exists, which by default it does not
}

// drmNode is a node of /dev/dri.
type drmNode struct {
	device uint64
	nvidia bool
	gpu    string // its UUID
}

func (s System) readHostFiles() *hostFiles {
	return &hostFiles{drm: s.drmNodes(), channels: s.countChannels(), channel0: s.has(s.majors().ofChannel(0))}
}

// channelsFor returns how many IMEX channels a GPU's jobs may be given. Outside an NVLink domain, only a site that has made one wants any.
func (f *hostFiles) channelsFor(domain string) int {
	if domain == "" && !f.channel0 {
		return 0
	}
	return f.channels
}

// drmNodes is empty unless one of them is NVIDIA's.
func (s System) drmNodes() (nodes []drmNode) {
	entries, _ := os.ReadDir(s.path("sys/class/drm")) // there is none without the module
	for _, entry := range entries {
		var major, minor uint32
		if _, err := fmt.Sscanf(s.read("sys/class/drm", entry.Name(), "dev"), "%d:%d", &major, &minor); err != nil {
			continue // a connector
		}
		target, _ := os.Readlink(s.path("sys/class/drm", entry.Name(), "device"))
		information := s.read("proc/driver/nvidia/gpus", filepath.Base(target), "information")
		_, uuid, _ := strings.Cut(information, "GPU UUID:")
		uuid, _, _ = strings.Cut(uuid, "\n")
		nodes = append(nodes, drmNode{unix.Mkdev(major, minor), information != "", strings.TrimSpace(uuid)})
	}
	if !slices.ContainsFunc(nodes, func(n drmNode) bool { return n.nvidia }) {
		return nil
	}
	return nodes
}

func (m majors) ofChannel(number int) node {
	return node{name: fmt.Sprint("nvidia-caps-imex-channels/channel", number), major: m.channel, minor: uint32(number), private: true}
}

// countChannels returns how many IMEX channels the module has or, where only the site may make their nodes, how many it has made.
func (s System) countChannels() (count int) {
	numbers := s.majors()
	if numbers.channel == 0 {
		return 0
	}
	if os.Geteuid() == 0 && s.rulesFor(numbers.ofChannel(0)).make {
		most, _ := field(s.read("proc/driver/nvidia/params"), "ImexChannelCount:")
		count = int(most)
	}
	for s.has(numbers.ofChannel(count)) {
		count++
	}
	return count
}

// Access makes the nodes that a run needs, and returns them.
func (m *Manager) Access(grants []job.Grant, devices []job.Device) (Access, error) {
	numbers := m.System.majors()
	// A driver that is loaded later finds the fence already there.
	access := Access{Majors: []uint32{gpuMajor, numbers.gpu, numbers.memory, numbers.capability, numbers.channel}}
	for _, n := range m.hostFiles.Load().drm {
		access.Majors = append(access.Majors, unix.Major(n.device))
		if !n.nvidia || slices.ContainsFunc(devices, func(d job.Device) bool { return grants[d.Grant].GPU == n.gpu }) {
			access.Allowed = append(access.Allowed, n.device)
		}
	}
	access.Majors = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(access.Majors))), func(n uint32) bool { return n == 0 })
	if len(devices) == 0 {
		return access, nil
	}
	nodes, err := m.nodesOf(numbers, grants, devices)
	if err != nil {
		return access, err
	}
	m.System.makeNodes(nodes)
	for _, n := range append(nodes, node{major: numbers.gpu, minor: modesetMinor}) {
		if !strings.HasPrefix(n.name, "nvidia-uvm") {
			n.major = cmp.Or(n.major, gpuMajor)
		}
		if n.major != 0 {
			access.Allowed = append(access.Allowed, unix.Mkdev(n.major, n.minor))
		}
		if n.private && m.System.isPrivate(n) {
			access.Channel = m.System.path("dev", n.name)
		}
	}
	// Until the masters can give out channels, jobs have the one that a site opens to all.
	if numbers.channel != 0 && m.format3.Load() {
		access.Allowed = append(access.Allowed, unix.Mkdev(numbers.channel, 0))
	}
	access.Allowed = slices.Compact(slices.Sorted(slices.Values(access.Allowed)))
	return access, nil
}

func (m *Manager) nodesOf(numbers majors, grants []job.Grant, devices []job.Device) ([]node, error) {
	nodes := numbers.common()
	for _, d := range devices {
		grant := grants[d.Grant]
		minor := m.card(grant.GPU).view.Load().Minor
		nodes = append(nodes, numbers.ofGPU(minor))
		if grant.Channel != nil && numbers.channel != 0 {
			nodes = append(nodes, numbers.ofChannel(*grant.Channel))
		}
		if grant.Place != nil && numbers.capability != 0 {
			more, err := m.System.capabilities(numbers, minor, d)
			if err != nil {
				return nil, err
			}
			nodes = append(nodes, more...)
		}
	}
	return nodes, nil
}

// isPrivate reports whether a node is one that lim may hand from owner to owner, and not one that a site has opened to all.
func (s System) isPrivate(n node) bool {
	var stat unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(s.path("dev", n.name), &stat) != nil {
		return false
	}
	return stat.Uid != 0 || stat.Mode&unix.S_IROTH == 0 // its last owner may have opened it
}
