package launch

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spawned is a job's first process, or why there is none.
type spawned struct {
	pid int
	dir string
	err error
}

// spawn starts the job from a thread of its own. Linux keeps credentials and
// cgroups by thread, and the thread ends with the goroutine that locked it. That
// must not be before the job is over, or it would fire PR_SET_PDEATHSIG.
func (p *Plan) spawn(over <-chan struct{}) <-chan spawned {
	outcome := make(chan spawned, 1)
	go func() {
		runtime.LockOSThread()
		var s spawned
		s.pid, s.dir, s.err = p.spawnHere()
		outcome <- s
		<-over
	}()
	return outcome
}

func (p *Plan) spawnHere() (pid int, dir string, err error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	if uid := os.Getuid(); uid == 0 {
		attr.Credential = &syscall.Credential{Uid: p.Account.UID, Gid: p.Account.GID, Groups: p.Account.Groups}
	} else if uint32(uid) != p.Account.UID {
		return 0, "", fmt.Errorf("lim runs as user ID %d, and cannot become %d", uid, p.Account.UID)
	}
	defer func() { _ = os.Chdir("/") }() // an idle res must not hold a mount
	var opened *opened
	if err := asUser(attr.Credential, func() (err error) {
		opened, err = p.open()
		return err
	}); err != nil {
		return 0, "", err
	}
	defer opened.close()

	if g := p.Cgroup; g != nil {
		leave, err := g.Receive(attr)
		if err != nil {
			return 0, "", fmt.Errorf("joining its cgroup: %w", err)
		}
		defer leave()
	}
	// The child sets its groups, group and user in that order, and runs nothing if one fails.
	pid, err = syscall.ForkExec(opened.argv[0], opened.argv, &syscall.ProcAttr{
		Env: append(p.Env, "PWD="+opened.dir, "LS_EXECCWD="+opened.dir), Files: opened.descriptors(), Sys: attr,
	})
	if err != nil {
		return 0, "", fmt.Errorf("running %s: %w", opened.argv[0], err)
	}
	return pid, opened.dir, nil
}

// asUser runs f on this locked thread with only a user's rights. The calls are
// raw, since package syscall's would change every thread.
func asUser(who *syscall.Credential, f func() error) error {
	if who == nil {
		return f()
	}
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(who.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(who.Groups))), 0); errno != 0 {
		return fmt.Errorf("setting its groups: %w", errno)
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, unchanged, uintptr(who.Gid), unchanged); errno != 0 {
		return fmt.Errorf("setting its group: %w", errno)
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(who.Uid), unchanged); errno != 0 {
		return fmt.Errorf("setting its user: %w", errno)
	}
	// This leaves res's own files in /proc to root, whatever fs.suid_dumpable says.
	err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	if err == nil {
		err = f()
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged); errno != 0 {
		return errors.Join(err, errno)
	}
	return err
}
