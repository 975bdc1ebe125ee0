package master

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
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

// link is the leader's end of one host's connection. There may be ten thousand, so it keeps little: no goroutine waits to send.
type link struct {
	*reign
	peer     trust.Identity
	session  *yamux.Session
	stream   *yamux.Stream
	address  string // for streams
	life     uint64
	due      atomic.Bool
	detached chan struct{}

	working        sync.Mutex
	failure        error
	ledger         *orders.Ledger
	forgets        []job.RunID // that wait for other orders to go with
	flush, renewal *time.Timer
}

// serveHost keeps a host waiting until this master leads, and then serves it for that reign.
func (m *master) serveHost(ctx context.Context, conn net.Conn, peer trust.Identity) {
	session, err := daemon.MasterSession(conn)
	if err != nil {
		conn.Close()
		return
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { session.Close() })()
	mute := time.AfterFunc(daemon.LinkTimeout, func() { session.Close() })
	stream, err := session.AcceptStream()
	var hello api.Hello
	if err != nil || codec.Read(stream, maxGreeting, &hello) != nil || !mute.Stop() {
		return
	}
	r := m.awaitReign(session.CloseChan())
	if r == nil {
		return
	}
	// A new leader that took all hosts' first reports at once would be too busy to stay leader.
	// Those that run no jobs are few, and are where commands wait.
	welcomed := func() {}
	if h := r.state().Host(peer.Name); h != nil && h.Conf.Server {
		welcomed = r.welcomes.Enter()
	}
	defer welcomed()
	if r.confirm() != nil {
		return
	}
	defer context.AfterFunc(r.ctx, func() { session.Close() })()
	if err = api.CheckVersion(hello.Version); err == nil {
		err = checkMember(r.state(), peer)
	}
	if codec.Write(stream, api.Welcome{Error: refusal(err), Reign: r.id}) != nil {
		return
	} else if err != nil {
		// Closing first could reset the connection before the host has read why.
		welcomed()
		mute.Reset(time.Second)
		<-session.CloseChan()
		return
	}
	l := &link{reign: r, peer: peer, session: session, stream: stream, detached: make(chan struct{}), ledger: orders.NewLedger(peer.Name, r.id)}
	if from, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		l.address, l.life = net.JoinHostPort(from.IP.String(), strconv.Itoa(hello.StreamPort)), hello.Life
	}
	defer r.hosts.attach(l)()
	go l.acceptCalls()
	if err := l.serve(welcomed); r.ctx.Err() == nil {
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
			continue
		}
		go l.serveCall(stream, l.peer)
	}
}

// work does one thing at a time, and ends the link at the first that fails.
func (l *link) work(do func() error) error {
	l.working.Lock()
	defer l.working.Unlock()
	if l.failure == nil {
		if l.failure = survive(do); l.failure != nil {
			l.session.Close()
		}
	}
	return l.failure
}

// later returns a stopped timer.
func (l *link) later(do func() error) *time.Timer {
	timer := time.AfterFunc(time.Hour, func() { _ = l.work(do) }) // serve returns a failure
	timer.Stop()
	return timer
}

// wake never blocks. Those that come before the link has got to work merge into one.
func (l *link) wake() {
	if l.due.CompareAndSwap(false, true) {
		go l.work(func() error { //nolint:errcheck // serve returns a failure
			l.due.Store(false)
			return l.reconcile()
		})
	}
}

func (l *link) serve(welcomed func()) error {
	_ = l.work(func() error {
		l.flush, l.renewal = l.later(func() error { return l.send(l.blankOrders()) }), l.later(l.renew)
		return nil
	})
	defer l.flush.Stop()
	defer l.renewal.Stop()
	silence := l.later(func() error { return errors.New("it has stopped reporting") })
	defer silence.Stop()
	for r := bufio.NewReaderSize(l.stream, 256); ; {
		var report heard
		readErr := codec.Read(r, api.MaxRequest, &report)
		if silence.Stop(); report.Inventory != nil || len(report.Runs) > 4 {
			l.stream.Shrink() // its buffer would stay that large
		}
		if err := l.work(func() error {
			if readErr != nil {
				return readErr
			}
			return l.receive(report)
		}); err != nil {
			return err
		}
		welcomed()
		silence.Reset(daemon.LinkTimeout)
	}
}

// renew certifies the key that the host has shown.
func (l *link) renew() (err error) {
	l.renewal.Reset(l.settings.CertificateLife / 2)
	renewed := l.blankOrders()
	if err := checkMember(l.state(), l.peer); err != nil {
		return err
	} else if renewed.Certificate, err = l.authority.Certify(l.peer, l.settings.CertificateLife); err != nil {
		return err
	}
	return l.send(renewed)
}

func (l *link) receive(message heard) error {
	report := message.Report
	if message.Load != nil {
		report.Load = &message.Load.Load
	}
	s, first, name := l.state(), l.ledger.Inventory() == nil, l.peer.Name
	if err := checkMember(s, l.peer); err != nil {
		return err
	}
	change, err := l.ledger.Take(s, report)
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
				n.load, n.readings = report.Load, &readings{sparse: message.Load, rawUsage: message.Usage}
			}
		})
	}
	if first {
		l.replan(false, name)
		l.renewal.Reset(l.peer.RenewIn(l.settings.CertificateLife))
	} else if report.Load != nil {
		l.noteLoad(name)
	}
	// The news of a run that is booked wakes the link once it is applied.
	if h := l.state().Host(name); first || h == nil || slices.ContainsFunc(report.Runs, func(p job.Progress) bool { return !h.Books(p.Run) }) {
		return l.reconcile()
	}
	return nil
}

// reconcile sends the host what it lacks.
func (l *link) reconcile() error {
	s := l.state()
	if err := checkMember(s, l.peer); err != nil || l.ledger.Inventory() == nil {
		return err
	}
	due := l.ledger.Reconcile(s, s.Host(l.peer.Name), job.At(time.Now()))
	if due.Settled != nil {
		l.propose(state.Command{Report: due.Settled})
	}
	if due.More {
		l.wake()
	}
	switch o := due.Orders; {
	case o == nil:
		return nil
	case due.Reconfigured:
		o.Masters = l.addresses(s.Config)
	case len(o.Start)+len(o.Steer)+len(o.Modes) == 0 && o.Reboot == nil:
		if l.forgets = append(l.forgets, o.Forget...); len(l.forgets) == len(o.Forget) {
			l.flush.Reset(forgetDelay)
		}
		return nil
	}
	return l.send(due.Orders)
}

// forgetDelay lets word that a run may be forgotten go with the order for the next.
const forgetDelay = 250 * time.Millisecond

func (l *link) blankOrders() *api.Orders {
	return &api.Orders{Reign: l.id, Policy: orders.PolicyOf(&l.state().Config.Policy)}
}

// manyHosts is where the memory of their links matters more than a few system calls.
const manyHosts = 500

func (l *link) send(o *api.Orders) error {
	l.flush.Stop()
	o.Format = l.state().Format()
	o.Forget, l.forgets = append(l.forgets, o.Forget...), nil
	for _, start := range o.Start {
		daemon.Debug(api.DebugPlans, "placed a job", "run", start.Run, "host", l.peer.Name, "tasks", start.Share.Tasks, "grants", len(start.Share.Grants))
	}
	if len(l.state().Config.Hosts) > manyHosts {
		return codec.Write(smallWriter{l.stream}, o)
	}
	return codec.Write(l.stream, o)
}

// smallWriter is for yamux, which keeps for good a buffer as large as its largest write.
type smallWriter struct{ io.Writer }

func (w smallWriter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, 4096) {
		if _, err := w.Writer.Write(part); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
