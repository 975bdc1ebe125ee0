package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"basalt/pkg/conf"
	"basalt/pkg/disk"
)

// Each host keeps the cluster's format in a file that all may read, so that patchinstall knows it while the cluster is down.
func formatFile(dirs conf.Dirs) string { return filepath.Join(dirs.Local, "format") }

// NoteFormat keeps the format that the leader has named.
func NoteFormat(dirs conf.Dirs, format int) error {
	if noted, _ := readFormat(formatFile(dirs)); noted == format {
		return nil
	}
	return disk.Replace(formatFile(dirs), fmt.Appendln(nil, format), 0o644)
}

// NotedFormat returns the latest format that a host on this machine has heard of, or 0 if none has.
func NotedFormat(settings *conf.Settings) (latest int, err error) {
	hosts, err := os.ReadDir(settings.LocalDir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, host := range hosts {
		// LSB_SHAREDIR may be the same directory, with what is no host's in it.
		if format, failure := readFormat(formatFile(settings.Dirs(host.Name()))); failure == nil {
			latest = max(latest, format)
		}
	}
	return latest, err
}

func readFormat(path string) (format int, err error) {
	content, err := os.ReadFile(path)
	if err == nil {
		_, err = fmt.Sscan(string(content), &format)
	}
	return format, err
}
