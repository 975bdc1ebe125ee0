#!/bin/sh
# Runs one workflow on a new cluster of two hosts, and removes the cluster however that ends.
#
#	on-cluster.sh PREFIX COMMAND...
#
# The command starts in an empty directory, with PREFIX/bin on its PATH, the cluster's profile
# read, and the cluster's directory in CLUSTER. Its stderr is shown only if it fails.
set -eu

prefix=$1
shift
basalt=$(cd "$(dirname "$0")/../../bin" && pwd)/basalt
dir=$(mktemp -d)
workflow=

# shellcheck disable=SC2317 # called by the trap
finish() {
	status=$?
	trap '' HUP INT TERM
	set +e
	cd /
	if [ -n "$workflow" ]; then
		kill -KILL "-$workflow" 2>/dev/null # timeout leads a process group
	fi
	if [ "$status" != 0 ]; then
		tail -n 20 "$dir"/cluster/log/*
		LSF_ENVDIR=$dir/cluster/conf BASALT_RETRY_SECONDS=1 "${basalt%/*}/bjobs" -a -l | tail -n 100
		tail -n 100 "$dir/stderr"
	fi >&2
	"$basalt" down --dir "$dir/cluster" >/dev/null && rm -rf "$dir" || status=1
	exit "$status"
}
trap finish EXIT
trap 'exit 130' HUP INT TERM

mkdir "$dir/home" "$dir/tmp" "$dir/work"
cd "$dir/work"
"$basalt" up --dir "$dir/cluster" --hosts 2 --slots 4 --gpus A100-80GB:1 >/dev/null

# None of the user's own settings reaches the tool. Only a workflow that hangs meets the timeout.
# shellcheck disable=SC2016 # the inner shell expands them
env -i PATH="$prefix/bin:$PATH:${basalt%/*}" HOME="$dir/home" TMPDIR="$dir/tmp" USER="$(id -un)" LANG=C.UTF-8 \
	CLUSTER="$dir/cluster" PYTHONDONTWRITEBYTECODE=1 \
	timeout --verbose --kill-after 10 600 sh -c '. "$CLUSTER/conf/profile.lsf" && exec "$@"' sh "$@" 2>"$dir/stderr" &
workflow=$!
wait "$workflow"
