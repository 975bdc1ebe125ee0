// Package history keeps every finished job, in SQLite, on each master. Records
// come from the state machine with serial numbers that have no gaps, so a store
// knows exactly which it lacks.
package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite" // the driver

	"basalt/pkg/job"
)

// formatVersion is that of the database which this build writes.
const formatVersion = 1

const databaseFile = "history.db"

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
	dir    string
	db     *sql.DB
	writer *sql.Conn
	probe  *os.File               // nil if there was no room for it
	files  map[string]fs.FileInfo // as they were opened, by path

	damage  atomic.Pointer[DamageError]
	damaged chan struct{}

	writing sync.Mutex // held from taking the queue until it is stored
	summed  uint64     // Write's own

	mu      sync.Mutex
	queue   []job.Record
	have    []Span       // sorted, and apart
	recent  []job.Record // the latest that were stored, with no gap, so that they need not be read back
	added   chan struct{}
	failure error // of the latest flush
}

// Open opens or creates the store in a directory of its own. If it returns a DamageError, Renew goes on.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := openDatabase(dir)
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(8)
	s := &Store{dir: dir, db: db, files: map[string]fs.FileInfo{}, added: make(chan struct{}, 1), damaged: make(chan struct{})}
	path := filepath.Join(dir, databaseFile)
	if err := asDamageOfSchema(s.prepare()); err != nil {
		// The last connection to close rewrites the files, which must not befall those of a later build.
		if s.writer != nil && errors.As(err, new(DamageError)) {
			_ = s.writer.Close()
		}
		closeErr := db.Close()
		return nil, errors.Join(fmt.Errorf("%s: %w", path, asDamageOfHeader(path, err)), closeErr)
	}
	s.probe, _ = os.OpenFile(filepath.Join(dir, "probe"), os.O_CREATE|os.O_WRONLY, 0o600)
	for _, name := range []string{path, path + "-wal", path + "-shm"} {
		if info, err := os.Stat(name); err == nil {
			s.files[name] = info
		}
	}
	return s, nil
}

func openDatabase(dir string) (*sql.DB, error) {
	file := url.URL{Scheme: "file", Path: filepath.Join(dir, databaseFile),
		RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=temp_store(MEMORY)"}
	return sql.Open("sqlite", file.String())
}

func (s *Store) prepare() (err error) {
	ctx := context.Background()
	if s.writer, err = s.db.Conn(ctx); err != nil {
		return err
	}
	var version int
	switch err := s.db.QueryRow("PRAGMA user_version").Scan(&version); {
	case err != nil:
		return err
	case version < 0 || version > math.MaxUint8: // no build writes such a number
		return DamageError{fmt.Errorf("its format version reads %d", version)}
	case version > formatVersion:
		return fmt.Errorf("it has format version %d, and this build reads 1 to %d; run the build that wrote it", version, formatVersion)
	case version == 0:
		if _, err := s.db.Exec(fmt.Sprintf("BEGIN; %s PRAGMA user_version = %d; COMMIT", schema, formatVersion)); err != nil {
			return err
		}
	}
	if _, err := s.db.Exec(sumsSchema); err != nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	s.have, s.summed, err = readProgress(ctx, tx)
	return errors.Join(err, tx.Rollback())
}

// readProgress returns the records that have been stored, and the last that has been summed.
func readProgress(ctx context.Context, tx *sql.Tx) (have []Span, summed uint64, err error) {
	var span Span
	err = eachRow(ctx, tx, "SELECT first, last FROM spans ORDER BY first", []any{&span.First, &span.Last}, func() error {
		have = append(have, span)
		return nil
	})
	if err == nil {
		err = eachRow(ctx, tx, "SELECT last FROM summed", []any{&summed}, func() error { return nil })
	}
	return have, summed, err
}

// Close stores what is queued.
func (s *Store) Close() error {
	defer s.probe.Close()
	return errors.Join(s.Flush(), s.writer.Close(), s.db.Close())
}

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
	return errors.Join(s.flush(true), pragma("NORMAL"), s.checkFiles())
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
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(batch) > 0 { // those are tried again, which clears the failure
		s.failure = err
	}
	if err != nil {
		return err
	}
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
	if err := s.Damage(); err != nil {
		return err
	}
	s.awaitDisk()
	tx, err := s.writer.BeginTx(context.Background(), nil)
	if err != nil {
		return s.noticing(err)
	}
	if err := change(tx); err != nil {
		return errors.Join(s.noticing(err), tx.Rollback())
	}
	return s.noticing(tx.Commit())
}

// indexed is the columns by which a record is found.
type indexed struct {
	id, ended  int64
	user, name string
	revived    bool
}

func indexedOf(j *job.Job) indexed {
	return indexed{id: int64(j.ID), ended: int64(j.End.At), user: j.Spec.User, name: j.Spec.BareName(), revived: j.Revived}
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
		c := indexedOf(r.Job)
		if _, err := statement.Exec(int64(r.Serial), c.id, c.user, c.name, c.ended, c.revived, encodeRecord(r)); err != nil {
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
func (s *Store) Missing(last uint64) []Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return gapsIn(s.have, last)
}

// Count returns how many records have been stored.
func (s *Store) Count() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Count(s.have)
}

// Lacking is Missing without those that are queued. It does not wait for the disk.
func (s *Store) Lacking(last uint64) []Span {
	s.mu.Lock()
	have, queue := slices.Clone(s.have), s.queue
	s.mu.Unlock()
	for _, r := range queue {
		have, _ = include(have, r.Serial)
	}
	return gapsIn(have, last)
}

func gapsIn(have []Span, last uint64) (gaps []Span) {
	next := uint64(1)
	for _, span := range append(slices.Clone(have), Span{last + 1, last + 1}) {
		if end := min(span.First-1, last); next <= end {
			gaps = append(gaps, Span{next, end})
		}
		next = max(next, span.Last+1)
	}
	return gaps
}
