package lsf

import (
	"os"
	"os/signal"
	"syscall"
)

// KeepIgnoredSignals is called first by a command. A shell starts a background command with SIGINT and SIGQUIT ignored,
// and Go's runtime keeps only the first of those so. It keeps SIGHUP too, and forgets how any other signal was set.
func KeepIgnoredSignals() {
	if signal.Ignored(syscall.SIGINT) {
		signal.Ignore(syscall.SIGQUIT)
	}
}

// CatchSignals returns a channel for the signals that a command passes on. One that its caller ignores, as nohup does, stays ignored.
func CatchSignals(wanted ...os.Signal) chan os.Signal {
	caught := make(chan os.Signal, 16)
	for _, s := range wanted {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	return caught
}
