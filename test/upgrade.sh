#!/bin/sh
# Patches a busy cluster of the first release to this tree's build, takes that back, patches it again and finalizes it.
# It needs the git history, to build that release.
set -eu
release=842d204
released=$PWD/.tools/release-$release
if [ ! -x "$released/bin/basalt" ]; then
	mkdir -p "$released"
	git archive $release | tar -x -C "$released"
	make -s -C "$released" build BUILD=$release
fi
make -s patch BUILD=upgrade
package=$PWD/dist/basalt-upgrade.tar.gz

work=$(mktemp -d)
top=$work/cluster
trap '"$released/bin/basalt" down --dir "$top" >/dev/null 2>&1 || basalt down --dir "$top"; rm -rf "$work"' EXIT
cd "$work"
"$released/bin/basalt" up --dir "$top" --masters 3 --hosts 2 --slots 4 --gpus A100-80GB:2 --set BASALT_SNAPSHOT_ENTRIES=16 >/dev/null
. "$top/conf/profile.lsf"
patchinstall=$top/10.1/install/patchinstall

expect() {
	[ "$2" = "$3" ] || { echo "FAILED: $1 is \"$2\", and should be \"$3\"" >&2; exit 1; }
}
format() { badmin showstatus | sed -n 's/.*Format in use: *\([0-9]*\).*/\1/p'; }

bsub -gpu "num=2:mig=4/4" 'echo $CUDA_VISIBLE_DEVICES >> starts; until [ -e finish ]; do sleep 0.1; done; exit 7' >/dev/null
bwait -w 'started(1)'

# exercise uses what apply does differently in later formats, and checks that the long job runs on.
exercise() {
	array=$(bsub -H -J "$1[1-40]" true | tr -dc 0-9)
	bkill "$array[2-40:2]" >/dev/null
	bmod -W 5 "$array" >/dev/null
	btop "$array[5-9:2]" >/dev/null
	bsub -J "$1-after" -w "numdone($array, == 20)" -gpu num=1:mig=1/1 true >/dev/null
	forced=$(bsub -gpu num=1:mig=1/1 sleep 600 | tr -dc 0-9)
	bwait -w "started($forced)"
	bkill -r "$forced" >/dev/null
	bresume "$array" >/dev/null
	bwait -t 2 -w "done($1-after)"
	expect "the long job $1" "$(bjobs -noheader -o stat 1)" RUN
	echo "ok: $1, format $(format)"
}

exercise released
"$patchinstall" --rolling "$package" >/dev/null
exercise patched
expect "the format after the patch" "$(format)" 3

queues=$(echo "$top"/conf/lsbatch/*/configdir/lsb.queues)
cp "$queues" queues
printf 'Begin Queue\nQUEUE_NAME = narrow\nHOSTLIMIT_PER_JOB = 1\nEnd Queue\n' >>"$queues"
expect "the refusals that name the format" "$(badmin reconfig 2>&1 | grep -c 'needs format 4')" 1
cp "$queues" narrow
cp queues "$queues"

"$patchinstall" --rolling -r upgrade >/dev/null
exercise rolled-back
"$patchinstall" --rolling "$package" >/dev/null
"$patchinstall" --finalize >/dev/null
cp narrow "$queues"
badmin reconfig >/dev/null
exercise finalized
expect "the format" "$(format)" 4

touch finish
bwait -t 1 -w 'ended(1)'
expect "the long job's end" "$(bjobs -noheader -o 'stat exit_code' 1)" "EXIT 7"
expect "its starts" "$(wc -l <starts)" 1
expect "its devices" "$(tr , '\n' <starts | grep -c '^MIG-')" 2
expect "the runs in history" "$(bhist -a -w | grep -c -e released -e patched -e rolled-back -e finalized)" 164
echo "ok: the job on two MIG slices ran once, through all of it"
