package api

import (
	"slices"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// A lim says Hello to every master, and each answers once it leads. After the
// Welcome a Report of everything goes up, and then Orders and Reports flow as
// things change. Since each link starts from whole lists, no lost message matters.

// Hello opens a link.
type Hello struct {
	Version    int    `cbor:"1,keyasint,omitempty"`
	StreamPort int    `cbor:"2,keyasint,omitempty"` // on which other hosts reach this one's jobs
	Life       uint64 `cbor:"3,keyasint,omitempty"` // drawn at each start of lim, which forgets the tickets that it has taken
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
	Inventory *host.Inventory  `cbor:"1,keyasint,omitempty"`
	Load      *host.Load       `cbor:"2,keyasint,omitempty"`
	Runs      []job.Progress   `cbor:"3,keyasint,omitempty"`
	Usage     []RunUsage       `cbor:"4,keyasint,omitempty"` // with Load
	Modes     []host.GPUIntent `cbor:"5,keyasint,omitempty"` // how changes of MIG mode went
}

// RunUsage is what a run has used so far on one host.
type RunUsage struct {
	Run   job.RunID `cbor:"1,keyasint,omitempty"`
	Usage job.Usage `cbor:"2,keyasint,omitempty"`
}

// Orders is what a host must do, in the order of the fields. The first on a
// link also says that the leader has committed the first Report.
type Orders struct {
	Reign       Reign            `cbor:"1,keyasint,omitempty"`
	Policy      HostPolicy       `cbor:"2,keyasint,omitempty"`
	Forget      []job.RunID      `cbor:"3,keyasint,omitempty"` // the masters are done with these
	Start       []Start          `cbor:"4,keyasint,omitempty"`
	Steer       []Steer          `cbor:"5,keyasint,omitempty"`
	Modes       []host.GPUIntent `cbor:"6,keyasint,omitempty"`
	Masters     []MasterAddress  `cbor:"7,keyasint,omitempty"` // with the first orders, and after a reconfiguration
	Certificate []byte           `cbor:"8,keyasint,omitempty"` // the host's, renewed
	Reboot      *RebootOrder     `cbor:"9,keyasint,omitempty"`
	Format      int              `cbor:"12,keyasint,omitempty"` // that the cluster writes
}

// MasterAddress is where a master is reached.
type MasterAddress struct {
	Name    string `cbor:"1,keyasint,omitempty"`
	Address string `cbor:"2,keyasint,omitempty"`
}

// HostPolicy is the part of the configuration that hosts follow.
type HostPolicy struct {
	ManageMIG      bool            `cbor:"1,keyasint,omitempty"`
	JobMemoryLimit bool            `cbor:"2,keyasint,omitempty"`
	MailProgram    string          `cbor:"3,keyasint,omitempty"`
	MailTo         string          `cbor:"4,keyasint,omitempty"`
	NoReport       bool            `cbor:"5,keyasint,omitempty"`
	Unenforced     conf.Unenforced `cbor:"6,keyasint,omitempty"`
	RootJobs       bool            `cbor:"7,keyasint,omitempty"` // the cluster allows root's jobs
}

// Start orders one host's share of a run.
type Start struct {
	Run         job.RunID     `cbor:"1,keyasint,omitempty"`
	Spec        *job.Spec     `cbor:"2,keyasint,omitempty"`
	Share       job.Share     `cbor:"3,keyasint,omitempty"`
	Hosts       []HostTasks   `cbor:"4,keyasint,omitempty"` // all of the run's; the command runs on the first
	Script      []byte        `cbor:"5,keyasint,omitempty"`
	Env         []byte        `cbor:"6,keyasint,omitempty"` // as /proc/PID/environ has it
	SubmittedAt job.Time      `cbor:"7,keyasint,omitempty"`
	Requirement string        `cbor:"8,keyasint,omitempty"`
	Again       bool          `cbor:"9,keyasint,omitempty"` // the job has run before
	Steering    Steering      `cbor:"10,keyasint,omitempty"`
	TaskCPUs    [][][]int     `cbor:"11,keyasint,omitempty"` // of each task on each of Hosts, if any task is bound
	WarnSignal  int           `cbor:"12,keyasint,omitempty"` // the application's or queue's, for a job without -wa
	WarnBefore  time.Duration `cbor:"13,keyasint,omitempty"` // likewise, without -wt
}

// HostTasks is a host and its number of a run's tasks.
type HostTasks struct {
	Host  string `cbor:"1,keyasint,omitempty"`
	Tasks int    `cbor:"2,keyasint,omitempty"`
}

// Steer changes a run's Steering.
type Steer struct {
	Run      job.RunID `cbor:"1,keyasint,omitempty"`
	Steering Steering  `cbor:"2,keyasint,omitempty"`
}

// Steering is all that may change while a job runs. Each one repeats those before it.
type Steering struct {
	Kill      job.Reason     `cbor:"1,keyasint,omitempty"` // if not empty, the run gets SIGINT, SIGTERM and SIGKILL
	Interval  time.Duration  `cbor:"2,keyasint,omitempty"` // between those; 0 sends SIGKILL alone
	Suspended bool           `cbor:"3,keyasint,omitempty"`
	Signals   []int          `cbor:"4,keyasint,omitempty"` // all so far, each to be sent once
	Limits    job.Limits     `cbor:"5,keyasint,omitempty"`
	Deadline  job.Time       `cbor:"6,keyasint,omitempty"`
	Grace     *time.Duration `cbor:"7,keyasint,omitempty"` // of a preempted job, between its notice and SIGINT; nil leaves it to the host
}

// DefaultGrace is how long a job has to answer a signal, if neither it nor its queue says.
const DefaultGrace = time.Minute

// Equal reports whether two say the same.
func (s *Steering) Equal(t *Steering) bool {
	return s.Kill == t.Kill && s.Interval == t.Interval && s.Suspended == t.Suspended && s.Deadline == t.Deadline &&
		slices.Equal(s.Signals, t.Signals) && s.Limits.Equal(t.Limits) &&
		(s.Grace == t.Grace || s.Grace != nil && t.Grace != nil && *s.Grace == *t.Grace)
}
