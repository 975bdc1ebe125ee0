package patch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Tree is a build on disk.
type Tree struct {
	Package
	Dir string
}

// OpenTree reads a build's manifest.
func OpenTree(dir string) (*Tree, error) {
	raw, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, err
	}
	p, err := parseManifest(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if p.signature, err = os.ReadFile(filepath.Join(dir, signatureFile)); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return &Tree{*p, dir}, err
}

// Seal makes a build of all that dir holds, by writing its manifest.
func Seal(dir, build string, built time.Time, formats Formats) (*Tree, error) {
	m := Manifest{Product: product, Layout: layoutVersion, Build: build, Built: built.UTC().Truncate(time.Second), Platform: Platform(), Formats: formats}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var f File
			f, err = describe(dir, name, entry)
			m.Files = append(m.Files, f)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	raw, err := json.MarshalIndent(m, "", " ")
	if err == nil {
		err = writeBytes(filepath.Join(dir, manifestFile), raw)
	}
	if err != nil {
		return nil, err
	}
	return OpenTree(dir)
}

func describe(dir, name string, entry fs.DirEntry) (f File, err error) {
	if f.Path = name; entry.Type() == fs.ModeSymlink {
		f.Link, err = os.Readlink(filepath.Join(dir, name))
		return f, err
	}
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return f, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return f, err
	}
	sum := sha256.New()
	f.Size, err = io.Copy(sum, file)
	f.Program, f.SHA256 = info.Mode()&0o100 != 0, hex.EncodeToString(sum.Sum(nil))
	return f, err
}

// Verify compares the files with the manifest.
func (t *Tree) Verify() error {
	for _, f := range t.Files {
		if err := t.copyFile(io.Discard, f); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) copyFile(to io.Writer, f File) error {
	path := filepath.Join(t.Dir, f.Path)
	if f.Link != "" {
		if target, _ := os.Readlink(path); target != f.Link {
			return fmt.Errorf("%s is no link to %s", path, f.Link)
		}
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && f.Program && info.Mode()&0o100 == 0 {
		return fmt.Errorf("%s is not executable", path)
	}
	if err := f.copy(to, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Unpack writes a package's files into dir, which must not exist. accept judges it before anything is written.
func Unpack(r io.Reader, dir string, accept func(*Package) error) (*Tree, error) {
	a, err := openArchive(r)
	if err != nil {
		return nil, err
	} else if err := accept(a.Package); err != nil {
		return nil, err
	}
	err = a.each(func(f File, content io.Reader) error {
		return writeFile(filepath.Join(dir, f.Path), f.mode(), func(w io.Writer) error { return f.copy(w, content) })
	}, func(f File) error { return replaceLink(filepath.Join(dir, f.Path), f.Link) })
	for _, item := range a.papers() {
		err = cmp.Or(err, writeBytes(filepath.Join(dir, item.name), item.content))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Tree{*a.Package, dir}, nil
}
