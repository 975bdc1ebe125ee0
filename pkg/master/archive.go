package master

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

// archive is this master's history, and the work of keeping it whole.
type archive struct {
	*history.Store
	changed    daemon.Bell
	exportDue  daemon.Bell
	firstScrub time.Duration // after the start
	// lost is the gaps that no master could fill at the latest try.
	lost atomic.Pointer[[]history.Span]
}

func newArchive() *archive { return &archive{changed: daemon.NewBell(), exportDue: daemon.NewBell()} }

const (
	fetchRetry = time.Second
	lostRetry  = time.Minute
	fetchBatch = 2048
)

// keepHistory fetches the records that a snapshot has skipped, or that damage has taken.
func (m *master) keepHistory(ctx context.Context) {
	repeat(ctx, m.archive.changed, "history is behind", func() error {
		defer m.archive.exportDue.Ring()
		return m.fillGaps(ctx)
	})
}

// keepAccounting writes lsb.acct. That may be on a shared disk, whose hanging must hold up nothing else.
func (m *master) keepAccounting(ctx context.Context) {
	repeat(ctx, m.archive.exportDue, "lsb.acct is behind", func() error { return m.export(ctx) })
}

// repeat does work whenever it is due, and soon again after a failure.
func repeat(ctx context.Context, due daemon.Bell, warning string, work func() error) {
	var logged string
	for {
		retry := lostRetry
		if err := work(); err != nil && ctx.Err() == nil {
			if err.Error() != logged {
				slog.Warn(warning, "error", err)
			}
			retry, logged = fetchRetry, err.Error()
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-time.After(retry):
		}
	}
}

func (a *archive) isLost(gaps []history.Span) bool {
	return slices.Equal(gaps, *cmp.Or(a.lost.Load(), new([]history.Span)))
}

// lacks counts the records that are neither stored nor queued, and says whether no master has them. It does not wait for the disk.
func (m *master) lacks() (records uint64, lost bool) {
	gaps := m.archive.Lacking(m.fsm.view.Load().LastRecord)
	return history.Count(gaps), m.archive.isLost(gaps)
}

// gaps returns what history lacks of all that the state has recorded, and whether that is lost for good.
func (m *master) gaps() (gaps []history.Span, lost bool, err error) {
	last := m.fsm.view.Load().LastRecord // the state is published after its records are queued
	if gaps = m.archive.Missing(last); len(gaps) > 0 {
		err = m.archive.Flush()
		gaps = m.archive.Missing(last)
	}
	return gaps, m.archive.isLost(gaps), err
}

func (m *master) fillGaps(ctx context.Context) error {
	gaps, lost, err := m.gaps()
	if err == nil && len(gaps) == 0 && !m.peers.isNovice() { // a novice's state does not yet tell what there is to lack
		return m.archive.DropDamaged()
	}
	if err != nil || len(gaps) == 0 || lost && time.Since(m.fetched) < lostRetry {
		return err
	}
	m.fetched = time.Now()
	voters, learners := m.members()
	for _, peer := range append(voters, learners...) {
		for i := 0; peer != m.settings.Host && i < len(gaps); i++ {
			err = errors.Join(err, m.fetch(ctx, peer, gaps[i]))
		}
		gaps, _, _ = m.gaps()
	}
	if len(gaps) > 0 {
		err = errors.Join(err, m.archive.Salvage(ctx, gaps))
		gaps, _, _ = m.gaps()
	}
	switch {
	case len(gaps) == 0:
		m.archive.changed.Ring() // to drop what was set aside
		return nil
	case err == nil && m.peers.isNovice():
		return errors.New("this master does not know all the others yet")
	case err == nil && !lost:
		slog.Error("no master has these records of history; basalt restore brings back those that a backup has", "serials", gaps)
		m.archive.lost.Store(&gaps)
	}
	return err
}

func (m *master) fetch(ctx context.Context, peer string, gap history.Span) error {
	conn, err := m.dialPeer(ctx, peer, trust.History)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = codec.Write(conn, gap)
	for r := bufio.NewReader(conn); err == nil; {
		var batch []job.Record
		if err = errors.Join(conn.SetDeadline(time.Now().Add(time.Minute)), codec.Read(r, codec.Unlimited, &batch)); err == nil && len(batch) == 0 {
			return nil
		}
		m.archive.Add(batch)
		err = errors.Join(err, m.archive.Flush())
	}
	return fmt.Errorf("fetching from %s: %w", peer, err)
}

// serveHistory sends another master what this one has of a span. An empty batch ends it.
func (m *master) serveHistory(ctx context.Context, conn io.ReadWriteCloser) {
	defer conn.Close()
	var span history.Span
	if codec.Read(conn, api.MaxRequest, &span) != nil || m.archive.Flush() != nil {
		return
	}
	batch := []job.Record{}
	send := func() error {
		defer func() { batch = batch[:0] }()
		return codec.Write(conn, batch)
	}
	err := m.archive.Scan(ctx, history.Query{Serials: span}, func(r job.Record) error {
		if batch = append(batch, r); len(batch) < fetchBatch {
			return nil
		}
		return send()
	})
	if err == nil && (len(batch) == 0 || send() == nil) {
		_ = send() // the other master tries again
	}
}

func (m *master) export(ctx context.Context) error {
	_, lost, err := m.gaps()
	if err != nil {
		return err
	}
	// The file holds every job's command.
	if config := m.fsm.view.Load().Config; config != nil && config.Params.KeepsSecrets() {
		if err := history.ConcealExport(m.acctDir()); err != nil {
			return err
		}
	}
	return m.archive.Export(ctx, m.acctDir(), lost)
}

func (m *master) acctDir() string {
	return filepath.Join(cmp.Or(m.settings.ShareDir, m.settings.LocalDir), m.keys.Cluster, "logdir")
}
