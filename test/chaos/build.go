package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// patch replaces text for one build, so that the product needs no hook for tests.
type patch struct {
	pkg string // an import path
	old string // stands exactly once in its files; if empty, new is a file to add
	new string
}

// clockFile holds the seconds by which a host's wall clock is off. Each host sees its own there.
const clockFile = "/run/basalt-chaos-clock"

var faultPatches = []patch{
	// Go reads the clock through the vDSO, and time namespaces leave the wall clock alone.
	{"time", "func Now() Time {\n\tsec, nsec, mono := runtimeNow()", "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n\tsec += *skew"},
	{"time", "", `package time

import (
	"syscall"
	"unsafe"
)

var skew = func() *int64 {
	fd, _ := syscall.Open("` + clockFile + `", syscall.O_RDONLY, 0)
	defer syscall.Close(fd)
	page, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*int64)(unsafe.Pointer(&page[0]))
}()
`},
	// A GPU works on when its host's disk is full.
	{"basalt/pkg/conf", `"simulated-gpus.json"`, `"../"+path.Base(d.Local)+"` + hardwareSuffix + `"`},
}

const hardwareSuffix = ".gpus.json"

// patched returns the new text of each file that the patches change, by path.
func patched(patches []patch) (map[string]string, error) {
	texts := map[string]string{}
	for _, p := range patches {
		list, err := output(exec.Command("go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, p.pkg))
		if err != nil {
			return nil, err
		}
		paths, found := strings.Split(strings.TrimSpace(list), "\n"), 0
		if p.old == "" {
			texts[filepath.Join(filepath.Dir(paths[0]), "chaos.go")] = p.new
			continue
		}
		for _, path := range paths {
			text, changed := texts[path]
			if !changed {
				content, err := os.ReadFile(path)
				if err != nil {
					return nil, err
				}
				text = string(content)
			}
			if n := strings.Count(text, p.old); n > 0 {
				found, texts[path] = found+n, strings.Replace(text, p.old, p.new, 1)
			}
		}
		if found != 1 {
			return nil, fmt.Errorf("%s has %q %d times, not once; bring the patch in test/chaos up to date", p.pkg, p.old, found)
		}
	}
	return texts, nil
}

// build puts the programs in the trial's bin: those of make build, or with patches new ones.
func build(dir top, patches []patch) error {
	if len(patches) == 0 {
		_, err := os.Stat("bin/basalt")
		if err != nil {
			return fmt.Errorf("%w; run make build, and then this from the same directory", err)
		}
		return os.Symlink(must(filepath.Abs("bin")), dir.path("bin"))
	}
	texts, err := patched(patches)
	if err != nil {
		return err
	}
	replace := map[string]string{}
	for path, text := range texts {
		replace[path] = dir.path("patched", path)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(replace[path]), 0o755), os.WriteFile(replace[path], []byte(text), 0o644))
	}
	overlay := dir.path("patched", "overlay.json")
	if err := errors.Join(err, os.WriteFile(overlay, must(json.Marshal(map[string]any{"Replace": replace})), 0o644)); err != nil {
		return err
	}
	// One setting of cgo for all halves the compiling, and the tags keep the commands static.
	cmd := exec.Command("go", "build", "-overlay", overlay, "-trimpath", "-buildvcs=false", "-ldflags=-w",
		"-tags", "urfave_cli_no_docs,netgo,osusergo", "-o", dir.path("bin")+"/", "basalt/cmd/...")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "CGO_CFLAGS=-O2 -Wno-deprecated-declarations")
	_, err = output(cmd)
	return err
}
