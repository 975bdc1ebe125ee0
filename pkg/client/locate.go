package client

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"basalt/pkg/conf"
)

// EnvDir returns the directory of lsf.conf: LSF_ENVDIR, or else the one of the
// installation that holds this program, in TOP/10.1/TYPE/bin or etc.
func EnvDir() string {
	if dir := os.Getenv("LSF_ENVDIR"); dir != "" {
		return dir
	}
	return filepath.Join(binDir(), "../../../conf")
}

// binDir returns the directory of this program, or the one above for those in bin/compat.
func binDir() string {
	program, _ := os.Executable() // without one, reading lsf.conf fails and says where
	return strings.TrimSuffix(filepath.Dir(program), "/compat")
}

// ServerDir returns the directory of the site's esub and elim programs.
func ServerDir(settings *conf.Settings) string {
	return cmp.Or(settings.ServerDir, filepath.Join(binDir(), "../etc"))
}

// readFile is os.ReadFile without setting up Go's poller, which a command seldom needs.
func readFile(path string) ([]byte, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return os.ReadFile(path) // which says why, or gets past a signal
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	content := bytes.NewBuffer(make([]byte, 0, 8<<10))
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

// ReadSettings reads envDir's lsf.conf, and fills in this host's name.
func ReadSettings(envDir string) (*conf.Settings, conf.Problems, error) {
	settings, problems, err := conf.ReadSettings(readFile, envDir)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot find the cluster: %w; source its conf/profile.lsf or set LSF_ENVDIR", err)
	}
	if settings.Host == "" {
		name, err := os.Hostname()
		if err != nil {
			return nil, nil, err
		}
		settings.Host, _, _ = strings.Cut(name, ".")
	}
	return settings, problems, nil
}

// New returns a client for the cluster that EnvDir finds.
func New() (*Client, error) {
	// A bad line in lsf.conf is for ckconfig to report; it must not stop every user's commands.
	settings, _, err := ReadSettings(EnvDir())
	if err != nil {
		return nil, err
	}
	const retry = "BASALT_RETRY_SECONDS"
	if value := os.Getenv(retry); value != "" {
		if err := settings.Set(retry, value); err != nil {
			return nil, fmt.Errorf("the variable %s %q: %w", retry, value, err)
		}
	}
	return &Client{RunDir: settings.Dirs(settings.Host).Run, Patience: settings.Retry, Settings: settings}, nil
}
