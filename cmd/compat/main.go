// A command is over before the runtime would look at its CPU quota again.
//go:debug updatemaxprocs=0

// Command compat is the commands of Slurm and Torque, which are links to it.
package main

import (
	"os"

	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/slurm"
	"basalt/pkg/cli/torque"
	"basalt/pkg/zone"
)

func main() {
	lsf.KeepIgnoredSignals()
	zone.Adopt()
	os.Exit(compat.Main(os.Args, append(slurm.Commands(), torque.Commands()...)))
}
