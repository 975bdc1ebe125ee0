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

	"basalt/pkg/build"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/patchinstall"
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
	if err := copyPrograms(filepath.Dir(self), filepath.Join(dir, "bin")); err != nil {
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

// copyPrograms also makes their links. Only make build lays out compat, so a plain go build has none.
func copyPrograms(from, to string) (err error) {
	for _, name := range patch.Programs {
		err = cmp.Or(err, copyFile(filepath.Join(from, name), filepath.Join(to, name), 0o755))
	}
	for _, name := range lsf.Names() {
		err = cmp.Or(err, os.Symlink("lsfcmd", filepath.Join(to, name)))
	}
	for _, r := range patchinstall.References() {
		err = cmp.Or(err, os.Symlink("basalt", filepath.Join(to, r.Name)))
	}
	if info, _ := os.Stat(filepath.Join(from, "compat")); err == nil && info != nil && info.IsDir() {
		return os.CopyFS(filepath.Join(to, "compat"), os.DirFS(filepath.Join(from, "compat")))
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
