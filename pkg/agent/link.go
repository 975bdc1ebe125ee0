package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/trust"
)

// court keeps a connection to one master, which answers when it leads. So the
// host hears of a new leader at once, even while the old one hangs.
func (a *agent) court(ctx context.Context, master string) {
	var logged string
	for since := time.Now(); ctx.Err() == nil; {
		served, err := a.link(ctx, master)
		if served {
			since, logged = time.Now(), ""
		}
		if cause := rootCause(err); cause != logged && ctx.Err() == nil {
			slog.Info("no link", "master", master, "cause", err)
			logged = cause
		}
		// A master that has just gone is likely to be back soon.
		pause := min(max(time.Since(since)/20, 10*time.Millisecond), time.Second)
		time.Sleep(pause/2 + rand.N(pause))
	}
}

// rootCause leaves out the port numbers, which differ in every attempt.
func rootCause(err error) string {
	if failure, ok := err.(*net.OpError); ok { //nolint:errorlint // only the outermost names ports
		err = failure.Err
	}
	return err.Error()
}

// link always ends in an error. served is whether the master got to lead this host.
func (a *agent) link(ctx context.Context, master string) (served bool, err error) {
	conn, err := a.keys.Dial(ctx, master, a.settings.MasterAddress(master), trust.Link)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	session, err := yamux.Client(conn, daemon.LinkConfig())
	if err != nil {
		return false, err
	}
	defer session.Close()
	stream, err := session.Open()
	if err != nil {
		return false, err
	}
	var welcome api.Welcome
	if err := codec.Write(stream, api.Hello{Version: api.Version, StreamPort: a.streamPort, Life: life}); err != nil {
		return false, err
	} else if err := codec.Read(stream, api.MaxReply, &welcome); err != nil {
		return false, err
	} else if welcome.Error != nil {
		return false, welcome.Error
	}
	done, err := a.leader.follow(session, welcome.Reign)
	if err != nil {
		return false, err
	}
	defer done()
	slog.Info("following", "master", master, "term", welcome.Reign.Term)

	var reporter sync.WaitGroup
	defer reporter.Wait()
	defer session.Close()
	reporter.Go(func() { a.report(session, stream) })
	for r := bufio.NewReader(stream); ; {
		var orders api.Orders
		if err := codec.Read(r, api.MaxReply, &orders); err != nil {
			return true, err
		}
		if orders.Reign == welcome.Reign {
			a.obey(orders)
			a.leader.markReady(session)
		}
	}
}

// report sends everything, and then what changes.
func (a *agent) report(session *yamux.Session, stream net.Conn) {
	defer session.Close()
	a.mu.Lock()
	for id := range a.runs {
		a.unsent[id] = true
	}
	a.mu.Unlock()
	var sentInventory []byte
	var sentLoad *host.Load
	for {
		report := a.takeNews(sentLoad)
		if encoded := codec.Marshal(report.Inventory); bytes.Equal(encoded, sentInventory) {
			report.Inventory = nil
		} else {
			sentInventory = encoded
		}
		sentLoad = cmp.Or(report.Load, sentLoad)
		if codec.Write(stream, report) != nil {
			return
		}
		select {
		case <-a.news:
		case <-session.CloseChan():
			return
		}
	}
}

// takeNews reads the GPUs after the runs, so a run that was declined comes with the cause.
func (a *agent) takeNews(sentLoad *host.Load) api.Report {
	inventory := a.probe.Inventory()
	a.mu.Lock()
	report := api.Report{Inventory: &inventory, Modes: a.modeResults}
	if a.modeResults = nil; a.load != sentLoad {
		report.Load = a.load
		for id, r := range a.runs {
			if r.usage != nil {
				report.Usage = append(report.Usage, api.RunUsage{Run: id, Usage: *r.usage})
			}
		}
	}
	for id := range a.unsent {
		if r := a.runs[id]; r != nil {
			report.Runs = append(report.Runs, r.progress)
		}
	}
	clear(a.unsent)
	inventory.Fault = a.fault
	a.mu.Unlock()
	inventory.GPUs, inventory.WhyNoGPUs = a.gpus.Survey()
	inventory.GPUsAmiss = a.gpus.Amiss()
	return report
}
