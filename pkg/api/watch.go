package api

import (
	"fmt"
	"time"

	"basalt/pkg/job"
)

// The calls about what has happened to jobs lately.
const (
	// Watch answers in parts, without end.
	Watch Method[Subscription, News] = "watch"
	// Latest lists a few of a query's jobs, and explains only those. Its Total is above their number if there are more.
	Latest Method[LatestQuery, JobList] = "latest"
	// Reservations lists the pending jobs for which a place is kept, each with its Plan.
	Reservations Method[None, JobList] = "reservations"
)

// Heartbeat is the longest that a Watch is silent.
const Heartbeat = 10 * time.Second

// StaleCursor refuses a Cursor from before a restore.
const StaleCursor = "The cluster has been restored since that event, or is another one; list the jobs, and watch from now on"

// Subscription asks for the changes of status of some jobs. With no Cursor it begins now, and first tells how any named jobs stand.
type Subscription struct {
	Filter Filter `cbor:"1,keyasint,omitempty"`
	After  Cursor `cbor:"2,keyasint,omitzero"`
}

// Cursor is a point in the cluster's life. It means the same to every master, for good.
type Cursor struct {
	Epoch  uint32   `cbor:"1,keyasint,omitempty"`
	At     job.Time `cbor:"2,keyasint,omitempty"`
	Record uint64   `cbor:"3,keyasint,omitempty"` // history's latest
}

func (c Cursor) String() string { return fmt.Sprintf("%d-%d-%d", c.Epoch, c.At, c.Record) }

// ParseCursor reads what String wrote.
func ParseCursor(s string) (c Cursor, err error) {
	if _, err := fmt.Sscanf(s, "%d-%d-%d", &c.Epoch, &c.At, &c.Record); err != nil || c.Epoch == 0 || c.String() != s {
		return Cursor{}, fmt.Errorf("%.80q is no event's ID; pass one on as it came, such as 1-1767225600000-42", s)
	}
	return c, nil
}

// News is jobs as they were just after a change of status, in order. Of the time in which a
// watcher was away or behind, it has every end, and the latest status of each other job.
type News struct {
	Jobs    []JobInfo `cbor:"1,keyasint,omitempty"`
	Cursor  Cursor    `cbor:"2,keyasint,omitzero"`  // from which to resume, once all of Jobs are dealt with
	Current bool      `cbor:"3,keyasint,omitempty"` // with these the watcher has caught up
	Warning string    `cbor:"4,keyasint,omitempty"`
}

// MaxLatest is the most jobs that Latest lists.
const MaxLatest = 1000

// LatestQuery asks for the jobs whose status changed last, with the latest first.
type LatestQuery struct {
	Query JobQuery `cbor:"1,keyasint,omitempty"`
	Count int      `cbor:"2,keyasint,omitempty"`
	First bool     `cbor:"3,keyasint,omitempty"` // in their place, the first that Jobs would list
}
