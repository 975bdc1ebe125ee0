package rolling

import (
	"errors"
	"io/fs"
	"os"

	"basalt/pkg/patch"
)

// A file names the build that a rollout is on its way to. So one that is resumed still goes back if it fails.
func markFile(i *patch.Installation) string { return i.Path("patch", "rolling") }

func markUnfinished(i *patch.Installation, to *patch.Tree) error {
	return os.WriteFile(markFile(i), []byte(to.ID()), 0o644)
}

func unfinished(i *patch.Installation, to *patch.Tree) bool {
	id, _ := os.ReadFile(markFile(i))
	return string(id) == to.ID()
}

func markFinished(i *patch.Installation) error {
	if err := os.Remove(markFile(i)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
