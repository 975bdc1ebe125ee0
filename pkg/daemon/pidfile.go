package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"basalt/pkg/conf"
)

// claim locks the daemon's process ID file until the process ends.
func claim(dirs conf.Dirs, name string) (*os.File, error) {
	if err := os.MkdirAll(dirs.Run, 0o755); err != nil {
		return nil, err
	}
	if err := checkPrivate(dirs.Run); err != nil {
		return nil, err
	}
	// The lock is on a file of its own: any user could read-lock the one that all may read.
	lock, err := os.OpenFile(lockFile(dirs, name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return nil, fmt.Errorf("another %s is running here, as %s shows: %w", name, dirs.PIDFile(name), err)
	}
	return lock, os.WriteFile(dirs.PIDFile(name), fmt.Appendln(nil, os.Getpid()), 0o644)
}

func lockFile(dirs conf.Dirs, name string) string { return dirs.PIDFile(name) + ".lock" }

// checkPrivate refuses a directory in which someone else could replace a socket or a file.
func checkPrivate(dir string) error {
	var stat syscall.Stat_t
	if err := syscall.Stat(dir, &stat); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return fmt.Errorf("others can write to %s; give it to user ID %d with mode 755", dir, os.Geteuid())
	}
	return nil
}

// PID returns the process ID of a daemon, or 0 if it is not running. It asks
// the kernel, so a stale file never names another process.
func PID(dirs conf.Dirs, name string) (int, error) {
	lock, err := os.Open(lockFile(dirs, name))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer lock.Close()
	holder := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(lock.Fd(), syscall.F_GETLK, &holder); err != nil || holder.Type == syscall.F_UNLCK {
		return 0, err
	}
	if holder.Pid <= 0 {
		return 0, fmt.Errorf("%s runs where this process cannot see it; use the container or host that started it", name)
	}
	return int(holder.Pid), nil
}
