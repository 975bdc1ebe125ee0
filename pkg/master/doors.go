package master

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/trust"
	"basalt/pkg/web"
)

// doors is the web page, the JSON API and the metrics of one master.
type doors struct {
	began   job.Time
	meters  *web.Meters
	feed    feed
	watches *daemon.Quota[string]
	shut    atomic.Pointer[api.Error] // why they are
}

func newDoors() *doors {
	return &doors{began: job.At(time.Now()), meters: web.NewMeters(), watches: daemon.NewQuota[string](maxUserWatches)}
}

func (d *doors) trouble() error {
	if shut := d.shut.Load(); shut != nil {
		return shut
	}
	return nil
}

// openDoors serves until ctx ends. A port that is taken or a bad certificate must not stop a master, so it goes on trying.
func (m *master) openDoors(ctx context.Context) {
	settings := &m.settings.Web
	if settings.Off {
		m.doors.shut.Store(api.Errorf("%s serves no web page, API or metrics; remove BASALT_WEB=N from lsf.conf, and restart mbatchd", m.settings.Host))
		return
	}
	listen := func() net.Listener {
		listener, err := web.Listen(settings, m.settings.MasterAddress(m.settings.Host))
		if err == nil {
			m.doors.shut.Store(nil)
		} else if shut := api.Errorf("%s cannot serve the web page, API and metrics: %v", m.settings.Host, err); m.doors.shut.Swap(shut) == nil {
			slog.Warn("cannot serve the web page, API and metrics", "error", err)
		}
		return listener
	}
	go func(listener net.Listener) {
		for ; listener == nil; listener = listen() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
		}
		web.Serve(ctx, listener, doorman{m}, m.doors.meters)
	}(listen())
}

// applied runs on raft's goroutine, so it only counts, and wakes others.
func (d *doors) applied(before, after *state.State, changes state.Changes) {
	d.feed.add(after, changes.Moved)
	if before.Now >= d.began { // and so this is no replay
		d.meters.Moved(changes.Moved)
	}
}

// webURLs returns where the masters serve for users of a host, with this one first.
func (m *master) webURLs(from string) (urls []string) {
	voters, _ := m.members()
	onFile := m.onFile()
	for _, name := range append([]string{m.settings.Host}, voters...) {
		if url := m.settings.Web.URL(name, onFile.MasterAddress(name), from); url != "" && !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	return urls
}

func listWebURLs(c *call, _ api.None) ([]string, error) {
	return c.webURLs(c.from), cmp.Or(c.doors.trouble(), c.checkReach())
}

func (m *master) webURL(name, from string) string {
	return m.settings.Web.URL(name, m.addressOf(name), from)
}

func (c *call) checkReach() error {
	if c.webURL(c.settings.Host, c.from) != "" {
		return nil
	}
	return api.Errorf("Without TLS %[1]s serves only its own loopback, which %s cannot reach; run this on %[1]s, or have BASALT_WEB_CERTIFICATE and BASALT_WEB_KEY set", c.settings.Host, c.from)
}

// doorman is a master as package web sees it.
type doorman struct{ *master }

func (d doorman) Cluster() string        { return d.keys.Cluster }
func (d doorman) URLs() []string         { return d.webURLs(d.settings.Host) }
func (d doorman) URL(name string) string { return d.webURL(name, d.settings.Host) }

func (d doorman) Token(hash string) (api.Token, bool) {
	if t := d.fsm.view.Load().Token(hash, job.At(time.Now())); t != nil {
		return describeToken(t), true
	}
	return api.Token{}, false
}

func (d doorman) Standing() web.Standing {
	_, leader := d.raft.LeaderWithID()
	ails := d.ailment().condition
	leads := d.currentReign() != nil && ails != stalled
	return web.Standing{Name: d.settings.Host, Leader: string(leader), Leads: leads, Unfit: ails != ""}
}

func (d doorman) Progress() web.Progress {
	own := d.status()
	voters, _ := d.members()
	return web.Progress{
		Term: d.raft.CurrentTerm(), Last: own.LastIndex, Committed: d.raft.CommitIndex(), Applied: d.raft.AppliedIndex(),
		Voters: len(voters), Lacks: own.Lacks, Expires: own.Expires, Condition: string(own.Condition), Mended: damageFound.Load(),
	}
}

// Open makes a call as a lim would, for the user and from the host that the token was given to.
func (d doorman) Open(hash string, request api.Request) (net.Conn, error) {
	r := d.currentReign()
	if r == nil {
		return nil, errNoLeader
	}
	t := r.state().Token(hash, job.At(time.Now()))
	if t == nil {
		return nil, web.ErrNoToken
	} else if methods[request.Method].effect == changes && t.Scope != string(api.FullScope) && request.Method != string(api.RevokeTokens) {
		return nil, api.Errorf("%s: this token only reads; make another with basalt web token", state.Denied)
	}
	near, far := net.Pipe()
	go r.serveCall(far, trust.Identity{Name: t.Host, Generation: t.Generation})
	return near, codec.Write(near, api.Call{Caller: api.Caller{User: t.User, UID: t.UID, Groups: t.Groups, Token: t.ID()}, Request: request})
}
