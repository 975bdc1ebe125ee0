package patch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/disk"
)

// Installation is an LSF_TOP that nobody else is changing.
type Installation struct {
	Top
	lock *os.File
}

// Lock does not wait. It clears away what an installer that was killed has left.
func (t Top) Lock() (*Installation, error) {
	if err := makeDir(t.Path("patch")); err != nil {
		return nil, t.explain(err)
	}
	lock, err := os.OpenFile(t.Path("patch", "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, t.explain(err)
	}
	i := &Installation{t, lock}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another patchinstall is at work in %s; wait for it to end", t)
	} else if err == nil {
		err = os.RemoveAll(i.staging())
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return i, nil
}

// explain names the way out when the disk is another's, or squashes root.
func (t Top) explain(err error) error {
	var stat syscall.Stat_t
	if errors.Is(err, fs.ErrPermission) && syscall.Stat(string(t), &stat) == nil {
		return fmt.Errorf("%w; run this as user ID %d, who owns %s", err, stat.Uid, t)
	}
	return err
}

// CheckWritable says whether the caller could patch it.
func (t Top) CheckWritable() error {
	const write = 2
	for _, dir := range []string{t.Path("patch"), t.BinDir(), t.ServerDir()} {
		if err := syscall.Access(dir, write); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return t.explain(&fs.PathError{Op: "write to", Path: dir, Err: err})
		}
	}
	return nil
}

// Close lets others in.
func (i *Installation) Close() error { return i.lock.Close() }

func (i *Installation) staging() string { return i.Path("patch", ".staging") }

// Stage puts a package's build on disk beside the others, where nothing uses it yet.
// accept judges it before anything is written. Staging a build again mends it.
func (i *Installation) Stage(r io.Reader, accept func(*Package) error) (*Tree, error) {
	tree, err := Unpack(r, i.staging(), accept)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(i.staging())
	if err := disk.SyncAll(tree.Dir); err != nil {
		return nil, err
	} else if number, err := buildOf(filepath.Join(tree.Dir, "bin", "basalt")); err != nil {
		return nil, err
	} else if number != tree.Build {
		return nil, fmt.Errorf("its manifest says build %s, and its programs say %q", tree.Build, number)
	} else if err := i.settle(tree); err != nil {
		return nil, err
	}
	return tree, disk.SyncAll(tree.Dir)
}

// buildOf asks a basalt program for its number, which also shows that it runs here.
func buildOf(program string) (string, error) {
	out, err := exec.Command(program, "--version").CombinedOutput()
	number, answered := strings.CutPrefix(strings.TrimSpace(string(out)), "basalt version ")
	if err != nil || !answered {
		return "", fmt.Errorf("its programs do not run on this host: %w", errors.Join(err, errors.New(number)))
	}
	return number, nil
}

// settle moves a staged build to the directory that it keeps.
func (i *Installation) settle(tree *Tree) error {
	staged := tree.Dir
	tree.Dir = i.Path("patch", tree.ID())
	// A program finds the site's esub and elim in ../etc.
	if err := os.Symlink(filepath.Join("../../10.1", Platform(), "etc"), filepath.Join(staged, "etc")); err != nil {
		return err
	} else if _, err := os.Stat(tree.Dir); err != nil {
		return os.Rename(staged, tree.Dir)
	}
	// Files that are whole may be running, and stay.
	names := []string{"etc"}
	for _, item := range tree.papers() {
		names = append(names, item.name)
	}
	for _, f := range tree.Files {
		if tree.copyFile(io.Discard, f) != nil {
			names = append(names, f.Path)
		}
	}
	for _, name := range names {
		to := filepath.Join(tree.Dir, name)
		if err := cmp.Or(makeDir(filepath.Dir(to)), os.Rename(filepath.Join(staged, name), to)); err != nil {
			return err
		}
	}
	return nil
}

// ErrInstalled is for a build that is the current one.
var ErrInstalled = errors.New("it is installed already")

// Install makes a staged build the current one, if it reads the format that the state is stored in.
func (i *Installation) Install(tree *Tree, storedFormat int) error {
	history, err := i.History()
	if err != nil {
		return err
	} else if history[len(history)-1].ID == tree.ID() {
		return cmp.Or(i.link(tree), i.prune(), fmt.Errorf("build %s: %w", tree.Build, ErrInstalled))
	} else if err := tree.CheckReads(storedFormat); err != nil {
		return err
	}
	return i.switchTo(tree, history, false)
}

// Rollback removes the newest patch, and returns the build that is current again.
func (i *Installation) Rollback(storedFormat int) (*Tree, error) {
	tree, err := i.Previous()
	if err != nil {
		return nil, err
	} else if err := tree.CheckReads(storedFormat); err != nil {
		return nil, err
	} else if err := tree.Verify(); err != nil {
		return nil, fmt.Errorf("the backup of build %s is damaged: %w; install that build's package instead", tree.Build, err)
	}
	history, err := i.History()
	if err != nil {
		return nil, err
	}
	return tree, i.switchTo(tree, history, true)
}

// switchTo leaves the old build current or the new one, with all its links, wherever it is cut short.
func (i *Installation) switchTo(tree *Tree, history []Record, rollback bool) error {
	if tree.Dir != i.Path("patch", tree.ID()) { // current would lead nowhere
		return fmt.Errorf("the manifest in %s has been changed; install the package of build %s instead", tree.Dir, tree.Build)
	} else if err := i.link(tree); err != nil {
		return errors.Join(err, i.prune())
	} else if err := i.point(tree, history, rollback); err != nil {
		return errors.Join(err, i.prune())
	}
	return i.prune()
}

func (i *Installation) point(tree *Tree, history []Record, rollback bool) error {
	record := Record{tree.ID(), tree.Build, tree.Built, rollback, time.Now().Truncate(time.Second)}
	if err := cmp.Or(i.writeHistory(append(history, record)), disk.Sync(i.Path("patch"))); err != nil {
		return err
	}
	return cmp.Or(replaceLink(i.currentLink(), tree.ID()), disk.Sync(i.Path("patch")))
}
