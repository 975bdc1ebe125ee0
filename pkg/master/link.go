package master

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/orders"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// link is the leader's end of one host's connection.
type link struct {
	*reign
	peer     trust.Identity
	session  *yamux.Session
	stream   net.Conn
	due      daemon.Bell
	detached chan struct{}

	ledger  *orders.Ledger
	address string // for streams
	life    uint64
}

// serveHost keeps a host waiting until this master leads, and then serves it for that reign.
func (m *master) serveHost(ctx context.Context, conn net.Conn, peer trust.Identity) {
	session, err := yamux.Server(conn, daemon.LinkConfig())
	if err != nil {
		conn.Close()
		return
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { session.Close() })()
	stream, err := session.Accept()
	var hello api.Hello
	if err != nil || codec.Read(stream, maxGreeting, &hello) != nil {
		return
	}
	r := m.awaitReign(session.CloseChan())
	if r == nil || r.confirm() != nil {
		return
	}
	defer context.AfterFunc(r.ctx, func() { session.Close() })()
	if err = api.CheckVersion(hello.Version); err == nil {
		err = checkMember(r.state(), peer)
	}
	if codec.Write(stream, api.Welcome{Error: refusal(err), Reign: r.id}) != nil || err != nil {
		return
	}
	l := &link{
		reign: r, peer: peer, session: session, stream: stream,
		due: daemon.NewBell(), detached: make(chan struct{}), ledger: orders.NewLedger(peer.Name, r.id),
	}
	if from, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		l.address, l.life = net.JoinHostPort(from.IP.String(), strconv.Itoa(hello.StreamPort)), hello.Life
	}
	defer r.hosts.attach(l)()
	go l.acceptCalls()
	if err := survive(l.serve); r.ctx.Err() == nil {
		slog.Info("lost a host", "host", peer.Name, "cause", err)
	}
}

// maxGreeting bounds the first message of a connection.
const maxGreeting = 4096

func checkMember(s *state.State, peer trust.Identity) error {
	if s.Host(peer.Name) == nil {
		return errNotMember(peer.Name)
	} else if peer.Generation < s.Generation(peer.Name) {
		return api.Errorf("these keys of %s have been revoked; get new ones with basalt token and basalt join, and restart its daemons", peer.Name)
	}
	return nil
}

func errNotMember(name string) error {
	return api.Errorf("the host %s is not in the cluster; list it in the cluster file and run badmin reconfig", name)
}

// maxCallsPerHost is room for many users' all.
const maxCallsPerHost = 1 << 16

func (l *link) acceptCalls() {
	for {
		stream, err := l.session.Accept()
		if err != nil {
			return
		} else if l.session.NumStreams() > maxCallsPerHost {
			stream.Close() // the command tries again
		} else {
			go l.serveCall(stream, l.peer)
		}
	}
}

func (l *link) serve() error {
	reports, failed := make(chan api.Report), make(chan error, 1)
	go func() {
		for r := bufio.NewReaderSize(l.stream, 512); ; {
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
	renewal := time.NewTimer(l.peer.RenewIn(l.settings.CertificateLife))
	defer renewal.Stop()
	for {
		var err error
		select {
		case err = <-failed:
		case report := <-reports:
			err = l.receive(report)
		case <-l.due:
			err = l.reconcile(nil)
		case <-renewal.C:
			err = l.renew(renewal)
		}
		if err != nil {
			return err
		}
	}
}

// renew certifies the key that the host has shown, once its first report is in.
func (l *link) renew(next *time.Timer) error {
	if l.ledger.Inventory() == nil {
		next.Reset(100 * time.Millisecond)
		return nil
	}
	next.Reset(l.settings.CertificateLife / 2)
	certificate, err := l.authority.Certify(l.peer, l.settings.CertificateLife)
	if err != nil {
		return err
	}
	return l.reconcile(certificate)
}

func (l *link) receive(report api.Report) error {
	first, name := l.ledger.Inventory() == nil, l.peer.Name
	if err := checkMember(l.state(), l.peer); err != nil {
		return err
	}
	change, err := l.ledger.Take(l.state(), report)
	if change != nil && first {
		_, err = l.commit(state.Command{Report: change})
	} else if change != nil {
		l.propose(state.Command{Report: change})
	}
	if err != nil {
		return err
	}
	if report.Load != nil || report.Inventory != nil {
		l.hosts.update(name, func(n *news) {
			if n.inventory, n.address, n.life = l.ledger.Inventory(), l.address, l.life; report.Load != nil {
				n.load, n.usage = report.Load, report.Usage
			}
		})
	}
	if first {
		l.replan(false, name)
		return l.reconcile(nil)
	} else if report.Load != nil {
		l.noteLoad(name)
	}
	if change == nil {
		return nil
	}
	return l.reconcile(nil) // a run that is not booked changes nothing that would ring
}

// reconcile sends the host what it lacks, and any new certificate.
func (l *link) reconcile(certificate []byte) error {
	s := l.state()
	if err := checkMember(s, l.peer); err != nil || l.ledger.Inventory() == nil {
		return err
	}
	due := l.ledger.Reconcile(s, s.Host(l.peer.Name), job.At(time.Now()))
	if due.Settled != nil {
		l.propose(state.Command{Report: due.Settled})
	}
	if due.More {
		l.due.Ring()
	}
	if due.Orders == nil && certificate == nil {
		return nil
	} else if due.Orders == nil {
		due.Orders = &api.Orders{Reign: l.id, Policy: orders.PolicyOf(&s.Config.Policy)}
	}
	if due.Orders.Certificate = certificate; due.Reconfigured {
		due.Orders.Masters = l.addresses(s.Config)
	}
	for _, start := range due.Orders.Start {
		daemon.Debug(api.DebugPlans, "placed a job", "run", start.Run, "host", l.peer.Name, "tasks", start.Share.Tasks, "grants", len(start.Share.Grants))
	}
	return codec.Write(l.stream, due.Orders)
}
