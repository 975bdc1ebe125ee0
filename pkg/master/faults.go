package master

import (
	"errors"
	"log/slog"
	"runtime/debug"
)

// survive turns a panic into an error. Whatever caused it would meet every later leader too.
func survive(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("this build has failed; please report it", "fault", cause, "stack", string(debug.Stack()))
			err = errFault
		}
	}()
	return work()
}

var errFault = errors.New("the master failed on this request; its log has the cause")
