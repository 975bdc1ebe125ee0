package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/build"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/state"
)

// link always ends in an error. served is whether the master got to lead this host.
func (a *agent) link(ctx context.Context, master api.MasterAddress) (served bool, err error) {
	link, err := daemon.DialLink(ctx, a.keys, master)
	if err != nil {
		return false, err
	}
	defer link.Close()
	var welcome api.Welcome
	if err := codec.Write(link, api.Hello{Version: api.Version, StreamPort: a.streamPort, Life: life}); err != nil {
		return false, err
	} else if err := codec.Read(link, api.MaxReply, &welcome); err != nil {
		return false, err
	} else if a.leader.refusal.Store(welcome.Error); welcome.Error != nil {
		return false, welcome.Error
	}
	done, err := a.leader.follow(link, welcome.Reign)
	if err != nil {
		return false, err
	}
	defer done()
	slog.Info("following", "master", master.Name, "term", welcome.Reign.Term)

	var reporter sync.WaitGroup
	defer reporter.Wait()
	defer link.Close()
	reporter.Go(func() { a.report(link) })
	for r := bufio.NewReader(link); ; {
		var orders api.Orders
		if err := codec.Read(r, api.MaxReply, &orders); err != nil {
			return true, err
		}
		if orders.Reign == welcome.Reign {
			a.obey(orders)
			a.heedLeader(orders)
			a.leader.markReady(link)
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
func (a *agent) report(link *daemon.HostLink) {
	defer link.Close()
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
		if codec.Write(link, report) != nil {
			return
		}
		select {
		case <-a.news:
		case <-link.Closed():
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
	inventory.Refusals = a.refusals.list()
	inventory.Fault = cmp.Or(a.batchOff, a.fault)
	a.mu.Unlock()
	inventory.GPUs, inventory.WhyNoGPUs = a.gpus.Survey()
	inventory.GPUsAmiss = a.gpus.Amiss()
	return report
}
