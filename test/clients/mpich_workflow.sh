#!/bin/sh
# MPICH: mpiexec finds the job's hosts by itself, and starts its ranks on both through blaunch.
set -eu

expect() {
	if [ "$2" != "$3" ]; then
		tail -n 40 output >&2
		echo "$1: got \"$2\", want \"$3\"" >&2
		exit 1
	fi
	echo "ok: $1"
}

# eventually WHAT WANT COMMAND... Only a failing check uses up the tries.
eventually() {
	what=$1 want=$2 tries=1800
	shift 2
	until got=$("$@" || true) && [ "$got" = "$want" ] || [ $((tries -= 1)) = 0 ]; do sleep 0.1; done
	expect "$what" "$got" "$want"
}

# submit starts two ranks on each host. -iface is for a machine whose name is not a loopback address.
submit() {
	rm -f rank.* finish
	job=$(bsub -n 4 -R 'span[ptile=2]' -gpu num=1:mig=2/2 -oo output mpiexec -iface lo ./ranks "$@" | tr -cd 0-9)
}

ending() { bjobs -noheader -o 'stat exit_code' "$job"; }
started() { cat rank.* 2>/dev/null | wc -l; }
alive() { for pid in $pids; do grep -s '^State:.[^Z]' "/proc/$pid/status"; done | wc -l; }

# host_above prints the host whose lim is among a process's ancestors.
host_above() {
	while [ "$1" -gt 1 ]; do
		for host in host1 host2; do
			[ "$1" != "$(cat "$CLUSTER/run/$host/lim.pid")" ] || { echo "$host" && return; }
		done
		set -- "$(awk '/^PPid:/ { print $2 }' "/proc/$1/status")"
	done
}

step_of() { tr '\0' '\n' <"/proc/$1/environ" | sed -n 's/^SLURM_STEP_ID=//p'; }
host_of_device() { basalt sim show --dir "$CLUSTER" | awk -v uuid="$1" '$6 == uuid { print $1 }'; }

# each_rank COLUMN FUNCTION applies the function to that column of each rank's file.
each_rank() { cut -d ' ' -f "$1" rank.* | while read -r value; do "$2" "$value"; done | xargs; }

# This mpicc expects conda's own compiler, which would find the library by itself.
MPICH_CC=gcc mpicc -Wall -Werror -Wl,-rpath,"$(dirname "$(command -v mpicc)")/../lib" -o ranks "$(dirname "$0")/ranks.c"

submit
eventually "four ranks start" 4 started
hosts=$(each_rank 1 host_above)
expect "two run under each host's lim" "$(echo "$hosts" | xargs -n 1 | sort | xargs)" "host1 host1 host2 host2"
expect "each sees the MIG device of its own host" "$(each_rank 2 host_of_device)" "$hosts"
touch finish
eventually "the job is done" "DONE -" ending
expect "the sum" "$(grep ' ranks: ' output)" "4 ranks: 500000500000"

submit 5
eventually "a rank that aborts on the second host fails the job with its code" "EXIT 5" ending

submit
eventually "four ranks start again" 4 started
pids=$(cut -d ' ' -f 1 rank.*)
expect "all are alive" "$(alive)" 4
bkill "$job" >/dev/null
eventually "bkill ends the job" "TERM_OWNER: job killed by owner" bjobs -noheader -o exit_reason "$job"
eventually "no rank is left on either host" 0 alive

# In a job from sbatch, mpiexec takes the cluster for Slurm's, and starts its ranks through srun.
rm -f rank.* finish
job=$(PATH=$LSF_BINDIR/compat:$PATH sbatch --parsable -N 2 -n 4 --gres=gpu:2g.20gb -o output --wrap 'mpiexec -iface lo ./ranks')
eventually "four ranks start under sbatch" 4 started
hosts=$(each_rank 1 host_above)
expect "two run on each host there too" "$(echo "$hosts" | xargs -n 1 | sort | xargs)" "host1 host1 host2 host2"
expect "as a step" "$(each_rank 1 step_of)" "0 0 0 0"
expect "with the MIG device of that host" "$(each_rank 2 host_of_device)" "$hosts"
touch finish
eventually "that job is done" "DONE -" ending
