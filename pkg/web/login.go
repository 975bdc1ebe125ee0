package web

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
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
	forBrowsers
	forScrapers // whom followers serve too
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

// cookie keeps apart the clusters on one host, since a browser sends its cookies to every port.
func (s *server) cookie(r *http.Request, secret string) *http.Cookie {
	return &http.Cookie{
		Name: fmt.Sprintf("basalt-%.4x", hashOf(s.master.Cluster())), Value: secret, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

func (s *server) secretOf(r *http.Request) (secret string, inCookie bool) {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret), false
	} else if cookie, err := r.Cookie(s.cookie(r, "").Name); err == nil {
		return cookie.Value, true
	}
	return "", false
}

func (s *server) guard(whom audience, serve func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		secret, inCookie := s.secretOf(raw)
		r := &request{server: s, Request: raw, w: w, hash: hashOf(secret)}
		path := raw.URL.RequestURI()
		if whom == forBrowsers && inCookie { // the leader may be a host to which the cookie does not go
			path = loginPath(secret)
		}
		err := r.admit(secret, whom, path)
		if site := raw.Header.Get("Sec-Fetch-Site"); err == nil && inCookie {
			if r.token.Scope != api.PageScope {
				err = ErrNoToken
			} else if s.origins.Check(raw) != nil || whom != forBrowsers && (site == "same-site" || site == "cross-site") {
				err = failure{http.StatusForbidden, api.Errorf("A login counts only for requests from the cluster's own page")}
			}
		}
		if err == nil {
			err = serve(r)
		}
		r.fail(err, whom)
	}
}

func loginPath(secret string) string { return "/login?token=" + url.QueryEscape(secret) }

// admit finds the token. A follower forwards nothing, and says where path is on the leader.
func (r *request) admit(secret string, whom audience, path string) error {
	if secret == "" || len(secret) > 256 {
		return ErrNoToken
	}
	now := r.master.Standing()
	var good bool
	switch r.token, good = r.master.Token(r.hash); {
	case now.Leads, whom == forScrapers && (good || now.follows()):
	case now.follows() && r.master.URL(now.Leader) != r.master.URL(now.Name):
		r.w.Header().Set("Location", r.master.URL(now.Leader)+path)
		return failure{http.StatusTemporaryRedirect, api.Errorf("%s does not lead; ask %s, at %s", now.Name, now.Leader, r.master.URL(now.Leader))}
	case now.follows():
		return &api.Error{Message: now.Name + " does not lead; ask " + now.Leader, Retry: true, Unsent: true}
	default:
		return &api.Error{Message: "No master leads, or " + now.Name + " cannot reach it", Retry: true, Unsent: true}
	}
	if !good {
		return ErrNoToken
	} else if r.token.Scope == api.MetricsScope && whom != forScrapers {
		return failure{http.StatusForbidden, api.Errorf("This token is for /metrics alone; make another with basalt web token")}
	}
	return nil
}

// login moves a link's token into a cookie, and out of the address bar.
func (s *server) login(w http.ResponseWriter, raw *http.Request) {
	secret := raw.URL.Query().Get("token")
	r := &request{server: s, Request: raw, w: w, hash: hashOf(secret)}
	err := r.admit(secret, forBrowsers, loginPath(secret))
	if err == nil && r.token.Scope != api.PageScope {
		err = failure{http.StatusForbidden, api.Errorf("This token is for programs, and must stand in no link; revoke it, and run basalt web")}
	} else if err == nil {
		cookie := s.cookie(raw, secret)
		cookie.Expires = r.token.Expires.Local()
		http.SetCookie(w, cookie)
		http.Redirect(w, raw, "/", http.StatusSeeOther)
	}
	r.fail(err, forBrowsers)
}

func signOut(r *request, _ api.None) (api.None, error) {
	_, err := call(r, api.RevokeTokens, api.TokenQuery{IDs: []string{r.token.ID}})
	if err == nil && r.token.Scope == api.PageScope {
		cookie := r.cookie(r.Request, "")
		cookie.MaxAge = -1
		http.SetCookie(r.w, cookie)
	}
	return api.None{}, err
}
