// Command res is the parent of one job. lim starts it.
package main

import (
	"fmt"
	"os"
	"runtime"

	"basalt/pkg/build"
	"basalt/pkg/launch"
	"basalt/pkg/zone"
)

func init() { runtime.LockOSThread() }

func main() {
	zone.Adopt()
	if len(os.Args) == 2 && os.Args[1] == "-V" {
		fmt.Fprintln(os.Stderr, "Basalt's res, build", build.Number)
	} else if err := launch.Main(); err != nil {
		fmt.Fprintln(os.Stderr, "res:", err)
		os.Exit(1)
	}
}
