#!/bin/sh
# Intel MPI: mpirun copies its environment to every host, and each rank must still see its own host's device.
set -eu

export I_MPI_HYDRA_IFACE=lo # for a machine whose name is not a loopback address

expect() {
	if [ "$2" != "$3" ]; then
		tail -n 40 output >&2
		echo "$1: got \"$2\", want \"$3\"" >&2
		exit 1
	fi
	echo "ok: $1"
}

# Each rank names the host that it takes itself to be on, and the host of its device.
cat >rank <<'END'
#!/bin/sh
echo "rank $BASALT_EXEC_HOST:$(basalt sim show --dir "$CLUSTER" | awk -v uuid="$CUDA_VISIBLE_DEVICES" '$6 == uuid { print $1 }')"
END
chmod +x rank

on_both_hosts() { bsub -K -n 4 -R 'span[ptile=2]' -gpu mig=1/1 -oo output "$@" >/dev/null; }
said() { sed -n 's/^rank //p' output | sort | xargs; }
own='host1:host1 host1:host1 host2:host2 host2:host2'

on_both_hosts mpirun ./rank
expect "each rank has the MIG device of its own host" "$(said)" "$own"

on_both_hosts mpirun -genv CUDA_VISIBLE_DEVICES 7 sh -c 'echo "rank $CUDA_VISIBLE_DEVICES"'
expect "the user's own choice stays" "$(said)" "7 7 7 7"

PATH=$LSF_BINDIR/compat:$PATH sbatch -W -N 2 -n 4 --gres=gpu:1g.10gb -o output --wrap 'mpirun ./rank' >/dev/null
expect "under sbatch too" "$(said)" "$own"
