package sim

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The simulated driver's major numbers are among those that Linux leaves for local use. No driver serves
// them, so opening a node gives ENXIO where a fence lets that through, and EPERM where it does not.
const (
	gpuMajor, capabilityMajor, memoryMajor = 120, 121, 122
	channelMajor, drmMajor                 = 123, 124
	maxMinors                              = 32
)

const (
	firstRenderNode             = 128
	loadedLibrary, newerLibrary = "libnvidia-ml.so.550.54.15", "libnvidia-ml.so.580.95.05"
)

// Root returns the directory that stands for / in the driver's files and programs.
func (f *File) Root() string { return strings.TrimSuffix(f.Path, ".json") }

// The driver's programs, as far as Basalt uses them.
const (
	mpsControl = `#!/bin/sh
if [ "$1" != -f ]; then
	# A process is a client once it has added its ID to the file clients.
	cd "$CUDA_MPS_PIPE_DIRECTORY" || exit 1
	while read -r command _ client; do
		case $command in
		get_server_list) cut -d ' ' -f 1 control ;;
		get_client_list) cat clients 2>/dev/null ;;
		terminate_client) echo "$client" >>terminated && echo 0 ;;
		esac
	done
	exit 0
fi
echo "$$ $CUDA_VISIBLE_DEVICES" >"$CUDA_MPS_PIPE_DIRECTORY/starting"
mv "$CUDA_MPS_PIPE_DIRECTORY/starting" "$CUDA_MPS_PIPE_DIRECTORY/control"
exec sleep 1000000000
`
	smi = `#!/bin/sh
[ "$1" = -L ] && grep -o '"UUID":"[^"]*"' "${0%/usr/bin/*}.json"
`
)

// Publish writes what the kernel and the driver's package would show of the machine.
func (f *File) Publish() (err error) {
	m, err := f.Read()
	if err != nil {
		return err
	}
	// Each file is replaced whole, as lim may be reading it.
	put := func(path, content string) {
		path = filepath.Join(f.Root(), path)
		if old, _ := os.ReadFile(path); string(old) != content {
			aside := fmt.Sprint(f.Root(), ".", os.Getpid())
			err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(aside, []byte(content), 0o755), os.Rename(aside, path))
		}
	}
	link := func(path, target string) {
		path = filepath.Join(f.Root(), path)
		if old, _ := os.Readlink(path); old != target {
			aside := fmt.Sprint(f.Root(), ".", os.Getpid())
			err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, aside), os.Rename(aside, path))
		}
	}
	remove := func(path string) { err = cmp.Or(err, os.RemoveAll(filepath.Join(f.Root(), path))) }
	loaded, major := !m.suffers(func(f *Faults) bool { return f.Unloaded }), gpuMajor
	for i, g := range m.GPUs {
		address := fmt.Sprintf("0000:%02x:00.0", i+1)
		pci, bound := "sys/bus/pci/devices/"+address, "proc/driver/nvidia/gpus/"+address
		put(pci+"/vendor", "0x10de\n")
		put(pci+"/class", "0x030200\n")
		if major = cmp.Or(g.Major, major); loaded && !g.Faults.Absent {
			put(bound+"/information", "GPU UUID: "+g.UUID+"\n")
			put(fmt.Sprintf("sys/class/drm/renderD%d/dev", firstRenderNode+i), fmt.Sprintf("%d:%d\n", drmMajor, firstRenderNode+i))
			link(fmt.Sprintf("sys/class/drm/renderD%d/device", firstRenderNode+i), "../../../bus/pci/devices/"+address)
			link(pci+"/driver", "../../drivers/nvidia")
		} else {
			remove(bound)
			remove(pci + "/driver")
		}
	}
	devices := "Character devices:\n"
	if loaded {
		devices += fmt.Sprintf("%d nvidia\n%d nvidia-caps\n%d nvidia-uvm\n", major, capabilityMajor, memoryMajor)
		devices += fmt.Sprintf("%d nvidia-caps-imex-channels\n%d drm\n", channelMajor, drmMajor)
	}
	if m.suffers(func(f *Faults) bool { return f.MissingNodes }) {
		remove("dev")
	}
	put("proc/devices", devices+"\nBlock devices:\n")
	put("proc/driver/nvidia-caps/mig-minors", capabilityMinors())
	put("proc/driver/nvidia/params", "ImexChannelCount: 2048\n")
	put("sys/class/drm/card0/dev", fmt.Sprintf("%d:0\n", drmMajor)) // the console's, which is not NVIDIA's
	installed := loadedLibrary
	if m.suffers(func(f *Faults) bool { return f.DriverReplaced }) {
		installed = newerLibrary
	}
	put("usr/lib/"+installed, "\n")
	link("usr/lib/libnvidia-ml.so.1", installed)
	put("proc/self/maps", "7f0000000000-7f0000100000 r-xp 00000000 08:01 1 "+filepath.Join(f.Root(), "usr/lib", loadedLibrary)+"\n")
	put("usr/bin/nvidia-cuda-mps-control", mpsControl)
	put("usr/bin/nvidia-smi", smi)
	return err
}

func capabilityMinors() string {
	const instances, computes = 15, 8
	table, minor := []byte("config 1\nmonitor 2\n"), 3
	for i := range maxMinors * instances {
		table = fmt.Appendf(table, "gpu%d/gi%d/access %d\n", i/instances, i%instances, minor)
		for compute := range computes {
			table = fmt.Appendf(table, "gpu%d/gi%d/ci%d/access %d\n", i/instances, i%instances, compute, minor+1+compute)
		}
		minor += 1 + computes
	}
	return string(table)
}

// Reset resets a GPU, as nvidia-smi would.
func (f *File) Reset(uuid string) error {
	return f.Update(func(m *Machine) error {
		if i := slices.IndexFunc(m.GPUs, func(g *GPU) bool { return g.UUID == uuid }); i >= 0 {
			return m.GPUs[i].Reset()
		}
		return errors.New("no GPU is called " + uuid)
	})
}
