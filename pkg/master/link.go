package master

import (
	"bufio"
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// link is the leader's end of one host's connection.
type link struct {
	*reign
	host     string
	session  *yamux.Session
	stream   net.Conn
	due      daemon.Bell
	detached chan struct{}

	runs      map[job.RunID]*hostRun // those that the host has, or has been sent
	inventory *host.Inventory        // the latest reported
	offered   *host.Inventory        // the latest proposed
	config    *conf.Config           // at the latest orders
	modesSent map[string]int         // the attempt, by GPU
	address   string                 // for streams
	life      uint64
}

// serveHost keeps a host waiting until this master leads, and then serves it for that reign.
func (m *master) serveHost(ctx context.Context, conn net.Conn, name string) {
	session, err := yamux.Server(conn, daemon.LinkConfig())
	if err != nil {
		conn.Close()
		return
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { session.Close() })()
	stream, err := session.Accept()
	var hello api.Hello
	if err != nil || codec.Read(stream, api.MaxRequest, &hello) != nil {
		return
	}
	r := m.awaitReign(session.CloseChan())
	if r == nil || r.confirm() != nil {
		return
	}
	defer context.AfterFunc(r.ctx, func() { session.Close() })()
	if err = api.CheckVersion(hello.Version); err == nil && r.state().Host(name) == nil {
		err = errNotMember(name)
	}
	if codec.Write(stream, api.Welcome{Error: refusal(err), Reign: r.id}) != nil || err != nil {
		return
	}
	l := &link{
		reign: r, host: name, session: session, stream: stream,
		due: daemon.NewBell(), detached: make(chan struct{}), runs: map[job.RunID]*hostRun{}, modesSent: map[string]int{},
	}
	if from, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		l.address, l.life = net.JoinHostPort(from.IP.String(), strconv.Itoa(hello.StreamPort)), hello.Life
	}
	defer r.hosts.attach(l)()
	go l.acceptCalls()
	if err := l.serve(); r.ctx.Err() == nil {
		slog.Info("lost a host", "host", name, "cause", err)
	}
}

func errNotMember(name string) error {
	return api.Errorf("the host %s is not in the cluster; list it in the cluster file and run badmin reconfig", name)
}

func (l *link) acceptCalls() {
	for {
		stream, err := l.session.Accept()
		if err != nil {
			return
		}
		go l.serveCall(stream, l.host)
	}
}

func (l *link) serve() error {
	reports, failed := make(chan api.Report), make(chan error, 1)
	go func() {
		for r := bufio.NewReader(l.stream); ; {
			var report api.Report
			if err := codec.Read(r, api.MaxRequest, &report); err != nil {
				failed <- err
				return
			}
			select {
			case reports <- report:
			case <-l.detached:
				return
			}
		}
	}()
	for {
		var err error
		select {
		case err = <-failed:
		case report := <-reports:
			err = l.receive(report)
		case <-l.due:
			if l.inventory != nil {
				err = l.reconcile()
			}
		}
		if err != nil {
			return err
		}
	}
}

func (l *link) receive(report api.Report) error {
	first := l.inventory == nil
	if first && (report.Inventory == nil || report.Load == nil) {
		return errors.New("its first report has no inventory or no load")
	}
	if err := report.Inventory.Check(); err != nil {
		return err
	}
	change := &state.Report{Host: l.host, Runs: report.Runs, Modes: report.Modes}
	if report.Inventory != nil {
		l.inventory = report.Inventory
		change.Inventory = l.changedOffer(l.state())
	}
	for _, p := range report.Runs {
		l.run(p.Run).over = p.End != nil || p.Declined
	}
	if change.Inventory != nil || len(change.Runs)+len(change.Modes) > 0 {
		if !first {
			l.propose(state.Command{Report: change})
		} else if _, err := l.commit(state.Command{Report: change}); err != nil {
			return err
		}
	}
	l.hosts.update(l.host, func(n *news) {
		if n.inventory, n.address, n.life = l.inventory, l.address, l.life; report.Load != nil {
			n.load, n.usage = report.Load, map[job.RunID]job.Usage{}
			for _, u := range report.Usage {
				n.usage[u.Run] = u.Usage
			}
		}
	})
	if first {
		l.replan(false, l.host)
	} else if report.Load != nil {
		l.noteLoad(l.host)
	}
	return l.reconcile()
}
