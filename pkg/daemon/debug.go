package daemon

import (
	"log/slog"
	"slices"
	"sync/atomic"

	"basalt/pkg/api"
)

var debugging atomic.Pointer[[]api.DebugClass]

// SetDebug chooses what Debug logs, until it is next called.
func SetDebug(classes []api.DebugClass) {
	debugging.Store(&classes)
	slog.Info("debugging", "classes", classes)
}

// Debug logs a message if its class has been asked for.
func Debug(class api.DebugClass, message string, args ...any) {
	if classes := debugging.Load(); classes != nil && (slices.Contains(*classes, class) || slices.Contains(*classes, api.DebugAll)) {
		slog.Info(message, append(args, "class", class)...)
	}
}
