package web

import (
	"context"
	"errors"
	"net/http"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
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
