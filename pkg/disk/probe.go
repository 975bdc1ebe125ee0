package disk

import (
	"errors"
	"io/fs"
	"os"
)

// Replaced reports whether a path no longer names the file that it did.
func Replaced(path string, was fs.FileInfo) bool {
	now, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(was, now)
}
