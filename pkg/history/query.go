package history

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"basalt/pkg/codec"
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
	where := "1"
	if len(terms) > 0 {
		// The inner query reads an index alone, so that only numbers are sorted.
		where = "serial IN (SELECT serial FROM records WHERE " + strings.Join(terms, " AND ") + ")"
	}
	if q.Serials != (Span{}) {
		where, args = where+" AND serial BETWEEN ? AND ?", append(args, int64(q.Serials.First), int64(q.Serials.Last))
	}
	rows, err := s.db.QueryContext(ctx, "SELECT serial, job FROM records WHERE "+where+" ORDER BY serial", args...)
	if err != nil {
		return fmt.Errorf("reading history: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var r job.Record
		var data []byte
		if err = rows.Scan(&r.Serial, &data); err == nil {
			err = codec.Unmarshal(data, &r.Job)
		}
		if err != nil {
			return fmt.Errorf("reading history: %w", err)
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Revived returns, each with the value true, the jobs of which a later record replaces an earlier that looked final.
func (s *Store) Revived(ctx context.Context) (map[job.ID]bool, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT id FROM records WHERE revived")
	if err != nil {
		return nil, fmt.Errorf("reading history: %w", err)
	}
	defer rows.Close()
	ids := map[job.ID]bool{}
	for id := job.ID(0); err == nil && rows.Next(); ids[id] = true {
		err = rows.Scan(&id)
	}
	return ids, cmp.Or(err, rows.Err())
}
