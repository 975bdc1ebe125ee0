package history

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"basalt/pkg/disk"
	"basalt/pkg/job"
)

// A damaged store moves to a directory inside its own, which may be a mount point.
const damagedPrefix = "damaged-"

func newDamagedDir(dir string) (string, error) {
	aside := filepath.Join(dir, damagedPrefix+time.Now().UTC().Format("20060102-150405.000000"))
	return aside, os.MkdirAll(aside, 0o700)
}

// damagedDirs returns the latest first.
func damagedDirs(dir string) (dirs []string) {
	names, _ := fs.Glob(os.DirFS(dir), damagedPrefix+"*")
	for _, name := range slices.Backward(names) {
		dirs = append(dirs, filepath.Join(dir, name))
	}
	return dirs
}

// Renew sets aside a damaged store that is not open, and opens an empty one. Salvage reads what was set aside.
func Renew(dir string) (*Store, error) {
	aside, err := newDamagedDir(dir)
	if err != nil {
		return nil, err
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		name := databaseFile + suffix
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(aside, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := disk.Sync(dir); err != nil {
		return nil, err
	}
	return Open(dir)
}

// Renew closes a damaged store, and returns a new one with the records that were still in memory.
func (s *Store) Renew() (*Store, error) {
	path := filepath.Join(s.dir, databaseFile)
	if disk.Replaced(path, s.files[path]) {
		s.copyDeleted()
	}
	_ = s.Close() // it reports the damage
	fresh, err := Renew(s.dir)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh.Add(s.recent)
	fresh.Add(s.queue)
	return fresh, nil
}

// copyDeleted saves a database that only this process's connection still holds.
func (s *Store) copyDeleted() {
	aside, err := newDamagedDir(s.dir)
	if err != nil {
		return
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	// Failing that, the records come from the other masters, or are reported as lost.
	_, _ = s.writer.ExecContext(context.Background(), "VACUUM INTO ?", filepath.Join(aside, databaseFile))
}

// Salvage adds the records of some spans that are sound in the stores which were set aside.
func (s *Store) Salvage(ctx context.Context, spans []Span) error {
	for _, dir := range damagedDirs(s.dir) {
		db, err := openDatabase(dir)
		if err != nil {
			return err
		}
		for _, span := range spans {
			err = errors.Join(err, s.salvageSpan(ctx, db, span))
		}
		_ = db.Close() // it may well fail, being damaged
		if err != nil {
			return err
		}
	}
	return nil
}

// maxUnreadable is more records than lie under one page, short of the root of a large table.
const maxUnreadable = 20_000

// salvageSpan steps over a bad page, a record at a time.
func (s *Store) salvageSpan(ctx context.Context, from *sql.DB, span Span) error {
	for failures := 0; span.First <= span.Last && failures < maxUnreadable && ctx.Err() == nil; {
		records, more := readSound(ctx, from, span)
		s.Add(records)
		if err := s.Flush(); err != nil || !more {
			return err
		}
		if len(records) == 0 {
			span.First++
			failures++
			continue
		}
		span.First = max(span.First, records[len(records)-1].Serial) + 1
		failures = 0
	}
	return ctx.Err()
}

// readSound returns the next sound records, and whether the span may have more.
func readSound(ctx context.Context, from *sql.DB, span Span) (records []job.Record, more bool) {
	const batch = 2048
	statement, err := from.PrepareContext(ctx, "SELECT serial, job FROM records WHERE serial BETWEEN ? AND ? ORDER BY serial")
	if err != nil {
		return nil, false
	}
	defer statement.Close()
	rows, err := statement.QueryContext(ctx, int64(span.First), int64(span.Last))
	if err != nil {
		return nil, errors.As(asDamage(err), new(DamageError))
	}
	defer rows.Close()
	for len(records) < batch && rows.Next() {
		if r, err := scanRecord(rows); err == nil {
			records = append(records, r)
		}
	}
	return records, len(records) == batch || rows.Err() != nil
}

// DropDamaged removes the stores that were set aside. It is for a store that lacks nothing.
func (s *Store) DropDamaged() error {
	for _, dir := range damagedDirs(s.dir) {
		if err := s.Sync(); err != nil {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}
