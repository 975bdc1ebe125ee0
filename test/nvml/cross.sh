#!/bin/sh
# Builds every program for other architectures into bin/cross, and has each lim find the stand-in's GPUs under qemu.
#
#	cross.sh [arm64] [ppc64le]      the default is both; make cross sets GOBUILD
#
# As root it installs what it lacks from Debian's packages. For anyone else it names them.
set -eu

cd "$(dirname "$0")/../.."

die() {
	echo "cross: $*" >&2
	exit 1
}

# choose sets the architecture's names in gcc, qemu and Debian.
choose() {
	case $1 in
	arm64) triple=aarch64-linux-gnu qemu=qemu-aarch64 debian=arm64 ;;
	ppc64le) triple=powerpc64le-linux-gnu qemu=qemu-ppc64le debian=ppc64el ;;
	*) die "no architecture \"$1\"; want arm64 or ppc64le" ;;
	esac
}

install_tools() {
	command -v "$triple-gcc" >/dev/null && command -v "$qemu" >/dev/null && [ -e "/usr/$triple/include/stdio.h" ] && return
	set -- "gcc-$triple" "libc6-dev-$debian-cross" qemu-user
	[ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || die "install Debian's packages $*, or run this as root on Debian"
	echo "installing $*"
	{ apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"; } >"$work/apt.log" 2>&1 ||
		{ tail -n 40 "$work/apt.log" >&2 && die "$* could not be installed"; }
}

# emulated runs one of the programs.
emulated() {
	program=$1
	shift
	LSF_ENVDIR=$dir "$qemu" -L "/usr/$triple" -E LD_LIBRARY_PATH="$dir" "$out/$program" "$@"
}

build() {
	export GOOS=linux GOARCH=$1
	eval "CGO_ENABLED=0 $GOBUILD -o $out/ ./cmd/lsfcmd ./cmd/res ./cmd/mbatchd"
	eval "CGO_ENABLED=1 CC=$triple-gcc $GOBUILD -o $out/ ./cmd/lim ./cmd/basalt"
	commands=$(emulated lsfcmd)
	for command in $commands; do ln -sf lsfcmd "$out/$command"; done
}

discover() {
	sh test/nvml/standin.sh "$dir" 580 "$triple-gcc"
	printf '%s\n' LSF_MASTER_LIST=master1 LSF_MANAGE_MIG=Y "BASALT_DRIVER_ROOT=$dir" "BASALT_RUNDIR=$dir/run" "BASALT_LOCALDIR=$dir/local" >"$dir/lsf.conf"
	emulated lim --host host1 --discover >"$dir/found" || die "lim for $arch failed"
	cat "$dir/found"
	for want in 'NVML  *3 GPUs' 'GPU 0  *Standin, driver 580.1, GPU-standin-0' 'GPU 2 MIG  *on' 'Nothing is broken'; do
		grep -q "$want" "$dir/found" || die "lim for $arch did not say \"$want\""
	done
}

[ -n "${GOBUILD:-}" ] || die "run make cross"
[ $# -gt 0 ] || set -- arm64 ppc64le
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
for arch; do
	choose "$arch"
	install_tools
	echo "=== $arch"
	began=$(date +%s) out=bin/cross/$arch dir=$work/$arch
	(build "$arch")
	discover
	echo "--- PASS: $arch ($(($(date +%s) - began))s)"
done
