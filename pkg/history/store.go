// Package history keeps every finished job, in SQLite, on each master. Records
// come from the state machine with serial numbers that have no gaps, so a store
// knows exactly which it lacks.
package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	_ "modernc.org/sqlite" // the driver

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// formatVersion is that of the database which this build writes.
const formatVersion = 1

const schema = `
CREATE TABLE records (serial INTEGER PRIMARY KEY, id INTEGER, user TEXT, name TEXT, ended INTEGER, revived INTEGER, job BLOB);
CREATE INDEX by_id ON records (id);
CREATE INDEX by_name ON records (user, name);
CREATE INDEX by_end ON records (ended);
CREATE INDEX revivals ON records (id) WHERE revived;
CREATE TABLE spans (first INTEGER PRIMARY KEY, last INTEGER);`

// Span is a run of serial numbers, both ends included.
type Span struct {
	First uint64 `cbor:"1,keyasint,omitempty"`
	Last  uint64 `cbor:"2,keyasint,omitempty"`
}

// Store is one master's history. It is safe for concurrent use.
type Store struct {
	db     *sql.DB
	writer *sql.Conn

	writing sync.Mutex // held from taking the queue until it is stored
	summed  uint64     // Write's own

	mu     sync.Mutex
	queue  []job.Record
	have   []Span       // sorted, and apart
	recent []job.Record // the latest that were stored, with no gap, so that they need not be read back
	added  chan struct{}
}

// Open opens or creates the store in a directory of its own.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file := url.URL{Scheme: "file", Path: filepath.Join(dir, "history.db"),
		RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=temp_store(MEMORY)"}
	db, err := sql.Open("sqlite", file.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(8)
	s := &Store{db: db, added: make(chan struct{}, 1)}
	if err := s.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", file.Path, err), db.Close())
	}
	return s, nil
}

func (s *Store) prepare() (err error) {
	if s.writer, err = s.db.Conn(context.Background()); err != nil {
		return err
	}
	var version int
	switch err := s.db.QueryRow("PRAGMA user_version").Scan(&version); {
	case err != nil:
		return err
	case version > formatVersion:
		return fmt.Errorf("it has format version %d, and this build reads 1 to %d; run the build that wrote it", version, formatVersion)
	case version == 0:
		if _, err := s.db.Exec(fmt.Sprintf("BEGIN; %s PRAGMA user_version = %d; COMMIT", schema, formatVersion)); err != nil {
			return err
		}
	}
	if _, err := s.db.Exec(sumsSchema); err != nil {
		return err
	} else if err := s.db.QueryRow("SELECT last FROM summed").Scan(&s.summed); err != nil {
		return err
	}
	rows, err := s.db.Query("SELECT first, last FROM spans ORDER BY first")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var span Span
		if err := rows.Scan(&span.First, &span.Last); err != nil {
			return err
		}
		s.have = append(s.have, span)
	}
	return rows.Err()
}

// Close stores what is queued.
func (s *Store) Close() error { return errors.Join(s.Flush(), s.writer.Close(), s.db.Close()) }

// Add queues records, and never waits. Those that the store has already are ignored.
func (s *Store) Add(records []job.Record) {
	if len(records) == 0 {
		return
	}
	s.mu.Lock()
	s.queue = append(s.queue, records...)
	s.mu.Unlock()
	select {
	case s.added <- struct{}{}:
	default:
	}
}

// batchTime lets records gather, since each transaction costs far more than a row.
const batchTime = 200 * time.Millisecond

// Write stores what is queued until ctx ends, and calls stored after each batch.
func (s *Store) Write(ctx context.Context, stored func()) {
	for failing := false; ; {
		behind, err := s.sumNext(ctx, sumStep)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot sum up history, so bacct reads more of it", "error", err)
		}
		if !failing && !behind {
			if !s.awaitRecords(ctx) {
				return
			}
		}
		select {
		case <-time.After(batchTime):
		case <-ctx.Done():
			return
		}
		err = s.Flush()
		if err != nil && !failing {
			slog.Error("cannot write history; it waits in memory and in the raft log", "error", err)
		}
		if failing = err != nil; !failing {
			stored()
		}
	}
}

// awaitRecords uses a lull to sum up what is too little for a whole step.
func (s *Store) awaitRecords(ctx context.Context) bool {
	for lull := time.After(batchTime); ; {
		select {
		case <-s.added:
			return true
		case <-ctx.Done():
			return false
		case <-lull:
			if left := s.Missing(s.summed + sumStep); len(left) > 0 && left[0].First > s.summed+sumStep/16 {
				_, _ = s.sumNext(ctx, left[0].First-1-s.summed) // Write reports a failure that lasts
			}
		}
	}
}

// Flush makes all that has been added visible to queries.
func (s *Store) Flush() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.flush(false)
}

// Sync makes all that has been added outlast a power cut, so that the raft log may forget it.
func (s *Store) Sync() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	pragma := func(level string) error {
		_, err := s.writer.ExecContext(context.Background(), "PRAGMA synchronous = "+level)
		return err
	}
	if err := pragma("FULL"); err != nil {
		return err
	}
	return errors.Join(s.flush(true), pragma("NORMAL"))
}

func (s *Store) flush(evenIfEmpty bool) error {
	s.mu.Lock()
	batch, have := s.queue, slices.Clone(s.have)
	s.mu.Unlock()
	if len(batch) == 0 && !evenIfEmpty {
		return nil
	}
	err := s.transact(func(tx *sql.Tx) (err error) {
		have, err = insert(tx, batch, have)
		return err
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, s.have = slices.Clone(s.queue[len(batch):]), have
	s.remember(batch[max(len(batch)-keptRecent, 0):])
	return nil
}

// keptRecent covers what has not been summed.
const keptRecent = 2 * sumStep

// remember never changes a record of recent in place, since a scan may be reading it.
func (s *Store) remember(batch []job.Record) {
	for _, r := range batch {
		if n := len(s.recent); n > 0 && r.Serial != s.recent[n-1].Serial+1 {
			s.recent = nil
		}
		s.recent = append(s.recent, r)
	}
	s.recent = s.recent[max(len(s.recent)-keptRecent, 0):]
}

func (s *Store) transact(change func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	if err := change(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func insert(tx *sql.Tx, batch []job.Record, have []Span) ([]Span, error) {
	statement, err := tx.Prepare("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)")
	if err != nil {
		return nil, err
	}
	defer statement.Close()
	for _, r := range batch {
		var fresh bool
		if have, fresh = include(have, r.Serial); !fresh {
			continue
		}
		j := r.Job
		if _, err := statement.Exec(int64(r.Serial), int64(j.ID), j.Spec.User, j.Spec.BareName(), int64(j.End.At), j.Revived, codec.Marshal(j)); err != nil {
			return nil, err
		}
	}
	_, err = tx.Exec("DELETE FROM spans")
	for i := 0; err == nil && i < len(have); i++ {
		_, err = tx.Exec("INSERT INTO spans VALUES (?, ?)", int64(have[i].First), int64(have[i].Last))
	}
	return have, err
}

// include adds a serial number to the spans, and reports whether it is new.
func include(spans []Span, serial uint64) ([]Span, bool) {
	i := slices.IndexFunc(spans, func(s Span) bool { return s.Last+1 >= serial })
	switch {
	case i < 0:
		return append(spans, Span{serial, serial}), true
	case spans[i].First > serial+1:
		return slices.Insert(spans, i, Span{serial, serial}), true
	case spans[i].First == serial+1:
		spans[i].First = serial
	case spans[i].Last >= serial:
		return spans, false
	case i+1 < len(spans) && spans[i+1].First == serial+1:
		spans[i].Last = spans[i+1].Last
		return slices.Delete(spans, i+1, i+2), true
	default:
		spans[i].Last = serial
	}
	return spans, true
}

// Missing returns the serial numbers up to last that have not been stored.
func (s *Store) Missing(last uint64) (gaps []Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := uint64(1)
	for _, span := range append(slices.Clone(s.have), Span{last + 1, last + 1}) {
		if end := min(span.First-1, last); next <= end {
			gaps = append(gaps, Span{next, end})
		}
		next = max(next, span.Last+1)
	}
	return gaps
}
