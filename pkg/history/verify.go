package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"basalt/pkg/api"
	"basalt/pkg/disk"
)

// DamageError says that the store's files no longer hold what was written to them.
type DamageError struct{ Cause error }

func (e DamageError) Error() string { return "history is damaged: " + e.Cause.Error() }

// Unwrap has a command try again, since another master will answer it, or this one once it has mended.
func (e DamageError) Unwrap() error { return &api.Error{Message: e.Error(), Retry: true} }

// corruption is SQLite's codes for a file that it cannot make sense of.
var corruption = []int{
	sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CORRUPT_INDEX, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY,
	sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_SHORT_READ, sqlite3.SQLITE_IOERR_CORRUPTFS,
}

// asDamage returns a DamageError for an error that is a sign of damage, and else the error.
func asDamage(err error) error {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && slices.Contains(corruption, failure.Code()) {
		return DamageError{err}
	}
	return err
}

// asDamageOfSchema is asDamage for a fixed statement, which can fail on a table or a column only if that has been spoilt.
func asDamageOfSchema(err error) error {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlite3.SQLITE_ERROR {
		return DamageError{err}
	}
	return asDamage(err)
}

// asDamageOfHeader tells a store that cannot be written from one whose header only says so.
// It is for a store that is given up, since closing the file drops SQLite's locks on it.
func asDamageOfHeader(path string, err error) error {
	const writeVersionAt, latestWriteVersion = 18, 2
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok || failure.Code() != sqlite3.SQLITE_READONLY {
		return err
	}
	file, openErr := os.Open(path)
	if openErr != nil {
		return err
	}
	defer file.Close()
	var version [1]byte
	_, _ = file.ReadAt(version[:], writeVersionAt) // it stays 0 after a failure
	if version[0] > latestWriteVersion {
		return DamageError{err}
	}
	return err
}

// scanRow is Scan for columns that have the wanted types unless they are damaged.
func scanRow(rows *sql.Rows, columns ...any) error {
	err := rows.Scan(columns...)
	if err == nil || rows.Err() != nil {
		return cmp.Or(rows.Err(), err)
	}
	return DamageError{err}
}

// eachRow runs a fixed query, and calls visit once each row is in the columns.
func eachRow(ctx context.Context, tx *sql.Tx, query string, columns []any, visit func() error) error {
	rows, err := tx.QueryContext(ctx, query)
	if err != nil {
		return asDamageOfSchema(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scanRow(rows, columns...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return asDamageOfSchema(rows.Err())
}

// noticing passes an error on, and remembers it if it is damage.
func (s *Store) noticing(err error) error {
	damage, found := errors.AsType[DamageError](asDamage(err))
	if !found {
		return err
	}
	if s.damage.CompareAndSwap(nil, &damage) {
		close(s.damaged)
	}
	return damage
}

// Damaged is closed once damage has been found. The store then takes no more records.
func (s *Store) Damaged() <-chan struct{} { return s.damaged }

// Damage returns the first that was found, or nil.
func (s *Store) Damage() error {
	if damage := s.damage.Load(); damage != nil {
		return *damage
	}
	return nil
}

// checkFiles notices one that has been deleted, to which SQLite would go on writing.
func (s *Store) checkFiles() error {
	for path, opened := range s.files {
		if disk.Replaced(path, opened) {
			return s.noticing(DamageError{fmt.Errorf("%s is gone", filepath.Base(path))})
		}
	}
	return s.Damage()
}

// awaitDisk comes before each use of the database. SQLite writes to a mapped file, even to read. On a frozen
// file system that would stop the whole process at its next collection, whereas a system call holds up only its caller.
func (s *Store) awaitDisk() {
	_, _ = s.probe.WriteAt([]byte{'\n'}, 0) // only its time counts
}

// Probe returns once the disk has taken a write, so it hangs while the disk does. It fails while records cannot be stored.
func (s *Store) Probe() error {
	if err := s.checkFiles(); err != nil {
		return err
	}
	s.awaitDisk()
	_ = s.probe.Sync() // only its time counts
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Scrub reads the whole store, and returns any damage. A query could not tell that an index has lost a row.
func (s *Store) Scrub(ctx context.Context) error {
	if s.checkFiles() == nil {
		_ = s.noticing(s.verify(ctx)) // any other failure is left to the next scrub
	}
	return s.Damage()
}

func (s *Store) verify(ctx context.Context) error {
	s.mu.Lock()
	stored := s.have
	s.mu.Unlock()
	s.awaitDisk()
	db, err := openDatabase(s.dir) // the store's own connections have pages in their caches
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return asDamageOfSchema(err)
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	var finding string
	err = eachRow(ctx, tx, "PRAGMA integrity_check(1)", []any{&finding}, func() error { return nil })
	if err != nil {
		return err
	}
	if finding != "ok" {
		return DamageError{errors.New(finding)}
	}
	listed, summed, err := readProgress(ctx, tx)
	if err != nil {
		return err
	}
	found, jobs, err := verifyRecords(ctx, tx, summed)
	if err != nil {
		return err
	}
	if !slices.Equal(found, listed) || Count(found) < Count(stored) {
		return DamageError{errors.New("it lacks records that it has stored")}
	}
	return verifySums(ctx, tx, jobs)
}

// Count returns how many records some spans hold.
func Count(spans []Span) (records uint64) {
	for _, span := range spans {
		records += span.Last - span.First + 1
	}
	return records
}

// verifyRecords returns the records that there are, and how many jobs those up to summed hold.
func verifyRecords(ctx context.Context, tx *sql.Tx, summed uint64) (found []Span, jobs int, err error) {
	var serial uint64
	var stored sql.RawBytes
	var c indexed
	columns := []any{&serial, &c.id, &c.user, &c.name, &c.ended, &c.revived, &stored}
	err = eachRow(ctx, tx, "SELECT serial, id, user, name, ended, revived, job FROM records ORDER BY serial", columns, func() error {
		r, err := decodeRecord(serial, stored)
		if err != nil {
			return err
		}
		if c != indexedOf(r.Job) {
			return DamageError{fmt.Errorf("record %d is filed under another job", serial)}
		}
		found, _ = include(found, serial)
		if serial <= summed {
			jobs += r.Job.Count()
		}
		return nil
	})
	if err == nil && summed > 0 && (len(found) == 0 || found[0].Last < summed) {
		err = DamageError{errors.New("its sums count records that it lacks")}
	}
	return found, jobs, err
}

func verifySums(ctx context.Context, tx *sql.Tx, jobs int) error {
	var row sumRow
	var stored sql.RawBytes
	err := eachRow(ctx, tx, "SELECT user, day, kind, accounts FROM sums", []any{&row.user, &row.day, &row.kind, &stored}, func() error {
		_, sum, err := row.decode(stored)
		if err == nil {
			jobs -= sum.Done + sum.Exited
		}
		return err
	})
	if err == nil && jobs != 0 {
		return DamageError{errors.New("its sums do not match its records")}
	}
	return err
}
