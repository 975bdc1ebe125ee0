package agent

import (
	"fmt"
	"log/slog"

	"basalt/pkg/daemon"
	"basalt/pkg/state"
)

// heedFormat takes the format that the cluster writes. After a failure, the next orders bring another try.
func (a *agent) heedFormat(format int) {
	if format == a.format || format == 0 {
		return
	} else if format > state.FormatVersion { // it was away when the cluster was finalized
		a.mu.Lock()
		a.batchOff = fmt.Sprintf("its build cannot read format %d; patch it", format)
		a.mu.Unlock()
		a.news.Ring()
	}
	a.gpus.SetFormat3(format < state.Format4)
	if err := daemon.NoteFormat(a.dirs, format); err != nil {
		slog.Warn("cannot note the cluster's format", "error", err)
		return
	}
	a.format = format
}
