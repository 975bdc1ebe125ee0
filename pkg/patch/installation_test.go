package patch

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func begun(t *testing.T, first []byte) *Installation {
	t.Helper()
	i, err := Top(t.TempDir()).Lock()
	succeeds(t, err)
	t.Cleanup(func() { i.Close() })
	succeeds(t, i.Begin(func(dir string) (*Tree, error) { return Unpack(bytes.NewReader(first), dir, acceptAny) }))
	return i
}

func TestPatchesAndRollbacksAreAStack(t *testing.T) {
	packages, staged := map[string][]byte{}, map[string]*Tree{}
	numbers := []string{"1", "2", "3"}
	for _, number := range numbers {
		_, packages[number] = packed(t, number)
	}
	i := begun(t, packages["1"])
	for _, number := range numbers {
		tree, err := i.Stage(bytes.NewReader(packages[number]), acceptAny)
		succeeds(t, err)
		staged[number] = tree
	}
	stack := []string{"1"}
	rapid.Check(t, func(t *rapid.T) {
		number, format := rapid.SampledFrom(numbers).Draw(t, "build"), rapid.IntRange(1, 3).Draw(t, "format")
		var err error
		want := slices.Clone(stack)
		if rapid.Bool().Draw(t, "rollback") {
			if _, err = i.Rollback(format); format <= 2 && len(stack) > 1 {
				want = want[:len(want)-1]
			}
		} else if err = i.Install(staged[number], format); format <= 2 && number != stack[len(stack)-1] {
			want = append(want, number)
		}
		if (err == nil) == slices.Equal(want, stack) {
			t.Fatalf("from %v to %v: %v", stack, want, err)
		}
		history, err := i.History()
		stack = nil
		for _, r := range InEffect(history) {
			stack = append(stack, r.Build)
		}
		current := want[len(want)-1]
		commands, _ := filepath.Glob(filepath.Join(i.BinDir(), "only*"))
		if lim, _ := os.ReadFile(filepath.Join(i.ServerDir(), "lim")); err != nil || !slices.Equal(stack, want) ||
			!strings.HasSuffix(string(lim), current+"\n") || !slices.Equal(commands, []string{i.Place("bin/only" + current)}) {
			t.Fatalf("want %v; got %v, %v, %q and %v", want, stack, err, lim, commands)
		}
	})
}

func TestStagingAgainMendsABuildAndLeavesItsWholeFiles(t *testing.T) {
	_, first := packed(t, "1")
	i := begun(t, first)
	tree, err := i.Current()
	succeeds(t, err)
	running, err := os.Stat(i.Place("bin/lim"))
	succeeds(t, errors.Join(err, os.Remove(filepath.Join(tree.Dir, "bin/bsub")), os.Truncate(i.Place("bin/res"), 1), os.Chmod(i.Place("bin/mbatchd"), 0o644)))
	_, err = i.Stage(bytes.NewReader(first), acceptAny)
	succeeds(t, errors.Join(err, tree.Verify()))
	if now, _ := os.Stat(i.Place("bin/lim")); !os.SameFile(now, running) {
		t.Error("a whole file was replaced")
	}
}

// readyToPatch returns an installation of build 1, and build 2 staged in it.
func readyToPatch(t *testing.T) (*Installation, *Tree) {
	t.Helper()
	_, first := packed(t, "1")
	_, second := packed(t, "2")
	i := begun(t, first)
	tree, err := i.Stage(bytes.NewReader(second), acceptAny)
	succeeds(t, err)
	return i, tree
}

func TestABackupWhoseManifestHasChangedIsNotSwitchedTo(t *testing.T) {
	i, second := readyToPatch(t)
	succeeds(t, i.Install(second, 1))
	backup, err := i.Previous()
	succeeds(t, err)
	succeeds(t, os.WriteFile(filepath.Join(backup.Dir, manifestFile), append(backup.raw, '\n'), 0o644))
	_, err = i.Rollback(1)
	if lim, _ := os.ReadFile(i.Place("bin/lim")); err == nil || !strings.HasSuffix(string(lim), "2\n") {
		t.Errorf("got %v, and lim is %q", err, lim)
	}
}

func TestNoFileOfTheSitesIsLost(t *testing.T) {
	i, second := readyToPatch(t)
	wrap := func(name, content string) {
		succeeds(t, errors.Join(os.RemoveAll(i.Place(name)), os.WriteFile(i.Place(name), []byte(content), 0o755)))
	}
	wrap("bin/only2", "theirs")
	wrap("bin/bsub", "older")
	succeeds(t, i.Install(second, 1))
	wrap("bin/bsub", "newer")
	_, err := i.Rollback(1)
	succeeds(t, err)
	for name, want := range map[string]string{"bin/only2": "theirs", "bin/bsub.site": "newer", "bin/bsub.site.site": "older"} {
		if content, err := os.ReadFile(i.Place(name)); string(content) != want {
			t.Errorf("%s holds %q (%v), want %q", name, content, err, want)
		}
	}
}

func TestEveryUserCanRunAPatchWhateverTheUmask(t *testing.T) {
	_, first := packed(t, "1")
	defer syscall.Umask(syscall.Umask(0o077))
	i := begun(t, first)
	succeeds(t, filepath.Walk(string(i.Top), func(path string, info os.FileInfo, err error) error {
		if err == nil && path != string(i.Top) && info.Name() != "lock" && info.Mode()&0o005 != info.Mode()>>6&0o005 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
