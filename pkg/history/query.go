package history

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"

	"basalt/pkg/job"
)

// Query narrows a scan by the store's indexes. A zero field does not.
type Query struct {
	ID          job.ID
	User        string
	Name        string // * matches any text
	EndedFrom   job.Time
	EndedBefore job.Time
	Serials     Span
	ByID        bool // in the order of their IDs first
}

var globEscapes = strings.NewReplacer("[", "[[]", "?", "[?]")

// Scan calls visit for each matching record that has been flushed, in the order in which they ended.
func (s *Store) Scan(ctx context.Context, q Query, visit func(job.Record) error) error {
	var terms []string
	var args []any
	narrow := func(wanted bool, term string, arg any) {
		if wanted {
			terms, args = append(terms, term), append(args, arg)
		}
	}
	narrow(q.ID != 0, "id = ?", int64(q.ID))
	narrow(q.ID == 0 && q.User != "", "user = ?", q.User)
	narrow(q.ID == 0 && q.Name != "", "name GLOB ?", globEscapes.Replace(q.Name))
	narrow(q.ID == 0 && q.EndedFrom != 0, "ended >= ?", int64(q.EndedFrom))
	narrow(q.ID == 0 && q.EndedBefore != 0, "ended < ?", int64(q.EndedBefore))
	from := "records WHERE 1"
	if q.Serials != (Span{}) {
		from, args = "records WHERE serial BETWEEN ? AND ?", append([]any{int64(q.Serials.First), int64(q.Serials.Last)}, args...)
	}
	query := "SELECT serial, job FROM " + from + " ORDER BY serial"
	if len(terms) > 0 || q.ByID {
		// The inner query goes by the other terms' index, and sorts only numbers.
		from = strings.Join(append([]string{strings.Replace(from, "serial", "+serial", 1)}, terms...), " AND ")
		columns := "serial"
		if q.ByID {
			columns = "id, serial"
		}
		query = fmt.Sprintf("WITH found AS MATERIALIZED (SELECT %s FROM %s ORDER BY %[1]s) SELECT serial, job FROM found CROSS JOIN records USING (%[1]s) ORDER BY %[1]s", columns, from)
	}
	s.awaitDisk()
	rows, err := s.db.QueryContext(ctx, query, args...)
	if err != nil {
		return s.readError(err)
	}
	defer rows.Close()
	for rows.Next() {
		r, err := scanRecord(rows)
		if err != nil {
			return s.readError(err)
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return s.readError(rows.Err())
}

func scanRecord(rows *sql.Rows) (job.Record, error) {
	var serial uint64
	var stored sql.RawBytes
	if err := scanRow(rows, &serial, &stored); err != nil {
		return job.Record{}, err
	}
	return decodeRecord(serial, stored)
}

func (s *Store) readError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("reading history: %w", s.noticing(err))
}

// scanSpan is Scan for a visitor that changes no record, so that the latest can come from memory.
func (s *Store) scanSpan(ctx context.Context, span Span, visit func(job.Record) error) error {
	s.mu.Lock()
	recent, have := s.recent, s.have
	s.mu.Unlock()
	if len(recent) == 0 || span.First < recent[0].Serial || recent[len(recent)-1].Serial != have[len(have)-1].Last {
		return s.Scan(ctx, Query{Serials: span}, visit)
	}
	for _, r := range recent[min(span.First-recent[0].Serial, uint64(len(recent))):] {
		if r.Serial > span.Last {
			break
		} else if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

// Revived returns, each with the value true, the jobs of which a later record replaces an earlier that looked final.
func (s *Store) Revived(ctx context.Context) (map[job.ID]bool, error) {
	s.awaitDisk()
	rows, err := s.db.QueryContext(ctx, "SELECT id FROM records WHERE revived")
	if err != nil {
		return nil, s.readError(err)
	}
	defer rows.Close()
	ids := map[job.ID]bool{}
	for id := job.ID(0); err == nil && rows.Next(); ids[id] = true {
		err = rows.Scan(&id)
	}
	return ids, s.readError(cmp.Or(err, rows.Err()))
}
