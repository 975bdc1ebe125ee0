package agent

import (
	"log/slog"

	"basalt/pkg/daemon"
)

// heedFormat takes the format that the cluster writes. After a failure, the next orders bring another try.
func (a *agent) heedFormat(format int) {
	if format == a.format || format == 0 {
		return
	} else if err := daemon.NoteFormat(a.dirs, format); err != nil {
		slog.Warn("cannot note the cluster's format", "error", err)
		return
	}
	a.format = format
}
