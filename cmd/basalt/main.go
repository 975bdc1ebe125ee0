// Command basalt does what LSF has no command for.
package main

import (
	"os"

	"basalt/pkg/cli/basalt"
	"basalt/pkg/zone"
)

func main() {
	zone.Adopt()
	os.Exit(basalt.Main(os.Args))
}
