#!/bin/sh
# Runs a MIG job on three masters and a host with two simulated A100s, offers the web page, and cleans up.
set -eu

basalt=$(cd "$(dirname "$0")/../bin" && pwd)/basalt
dir=$(mktemp -d)
trap 'cd /; "$basalt" down --dir "$dir/cluster" && rm -rf "$dir"' EXIT
trap 'exit 130' HUP INT TERM

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

await_status() {
	tries=0
	until [ "$(bjobs -noheader -o stat 1)" = "$1" ]; do
		if [ $((tries += 1)) -gt 600 ]; then
			bjobs -l 1
			echo "demo: the job did not reach $1" >&2
			exit 1
		fi
		sleep 0.05
	done
}

# offer_page waits only where somebody can answer, and gives the page more to show meanwhile.
offer_page() {
	if [ ! -t 0 ] || [ ! -t 1 ]; then
		printf '\nIn a terminal, the demo stops here with a link to its web page.\n'
		return
	fi
	for job in notebook:1 evaluate:2 pretrain:7; do
		BSUB_QUIET=1 bsub -g /more -J "${job%:*}" -W 60 -gpu "num=1:mig=${job#*:}/${job#*:}" sleep 3600
	done
	show basalt web
	printf '\nOpen that link to see the GPUs live. Another shell can submit jobs after\n  . %s\nPress Enter to go on. ' "$dir/cluster/conf/profile.lsf"
	read -r _ || true
	bkill -g /more 0 >/dev/null 2>&1 || true # the user may have killed them
	bwait -w 'ended(notebook) && ended(evaluate) && ended(pretrain)'
}

cd "$dir"
cat >app <<'APP'
#!/bin/sh
echo "CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"
until [ -e finish ]; do sleep 0.05; done
APP
chmod +x app

printf '$ basalt up --dir cluster --masters 3 --slots 8 --gpus A100-80GB:2\n'
"$basalt" up --dir cluster --masters 3 --slots 8 --gpus A100-80GB:2
. cluster/conf/profile.lsf
show lsid
show bsub -gpu "num=2:mig=4/4" ./app
await_status RUN
show bhosts -gpu
show lshosts -gpu
show bjobs -l -gpu 1
show bhosts -gpu -map
show basalt sim show --dir cluster
offer_page
touch finish
await_status DONE
show bjobs -a
printf '\nThe job wrote:\n'
cat "$(bjobs -noheader -o output_file 1)"
printf '\nIts slices are gone again:\n'
basalt sim show --dir cluster --json
echo
