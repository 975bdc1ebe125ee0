package test

import (
	"cmp"
	"compress/gzip"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"basalt/pkg/patch"
)

// sharedDir holds what several tests use. TestMain removes it.
var sharedDir string

// pristine is the build in bin, as basalt up installs it.
var pristine = sync.OnceValues(func() (*patch.Tree, error) {
	top := filepath.Join(sharedDir, "pristine")
	for _, verb := range []string{"up", "down"} {
		if out, err := exec.Command(filepath.Join(bin, "basalt"), verb, "--dir", top).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, out)
		}
	}
	return patch.Top(top).Current()
})

// draft is a build that is about to be packed.
type draft struct {
	files   map[string]string // by path; they are executable
	without []string
	formats patch.Formats
	keyFile string
}

type draftEdit func(*draft)

func replacing(path, content string) draftEdit { return func(d *draft) { d.files[path] = content } }
func lacking(path string) draftEdit            { return func(d *draft) { d.without = append(d.without, path) } }
func signedWith(keyFile string) draftEdit      { return func(d *draft) { d.keyFile = keyFile } }
func reading(oldest, newest int) draftEdit {
	return func(d *draft) { d.formats = patch.Formats{Oldest: oldest, Newest: newest} }
}

// makePackage returns a package of bin's programs under another build number. It needs no compiler.
func makePackage(t *testing.T, number string, edits ...draftEdit) string {
	t.Helper()
	base, err := pristine()
	if err != nil {
		t.Fatal(err)
	}
	d := &draft{files: map[string]string{}, formats: base.Formats}
	for _, edit := range edits {
		edit(d)
	}
	work := openDir(t)
	dir, path := filepath.Join(work, "tree"), filepath.Join(work, "basalt-"+number+".tar.gz")
	defer os.RemoveAll(dir)
	if err := d.lay(dir, base, number); err != nil {
		t.Fatal(err)
	}
	tree, err := patch.Seal(dir, number, time.Now(), d.formats)
	if err == nil && d.keyFile != "" {
		err = tree.Sign(d.keyFile)
	}
	file, createErr := os.Create(path)
	if err = cmp.Or(err, createErr); err == nil {
		err = cmp.Or(tree.Write(file, gzip.NoCompression), file.Chmod(0o644), file.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func (d *draft) lay(dir string, base *patch.Tree, number string) (err error) {
	place := func(name string) string {
		err = cmp.Or(err, os.MkdirAll(filepath.Join(dir, name, ".."), 0o755))
		return filepath.Join(dir, name)
	}
	for name, content := range d.files {
		path := place(name)
		err = cmp.Or(err, os.WriteFile(path, []byte(content), 0o755))
	}
	for _, f := range base.Files {
		if _, replaced := d.files[f.Path]; replaced || slices.Contains(d.without, f.Path) {
			continue
		} else if from, to := filepath.Join(base.Dir, f.Path), place(f.Path); f.Program {
			err = cmp.Or(err, stamp(from, to, number))
		} else {
			err = cmp.Or(err, os.Link(from, to))
		}
	}
	return err
}

// stamp copies a program, with what the linker's -X would have made of build.Number.
func stamp(from, to, number string) error {
	content, readErr := os.ReadFile(from)
	program, err := elf.Open(from)
	if err = cmp.Or(readErr, err); err != nil {
		return err
	}
	defer program.Close()
	symbols, err := program.Symbols()
	for _, symbol := range symbols {
		if part, found := strings.CutPrefix(symbol.Name, "basalt/pkg/build.Number"); found {
			section := program.Sections[symbol.Section]
			at := content[symbol.Value-section.Addr+section.Offset:][:symbol.Size]
			if part == "" { // the string's pointer and length
				program.ByteOrder.PutUint64(at[8:], uint64(len(number)))
			} else if copy(at, number) < len(number) {
				return fmt.Errorf("%s has no room for the build number %q", from, number)
			}
		}
	}
	return cmp.Or(err, os.WriteFile(to, content, 0o755))
}

// patchinstall runs the cluster's own, which must succeed.
func (c *cluster) patchinstall(args ...string) string {
	c.t.Helper()
	return c.must(c.path("10.1/install/patchinstall"), args...)
}

// build returns the number that the commands give.
func (c *cluster) build() string {
	c.t.Helper()
	_, version, _ := c.run("bsub", "-V")
	_, number, _ := strings.Cut(strings.TrimSpace(version), ", build ")
	return number
}
