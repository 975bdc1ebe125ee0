package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/host"
)

func fine(step, format string, args ...any) host.Check {
	return host.Check{Step: step, Verdict: host.Fine, Finding: fmt.Sprintf(format, args...)}
}

func broken(step, finding, remedy string) host.Check {
	return host.Check{Step: step, Verdict: host.Broken, Finding: finding, Remedy: remedy}
}

func doubt(step, finding, remedy string) host.Check {
	return host.Check{Step: step, Verdict: host.Doubt, Finding: finding, Remedy: remedy}
}

// pciGPUs returns the driver that each of NVIDIA's display and 3D controllers is bound to, by address.
func (s System) pciGPUs() map[string]string {
	drivers := map[string]string{}
	entries, _ := os.ReadDir(s.path("sys/bus/pci/devices"))
	for _, entry := range entries {
		if dir := "sys/bus/pci/devices/" + entry.Name(); strings.HasPrefix(s.read(dir, "vendor"), "0x10de") && strings.HasPrefix(s.read(dir, "class"), "0x03") {
			driver, _ := os.Readlink(s.path(dir, "driver"))
			drivers[entry.Name()] = strings.TrimPrefix(filepath.Base(driver), ".")
		}
	}
	return drivers
}

// walkDriver goes from the bus to NVML. A step is not blamed if NVML has found all the GPUs in spite of it, as it may in a container.
func (m *Manager) walkDriver(seen int) []host.Check {
	m.mu.Lock()
	failure := m.failure
	m.mu.Unlock()
	pci := m.System.pciGPUs()
	if len(pci) == 0 && seen == 0 && m.System.majors().gpu == 0 {
		return []host.Check{{Step: "PCI", Verdict: host.Nothing, Finding: "no NVIDIA GPU is on the PCI bus"}}
	}
	module := fine("Kernel module", "nvidia is loaded")
	if m.System.majors().gpu == 0 {
		module = doubt(module.Step, "the kernel lists no device of nvidia's", "run modprobe nvidia, unless this host has another way to its GPUs")
	}
	for _, address := range slices.Backward(slices.Sorted(maps.Keys(pci))) {
		if driver := pci[address]; driver == "" {
			module = broken(module.Step, "no driver has taken the GPU at "+address, "install NVIDIA's driver and run modprobe nvidia; dmesg says why that fails")
		} else if driver != "nvidia" {
			module = broken(module.Step, "the GPU at "+address+" is bound to "+driver, "unbind or blacklist "+driver+", and run modprobe nvidia")
		}
	}
	checks := []host.Check{fine("PCI", "%d NVIDIA GPUs", len(pci)), module, m.checkNodes(), fine("Library", "libnvidia-ml.so.1 is loaded"), fine("NVML", "%d GPUs", seen)}
	switch library, session := &checks[3], &checks[4]; {
	case errors.Is(failure, errNoLibrary):
		*library = broken(library.Step, failure.Error(), "install the driver's user-space package, and run ldconfig")
		return checks[:4]
	case errors.Is(failure, nvml.ERROR_LIB_RM_VERSION_MISMATCH):
		*session = broken(session.Step, failure.Error(), "the library and the loaded module differ; reload the module or reboot, and restart lim")
	case errors.Is(failure, nvml.ERROR_NO_PERMISSION):
		*session = broken(session.Step, failure.Error(), "run lim as root, outside any cgroup that hides the GPUs")
	case failure != nil:
		*session = broken(session.Step, failure.Error(), "dmesg says what the driver met; reset the GPU or reboot the host")
	case seen < len(pci) || seen == 0:
		*session = broken(session.Step, fmt.Sprintf("it lists %d GPUs, and the bus has %d", seen, len(pci)), "dmesg says why the driver left one out")
	}
	return checks
}

func (m *Manager) checkNodes() host.Check {
	const step = "Device nodes"
	gpus, _ := m.Survey()
	nodes := m.System.hostNodes(gpus)
	for _, n := range nodes {
		if n.major == 0 {
			module := "nvidia"
			if strings.HasPrefix(n.name, "nvidia-uvm") {
				module = "nvidia-uvm"
			}
			return doubt(step, "no module serves /dev/"+n.name, "run modprobe "+module+", which CUDA needs")
		} else if !m.System.has(n) {
			return doubt(step, m.System.path("dev", n.name)+" is missing", "run lim as root, which makes it, or run nvidia-modprobe -u -c 0")
		}
	}
	return fine(step, "%d are present", len(nodes))
}

// explainMissing is empty if every GPU is there.
func (m *Manager) explainMissing(seen int) (why string, broken bool) {
	checks := m.walkDriver(seen)
	if step := host.FirstBroken(checks); step != nil {
		return step.Finding + "; " + step.Remedy, true
	} else if seen == 0 {
		return checks[0].Finding, false
	}
	return "", false
}

// Diagnose walks from the PCI bus to each GPU. It makes no call to NVML, which may be what hangs.
func (m *Manager) Diagnose(hostName string) []host.Check {
	gpus, why := m.Survey()
	if m.lib == nil {
		return []host.Check{{Step: "GPUs", Verdict: host.Nothing, Finding: why}}
	} else if why == unanswered {
		return []host.Check{broken("NVML", why, "start nvidia-persistenced, without which NVML can take minutes; dmesg shows a GPU that hangs")}
	}
	checks := m.walkDriver(len(gpus))
	if m.Simulated {
		checks = slices.Insert(checks, 0, doubt("GPUs", "they are simulated", "set BASALT_SIMULATED_GPUS=N for real ones"))
	}
	for _, g := range gpus {
		checks = append(checks, m.checkGPU(hostName, g)...)
	}
	if len(gpus) > 0 {
		checks = append(checks, m.checkHolders())
	}
	return checks
}

func (m *Manager) checkGPU(hostName string, g host.GPU) []host.Check {
	step, reset := fmt.Sprint("GPU ", g.Index), fmt.Sprintf("run badmin gpu reset %s:%d; if that fails, reboot the host", hostName, g.Index)
	mode := fine(step+" MIG", "off")
	if g.MIG {
		mode = fine(mode.Step, "on, with %d instances", len(g.Instances))
	}
	checks := []host.Check{fine(step, "%s, driver %s, %s", g.Model, g.Driver, g.UUID), mode, fine(step+" persistence", "on")}
	switch {
	case g.Fault == errNeedsReset.Error():
		checks[1] = broken(mode.Step, g.Fault, reset)
	case g.Fault == errTooOld.Error():
		checks[1] = broken(mode.Step, g.Fault, fmt.Sprintf("upgrade the driver, or run badmin gpu mig off HOST:%d", g.Index))
	case g.Fault == errHung.Error():
		return []host.Check{broken(step, g.Fault, "dmesg says what the driver waits for; if it does not come back, drain and reboot the host")}
	case g.Fault != "":
		return []host.Check{broken(step, g.Fault, cmp.Or(remedyFor(g, hostName), reset))}
	case g.Stuck != 0:
		checks[1] = broken(mode.Step, "slices are stuck: "+g.WhyStuck, "stop any other program that holds the driver; Basalt keeps trying")
	case len(g.Refused) > 0:
		checks[1] = doubt(mode.Step, "the driver refuses an instance: "+g.Refused[0].Why,
			"such jobs go elsewhere; basalt doctor --certify finds all that it refuses")
	case g.MIG && len(g.Profiles) == 0:
		checks[1] = broken(mode.Step, "on, and the driver offers no profile", fmt.Sprintf("run badmin gpu mig off %s:%d", hostName, g.Index))
	case g.MIG && len(g.Instances) == 0 && !m.manageMIG.Load():
		checks[1] = broken(mode.Step, "on, with no instance for a job", "set LSF_MANAGE_MIG=Y, or create instances with nvidia-smi mig")
	}
	if g.Notice != "" {
		checks[0] = doubt(step, g.Notice, reset)
	}
	if !g.Persistent {
		checks[2] = doubt(checks[2].Step, "off, so the driver is slow to start and may drop MIG instances", "start nvidia-persistenced")
	}
	switch link := step + " NVLink"; {
	case g.Domain != "" && g.Channels == 0:
		checks = append(checks, doubt(link, "it reaches other hosts, and this one has no IMEX channel",
			"run lim as root, with NVreg_ImexChannelCount above 0"))
	case g.Domain != "":
		checks = append(checks, fine(link, "domain %s, with %d IMEX channels", g.Domain, g.Channels))
	}
	return checks
}

// remedyFor knows the faults that a reset does not mend.
func remedyFor(g host.GPU, hostName string) string {
	switch fault := g.Fault; {
	case strings.Contains(fault, errNoFabric.Error()) && g.MIG: // the driver stops asking to join while MIG is in use
		return fmt.Sprintf("start nvidia-fabricmanager; if the GPU still does not join, run badmin gpu mig off %s:%d, and then on",
			hostName, g.Index)
	case strings.Contains(fault, errNoFabric.Error()):
		return "start nvidia-fabricmanager; its log says why a GPU does not join"
	case strings.Contains(fault, errReplaced.Error()):
		return "reboot the host, as badmin hreboot " + hostName + " does once its jobs have ended"
	case strings.Contains(fault, errRemap.Error()):
		return "run NVIDIA's field diagnostic, and have the GPU replaced"
	case strings.Contains(fault, imexRecovery):
		return "end the jobs that span the NVLink domain, and restart nvidia-imex on all of its hosts"
	}
	return ""
}

// checkHolders names the programs that have the driver open, other than lim, jobs and the persistence daemon.
func (m *Manager) checkHolders() host.Check {
	var holders []string
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		process := filepath.Dir(filepath.Dir(descriptor))
		if target, _ := os.Readlink(descriptor); !strings.HasPrefix(target, m.System.path("dev/nvidia")) || filepath.Base(process) == strconv.Itoa(os.Getpid()) {
			continue
		}
		name, groups := strings.TrimSpace(System{}.read(process, "comm")), System{}.read(process, "cgroup")
		if !strings.HasPrefix(name, "nvidia-persist") && !strings.Contains(groups, "/basalt.") {
			holders = append(holders, fmt.Sprintf("%s (%s)", name, filepath.Base(process)))
		}
	}
	const lim = "lim, which holds every GPU: stop it before you unload the module, or reset a GPU without badmin"
	if holders = slices.Compact(holders); len(holders) > 0 {
		return doubt("Other holders", strings.Join(holders, ", ")+", and "+lim,
			"stop the others if a slice is stuck, and before a reset or a change of MIG mode")
	}
	return fine("Other holders", "only %s", lim)
}
