package rolling

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"basalt/pkg/disk"
	"basalt/pkg/patch"
)

// A file names the build that a rollout is on its way to. So one that is resumed still goes back if it fails.
func markFile(i *patch.Installation) string { return i.Path("patch", "rolling") }

func markUnfinished(i *patch.Installation, to *patch.Tree) error {
	if unfinished(i, to) {
		return nil
	}
	file := markFile(i)
	// One that root has left can be removed by the owner of LSF_TOP, but not overwritten.
	return cmp.Or(markFinished(i), os.WriteFile(file, []byte(to.ID()), 0o644), os.Chmod(file, 0o644), disk.Sync(file), disk.Sync(i.Path("patch")))
}

func unfinished(i *patch.Installation, to *patch.Tree) bool {
	id, _ := os.ReadFile(markFile(i))
	return string(id) == to.ID()
}

func markFinished(i *patch.Installation) error {
	if err := os.Remove(markFile(i)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.Sync(i.Path("patch"))
}
