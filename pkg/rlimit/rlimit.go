// Package rlimit remembers the limit on open files with which the process began.
//
// Package syscall raises that limit while it is initialized, and does not tell what it was.
// Go initializes packages in the order of their paths once their imports are, so this
// one comes first, for as long as it imports nothing but unsafe.
package rlimit

import _ "unsafe" // for go:linkname

type limit struct {
	soft uint64
	_    uint64 // the hard limit
}

// openFiles is RLIMIT_NOFILE.
const openFiles = 7

// Package syscall keeps this function for other modules, with this signature.
//
//go:linkname prlimit syscall.prlimit
func prlimit(pid, resource int, set, get *limit) error

var inherited limit

func init() {
	_ = prlimit(0, openFiles, nil, &inherited) // 0 stands for a limit that is not known
}

// OpenFiles returns the soft limit that the process inherited, which its children inherit too.
func OpenFiles() uint64 { return inherited.soft }
