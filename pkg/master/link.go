package master

import (
	"errors"
	"io"
	"net"
	"slices"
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

// link is the leader's end of one host's connection. There may be ten thousand, so it keeps one goroutine, and no buffer.
type link struct {
	*reign
	peer     trust.Identity
	conn     net.Conn
	session  atomic.Pointer[yamux.Session] // of its users' calls; nil for most hosts
	address  string                        // for streams
	life     uint64
	due      atomic.Bool
	detached chan struct{}

	working        sync.Mutex
	failure        error
	ledger         *orders.Ledger
	forgets        []job.RunID // that wait for other orders to go with
	flush, renewal *time.Timer
}

// work does one thing at a time, and ends the link at the first that fails.
func (l *link) work(do func() error) error {
	l.working.Lock()
	defer l.working.Unlock()
	if l.failure == nil {
		if l.failure = survive(do); l.failure != nil {
			l.conn.Close()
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

// wake never blocks. Those that come before a link has got to work merge into one.
func wake(links ...*link) {
	links = slices.DeleteFunc(links, func(l *link) bool { return l == nil || !l.due.CompareAndSwap(false, true) })
	daemon.InTurn(links, func(l *link) {
		_ = l.work(func() error { // serve returns a failure
			l.due.Store(false)
			return l.reconcile()
		})
	})
}

func (l *link) serve(reports io.Reader, welcomed func()) error {
	_ = l.work(func() error {
		l.flush, l.renewal = l.later(func() error { return l.send(l.blankOrders()) }), l.later(l.renew)
		return nil
	})
	defer l.flush.Stop()
	defer l.renewal.Stop()
	for {
		var report heard
		_ = l.conn.SetReadDeadline(time.Now().Add(daemon.LinkTimeout)) // a failure shows in the read
		readErr := codec.Read(reports, api.MaxRequest, &report)
		if failure, ok := errors.AsType[net.Error](readErr); ok && failure.Timeout() {
			readErr = errors.New("it has stopped reporting")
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
	if report.Inventory = message.Inventory.whole(); message.Load != nil {
		report.Load = &message.Load.Load
	}
	s, first, name := l.state(), l.ledger.Inventory() == nil, l.peer.Name
	if err := checkMember(s, l.peer); err != nil {
		return err
	}
	change, err := l.ledger.Take(s, report)
	if change != nil && first {
		_, err = l.commit(state.Command{Report: change})
		l.ledger.Share(l.state())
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
	h := l.state().Host(name)
	if first || h == nil || l.ledger.Blocked() || slices.ContainsFunc(report.Runs, func(p job.Progress) bool { return !h.Books(p.Run) }) {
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
		wake(l)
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

func (l *link) send(o *api.Orders) error {
	l.flush.Stop()
	o.Format = l.state().Format()
	o.Forget, l.forgets = append(l.forgets, o.Forget...), nil
	for _, start := range o.Start {
		daemon.Debug(api.DebugPlans, "placed a job", "run", start.Run, "host", l.peer.Name, "tasks", start.Share.Tasks, "grants", len(start.Share.Grants))
	}
	return l.write(o)
}

func (l *link) write(message any) error {
	return codec.Write(daemon.PatientConn{Conn: l.conn, Writes: daemon.LinkTimeout}, message)
}
