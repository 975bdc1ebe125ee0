package history

import (
	"context"
	"database/sql"
	"errors"
	"math"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// The sums spare bacct from reading every record. They count exactly those up to summed.last, and follow
// from them. So they are no part of the format: a store without them gains them, and an older build leaves them true.
const sumsSchema = `
CREATE TABLE IF NOT EXISTS sums (user TEXT, day INTEGER, kind BLOB, accounts BLOB, PRIMARY KEY (user, day, kind)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS summed (last INTEGER);
INSERT INTO summed SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM summed);`

const (
	// sumStep records are summed at a time, so that many share the cost of a row.
	sumStep = 16384
	day     = job.Time(24 * 60 * 60 * 1000)
)

// Kind is what the jobs of one sum have in common, besides the day on which they ended.
type Kind struct {
	User      string     `cbor:"1,keyasint,omitempty"`
	Queue     string     `cbor:"2,keyasint,omitempty"`
	Project   string     `cbor:"3,keyasint,omitempty"`
	App       string     `cbor:"4,keyasint,omitempty"`
	UserGroup string     `cbor:"5,keyasint,omitempty"`
	Status    job.Status `cbor:"6,keyasint,omitempty"`
}

func kindOf(j *job.Job) Kind {
	return Kind{j.Spec.User, j.Spec.Queue, j.Spec.Project, j.Spec.App, j.Spec.UserGroup, j.Status()}
}

type sumKey struct {
	Kind
	day job.Time
}

// sumNext adds the next count records to the sums, if the store has them all.
func (s *Store) sumNext(ctx context.Context, count uint64) (summed bool, err error) {
	span := Span{s.summed + 1, s.summed + count}
	if len(s.Missing(span.Last)) > 0 {
		return false, nil
	}
	sums := map[sumKey]*api.Accounts{}
	err = s.scanSpan(ctx, span, func(r job.Record) error {
		key := sumKey{kindOf(r.Job), r.Job.End.At / day}
		if sums[key] == nil {
			sums[key] = &api.Accounts{}
		}
		sums[key].Add(r.Job)
		return nil
	})
	if err != nil {
		return false, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.transact(func(tx *sql.Tx) error { return storeSums(tx, sums, span.Last) }); err != nil {
		return false, err
	}
	s.summed = span.Last
	return true, nil
}

func storeSums(tx *sql.Tx, sums map[sumKey]*api.Accounts, last uint64) error {
	get, getErr := tx.Prepare("SELECT accounts FROM sums WHERE user = ? AND day = ? AND kind = ?")
	put, putErr := tx.Prepare("REPLACE INTO sums VALUES (?, ?, ?, ?)")
	if err := errors.Join(getErr, putErr); err != nil {
		return err
	}
	for key, sum := range sums {
		row := sumRow{key.User, int64(key.day), codec.Marshal(key.Kind)}
		var stored []byte
		err := get.QueryRow(row.user, row.day, row.kind).Scan(&stored)
		if err == nil {
			err = row.mergeInto(sum, stored, func(Kind) bool { return true })
		}
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if _, err := put.Exec(row.user, row.day, row.kind, row.encode(sum)); err != nil {
			return err
		}
	}
	_, err := tx.Exec("UPDATE summed SET last = ?", int64(last))
	return err
}

func (row sumRow) mergeInto(accounts *api.Accounts, stored []byte, wanted func(Kind) bool) error {
	kind, sum, err := row.decode(stored)
	if err == nil && wanted(kind) {
		accounts.Merge(sum)
	}
	return err
}

// Account sums up the flushed runs that ended in a period and are of a wanted kind. A user narrows the search.
func (s *Store) Account(ctx context.Context, user string, ended api.Period, wanted func(Kind) bool) (accounts api.Accounts, err error) {
	// The whole days in the period.
	first, beyond := (ended.From+day-1)/day, job.Time(math.MaxInt64)/day
	if ended.Before != 0 {
		beyond = ended.Before / day
	}
	last, err := s.readSums(ctx, user, first, beyond, wanted, &accounts)
	if err != nil {
		return accounts, s.readError(err)
	}
	add := func(r job.Record) error {
		if j := r.Job; ended.Has(j.End.At) && (user == "" || user == j.Spec.User) && wanted(kindOf(j)) {
			accounts.Add(j)
		}
		return nil
	}
	edges := []api.Period{ended}
	if first < beyond {
		edges = []api.Period{{From: ended.From, Before: first * day}, {From: beyond * day, Before: ended.Before}}
	}
	for _, edge := range edges {
		if err == nil && last > 0 && edge.From < edge.Before {
			err = s.Scan(ctx, Query{EndedFrom: edge.From, EndedBefore: edge.Before, Serials: Span{1, last}}, add)
		}
	}
	return accounts, errors.Join(err, s.scanSpan(ctx, Span{last + 1, math.MaxInt64}, add))
}

// readSums adds those of some days to the accounts, and returns the last serial number that they count.
func (s *Store) readSums(ctx context.Context, user string, first, beyond job.Time, wanted func(Kind) bool, accounts *api.Accounts) (last uint64, err error) {
	s.awaitDisk()
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	if err := tx.QueryRow("SELECT last FROM summed").Scan(&last); err != nil {
		return 0, err
	}
	query, args := "SELECT user, day, kind, accounts FROM sums WHERE day >= ? AND day < ?", []any{int64(first), int64(beyond)}
	if user != "" {
		query, args = query+" AND user = ?", append(args, user)
	}
	rows, err := tx.Query(query, args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		var row sumRow
		var stored sql.RawBytes
		if err = scanRow(rows, &row.user, &row.day, &row.kind, &stored); err == nil {
			err = row.mergeInto(accounts, stored, wanted)
		}
	}
	return last, errors.Join(err, rows.Err())
}
