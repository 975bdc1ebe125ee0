package api

import "basalt/pkg/rlimit"

// OpenFileLimit returns this process's value for Submission.OpenFiles.
func OpenFileLimit() uint64 { return rlimit.OpenFiles() }
