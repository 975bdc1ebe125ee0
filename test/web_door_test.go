package test

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
)

const descriptionFile = "../docs/openapi.json"

// description is the published one, made to refuse any field that it does not name.
var description = sync.OnceValues(func() (*openapi3.T, error) {
	doc, err := openapi3.NewLoader().LoadFromFile(descriptionFile)
	if err != nil {
		return nil, err
	}
	for _, schema := range doc.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false)
	}
	return doc, nil
})

// door is the JSON API as one token reaches it. Every answer is checked against the description.
type door struct {
	*cluster
	url, token string
	http       *http.Client
	router     routers.Router
	worked     map[string]bool // operations
}

func (c *cluster) webURLs() []string { return strings.Fields(c.must("basalt", "web", "url")) }

func (c *cluster) door(flags ...string) door {
	c.t.Helper()
	router := sure(legacy.NewRouter(sure(description())(c.t)))(c.t) // which validates it
	return door{
		c, c.webURLs()[0], c.must("basalt", append([]string{"web", "token"}, flags...)...),
		&http.Client{Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, router, map[string]bool{},
	}
}

func (d door) with(token string) door {
	d.token = token
	return d
}

func (d door) at(url string) door {
	d.url = url
	return d
}

// tokensFrom plays a host's lim, and gets tokens for any users of it.
func (c *cluster) tokensFrom(host string, users ...string) map[string]string {
	c.t.Helper()
	c.kill(daemon.Lim, host)
	link, tokens := sure(linkAs(c, c.leader(), c.dirs(host).Keys()))(c.t), map[string]string{}
	defer link.Close()
	for _, user := range users {
		tokens[user] = rand.Text()
		hash := sha256.Sum256([]byte(tokens[user]))
		order := api.TokenOrder{Hash: string(hash[:]), Scope: api.FullScope}
		c.succeeds(link.ask(api.Caller{User: user, UID: 1000, Groups: []string{user + "-group"}}, string(api.IssueToken), order, &api.IssuedToken{}))
	}
	return tokens
}

// request takes a line such as "GET /jobs". A path that begins with // is outside the JSON API.
func (d door) request(line, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	if outside, is := strings.CutPrefix(path, "//"); is {
		path = "/" + outside
	} else {
		path = "/api/v1" + path
	}
	request := sure(http.NewRequestWithContext(d.t.Context(), method, d.url+path, strings.NewReader(body)))(d.t)
	if request.Header.Set("Content-Type", "application/json"); d.token != "" {
		request.Header.Set("Authorization", "Bearer "+d.token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	return request
}

type webAnswer struct {
	*http.Response
	body string
}

func (d door) send(line, body string, headers ...string) webAnswer {
	d.t.Helper()
	response := sure(d.http.Do(d.request(line, body, headers...)))(d.t)
	defer response.Body.Close()
	answer := webAnswer{response, string(sure(io.ReadAll(response.Body))(d.t))}
	request := d.request(line, body, headers...)
	request.URL.Scheme, request.URL.Host = "", ""
	route, parameters, err := d.router.FindRoute(request)
	if err != nil {
		if response.StatusCode < 300 && !strings.Contains(line, " //") {
			d.t.Errorf("%s works, and is not described", line)
		}
		return answer
	}
	in := &openapi3filter.RequestValidationInput{Request: request, PathParams: parameters, Route: route, Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}}
	if response.StatusCode < 300 {
		d.worked[route.Operation.OperationID], err = true, openapi3filter.ValidateRequest(d.t.Context(), in)
	}
	out := &openapi3filter.ResponseValidationInput{RequestValidationInput: in, Status: response.StatusCode, Header: response.Header}
	if err = errors.Join(err, openapi3filter.ValidateResponse(d.t.Context(), out.SetBodyBytes([]byte(answer.body)))); err != nil {
		d.t.Errorf("%s is not as described: %v", line, err)
	}
	return answer
}

// pick returns the values at paths such as jobs/0/status, with blanks between. # is a list's length, and * each of its items.
func pick(document, paths string) string {
	var root any
	if err := json.Unmarshal([]byte(document), &root); err != nil {
		return fmt.Sprintf("%v: %s", err, document)
	}
	var walk func(value any, steps []string) string
	walk = func(value any, steps []string) string {
		if len(steps) == 0 {
			return fmt.Sprint(cmp.Or(value, "-"))
		}
		list, _ := value.([]any)
		switch i, err := strconv.Atoi(steps[0]); {
		case steps[0] == "#":
			return strconv.Itoa(len(list))
		case steps[0] == "*":
			var all []string
			for _, item := range list {
				all = append(all, walk(item, steps[1:]))
			}
			return strings.Join(all, ",")
		case err == nil && i < len(list):
			return walk(list[i], steps[1:])
		}
		fields, _ := value.(map[string]any)
		return walk(fields[steps[0]], steps[1:])
	}
	var found []string
	for path := range strings.FieldsSeq(paths) {
		found = append(found, walk(root, strings.Split(path, "/")))
	}
	return strings.Join(found, " ")
}

func (d door) works(line, body, paths string, headers ...string) string {
	d.t.Helper()
	answer := d.send(line, body, headers...)
	if answer.StatusCode >= 300 {
		d.t.Fatalf("%s: %s: %s", line, answer.Status, answer.body)
	}
	return pick(answer.body, paths)
}

func (d door) shows(path, paths, want string) {
	d.t.Helper()
	d.await(path, func() error { return differs(d.works("GET "+path, "", paths), want) })
}

func (d door) fails(status int, why, line, body string, headers ...string) {
	d.t.Helper()
	if answer := d.send(line, body, headers...); answer.StatusCode != status || !strings.Contains(answer.body, why) {
		d.t.Errorf("%s %.80s: %s, and not %d with %q: %s", line, body, answer.Status, status, why, answer.body)
	}
}

// submitJSON takes the members of options.
func (d door) submitJSON(command, options string) string {
	d.t.Helper()
	return d.works("POST /jobs", fmt.Sprintf(`{"command": %q, "dir": %q, "options": {%s}}`, command, d.work, options), "id")
}

// eventReader reads server-sent events.
type eventReader struct {
	door
	lines *bufio.Scanner
	id    string // the latest
	close func() error
}

func (d door) events(query string, headers ...string) *eventReader {
	d.t.Helper()
	response := sure(d.http.Do(d.request("GET /events"+query, "", headers...)))(d.t)
	d.t.Cleanup(func() { response.Body.Close() })
	d.expect("the stream", response.Status+" "+response.Header.Get("Content-Type"), "200 OK text/event-stream")
	d.worked["watchJobs"] = true
	return &eventReader{door: d, lines: bufio.NewScanner(response.Body), close: response.Body.Close}
}

// next returns a job with its status, the kind of another event, or "end".
func (r *eventReader) next() string {
	r.t.Helper()
	for event := map[string]string{}; r.lines.Scan(); {
		name, value, _ := bytes.Cut(r.lines.Bytes(), []byte(": "))
		if event[string(name)] = string(value); len(name) > 0 {
			continue
		}
		switch r.id = cmp.Or(event["id"], r.id); event["event"] {
		case "alive":
		case "job":
			var value any
			r.succeeds(json.Unmarshal([]byte(event["data"]), &value))
			r.succeeds(sure(description())(r.t).Components.Schemas["Job"].Value.VisitJSON(value))
			return pick(event["data"], "job status")
		default:
			return event["event"]
		}
	}
	return "end"
}

func (r *eventReader) tells(want ...string) {
	r.t.Helper()
	for _, event := range want {
		r.expect("the next event", r.next(), event)
	}
}
