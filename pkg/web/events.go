package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"basalt/pkg/api"
)

const eventStream = "text/event-stream"

type eventQuery struct {
	filter
	After string `json:"after,omitempty" doc:"Resume after the event with this id. Without it the stream begins now, and first tells how any named jobs stand"`
}

type readiness struct {
	Warning string `json:"warning,omitempty"`
}

// events is server-sent events on their way.
type events struct{ bytes.Buffer }

func (e *events) add(kind string, id api.Cursor, data any) {
	if id != (api.Cursor{}) {
		fmt.Fprintf(e, "id: %v\n", id)
	}
	fmt.Fprintf(e, "event: %s\ndata: ", kind)
	_ = json.NewEncoder(e).Encode(data) // one line, of types that always encode
	e.WriteByte('\n')
}

func watch(r *request, in eventQuery) (_ string, err error) {
	var s api.Subscription
	if s.Filter, err = in.parse(); err != nil {
		return "", err
	} else if after := cmp.Or(r.Header.Get("Last-Event-ID"), in.After); after != "" {
		if s.After, err = api.ParseCursor(after); err != nil {
			return "", api.Errorf("%v", err)
		}
	}
	var out events
	told := s.After
	err = each(r, api.Watch, s, func(news api.News) error {
		if _, good := r.master.Token(r.hash); !good {
			return ErrNoToken
		}
		// Only the last of them may move the reader on.
		for i := range news.Jobs {
			if i == len(news.Jobs)-1 {
				told = news.Cursor
			}
			out.add("job", told, jobOf(&news.Jobs[i]))
		}
		if told = news.Cursor; news.Current {
			out.add("ready", told, readiness{news.Warning})
		} else if len(news.Jobs) == 0 && told != (api.Cursor{}) {
			out.add("alive", told, api.None{})
		}
		defer out.Reset()
		return r.stream(eventStream, out.Bytes())
	})
	if !r.begun {
		return "", err
	}
	f := failureOf(err).problem()
	f.Advice = "Ask again, with the latest id as Last-Event-ID."
	out.add("failure", api.Cursor{}, f)
	return "", r.stream(eventStream, out.Bytes())
}
