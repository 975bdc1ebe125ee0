package api

import (
	"sync"
	"syscall"
	"unsafe"
)

// OpenFileLimit returns the soft limit on open files with which this process began, or 0 if it cannot tell.
// It lowers the limit for a moment, so call it first while no other goroutine opens files.
var OpenFileLimit = sync.OnceValue(func() uint64 {
	var raised, inherited syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &raised) != nil {
		return 0
	}
	// Go raises the limit at start, and shows the old one only by putting it back for an exec, even one that fails.
	_ = syscall.Exec("", nil, nil)
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &inherited) // it has just worked
	// syscall.Setrlimit would make Go forget the old limit, which children must get.
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PRLIMIT64, 0, syscall.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&raised)), 0, 0, 0)
	return inherited.Cur
})
