#!/bin/sh
# Makes a stand-in for one release of NVIDIA's driver: the library, and what the kernel would show.
#
#	standin.sh DIR RELEASE [COMPILER]      DIR is absolute, and serves as LD_LIBRARY_PATH and BASALT_DRIVER_ROOT
set -eu

dir=$1 release=$2 compiler=${3:-gcc}
cd "$(dirname "$0")"
module=$(go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)

mkdir -p "$dir/proc/driver/nvidia-caps"
"$compiler" -shared -fPIC -Wall -Werror ${STANDIN_FLAGS:-} -isystem "$module/pkg/nvml" -DDRIVER="$release" -DDIR="\"$dir\"" -o "$dir/libnvidia-ml.so.1" standin.c
cd "$dir"
mkfifo xids
: >journal

for address in 0000:01:00.0 0000:02:00.0 0000:03:00.0; do
	pci=sys/bus/pci/devices/$address
	mkdir -p "$pci" "proc/driver/nvidia/gpus/$address"
	echo 0x10de >"$pci/vendor"
	echo 0x030200 >"$pci/class"
	ln -s ../../drivers/nvidia "$pci/driver"
done

# Linux leaves these numbers for local use, so the nodes that lim makes here lead to no device.
printf 'Character devices:\n120 nvidia\n121 nvidia-caps\n122 nvidia-uvm\n' >proc/devices

# The GPU in MIG mode has the minor number 0.
for id in 7 8 9 10 11 12 13; do
	echo "gpu0/gi$id/access $((2 * id))"
	echo "gpu0/gi$id/ci0/access $((2 * id + 1))"
done >proc/driver/nvidia-caps/mig-minors
