// Command lsfcmd is every LSF command: bsub, bjobs and the rest are links to it.
package main

import (
	"os"

	"basalt/pkg/cli/lsf"
)

func main() { os.Exit(lsf.Main(os.Args)) }
