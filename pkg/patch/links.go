package patch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
		place, file := t.Place(f.Path), filepath.Join(t.currentLink(), f.Path)
		target, err := filepath.Rel(filepath.Dir(place), file)
		if err != nil {
			return err
		} else if present, _ := os.Readlink(place); present == target {
			continue
		} else if err := setAside(place, file); err != nil {
			return err
		} else if err := replaceLink(place, target); err != nil {
			return err
		}
		changed[filepath.Dir(place)] = true
	}
	for dir := range changed {
		if err := syncPath(dir); err != nil {
			return err
		}
	}
	return nil
}

// setAside keeps a file of the site's that has the name of one of ours.
func setAside(place, ours string) error {
	found, err := os.Stat(place)
	if own, _ := os.Stat(ours); err != nil || own != nil && os.SameFile(found, own) {
		return nil
	}
	return os.Rename(place, place+".site")
}

// prune removes the links to files that the current build lacks.
func (t Top) prune() error {
	return filepath.WalkDir(t.Path("10.1"), func(path string, _ fs.DirEntry, _ error) error { // a directory that the site has closed holds none
		if target, _ := os.Readlink(path); strings.Contains(target, "../patch/current/") {
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				return os.Remove(path)
			}
		}
		return nil
	})
}
