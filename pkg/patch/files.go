package patch

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Every user runs these programs, so no mode here depends on the umask.

func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// It gets its name only once it has its mode.
	return replace(dir, func(at string) error { return cmp.Or(os.Mkdir(at, 0o755), os.Chmod(at, 0o755)) })
}

// unfinished is where path is prepared. The lock keeps out any other writer.
func unfinished(path string) string { return filepath.Join(filepath.Dir(path), ".new") }

func writeFile(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	return cmp.Or(write(file), file.Chmod(mode), file.Close())
}

func writeBytes(path string, content []byte) error {
	return writeFile(path, 0o644, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// replace leaves at path what was there, or all that create makes.
func replace(path string, create func(at string) error) error {
	if err := cmp.Or(makeDir(filepath.Dir(path)), os.RemoveAll(unfinished(path))); err != nil {
		return err
	} else if err := create(unfinished(path)); err != nil {
		return errors.Join(err, os.RemoveAll(unfinished(path)))
	}
	return os.Rename(unfinished(path), path)
}

func replaceLink(path, target string) error {
	return replace(path, func(at string) error { return os.Symlink(target, at) })
}
