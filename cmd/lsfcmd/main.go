// A command is over before the runtime would look at its CPU quota again.
//go:debug updatemaxprocs=0

// Command lsfcmd is every LSF command: bsub, bjobs and the rest are links to it.
package main

import (
	"os"
	"runtime"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/zone"
)

func main() {
	growStack(false)
	lsf.KeepIgnoredSignals()
	zone.Adopt()
	os.Exit(lsf.Main(os.Args))
}

// growStack has a large frame, so that the stack is copied once, while it is empty. A later
// copy would fault in the tables of every function on it. The frame is never written.
//
//go:noinline
func growStack(use bool) {
	if use {
		var frame [32 << 10]byte
		runtime.KeepAlive(&frame)
	}
}
