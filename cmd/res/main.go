// Command res is the parent of one job. lim starts it.
package main

import (
	"fmt"
	"os"
	"runtime"

	"basalt/pkg/launch"
)

func init() { runtime.LockOSThread() }

func main() {
	if err := launch.Main(); err != nil {
		fmt.Fprintln(os.Stderr, "res:", err)
		os.Exit(1)
	}
}
