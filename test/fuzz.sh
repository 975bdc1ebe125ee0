#!/bin/sh
# Runs the fuzz targets of the packages that are named, or of all, and prints a line for each.
# FUZZTIME is the time for each target, and FUZZWORKERS its number of processes. Logs go to bin/fuzz/.
# Go keeps an input that fails in the package's testdata/fuzz/, where make test runs it from then on.
set -eu
cd "$(dirname "$0")/.."
mkdir -p bin/fuzz
[ $# -gt 0 ] || set -- $(find pkg -name fuzz_test.go -exec dirname {} \; | sort)
export CGO_CFLAGS='-O2 -g -Wno-deprecated-declarations'
status=0
printf '%-14s %-40s %8s %11s %8s\n' PACKAGE TARGET TIME EXECUTIONS FINDINGS
for package; do
	for target in $(sed -n 's/^func \(Fuzz[A-Za-z0-9]*\)(.*/\1/p' "$package/fuzz_test.go"); do
		log=bin/fuzz/$target.log findings=0
		# Minimizing each new input for the usual minute would leave little time for fuzzing.
		go test "./$package" -run '^$' -fuzz "^$target\$" -fuzztime "${FUZZTIME:-5m}" -fuzzminimizetime 20x \
			-parallel "${FUZZWORKERS:-$(nproc)}" >"$log" 2>&1 || findings="1, in $log" status=1
		set -- $(sed -n 's/^fuzz: elapsed: \([0-9hms]*\), execs: \([0-9]*\).*/\1 \2/p' "$log" | tail -n 1) 0 0
		printf '%-14s %-40s %8s %11s %8s\n' "$package" "$target" "$1" "$2" "$findings"
	done
done
exit $status
