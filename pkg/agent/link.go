package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/build"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// link always ends in an error. served is whether the master got to lead this host.
func (a *agent) link(ctx context.Context, master api.MasterAddress) (served bool, err error) {
	conn, err := a.keys.Dial(ctx, master.Name, master.Address, trust.Link)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	session, err := daemon.HostSession(conn)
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
	} else if a.leader.refusal.Store(welcome.Error); welcome.Error != nil {
		return false, welcome.Error
	}
	done, err := a.leader.follow(session, welcome.Reign)
	if err != nil {
		return false, err
	}
	defer done()
	slog.Info("following", "master", master.Name, "term", welcome.Reign.Term)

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
			a.heedLeader(orders)
			a.leader.markReady(session)
		}
	}
}

// heedLeader takes what orders say of the masters and of this host's certificate.
func (a *agent) heedLeader(orders api.Orders) {
	a.heedFormat(orders.Format)
	if orders.Reboot != nil {
		go a.reboot(*orders.Reboot)
	}
	if orders.Masters != nil {
		a.heedMasters(orders.Masters)
	}
	if orders.Certificate == nil {
		return
	} else if err := a.keys.Install(orders.Certificate); err != nil {
		slog.Error("cannot renew this host's certificate", "expires", a.keys.Identity().Expires, "error", err)
	}
}

// report sends everything, and then what changes.
func (a *agent) report(session *yamux.Session, stream net.Conn) {
	defer session.Close()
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
	inventory.Build, inventory.Format = build.Number, state.FormatVersion
	inventory.Boot, inventory.RebootFailure = a.boot, a.rebootFailure.Load()
	report := api.Report{Inventory: &inventory, Modes: a.modeResults}
	if a.modeResults = nil; a.load != sentLoad {
		report.Load = a.load
		for id, r := range a.runs {
			if r.usage != nil {
				report.Usage = append(report.Usage, api.RunUsage{Run: id, Usage: *r.usage})
			}
		}
	}
	report.Runs = a.runs.News(a.unsent, sentLoad == nil)
	inventory.Fault = cmp.Or(a.batchOff, a.fault)
	a.mu.Unlock()
	inventory.GPUs, inventory.WhyNoGPUs = a.gpus.Survey()
	inventory.GPUsAmiss = a.gpus.Amiss()
	return report
}
