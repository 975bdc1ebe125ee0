// Package patch owns the programs of an LSF_TOP, and the packages that they come in.
//
// Each build has a directory of its own in TOP/patch, which is never changed, so running
// programs keep their files even over NFS. TOP/10.1 holds links that lead through
// TOP/patch/current, and replacing that one link switches every program at once.
// Configuration, state and the site's own programs are never touched.
package patch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Platform is the binary type of this program, named as LSF names them.
func Platform() string {
	if runtime.GOARCH == "amd64" {
		return "linux3.10-glibc2.17-x86_64"
	}
	return "linux-" + runtime.GOARCH
}

// Top is an LSF_TOP.
type Top string

// TopOf returns the LSF_TOP of an LSF_ENVDIR.
func TopOf(envDir string) Top { return Top(filepath.Join(envDir, "..")) }

// Path returns a path below it.
func (t Top) Path(parts ...string) string { return filepath.Join(string(t), filepath.Join(parts...)) }

// EnvDir is LSF_ENVDIR.
func (t Top) EnvDir() string { return t.Path("conf") }

// BinDir is LSF_BINDIR, whose commands are those of the current build.
func (t Top) BinDir() string { return t.Path("10.1", Platform(), "bin") }

// ServerDir is LSF_SERVERDIR, whose daemons are those of the current build.
func (t Top) ServerDir() string { return t.Path("10.1", Platform(), "etc") }

func (t Top) currentLink() string { return t.Path("patch", "current") }

// ErrNoBuild is for a directory with no current build. One that Adopt has yet to take in has none.
var ErrNoBuild = errors.New("it has no patch history")

func (t Top) currentID() (string, error) {
	id, err := os.Readlink(t.currentLink())
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s: %w; basalt up or patchinstall begins one", t, ErrNoBuild)
	}
	return id, err
}

// Current returns the build that a program started now belongs to.
func (t Top) Current() (*Tree, error) {
	id, err := t.currentID()
	if err != nil {
		return nil, err
	}
	return OpenTree(t.Path("patch", id))
}

// Previous returns the build that a rollback would bring back.
func (t Top) Previous() (*Tree, error) {
	history, err := t.History()
	if err != nil {
		return nil, err
	}
	stack := InEffect(history)
	if len(stack) < 2 {
		return nil, fmt.Errorf("no patch is installed in %s, so there is none to roll back", t)
	}
	before := stack[len(stack)-2]
	tree, err := OpenTree(t.Path("patch", before.ID))
	if err != nil {
		return nil, fmt.Errorf("the backup of build %s cannot be used: %w; install that build's package instead", before.Build, err)
	}
	return tree, nil
}
