package web

import (
	"encoding/json"
	"errors"
	"html"
	"net/http"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/state"
)

// failure is a refusal whose HTTP status is known.
type failure struct {
	status  int
	refusal *api.Error
}

func (f failure) Error() string { return f.refusal.Message }

// problem is a failure as it is sent.
type problem struct {
	Error  string `json:"error"`
	Advice string `json:"advice,omitempty" doc:"The way out"`
	Option string `json:"option,omitempty" doc:"The job's option that is at fault"`
}

// statusOf goes by LSF's sentences, which scripts rely on and so do not change.
func statusOf(refusal string, otherwise int) int {
	switch {
	case strings.HasPrefix(refusal, state.Denied):
		return http.StatusForbidden
	case strings.HasSuffix(refusal, state.NoSuchJob):
		return http.StatusNotFound
	case refusal == api.StaleCursor:
		return http.StatusGone
	case refusal == state.Failed:
		return http.StatusInternalServerError
	}
	return otherwise
}

func failureOf(err error) failure {
	if known, ok := errors.AsType[failure](err); ok {
		return known
	}
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		refusal = &api.Error{Message: "No answer came: " + err.Error(), Retry: true}
	}
	if !refusal.Retry {
		return failure{statusOf(refusal.Message, http.StatusBadRequest), refusal}
	} else if !refusal.Unsent {
		refusal = &api.Error{Message: refusal.Message, Advice: "A change may have been made. Send it again with the same Idempotency-Key, and it is made once."}
	}
	return failure{http.StatusServiceUnavailable, refusal}
}

func (f failure) problem() problem {
	return problem{valid(f.refusal.Message), valid(f.refusal.Advice), valid(f.refusal.Option.Name)}
}

// fail answers with an error, if there is one.
func (r *request) fail(err error, whom audience) {
	if err == nil {
		return
	} else if r.begun {
		panic(http.ErrAbortHandler) // so that half an answer is not taken for a whole one
	}
	f, header := failureOf(err), r.w.Header()
	switch f.status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	if whom != forBrowsers {
		r.answer(f.status, f.problem())
		return
	} else if f.status == http.StatusServiceUnavailable {
		header.Set("Refresh", "2")
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(f.status)
	_, _ = r.w.Write([]byte(`<!doctype html><html lang="en"><meta name="color-scheme" content="light dark"><title>Basalt</title><h1>Basalt</h1><p>` +
		html.EscapeString(f.refusal.Message) + ".<p>" + html.EscapeString(f.refusal.Advice))) // the peer may be gone
}

func (r *request) answer(status int, result any) {
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(status)
	_ = json.NewEncoder(r.w).Encode(result) // the peer may be gone
}
