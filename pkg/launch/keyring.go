package launch

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// joinNewKeyring gives this thread, and so its children, a session keyring of their own in place of lim's.
// Root owns it, so that it takes none of the user's small quota of keys. The job may use it since it holds it.
func (a Account) joinNewKeyring() error {
	_, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	isRoot := os.Getuid() == 0
	switch {
	case errors.Is(err, syscall.ENOSYS), errors.Is(err, syscall.EPERM):
		return nil // the job cannot use keys either
	case err != nil && isRoot:
		return fmt.Errorf("making its session keyring: %w", err)
	case err != nil:
		return nil // lim's is the same user's
	}
	// As after a login, the keys of the user's own keyring are held too. The real user ID says whose that is.
	if isRoot && setRealUser(a.UID) != nil {
		return nil
	}
	_, _ = unix.KeyctlInt(unix.KEYCTL_LINK, unix.KEY_SPEC_USER_KEYRING, unix.KEY_SPEC_SESSION_KEYRING, 0, 0) // the job can link it itself
	if isRoot {
		return setRealUser(0)
	}
	return nil
}

func setRealUser(uid uint32) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(uid), unchanged, unchanged); errno != 0 {
		return fmt.Errorf("setting its user: %w", errno)
	}
	return nil
}
