package web

import (
	"cmp"
	"embed"
	"net/http"
	"strings"
)

//go:embed page
var page embed.FS

// page lets the browser reach only the masters, and turn no text into markup.
func (r *request) page() error {
	r.w.Header().Set("Content-Security-Policy", policy+"; script-src 'self'; style-src 'self'; img-src 'self'; require-trusted-types-for 'script'; "+
		"connect-src 'self' "+strings.Join(r.master.URLs(), " "))
	http.ServeFileFS(r.w, r.Request, page, "page/"+cmp.Or(r.PathValue("file"), "page.html"))
	return nil
}
