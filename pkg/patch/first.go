package patch

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"basalt/pkg/disk"
)

// Begin gives a new LSF_TOP its first build, which assemble puts in a directory that does not exist yet.
func (i *Installation) Begin(assemble func(dir string) (*Tree, error)) error {
	defer os.RemoveAll(i.staging())
	tree, err := assemble(i.staging())
	if err != nil {
		return err
	} else if err := i.settle(tree); err != nil {
		return err
	} else if err := i.point(tree, nil, false); err != nil {
		return err
	}
	return i.link(tree)
}

// Sync puts a new LSF_TOP on disk, with its configuration. Begin does not wait for that.
func (t Top) Sync() error {
	return cmp.Or(disk.SyncAll(t.Path("patch")), disk.SyncAll(t.EnvDir()))
}

// LastPlainFormat is the newest that a build could read whose programs lay in 10.1 itself.
const LastPlainFormat = 2

// Adopt makes patchable an LSF_TOP whose programs lie in 10.1 itself, as basalt up once laid them out.
// They become its first build, with the caller, which must be basalt, as their patchinstall.
func (i *Installation) Adopt() error {
	if current, err := i.Current(); err == nil {
		return i.link(current) // in case it was cut short
	} else if !errors.Is(err, ErrNoBuild) {
		return err
	}
	program := filepath.Join(i.BinDir(), "basalt")
	info, err := os.Stat(program)
	if err != nil {
		return err
	}
	number, err := buildOf(program)
	if err != nil {
		return err
	}
	return i.Begin(func(dir string) (*Tree, error) {
		if err := cmp.Or(i.gatherPlain(dir), addInstaller(dir)); err != nil {
			return nil, err
		}
		tree, err := Seal(dir, number, info.ModTime(), Formats{1, LastPlainFormat})
		return tree, cmp.Or(err, disk.SyncAll(dir))
	})
}

// Adopted reports whether Adopt made the build. Its daemons cannot restart themselves.
func (m *Manifest) Adopted() bool {
	return slices.ContainsFunc(m.Files, func(f File) bool { return f.Path == "bin/patchinstall" && f.Program })
}

// gatherPlain makes hard links, since the programs may be running.
func (t Top) gatherPlain(dir string) error {
	var names []string
	for _, name := range Programs {
		names = append(names, "bin/"+name)
	}
	commands, err := os.ReadDir(t.BinDir())
	for _, entry := range commands {
		if target, _ := os.Readlink(filepath.Join(t.BinDir(), entry.Name())); target == "lsfcmd" {
			names = append(names, "bin/"+entry.Name(), "man/man1/"+entry.Name()+".1")
		}
	}
	for _, name := range append(names, "misc/completion.bash") {
		to := filepath.Join(dir, name)
		if failure := cmp.Or(makeDir(filepath.Dir(to)), os.Link(t.Place(name), to)); !errors.Is(failure, fs.ErrNotExist) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func addInstaller(dir string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	return cmp.Or(writeFile(filepath.Join(dir, "bin/patchinstall"), 0o755, func(w io.Writer) error {
		_, err := io.Copy(w, self)
		return err
	}), os.Symlink("patchinstall", filepath.Join(dir, "bin/pversions")))
}
