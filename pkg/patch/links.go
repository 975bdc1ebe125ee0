package patch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"basalt/pkg/disk"
)

// Place returns where in 10.1 a build's file is seen.
func (t Top) Place(file string) string {
	switch name, program := strings.CutPrefix(file, "bin/"); {
	case !program:
		return t.Path("10.1", file)
	case name == "lim" || name == "mbatchd" || name == "res":
		return filepath.Join(t.ServerDir(), name)
	case name == "patchinstall" || name == "pversions":
		return t.Path("10.1", "install", name)
	default:
		return filepath.Join(t.BinDir(), name)
	}
}

// link gives each of a build's files its place. The links lead to whichever build is current, so this switches nothing.
func (t Top) link(tree *Tree) error {
	changed := map[string]bool{}
	for _, f := range tree.Files {
		place := t.Place(f.Path)
		if t.linked(f) {
			continue
		} else if t.Displaces(f) {
			if err := setAside(place); err != nil {
				return err
			}
		}
		if err := replaceLink(place, t.target(f)); err != nil {
			return err
		}
		for dir := filepath.Dir(place); dir != t.Path(); dir = filepath.Dir(dir) { // any of them may be new
			changed[dir] = true
		}
	}
	for dir := range changed {
		if err := disk.Sync(dir); err != nil {
			return err
		}
	}
	return nil
}

func (t Top) target(f File) string {
	target, _ := filepath.Rel(filepath.Dir(t.Place(f.Path)), filepath.Join(t.currentLink(), f.Path)) // both are below t
	return target
}

func (t Top) linked(f File) bool {
	present, _ := os.Readlink(t.Place(f.Path))
	return present == t.target(f)
}

// Displaces reports whether a file of the site's stands in the place of one of a build's.
func (t Top) Displaces(f File) bool {
	if _, err := os.Lstat(t.Place(f.Path)); err != nil || t.linked(f) {
		return false
	}
	found, _ := os.Stat(t.Place(f.Path))
	own, _ := os.Stat(filepath.Join(t.currentLink(), f.Path))
	return !os.SameFile(found, own)
}

// SiteSuffix ends the name under which such a file is kept.
const SiteSuffix = ".site"

// setAside overwrites nothing: one that was set aside before moves on in its turn.
func setAside(path string) error {
	if _, err := os.Lstat(path + SiteSuffix); err == nil {
		if err := setAside(path + SiteSuffix); err != nil {
			return err
		}
	}
	return os.Rename(path, path+SiteSuffix)
}

// prune removes the links to files that the current build lacks, and puts back what they displaced.
func (t Top) prune() error {
	return filepath.WalkDir(t.Path("10.1"), func(path string, _ fs.DirEntry, _ error) error { // a directory that the site has closed holds none
		if target, _ := os.Readlink(path); strings.Contains(target, "../patch/current/") {
			if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err := os.Rename(path+SiteSuffix, path); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return os.Remove(path)
		}
		return nil
	})
}
