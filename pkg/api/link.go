package api

import (
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// A lim says Hello to every master, and each answers once it leads. After the
// Welcome a Report of everything goes up, and then Orders and Reports flow as
// things change. Since each link starts from whole lists, no lost message matters.

// Hello opens a link.
type Hello struct {
	Version int `cbor:"1,keyasint,omitempty"`
}

// Welcome answers Hello.
type Welcome struct {
	Error *Error `cbor:"1,keyasint,omitempty"`
	Reign Reign  `cbor:"2,keyasint,omitempty"`
}

// Reign orders leaders. A host never obeys an earlier one than it has obeyed.
type Reign struct {
	Epoch uint32 `cbor:"1,keyasint,omitempty"`
	Term  uint64 `cbor:"2,keyasint,omitempty"`
}

// Before reports whether r is the earlier reign.
func (r Reign) Before(other Reign) bool {
	return r.Epoch < other.Epoch || r.Epoch == other.Epoch && r.Term < other.Term
}

// Report is what has changed on a host. The first on a link lists every run.
type Report struct {
	Inventory *host.Inventory `cbor:"1,keyasint,omitempty"`
	Load      *host.Load      `cbor:"2,keyasint,omitempty"`
	Runs      []job.Progress  `cbor:"3,keyasint,omitempty"`
}

// Orders is what a host must do, in the order of the fields. The first on a
// link also says that the leader has committed the first Report.
type Orders struct {
	Reign     Reign       `cbor:"1,keyasint,omitempty"`
	ManageMIG bool        `cbor:"2,keyasint,omitempty"`
	Forget    []job.RunID `cbor:"3,keyasint,omitempty"` // the masters are done with these
	Start     []Start     `cbor:"4,keyasint,omitempty"`
	Kill      []Kill      `cbor:"5,keyasint,omitempty"`
}

// Start orders a run.
type Start struct {
	Run    job.RunID   `cbor:"1,keyasint,omitempty"`
	Spec   *job.Spec   `cbor:"2,keyasint,omitempty"`
	Grants []job.Grant `cbor:"3,keyasint,omitempty"`
	Script []byte      `cbor:"4,keyasint,omitempty"`
	Env    []byte      `cbor:"5,keyasint,omitempty"` // as /proc/PID/environ has it
}

// Kill orders the end of a run: SIGINT, SIGTERM and SIGKILL, Interval apart.
type Kill struct {
	Run      job.RunID     `cbor:"1,keyasint,omitempty"`
	Reason   job.Reason    `cbor:"2,keyasint,omitempty"`
	Interval time.Duration `cbor:"3,keyasint,omitempty"`
}
