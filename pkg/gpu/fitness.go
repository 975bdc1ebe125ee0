package gpu

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// With each of these NVML answers as usual, and a new job would fail or be at risk. Running jobs are left alone.
var (
	errReplaced = errors.New("the driver has been replaced on disk, so new programs cannot use the loaded module")
	errNoFabric = errors.New("the GPU has not joined the NVLink fabric, so CUDA cannot start")
	errRemap    = errors.New("the GPU has failed to remap a row of its memory")
)

const pendingRemap = "a row of memory awaits remapping; run badmin gpu reset"

// checkFitness returns why the GPU must take no new job. It is cheap enough to come before each.
func (c *card) checkFitness() error {
	fabric := c.readFabric()
	c.info.Channels = c.manager.hostFiles.Load().channelsFor(c.info.Domain)
	c.readRemapping()
	switch {
	case c.manager.library.Load().replaced():
		return errReplaced
	case c.remapFailed:
		return errRemap
	}
	return fabric
}

// readFabric also notes the GPU's NVLink domain. Hopper is the first to tell either.
func (c *card) readFabric() error {
	info, ret := c.fabricInfo()
	switch status := nvml.Return(info.Status); {
	case ret != nvml.SUCCESS, info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED:
		return errNoFabric
	case status == nvml.ERROR_NOT_SUPPORTED: // the driver has not tried to join one
	case status != nvml.SUCCESS:
		return fmt.Errorf("%w: %w", errNoFabric, status)
	case info.ClusterUuid != [16]uint8{}: // a fabric within one host has none
		c.info.Domain = fmt.Sprintf("%x.%d", info.ClusterUuid, info.CliqueId)
	}
	return nil
}

// fabricInfo prefers the deprecated call, since go-nvml's interface gives no way to simulate the other.
func (c *card) fabricInfo() (nvml.GpuFabricInfo, nvml.Return) {
	switch {
	case c.manager.has("nvmlDeviceGetGpuFabricInfo"):
		return c.device.GetGpuFabricInfo()
	case c.manager.has("nvmlDeviceGetGpuFabricInfoV"):
		info, ret := c.device.GetGpuFabricInfoV().V2()
		return nvml.GpuFabricInfo{ClusterUuid: info.ClusterUuid, Status: info.Status, CliqueId: info.CliqueId, State: info.State}, ret
	}
	return nvml.GpuFabricInfo{}, nvml.ERROR_FUNCTION_NOT_FOUND
}

// readRemapping keeps the last answer when it gets none, as while the GPU has MIG instances.
func (c *card) readRemapping() {
	if !c.manager.has("nvmlDeviceGetRemappedRows") {
		return
	}
	_, _, pending, failed, ret := c.device.GetRemappedRows()
	if ret != nvml.SUCCESS {
		if flag, known := c.fieldValue(nvml.FI_DEV_REMAPPED_FAILURE); known {
			c.remapFailed = flag != 0
		}
		return
	}
	c.remapFailed, c.info.Notice = failed, ""
	if pending {
		c.info.Notice = pendingRemap
	}
}

const libraryName = "libnvidia-ml.so.1"

// library is the file of NVML that this process has mapped.
type library struct {
	path    string // empty if it is not known
	deleted bool
}

func (s System) loadedLibrary() *library {
	maps := s.read("proc/self/maps")
	if maps == "" {
		maps = System{}.read("proc/self/maps")
	}
	for line := range strings.Lines(maps) {
		_, path, _ := strings.Cut(strings.TrimSpace(line), " /")
		path, deleted := strings.CutSuffix("/"+path, " (deleted)")
		if strings.HasPrefix(filepath.Base(path), "libnvidia-ml.so") {
			return &library{path, deleted}
		}
	}
	return &library{}
}

// replaced reports whether a new process would load another release. A file has its release in its
// name, so one that is installed again under that name is the same.
func (l *library) replaced() bool {
	if l == nil || l.path == "" {
		return false
	}
	installed, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(l.path), libraryName))
	if err != nil || filepath.Base(l.path) == libraryName {
		return l.deleted
	}
	return filepath.Base(installed) != filepath.Base(l.path)
}
