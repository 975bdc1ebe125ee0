package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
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
type majors struct{ gpu, memory, capability, channel uint32 }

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
		case "nvidia-caps-imex-channels":
			m.channel = uint32(major)
		}
	}
	return m
}

// node is a device file.
type node struct {
	name         string // under /dev
	major, minor uint32
	rules        string // the file that gives its mode and whether it may be made, if the module's parameters do not
	private      bool   // it is for one job's owner alone
}

func (m majors) common() []node {
	return []node{
		{name: "nvidiactl", major: m.gpu, minor: controlMinor},
		{name: "nvidia-uvm", major: m.memory},
		{name: "nvidia-uvm-tools", major: m.memory, minor: 1},
	}
}

func (m majors) ofGPU(minor int) node {
	return node{name: fmt.Sprint("nvidia", minor), major: m.gpu, minor: uint32(minor)}
}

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
		rules := "proc/driver/nvidia/capabilities/" + strings.Replace(name, "/", "/mig/", 1)
		nodes = append(nodes, node{name: fmt.Sprint("nvidia-caps/nvidia-cap", number), major: m.capability, minor: number, rules: rules})
	}
	return nodes, nil
}

func (s System) has(n node) bool {
	var stat unix.Stat_t
	return unix.Stat(s.path("dev", n.name), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(n.major, n.minor)
}

// nodeRules is how the driver wants a node made.
type nodeRules struct {
	make           bool
	uid, gid, mode uint32
}

// rulesFor reads what nvidia-modprobe does: a capability's own file, and for any other node the module's parameters.
func (s System) rulesFor(n node) nodeRules {
	fieldOr := func(table, name string, otherwise uint32) uint32 {
		if value, set := field(table, name); set {
			return value
		}
		return otherwise
	}
	params := s.read("proc/driver/nvidia/params")
	modify := fieldOr(params, "ModifyDeviceFiles:", 1)
	switch {
	case n.private:
		return nodeRules{make: modify != 0, mode: channelMode}
	case n.rules != "":
		own := s.read(n.rules)
		return nodeRules{make: fieldOr(own, "DeviceFileModify:", modify) != 0, mode: fieldOr(own, "DeviceFileMode:", 0o444)}
	}
	return nodeRules{
		make: modify != 0,
		uid:  fieldOr(params, "DeviceFileUID:", 0),
		gid:  fieldOr(params, "DeviceFileGID:", 0),
		mode: fieldOr(params, "DeviceFileMode:", 0o666),
	}
}

// makeNodes makes those that are missing or have an old number.
// It fails quietly for anyone but root, and the doctor then says what is missing.
func (s System) makeNodes(nodes []node) {
	for _, n := range nodes {
		if n.major == 0 || os.Geteuid() != 0 || s.has(n) {
			continue
		}
		rules, path := s.rulesFor(n), s.path("dev", n.name)
		if !rules.make {
			continue
		}
		// It is made aside, as another job may be starting on the same GPU.
		aside := fmt.Sprint(path, ".", rand.Uint32())
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), unix.Mknod(aside, unix.S_IFCHR, int(unix.Mkdev(n.major, n.minor))),
			os.Chown(aside, int(rules.uid), int(rules.gid)), os.Chmod(aside, fs.FileMode(rules.mode)), os.Rename(aside, path))
		if err != nil {
			slog.Warn("cannot make a device node", "path", path, "error", err)
		}
	}
}
