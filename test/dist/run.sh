#!/bin/sh
# Follows the README from each thing that make dist made, and from a clone, outside the checkout.
#
#	run.sh BUILD SYSROOT      make test-dist gives both; CHECKS="deb rpm" picks some, and VERBOSE=1 shows all output
#
# It takes root, and on Debian installs the tools that it lacks. Packages go into a mount namespace of their own.
set -eu

repo=$(cd "$(dirname "$0")/../.." && pwd)
build=$1 sysroot=$(cd "$2" && pwd)

die() {
	echo "dist: $*" >&2
	exit 1
}

# readme runs the README's MIG job with a basalt, in a directory of its own.
readme() (
	export HOME="$work/home-$check"
	mkdir "$HOME" && cd "$HOME"
	printf '#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES"\n' >app && chmod +x app
	trap '"$1" down --dir ~/cluster' EXIT
	"$1" up --dir ~/cluster --masters 3 --gpus A100-80GB:2
	. ~/cluster/conf/profile.lsf
	bsub -gpu "num=2:mig=4/4" -o out.%J ./app
	bwait -t 1 -w 'done(1)'
	bjobs -l -gpu 1
	bhosts -gpu -map
	grep '^MIG-[^,]*,MIG-[^,]*$' out.1
	bsub -V 2>&1 | grep "build $build\$"
	man -w bsub patchinstall basalt-install | grep -c "^$HOME/cluster/" | grep -x 3
)

# privately lets what follows change /usr, /etc and /var for itself alone.
privately() {
	for dir in usr etc var; do
		mkdir -p "$work/$check/$dir" "$work/$check/.$dir"
		mount -t overlay -o "lowerdir=/$dir,upperdir=$work/$check/$dir,workdir=$work/$check/.$dir" overlay "/$dir"
	done
}

installed() {
	readme basalt
	systemd-analyze verify basalt-lim.service basalt-mbatchd.service >"$work/units" 2>&1
	! grep basalt "$work/units" || die "systemd finds fault with the units"
	bash -ec '. /usr/share/bash-completion/completions/bsub; complete -p bsub basalt'
}

check_tarball() {
	tar xzf "$repo/dist/basalt-$build.tar.gz" -C "$work"
	readme "$work/basalt-$build/bin/basalt"
	mandoc -T lint -W error "$work/basalt-$build"/man/man1/*
}

check_deb() {
	privately
	dpkg --install --path-include='/usr/share/*' "$repo"/dist/basalt_*-"$release"_*.deb
	installed
	man -w bsub
	dpkg --purge basalt
	[ ! -e /usr/lib/basalt ] || die "the deb leaves /usr/lib/basalt behind"
}

check_rpm() {
	privately
	rpm --query --requires --package "$repo"/dist/basalt-*-"$release".*.rpm | grep -x 'glibc >= 2.28'
	rpm --dbpath "$work/rpm-db" --install --nodeps "$repo"/dist/basalt-*-"$release".*.rpm
	rpm --dbpath "$work/rpm-db" --verify --nodeps basalt
	installed
	rpm --dbpath "$work/rpm-db" --erase basalt
	[ ! -e /usr/lib/basalt ] || die "the rpm leaves /usr/lib/basalt behind"
}

check_clone() {
	git clone --quiet "file://$repo" "$work/clone"
	make -C "$work/clone" build BUILD="$build"
	readme "$work/clone/bin/basalt"
}

# check_glibc runs a cluster in a root that has no library but those of glibc 2.28. The commands are static.
check_glibc() {
	root=$work/old-root
	mkdir -p "$root/etc" "$root/proc" "$root/sys" "$root/dev" "$root/tmp" "$root/bin"
	cp -a "$sysroot/lib64" "$root/lib64" && ln -s lib64 "$root/lib"
	cp "$(command -v busybox)" "$root/bin/sh"
	echo 'root:x:0:0::/tmp:/bin/sh' >"$root/etc/passwd" && echo 'root:x:0:' >"$root/etc/group"
	tar xzf "$repo/dist/basalt-$build.tar.gz" -C "$root" --strip-components 1
	newest=$(objdump -T "$root/bin/lim" "$root/bin/basalt" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
	echo "the newest symbol is of $newest"
	[ "$(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1)" = GLIBC_2.28 ] || die "the programs need $newest"
	mount -t proc proc "$root/proc" && mount --rbind /dev "$root/dev"
	chroot "$root" /bin/sh -ec '
		cd /tmp
		trap "/bin/basalt down --dir cluster" EXIT
		/bin/basalt up --dir cluster --masters 3 --gpus A100-80GB:2
		. cluster/conf/profile.lsf
		bsub -K -gpu "num=2:mig=4/4" -o out "echo \$CUDA_VISIBLE_DEVICES"
		while read -r line; do echo "$line"; done </proc/$(read -r pid <cluster/run/host1/lim.pid; echo $pid)/maps >maps'
	grep '^MIG-' "$root/tmp/out"
	grep -m 1 -o 'libc-2\.28\.so' "$root/tmp/maps"
}

release=$(echo "$build" | tr - .)
if [ $# = 4 ]; then
	check=$3 work=$4
	"check_$check"
	exit
fi

[ "$(id -u)" = 0 ] || die "run this as root"
for tool in rpm mandoc man busybox systemd-analyze; do
	command -v $tool >/dev/null || { apt-get update && apt-get install --yes --no-install-recommends rpm mandoc man-db busybox-static systemd; }
done
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 130' HUP INT TERM
for check in ${CHECKS:-tarball deb rpm glibc clone}; do
	unshare --mount sh "$0" "$build" "$sysroot" "$check" "$work" >"$work/log" 2>&1 || { cat "$work/log" && die "$check failed"; }
	[ -z "${VERBOSE:-}" ] || cat "$work/log"
	echo "--- PASS: $check"
done
