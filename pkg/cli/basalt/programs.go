package basalt

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"basalt/pkg/build"
	"basalt/pkg/patch"
	"basalt/pkg/state"
)

// installPrograms copies this program's build, so the cluster outlives the directory that it came from.
func (t top) installPrograms() error {
	installation, err := t.Lock()
	if err != nil {
		return err
	}
	defer installation.Close()
	return installation.Begin(copyOwnBuild)
}

// makePatchable takes in the programs of a directory that was made before there were patches.
func (t top) makePatchable() error {
	if _, err := os.Stat(t.Place("bin/patchinstall")); err == nil {
		return nil
	}
	installation, err := t.Lock()
	if err != nil {
		return err
	}
	defer installation.Close()
	return installation.Adopt()
}

// copyOwnBuild copies the package that this program came in, or makes one of the bin that make build has filled.
func copyOwnBuild(dir string) (*patch.Tree, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	own, err := patch.OpenTree(filepath.Join(self, "../.."))
	if errors.Is(err, fs.ErrNotExist) {
		return assemble(dir, nil)
	} else if err != nil {
		return nil, err
	}
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(own.Write(to, gzip.NoCompression)) }()
	return patch.Unpack(from, dir, func(*patch.Package) error { return nil })
}

// assemble makes a build of the programs beside this one, their manual, and some documents.
func assemble(dir string, documents []string) (*patch.Tree, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(self)
	if err != nil {
		return nil, err
	}
	from, to := filepath.Dir(self), filepath.Join(dir, "bin")
	if err := cmp.Or(copyPrograms(from, to, patch.Programs), copyPrograms(filepath.Join(from, "compat"), filepath.Join(to, "compat"), []string{"compat"})); err != nil {
		return nil, fmt.Errorf("%w; make build puts every program beside basalt", err)
	}
	for path, content := range manual() {
		err = cmp.Or(err, writeFile(filepath.Join(dir, path), content))
	}
	for _, path := range documents {
		err = cmp.Or(err, copyFile(path, filepath.Join(dir, "misc", path), 0o644))
	}
	if err != nil {
		return nil, err
	}
	return patch.Seal(dir, build.Number, info.ModTime(), patch.Formats{Oldest: 1, Newest: state.FormatVersion})
}

// copyPrograms takes the links to them too.
func copyPrograms(from, to string, programs []string) error {
	entries, err := os.ReadDir(from)
	for _, name := range programs {
		err = cmp.Or(err, copyFile(filepath.Join(from, name), filepath.Join(to, name), 0o755))
	}
	for _, entry := range entries {
		if target, _ := os.Readlink(filepath.Join(from, entry.Name())); slices.Contains(programs, target) {
			err = cmp.Or(err, os.Symlink(target, filepath.Join(to, entry.Name())))
		}
	}
	return err
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
