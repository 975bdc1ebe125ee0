package lsf

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/signal"
	"sync/atomic"
	"syscall"

	"basalt/pkg/api"
	"basalt/pkg/stream"
)

// relay is a command's end of a stream to a job.
type relay struct {
	*stream.End
	exit chan stream.Exit
	lost atomic.Pointer[error] // why output could not be written
}

func newRelay(stdout, stderr io.Writer) *relay {
	r := &relay{exit: make(chan stream.Exit, 1)}
	r.End = stream.New(func(f stream.Frame) {
		if f.Exit != nil {
			r.exit <- *f.Exit
		} else if len(f.Data) == 0 {
			return
		} else if _, err := either(f.Stderr, stderr, stdout).Write(f.Data); err != nil && r.lost.CompareAndSwap(nil, &err) {
			go r.Send(stream.Frame{Signal: int(syscall.SIGPIPE)}) // as a program that wrote it here would get
		}
	})
	return r
}

// serve runs the stream over one connection, and reports whether it came to its end.
func (r *relay) serve(conn net.Conn) (exit stream.Exit, ended bool) {
	broken := make(chan bool, 1)
	go func() { broken <- r.Serve(conn) != nil }()
	select {
	case exit = <-r.exit:
		r.Confirm()
		r.Close()
		return exit, true
	case <-broken: // why does not matter
		return exit, false
	}
}

// run takes the stream up again after any break, for as long as the job runs.
func (r *relay) run(c *console, a api.Attachment) (stream.Exit, error) {
	signal.Ignore(syscall.SIGPIPE) // it is passed on
	for {
		conn, err := c.cluster.Attach(c.ctx, a)
		switch {
		case err != nil && len(r.exit) > 0:
			return <-r.exit, nil
		case isOutage(err) && c.ctx.Err() == nil:
			continue
		case err != nil:
			return stream.Exit{}, err
		case a.Task != nil:
			a.Task.Again = true
		}
		if exit, ended := r.serve(conn); ended && r.lost.Load() != nil && !errors.Is(*r.lost.Load(), syscall.EPIPE) {
			return exit, fmt.Errorf("the job's output is lost: %w", *r.lost.Load())
		} else if ended {
			return exit, nil
		}
	}
}

func notRunning(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.NotRunning
}
