// Package cuda finds out what a process can reach of the GPUs: which devices CUDA shows it,
// and which device files it can open. It needs the driver's libcuda, and no toolkit.
package cuda

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// Driver is the part of CUDA that a probe uses.
type Driver interface {
	// Devices starts CUDA, and lists what it shows this process.
	Devices() ([]Device, error)
	// Open makes a context on one of those, and destroys it.
	Open(ordinal int) error
}

// ErrNoLibrary is the error of Devices on a host without libcuda.
var ErrNoLibrary = errors.New("libcuda.so.1 cannot be loaded")

// Device is a GPU or a MIG device as CUDA shows it.
type Device struct {
	UUID      string // without GPU- or MIG-, which CUDA does not tell
	MemoryMiB int64
	SMs       int
}

// Is reports whether NVML's UUID is this device's.
func (d Device) Is(uuid string) bool { return d.UUID == Bare(uuid) }

// Bare returns one of NVML's UUIDs as CUDA has it.
func Bare(uuid string) string { return strings.TrimPrefix(strings.TrimPrefix(uuid, "GPU-"), "MIG-") }

// Findings is what a probe has found.
type Findings struct {
	NoLibrary string // why CUDA could not be asked
	Failure   string // of CUDA
	Devices   []Device
	Reached   []string // the device files that the kernel let it through to
}

// Probe lists the devices and tries some device files. If CUDA shows just the device with that UUID, it opens a context
// there. It never opens one elsewhere, since that device may be a job's.
func Probe(driver Driver, uuid string, files []string) Findings {
	var f Findings
	for _, path := range files {
		if Reaches(path) {
			f.Reached = append(f.Reached, path)
		}
	}
	devices, err := driver.Devices()
	if err == nil && len(devices) == 1 && devices[0].Is(uuid) {
		err = driver.Open(0)
	}
	f.Devices = devices
	if errors.Is(err, ErrNoLibrary) {
		f.NoLibrary = err.Error()
	} else if err != nil {
		f.Failure = err.Error()
	}
	return f
}

// Reaches reports whether no fence keeps this process from a device file.
func Reaches(path string) bool {
	file, err := os.Open(path)
	if err == nil {
		file.Close()
	}
	return !errors.Is(err, syscall.EPERM)
}

// mark sets the findings apart from anything that a library prints.
const mark = "findings:"

// Write is for a probe's own process.
func (f Findings) Write(w io.Writer) error {
	fmt.Fprint(w, mark)
	return json.NewEncoder(w).Encode(f)
}

// ParseFindings reads the output of a probe's process.
func ParseFindings(output string) (f Findings, err error) {
	_, encoded, _ := strings.Cut(output, mark)
	err = json.NewDecoder(strings.NewReader(encoded)).Decode(&f)
	return f, err
}
