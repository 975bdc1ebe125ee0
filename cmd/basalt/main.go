// Command basalt does what LSF has no command for.
package main

import (
	"os"

	"basalt/pkg/cli/basalt"
)

func main() { os.Exit(basalt.Main(os.Args)) }
