package web

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
)

// errEnough ends an answer of which no more is wanted.
var errEnough = errors.New("enough")

// each makes one of the master's calls, and passes on each part of the answer.
func each[Args, Result any](r *request, method api.Method[Args, Result], args Args, take func(Result) error) error {
	request := api.Request{Version: api.Version, Method: string(method), ID: client.NewID(), Args: codec.Marshal(args)}
	// A key that is used again for something else must not be answered with the first one's result.
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		request.ID = hashOf(hashOf(key) + request.Method + string(request.Args))
	}
	conn, err := r.master.Open(r.hash, request)
	if conn != nil {
		defer conn.Close()
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(r.Context(), func() { conn.Close() })()
	for more := true; more && err == nil; {
		var reply api.Reply
		var part Result
		if err := codec.Read(conn, api.MaxReply, &reply); err != nil {
			return err
		} else if reply.Error != nil {
			return reply.Error
		} else if err := codec.Unmarshal(reply.Result, &part); err != nil {
			return err
		}
		more, err = reply.More, take(part)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// call returns an answer's first part.
func call[Args, Result any](r *request, method api.Method[Args, Result], args Args) (result Result, err error) {
	err = each(r, method, args, func(part Result) error {
		result = part
		return errEnough
	})
	return result, err
}

// inTurn serves a few of each user's requests at a time, since an answer holds memory until it is read.
func inTurn(serve func(*request) error) func(*request) error {
	return func(r *request) error {
		control := http.NewResponseController(r.w)
		outlet := r.outlets.Open(r.token.User, func() { _ = control.SetWriteDeadline(time.Now()) }) // a failure means that it has ended
		defer outlet.Close()
		if err := r.Context().Err(); err != nil {
			return err
		}
		_ = control.SetWriteDeadline(time.Now().Add(timeout)) // the wait does not count; a failure shows in the write
		r.w = watchedWriter{r.w, outlet}
		return serve(r)
	}
}

// inTurnIfMany is inTurn for a change that names a list of elements, since its answer has a line for each.
func inTurnIfMany(serve func(*request) error) func(*request) error {
	return func(r *request) error {
		if strings.ContainsAny(r.PathValue("job"), "-,") {
			return inTurn(serve)(r)
		}
		return serve(r)
	}
}

// watchedWriter lets an outlet see how long each write takes.
type watchedWriter struct {
	http.ResponseWriter
	outlet *daemon.Outlet
}

// Write goes in pieces, so that a reader who is only slow does not count as stalled.
func (w watchedWriter) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, 64<<10) {
		err = w.outlet.Write(func() error {
			n, err := w.ResponseWriter.Write(piece)
			written += n
			return err
		})
		if err != nil {
			break
		}
	}
	return written, err
}

// FlushError and Unwrap are for http.ResponseController.
func (w watchedWriter) FlushError() error {
	return w.outlet.Write(http.NewResponseController(w.ResponseWriter).Flush)
}

func (w watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// stream sends some of a long answer at once.
func (r *request) stream(contentType string, data []byte) error {
	if !r.begun {
		r.begun = true
		r.w.Header().Set("Content-Type", contentType)
		r.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	}
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(timeout)) // a failure shows in the write
	if _, err := r.w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}
