package history

import "context"

// Users returns the owners of all records, by name.
func (s *Store) Users(ctx context.Context) (users []string, _ error) {
	// Each step is one search of the index, where DISTINCT would read all of it.
	const query = `WITH RECURSIVE found(owner) AS (
		SELECT MIN(user) FROM records UNION ALL
		SELECT (SELECT MIN(user) FROM records WHERE user > found.owner) FROM found WHERE owner IS NOT NULL)
		SELECT owner FROM found WHERE owner IS NOT NULL`
	s.awaitDisk()
	rows, err := s.db.QueryContext(ctx, query)
	if err != nil {
		return nil, s.readError(err)
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, s.readError(err)
		}
		users = append(users, name)
	}
	return users, s.readError(rows.Err())
}
