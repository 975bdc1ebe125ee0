package gpu

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// walkCounter counts the walks of a GPU's MIG devices.
type walkCounter struct {
	nvml.Interface
	walks *atomic.Int32
}

type walkedDevice struct {
	nvml.Device
	walks *atomic.Int32
}

func (w walkCounter) DeviceGetHandleByIndex(index int) (nvml.Device, nvml.Return) {
	device, ret := w.Interface.DeviceGetHandleByIndex(index)
	return walkedDevice{device, w.walks}, ret
}

func (d walkedDevice) GetMaxMigDeviceCount() (int, nvml.Return) {
	d.walks.Add(1)
	return d.Device.GetMaxMigDeviceCount()
}

func (d walkedDevice) ProfileName(uint32) string { return "" }

// rig is a Manager of one simulated H100 in MIG mode.
type rig struct {
	*Manager
	t        *testing.T
	hardware *sim.File
	walks    atomic.Int32
}

func newRig(t *testing.T, layout string) *rig {
	t.Helper()
	r := &rig{t: t, hardware: &sim.File{Path: filepath.Join(t.TempDir(), "gpus.json")}}
	model, err := mig.FindModel("H100-80GB")
	r.must(err)
	g, err := sim.NewGPU(model, layout)
	r.must(err)
	r.must(r.hardware.Write(&sim.Machine{GPUs: []*sim.GPU{g}}))
	r.must(r.hardware.Publish())
	r.Manager = New(walkCounter{sim.New(r.hardware.Path), &r.walks}, Options{System: System{r.hardware.Root()}})
	t.Cleanup(r.Close)
	r.SetManageMIG(true)
	r.Refresh()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) inject(fault string) {
	r.t.Helper()
	r.must(r.hardware.Update(func(m *sim.Machine) error { return m.GPUs[0].Inject(fault) }))
}

func (r *rig) write(path, content string) {
	r.t.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.System.path(path)), 0o755))
	r.must(os.WriteFile(r.System.path(path), []byte(content), 0o644))
}

func (r *rig) gpu() host.GPU {
	gpus, _ := r.Survey()
	return gpus[0]
}

// grant asks for a 1g at a start.
func (r *rig) grant(start int) []job.Grant {
	g := r.gpu()
	return []job.Grant{{GPU: g.UUID, Place: new(g.Profiles[0].At(start)), CI: 1, Count: 1}}
}

func (r *rig) acquire(run uint32, start int) ([]job.Device, error) {
	return r.Acquire(job.RunID{Run: run}, "", r.grant(start), &resreq.GPU{})
}

func TestAJobCostsOneWalkOfTheMIGDevices(t *testing.T) {
	r := newRig(t, "4g")
	r.walks.Store(0)
	_, err := r.acquire(1, 6)
	r.must(err)
	r.Release(job.RunID{Run: 1}, r.grant(6))
	if walks := r.walks.Load(); walks != 1 {
		t.Errorf("it cost %d", walks)
	}
	if left := r.gpu().Instances; len(left) != 1 || left[0].Computes[0].UUID == "" {
		t.Errorf("its neighbour is now %+v", left)
	}
}

func TestACapabilitysNodeFollowsItsOwnFile(t *testing.T) {
	r := newRig(t, "mig")
	if !r.System.has(r.System.majors().common()[0]) {
		t.Skip("needs root, to make device nodes")
	}
	devices, err := r.acquire(1, 0)
	r.must(err)
	r.write("proc/driver/nvidia/params", "DeviceFileMode: 432\n")
	r.write("proc/driver/nvidia/capabilities/gpu0/mig/gi7/access", "DeviceFileMinor: 66\nDeviceFileMode: 292\nDeviceFileModify: 1\n")
	r.write("proc/driver/nvidia/capabilities/gpu0/mig/gi7/ci0/access", "DeviceFileMinor: 67\nDeviceFileMode: 292\nDeviceFileModify: 0\n")
	_, err = r.Access(r.grant(0), devices)
	r.must(err)
	if info, err := os.Stat(r.System.path("dev/nvidia-caps/nvidia-cap66")); err != nil || info.Mode().Perm() != 0o444 {
		t.Errorf("the GPU instance's node: %v, %v", info, err)
	}
	if _, err := os.Stat(r.System.path("dev/nvidia-caps/nvidia-cap67")); err == nil {
		t.Error("a node was made that the site wants left alone")
	}
}

func TestTheDoctorDoesNotCallAMissingModuleLoaded(t *testing.T) {
	r := newRig(t, "mig")
	r.write("proc/devices", "Character devices:\n")
	report := host.Report(r.Diagnose("h"))
	if strings.Contains(report, "nvidia is loaded") || !strings.Contains(report, "run modprobe nvidia, which") {
		t.Error(report)
	}
}

func TestRemappingIsReadBesideMIGInstances(t *testing.T) {
	r := newRig(t, "4g")
	r.inject("remap-failed")
	r.Refresh()
	if fault := r.gpu().Fault; !strings.Contains(fault, "failed to remap") {
		t.Errorf("the fault is %q", fault)
	}
}
