// Package test holds the tests that start real processes or cross layers.
package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// bin is where make build puts the programs.
var bin string

func TestMain(m *testing.M) {
	bin, _ = filepath.Abs("../bin")
	if os.Getenv("MAKELEVEL") == "" { // make has built them already
		if out, err := exec.Command("make", "-C", "..", "build").CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "make build: %v\n%s", err, out)
			os.Exit(1)
		}
	}
	var err error
	if sharedDir, err = os.MkdirTemp("", "basalt-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(sharedDir)
	m.Run()
}
