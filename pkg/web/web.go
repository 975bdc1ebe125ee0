// Package web serves a master's web page, JSON API and metrics. It is a client of the
// master's calls, as a command is, and decides nothing but whose token a request bears.
package web

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// Master is the mbatchd that a server is part of. A token is named by the SHA-256 of its secret.
type Master interface {
	Cluster() string
	Standing() Standing
	Progress() Progress
	// URL returns where a master serves, or "" if no address leads there from this one. URLs returns all that there are.
	URL(master string) string
	URLs() []string
	// Token returns one that is good, as far as this master knows.
	Token(hash string) (api.Token, bool)
	// Open makes a call with a token's rights. Its replies are read from the connection.
	Open(hash string, request api.Request) (net.Conn, error)
}

// Standing is a master's place among the others.
type Standing struct {
	Name   string
	Leader string // empty if it knows of none
	Leads  bool   // and is ready for calls
	Unfit  bool   // its disk hangs or fails, or it is mending its stores
}

// Progress is how far a master has come.
type Progress struct {
	Term, Last, Committed, Applied uint64 // of raft
	Voters                         int
	Lacks                          uint64   // records of history
	Expires                        job.Time // its certificate
	Condition                      string   // a word for what ails it, or empty
	Mended                         uint64   // how often it has found a store damaged
}

type server struct {
	master  Master
	meters  *Meters
	large   *daemon.Quota[string] // a user's large requests
	outlets *daemon.Outlets
}

// The longest that a peer may keep the server waiting.
const (
	headerTimeout = 10 * time.Second
	timeout       = 2 * time.Minute
)

const (
	// maxUserAnswers is fewer than the leader allows, so that a user's commands work whatever their programs do.
	maxUserAnswers = 4
	// stalledAnswer is how long a reader may pause while another of its user's requests waits.
	stalledAnswer = 5 * time.Second
)

// Serve answers until ctx ends.
func Serve(ctx context.Context, listener net.Listener, master Master, meters *Meters) {
	s := &http.Server{
		Handler: Handler(master, meters), ReadHeaderTimeout: headerTimeout, IdleTimeout: timeout, MaxHeaderBytes: 64 << 10, ConnState: limitConnections(),
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // strangers must not fill the disk
	}
	defer context.AfterFunc(ctx, func() { s.Close() })()
	slog.Info("serving the web page, API and metrics", "address", listener.Addr())
	if err := s.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		slog.Error("no longer serving the web page, API and metrics", "error", err)
	}
}

// Handler returns all that a master serves.
func Handler(master Master, meters *Meters) http.Handler {
	s := &server{master, meters, daemon.NewQuota[string](4), daemon.NewOutlets(maxUserAnswers, stalledAnswer)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.probe(func(Standing) bool { return true }))
	mux.HandleFunc("GET /readyz", s.probe(func(now Standing) bool { return now.Leads || now.follows() && !now.Unfit }))
	mux.HandleFunc("GET /readyz/leader", s.probe(func(now Standing) bool { return now.Leads }))
	mux.HandleFunc("GET /login", s.login)
	mux.HandleFunc("GET /metrics", s.guard(forScrapers, inTurn((*request).scrape)))
	mux.HandleFunc("GET /{$}", s.guard(forBrowsers, (*request).page))
	mux.HandleFunc("GET /page/{file}", s.guard(forBrowsers, (*request).page))
	mux.HandleFunc("GET /page/openapi.json", s.guard(forBrowsers, func(r *request) error {
		r.answer(http.StatusOK, describe())
		return nil
	}))
	for _, r := range routes() {
		if r.method != http.MethodGet {
			r.serve = inTurnIfMany(r.serve)
		} else if r.contentType != eventStream {
			r.serve = inTurn(r.serve)
		}
		mux.HandleFunc(r.method+" "+root+r.path, s.guard(forPrograms, r.serve))
	}
	mux.HandleFunc("/", s.guard(forPrograms, func(r *request) error {
		return failure{http.StatusNotFound, api.Errorf("There is no %s %.200s; %s/openapi.json lists what there is", r.Method, r.URL.Path, root)}
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		// Both fail only once the peer has gone. A stream moves the second on with each write.
		if control := http.NewResponseController(w); control.SetWriteDeadline(time.Now().Add(timeout)) == nil && r.ContentLength != 0 {
			_ = control.SetReadDeadline(time.Now().Add(timeout))
		}
		mux.ServeHTTP(w, r)
	})
}

const policy = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func (now Standing) follows() bool { return now.Leader != "" && now.Leader != now.Name }

// probe needs no token, which load balancers cannot send, and so says one word.
func (s *server) probe(holds func(Standing) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cross-Origin-Resource-Policy", "cross-origin") // the page of a master that has died looks for another
		if holds(s.master.Standing()) {
			_, _ = io.WriteString(w, "ok\n") // the peer may be gone
		} else {
			http.Error(w, "no", http.StatusServiceUnavailable)
		}
	}
}
