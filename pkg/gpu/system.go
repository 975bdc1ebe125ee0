package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// System is the driver as the kernel shows it, under a root directory.
type System struct {
	Root string
}

func (s System) path(parts ...string) string {
	return filepath.Join(append([]string{"/", s.Root}, parts...)...)
}

func (s System) read(parts ...string) string {
	content, _ := os.ReadFile(s.path(parts...)) // a file is missing when its part of the driver is
	return string(content)
}

// Program returns where the driver has one of its programs. Not every system has them in /usr/bin.
func (s System) Program(name string) string {
	if path, err := exec.LookPath(name); s.Root == "" && err == nil {
		return path
	}
	return s.path("usr/bin", name)
}

// boundGPUs names the GPUs that the kernel module has taken.
func (s System) boundGPUs() []string {
	names, _ := filepath.Glob(s.path("proc/driver/nvidia/gpus/*"))
	return names
}

// field returns the number that follows a name at the start of a line.
func field(table, name string) (uint32, bool) {
	_, rest, found := strings.Cut("\n"+table, "\n"+name+" ")
	rest, _, _ = strings.Cut(rest, "\n")
	n, err := strconv.ParseUint(strings.TrimSpace(rest), 10, 32)
	return uint32(n), found && err == nil
}

// The numbers that the driver fixes.
const (
	gpuMajor     = 195
	modesetMinor = 254
	controlMinor = 255
)

// majors are the numbers of the driver's kinds of device. One that is not loaded is 0.
type majors struct{ gpu, memory, capability uint32 }

func (s System) majors() (m majors) {
	characters, _, _ := strings.Cut(s.read("proc/devices"), "Block devices:")
	for line := range strings.Lines(characters) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		major, _ := strconv.ParseUint(number, 10, 32)
		switch name {
		case "nvidia", "nvidia-frontend":
			m.gpu = uint32(major)
		case "nvidia-uvm":
			m.memory = uint32(major)
		case "nvidia-caps":
			m.capability = uint32(major)
		}
	}
	return m
}

// node is a device file.
type node struct {
	name         string // under /dev
	major, minor uint32
}

func (m majors) common() []node {
	return []node{{"nvidiactl", m.gpu, controlMinor}, {"nvidia-uvm", m.memory, 0}, {"nvidia-uvm-tools", m.memory, 1}}
}

func (m majors) ofGPU(minor int) node { return node{fmt.Sprint("nvidia", minor), m.gpu, uint32(minor)} }

// hostNodes returns those that a host with these GPUs needs whatever its jobs are.
func (s System) hostNodes(gpus []host.GPU) []node {
	numbers := s.majors()
	nodes := numbers.common()
	for _, g := range gpus {
		nodes = append(nodes, numbers.ofGPU(g.Minor))
	}
	return nodes
}

// capabilities returns the nodes of a MIG device: its GPU instance's and its own. They go by the GPU's minor number, not its index.
func (s System) capabilities(m majors, minor int, d job.Device) (nodes []node, err error) {
	table, instance := s.read("proc/driver/nvidia-caps/mig-minors"), fmt.Sprintf("gpu%d/gi%d", minor, d.Instance)
	for _, name := range []string{instance + "/access", fmt.Sprintf("%s/ci%d/access", instance, d.Compute.ID)} {
		number, found := field(table, name)
		if !found {
			return nil, fmt.Errorf("%s does not list %s", s.path("proc/driver/nvidia-caps/mig-minors"), name)
		}
		nodes = append(nodes, node{fmt.Sprint("nvidia-caps/nvidia-cap", number), m.capability, number})
	}
	return nodes, nil
}

func (s System) has(n node) bool {
	var stat unix.Stat_t
	return unix.Stat(s.path("dev", n.name), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(n.major, n.minor)
}

// makeNodes makes those that are missing or have an old number, with the owner and mode that the
// module's parameters give. It fails quietly for anyone but root, and the doctor then says what is missing.
func (s System) makeNodes(nodes []node) {
	for _, n := range nodes {
		if n.major == 0 || os.Geteuid() != 0 || s.has(n) {
			continue
		}
		params, path := s.read("proc/driver/nvidia/params"), s.path("dev", n.name)
		if modify, set := field(params, "ModifyDeviceFiles:"); set && modify == 0 {
			return
		}
		uid, _ := field(params, "DeviceFileUID:")
		gid, _ := field(params, "DeviceFileGID:")
		mode, set := field(params, "DeviceFileMode:")
		if !set {
			mode = 0o666
		}
		if strings.HasPrefix(n.name, "nvidia-caps/") {
			mode &= 0o444
		}
		// It is made aside, as another job may be starting on the same GPU.
		aside := fmt.Sprint(path, ".", rand.Uint32())
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), unix.Mknod(aside, unix.S_IFCHR, int(unix.Mkdev(n.major, n.minor))),
			os.Chown(aside, int(uid), int(gid)), os.Chmod(aside, fs.FileMode(mode)), os.Rename(aside, path))
		if err != nil {
			slog.Warn("cannot make a device node", "path", path, "error", err)
		}
	}
}

// Access is what a job may open of the driver.
type Access struct {
	Majors  []uint32 // all of the driver's
	Allowed []uint64
}

// Access makes the nodes that a run needs, and returns them.
func (m *Manager) Access(grants []job.Grant, devices []job.Device) (Access, error) {
	numbers := m.System.majors()
	// A driver that is loaded later finds the fence already there.
	access := Access{Majors: slices.DeleteFunc([]uint32{gpuMajor, numbers.gpu, numbers.memory, numbers.capability}, func(n uint32) bool { return n == 0 })}
	if access.Majors = slices.Compact(access.Majors); len(devices) == 0 {
		return access, nil
	}
	nodes := numbers.common()
	for _, d := range devices {
		minor := m.card(grants[d.Grant].GPU).view.Load().Minor
		if nodes = append(nodes, numbers.ofGPU(minor)); grants[d.Grant].Place != nil && numbers.capability != 0 {
			more, err := m.System.capabilities(numbers, minor, d)
			if err != nil {
				return access, err
			}
			nodes = append(nodes, more...)
		}
	}
	m.System.makeNodes(nodes)
	for _, n := range append(nodes, node{major: numbers.gpu, minor: modesetMinor}) {
		if !strings.HasPrefix(n.name, "nvidia-uvm") {
			n.major = cmp.Or(n.major, gpuMajor)
		}
		if n.major != 0 {
			access.Allowed = append(access.Allowed, unix.Mkdev(n.major, n.minor))
		}
	}
	access.Allowed = slices.Compact(slices.Sorted(slices.Values(access.Allowed)))
	return access, nil
}
