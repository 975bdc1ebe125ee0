package daemon

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	logPatience = 200 * time.Millisecond
	logBacklog  = 1024 // lines
)

// LogWriter passes lines on to a log whose disk may hang, without holding up the daemon.
// While the log keeps up, a line is written before Write returns, so none is lost at an exit.
type LogWriter struct {
	lines   chan logLine
	waiting atomic.Int64 // lines that have yet to be written
	dropped atomic.Int64
}

type logLine struct {
	text    []byte
	written chan struct{}
}

// NewLogWriter returns a writer for one slog handler, which writes a line at a time.
func NewLogWriter(to io.Writer) *LogWriter {
	w := &LogWriter{lines: make(chan logLine, logBacklog)}
	go func() {
		for line := range w.lines {
			_, _ = to.Write(line.text) // there is nowhere to report a failure
			if w.waiting.Add(-1) == 0 && w.dropped.Load() > 0 {
				_, _ = fmt.Fprintf(to, "%d lines were dropped while this log could not be written\n", w.dropped.Swap(0))
			}
			close(line.written)
		}
	}()
	return w
}

func (w *LogWriter) Write(text []byte) (int, error) {
	if w.waiting.Load() >= logBacklog {
		w.dropped.Add(1)
		return len(text), nil
	}
	line := logLine{bytes.Clone(text), make(chan struct{})}
	keepsUp := w.waiting.Add(1) == 1
	w.lines <- line
	if keepsUp {
		select {
		case <-line.written:
		case <-time.After(logPatience):
		}
	}
	return len(text), nil
}
