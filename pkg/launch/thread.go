package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// thread runs functions on an OS thread that does nothing else meanwhile. Linux keeps credentials,
// cgroups, priority and affinity by thread, and a child inherits them. A nil thread
// borrows one of the runtime's each time, which saves making it and waking it.
type thread chan func()

// errSpoiled says that a thread could not be put back as it was.
var errSpoiled = errors.New("a thread cannot return to what it was")

// newThread returns a thread for changes that are never undone. Closing ends it. That must
// not be before its children have ended, or it would fire their PR_SET_PDEATHSIG.
func newThread() thread {
	t := make(thread)
	go func() {
		runtime.LockOSThread() // for good, so that the runtime never uses it for anything else
		for f := range t {
			f()
		}
	}()
	return t
}

func (t thread) do(f func() error) error {
	result := make(chan error, 1)
	run := func() {
		runtime.LockOSThread()
		err := f()
		if !errors.Is(err, errSpoiled) { // or else it ends with its goroutine
			runtime.UnlockOSThread()
		}
		result <- err
	}
	if t == nil {
		go run()
	} else {
		t <- run
	}
	return <-result
}

// credential returns what a root process must become, or nil if this process is the user's already.
func (a Account) credential() (*syscall.Credential, error) {
	switch uid := os.Getuid(); {
	case uid == 0:
		return &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}, nil
	case uint32(uid) != a.UID:
		return nil, fmt.Errorf("lim runs as user ID %d, and cannot become %d", uid, a.UID)
	}
	return nil, nil
}

// self is what a root process's threads return to.
var self = sync.OnceValue(func() *syscall.Credential {
	who := &syscall.Credential{Gid: uint32(os.Getegid())}
	groups, _ := os.Getgroups() // root needs none
	for _, group := range groups {
		who.Groups = append(who.Groups, uint32(group))
	}
	return who
})

// do runs f on a borrowed thread with only the user's rights.
func (a Account) do(f func() error) error {
	return thread(nil).do(func() error { return a.act(f) })
}

// act runs f on this locked thread with only the user's rights.
func (a Account) act(f func() error) error {
	who, err := a.credential()
	if err != nil {
		return err
	} else if who == nil {
		return f()
	}
	root := self()
	if err = setGroups(who); err == nil {
		err = setEffective("user", unix.SYS_SETRESUID, who.Uid)
	}
	if err == nil { // this leaves the process's own files in /proc to root, whatever fs.suid_dumpable says
		err = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	}
	if err == nil {
		err = f()
	}
	if setEffective("user", unix.SYS_SETRESUID, 0) != nil || setGroups(root) != nil {
		return errors.Join(err, errSpoiled)
	}
	return err
}

// setGroups and setEffective make raw calls, since package syscall's would change every thread.
func setGroups(who *syscall.Credential) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(who.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(who.Groups))), 0); errno != 0 {
		return fmt.Errorf("setting its groups: %w", errno)
	}
	return setEffective("group", unix.SYS_SETRESGID, who.Gid)
}

// unchanged stands for an ID that a call leaves as it is.
const unchanged = ^uintptr(0)

func setEffective(kind string, call uintptr, id uint32) error {
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return fmt.Errorf("setting its %s: %w", kind, errno)
	}
	return nil
}

// Open opens a plain file for reading, with only the user's rights.
func (a Account) Open(path string) (file *os.File, err error) {
	err = a.do(func() (err error) {
		file, err = openPlain(path)
		return err
	})
	return file, err
}

func openPlain(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if err := checkReachable(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// checkReachable goes to a file by its true path. A link into /proc/self/fd leads
// to any that this process has open, past the directories that guard it.
func checkReachable(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no plain file", file.Name())
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	if found, err := os.Stat(path); err != nil || !os.SameFile(info, found) {
		return &fs.PathError{Op: "open", Path: file.Name(), Err: syscall.EACCES}
	}
	return nil
}

func isPlain(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
