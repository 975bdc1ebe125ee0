#!/bin/sh
# Installs real workflow tools from conda-forge, and runs a workflow in each on a local cluster.
#
#	run.sh [dask] [dask-slurm] [dask-pbs] [parsl] [toil] [batchtools] [mpich] [intelmpi]      the default is all of them
#
# It needs micromamba for the first run, and util-linux, iproute2 and gcc for every run.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../.." && pwd)/.tools

die() {
	echo "test-clients: $*" >&2
	exit 1
}

# choose sets the client's package, and the workflow with its interpreter.
choose() {
	case $1 in
	dask | dask-slurm | dask-pbs) package=dask-jobqueue version=0.9.0 interpreter=python workflow=dask_workflow.py ;;
	parsl) package=parsl version=2026.4.20 interpreter=python workflow=parsl_workflow.py ;;
	toil) package=toil version=9.2.0 interpreter=python workflow=toil_workflow.py ;;
	batchtools) package=r-batchtools version=0.9.18 interpreter=Rscript workflow=batchtools_workflow.R ;;
	mpich) package=mpich version=5.0.2 interpreter=sh workflow=mpich_workflow.sh ;;
	intelmpi) package=impi_rt version=2021.17.0 interpreter=sh workflow=intelmpi_workflow.sh ;;
	*) die "no client \"$1\"; want dask, dask-slurm, dask-pbs, parsl, toil, batchtools, mpich or intelmpi" ;;
	esac
	# Each has a prefix of its own, since Toil and R need different versions of one library.
	prefix=$tools/clients/$package-$version
}

install_package() {
	[ ! -e "$prefix/.installed" ] || return 0
	command -v micromamba >/dev/null ||
		die "micromamba is not on the PATH; unpack bin/micromamba from conda-forge's package of that name into a directory that is"
	echo "installing $package $version"
	rm -rf "$prefix"
	mkdir -p "$tools/clients"
	micromamba create --yes --root-prefix "$tools/mamba" --prefix "$prefix" \
		--override-channels --channel conda-forge "$package=$version" >"$prefix.log" 2>&1 ||
		{ tail -n 40 "$prefix.log" >&2 && die "$package $version could not be installed"; }
	touch "$prefix/.installed"
}

# isolated runs a command with no network but a loopback of its own: mpiexec listens on
# every address, and Toil has code that looks for a cloud's metadata service.
isolated() {
	if [ "$(id -u)" = 0 ]; then
		set -- --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
	else
		set -- --net --map-current-user --keep-caps \
			sh -c 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh "$@"
	fi
	PATH=$PATH:/usr/sbin:/sbin unshare "$@"
}

if [ $# = 0 ]; then
	set -- dask dask-slurm dask-pbs parsl toil batchtools mpich
	[ "$(uname -m)" != x86_64 ] || set -- "$@" intelmpi
fi
isolated true || die "no network namespace can be made; install util-linux and iproute2, and run as root or allow user namespaces"
for client; do
	choose "$client"
	install_package
done

trap 'exit 130' HUP INT TERM
failed=
for client; do
	choose "$client"
	echo "=== $client: $package $version"
	began=$(date +%s) verdict=PASS
	isolated sh "$here/on-cluster.sh" "$prefix" "$interpreter" "$here/$workflow" "$client" || verdict=FAIL failed="$failed $client"
	echo "--- $verdict: $client ($(($(date +%s) - began))s)"
done
[ -z "$failed" ] || die "failed:$failed"
