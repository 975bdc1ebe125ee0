package web

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"basalt/pkg/api"
)

// ErrNoToken refuses a request that bears no token that is good.
var ErrNoToken = failure{http.StatusUnauthorized, &api.Error{
	Message: "The request bears no token, or one that has expired or been revoked",
	Advice:  "On a host of the cluster, basalt web prints a link to the page, and basalt web token a token to send as Authorization: Bearer TOKEN.",
}}

// audience is whom a path is for.
type audience int

const (
	forPrograms audience = iota
	forBrowsers          // the page's files, which followers serve too
	forScrapers          // likewise
)

// request is one that bears a good token.
type request struct {
	*server
	*http.Request
	w     http.ResponseWriter
	hash  string
	token api.Token
	begun bool // some of the answer has been sent
}

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return string(sum[:])
}

// cookie opens only the page's own files. A browser sends it to every port of the host, whoever listens there,
// so it holds the token's hash. The page keeps the secret in its origin's storage.
func (r *request) cookie() *http.Cookie {
	return &http.Cookie{
		Name: fmt.Sprintf("basalt-%.4x", hashOf(r.master.Cluster())), Value: hex.EncodeToString([]byte(r.hash)), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https", Expires: r.token.Expires.Local(),
	}
}

func (r *request) bear(secret string) {
	if secret != "" {
		r.hash = hashOf(secret)
	}
}

func (s *server) guard(whom audience, serve func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		r := &request{server: s, Request: raw, w: w}
		if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			r.bear(strings.TrimSpace(secret))
		} else if whom == forBrowsers {
			r.readCookie()
		}
		err := r.admit(whom != forPrograms)
		if err == nil && r.token.Scope == api.MetricsScope && whom != forScrapers {
			err = failure{http.StatusForbidden, api.Errorf("This token is for /metrics alone; make another with basalt web token")}
		} else if err == nil {
			err = serve(r)
		}
		r.fail(err, whom)
	}
}

func (r *request) readCookie() {
	if cookie, err := r.Cookie(r.cookie().Name); err == nil {
		hash, _ := hex.DecodeString(cookie.Value) // what is cut short finds no token
		r.hash = string(hash)
	}
}

// admit finds the token. A follower forwards nothing: unless any master will do, it says where the leader is.
func (r *request) admit(anyMaster bool) error {
	if r.hash == "" {
		return ErrNoToken
	}
	now := r.master.Standing()
	var good bool
	switch r.token, good = r.master.Token(r.hash); {
	case good && (now.Leads || anyMaster):
		return nil
	case now.Leads, anyMaster && now.follows():
		return ErrNoToken
	case !now.follows():
		return &api.Error{Message: "No master leads, or " + now.Name + " cannot reach it", Retry: true, Unsent: true}
	}
	leader := r.master.URL(now.Leader)
	if leader == "" || leader == r.master.URL(now.Name) {
		return &api.Error{Message: now.Name + " does not lead; ask " + now.Leader, Retry: true, Unsent: true}
	}
	r.w.Header().Set("Location", leader+r.URL.RequestURI())
	return failure{http.StatusTemporaryRedirect, api.Errorf("%s does not lead; ask %s, at %s", now.Name, now.Leader, leader)}
}

// login serves the page, which takes the link's token out of the address bar.
func (s *server) login(w http.ResponseWriter, raw *http.Request) {
	r := &request{server: s, Request: raw, w: w}
	r.bear(raw.URL.Query().Get("token"))
	err := r.admit(false)
	if err == nil && r.token.Scope != api.PageScope {
		err = failure{http.StatusForbidden, api.Errorf("This token is for programs, and must stand in no link; revoke it, and run basalt web")}
	} else if err == nil {
		http.SetCookie(w, r.cookie())
		err = r.page()
	}
	r.fail(err, forBrowsers)
}

func signOut(r *request, _ api.None) (api.None, error) {
	_, err := call(r, api.RevokeTokens, api.TokenQuery{IDs: []string{r.token.ID}})
	if err == nil && r.token.Scope == api.PageScope {
		cookie := r.cookie()
		cookie.MaxAge = -1
		http.SetCookie(r.w, cookie)
	}
	return api.None{}, err
}
