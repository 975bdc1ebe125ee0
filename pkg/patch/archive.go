package patch

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// A package is a gzipped tar of one directory: the manifest, its signature if it has one, then the files.

// Write writes the build as a package, at one of gzip's levels.
func (t *Tree) Write(w io.Writer, level int) error {
	buffer := bufio.NewWriterSize(w, 256<<10)
	zipped, err := gzip.NewWriterLevel(buffer, level)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	begin := func(f File) error {
		return archive.WriteHeader(&tar.Header{
			Name: path.Join("basalt-"+t.Build, f.Path), Typeflag: f.tarType(), Linkname: f.Link, Size: f.Size, Mode: int64(f.mode()), ModTime: t.Built,
		})
	}
	for _, item := range t.papers() {
		if err := begin(File{Path: item.name, Size: int64(len(item.content))}); err != nil {
			return err
		} else if _, err := archive.Write(item.content); err != nil {
			return err
		}
	}
	for _, f := range t.Files {
		if err := begin(f); err != nil {
			return err
		} else if err := t.copyFile(archive, f); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), zipped.Close(), buffer.Flush())
}

func (f File) tarType() byte {
	if f.Link != "" {
		return tar.TypeSymlink
	}
	return tar.TypeReg
}

type paper struct {
	name    string
	content []byte
}

// papers are the files that the manifest does not list.
func (p *Package) papers() []paper {
	if p.signature == nil {
		return []paper{{manifestFile, p.raw}}
	}
	return []paper{{manifestFile, p.raw}, {signatureFile, p.signature}}
}

// Check reads a package to its end, and writes nothing.
func Check(r io.Reader) (*Package, error) {
	a, err := openArchive(r)
	if err != nil {
		return nil, err
	}
	return a.Package, a.each(func(f File, content io.Reader) error { return f.copy(io.Discard, content) }, func(File) error { return nil })
}

// archive is a package that has been read up to its first file.
type archive struct {
	*Package
	unzipped io.Reader
	entries  *tar.Reader
	prefix   string
	entry    *tar.Header // nil at the end
}

func damaged(cause error) error {
	return fmt.Errorf("it is damaged (%w); fetch it again", cause)
}

func openArchive(r io.Reader) (*archive, error) {
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(r, 256<<10))
	if err != nil {
		return nil, fmt.Errorf("it is no package of Basalt's, which is a .tar.gz (%w)", err)
	}
	a := &archive{unzipped: unzipped, entries: tar.NewReader(unzipped)}
	if err := a.next(); err != nil {
		return nil, err
	} else if a.entry == nil || path.Base(a.entry.Name) != manifestFile {
		return nil, errors.New("it is no package of Basalt's, which begins with a manifest; make patch makes one")
	}
	first := a.entry.Name
	raw, err := a.readPaper()
	if err != nil {
		return nil, err
	} else if a.Package, err = parseManifest(raw); err != nil {
		return nil, err
	} else if a.prefix = "basalt-" + a.Build + "/"; first != a.prefix+manifestFile {
		return nil, fmt.Errorf("its manifest is at %q, not in %s", first, a.prefix)
	}
	if a.entry != nil && a.entry.Name == a.prefix+signatureFile {
		a.signature, err = a.readPaper()
	}
	return a, err
}

func (a *archive) next() (err error) {
	if a.entry, err = a.entries.Next(); err != nil && !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	return nil
}

func (a *archive) readPaper() ([]byte, error) {
	if a.entry.Size > maxManifest {
		return nil, fmt.Errorf("its %q is larger than %d MiB", a.entry.Name, maxManifest>>20)
	}
	var content bytes.Buffer
	if _, err := content.ReadFrom(a.entries); err != nil {
		return nil, damaged(err)
	}
	return content.Bytes(), a.next()
}

// each meets every file and link of the manifest once, and fails on anything else.
func (a *archive) each(file func(File, io.Reader) error, link func(File) error) error {
	due := map[string]File{}
	for _, f := range a.Files {
		due[f.Path] = f
	}
	for a.entry != nil {
		name, inside := strings.CutPrefix(a.entry.Name, a.prefix)
		f, listed := due[name]
		var err error
		switch delete(due, name); {
		case !inside || !listed || a.entry.Typeflag != f.tarType() || a.entry.Linkname != f.Link:
			return fmt.Errorf("it holds %q, which is not as its manifest lists", a.entry.Name)
		case f.Link != "":
			err = link(f)
		default:
			err = file(f, a.entries)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		} else if err := a.next(); err != nil {
			return err
		}
	}
	if len(due) > 0 {
		return damaged(fmt.Errorf("%s is missing", slices.Min(slices.Collect(maps.Keys(due)))))
	}
	// Only at its end does gzip check its own sum.
	if _, err := io.CopyN(io.Discard, a.unzipped, maxManifest); !errors.Is(err, io.EOF) {
		return damaged(cmp.Or(err, errors.New("it goes on after its end")))
	}
	return nil
}
