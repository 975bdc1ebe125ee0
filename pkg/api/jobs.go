package api

import "basalt/pkg/job"

// The calls about jobs.
const (
	Submit  Method[Submission, Submitted]     = "submit"
	Jobs    Method[JobQuery, JobList]         = "jobs"
	Account Method[JobQuery, Accounts]        = "account"
	Control Method[JobControl, []job.Outcome] = "control"
	Modify  Method[JobChange, []job.Outcome]  = "modify"
	// Await answers when a condition of bsub -w is settled, or after a while that it is not.
	Await Method[string, Awaited] = "await"
)

// Submission is a job as its user wrote it. The leader parses it and fills in defaults.
type Submission struct {
	Command   string       `cbor:"1,keyasint,omitempty"` // a shell line; beside Script, only how the job is shown
	Script    []byte       `cbor:"2,keyasint,omitempty"`
	Env       []string     `cbor:"3,keyasint,omitempty"`
	Dir       string       `cbor:"4,keyasint,omitempty"`
	Umask     uint32       `cbor:"5,keyasint,omitempty"`
	Options   []job.Option `cbor:"6,keyasint,omitempty"` // bsub's; the times of -b and -t are @ and the seconds since 1970
	Arguments string       `cbor:"7,keyasint,omitempty"` // with Script: shell words to pass to it
	Origin    string       `cbor:"8,keyasint,omitempty"` // with Script: its absolute path, from which it runs if that is unchanged
	OpenFiles uint64       `cbor:"9,keyasint,omitempty"` // the submitter's soft limit, which the job inherits
}

// Submitted says that a quorum of the masters has the job on disk.
type Submitted struct {
	Job      job.ID   `cbor:"1,keyasint,omitempty"`
	Queue    string   `cbor:"2,keyasint,omitempty"`
	Warnings []string `cbor:"3,keyasint,omitempty"`
}

// AllUsers as a filter's User matches everybody.
const AllUsers = "all"

// Hidden stands for a user, a job or a name that SECURE_JOB_INFO_LEVEL keeps from the caller.
const Hidden = "(hidden)"

// JobText writes the key of a job on a host. That of a hidden job has the ID 0.
func JobText(key job.Key) string {
	if key.ID == 0 {
		return "-"
	}
	return key.String()
}

// Filter selects jobs. An empty field selects all, except that an empty User
// is the caller when no job is named.
type Filter struct {
	Targets   []job.Target `cbor:"1,keyasint,omitempty"`
	User      string       `cbor:"2,keyasint,omitempty"` // or a group of lsb.users
	Queue     string       `cbor:"3,keyasint,omitempty"`
	Host      string       `cbor:"4,keyasint,omitempty"` // or a group
	Name      string       `cbor:"5,keyasint,omitempty"` // * matches any text
	Project   string       `cbor:"6,keyasint,omitempty"`
	App       string       `cbor:"7,keyasint,omitempty"`
	Group     string       `cbor:"8,keyasint,omitempty"` // a job group, with those inside it
	UserGroup string       `cbor:"9,keyasint,omitempty"` // as -G gave it
	Ended     Period       `cbor:"10,keyasint,omitempty"`
	Submitted Period       `cbor:"11,keyasint,omitempty"`
	Started   Period       `cbor:"12,keyasint,omitempty"`
}

// Period is a stretch of time. An end that is 0 is open.
type Period struct {
	From   job.Time `cbor:"1,keyasint,omitempty"`
	Before job.Time `cbor:"2,keyasint,omitempty"`
}

// Has reports whether a time is in the period. One that is 0, as it has not come, is only in a period that is wholly open.
func (p Period) Has(t job.Time) bool {
	return p == Period{} || t != 0 && t >= p.From && (p.Before == 0 || t < p.Before)
}

// JobQuery asks for jobs.
type JobQuery struct {
	Filter   Filter       `cbor:"1,keyasint,omitempty"`
	Statuses []job.Status `cbor:"2,keyasint,omitempty"` // empty means the unfinished, or any job that is named by ID
	Explain  bool         `cbor:"3,keyasint,omitempty"` // work out pending reasons
	Detail   Detail       `cbor:"4,keyasint,omitempty"`
	History  bool         `cbor:"5,keyasint,omitempty"` // look past CLEAN_PERIOD
	EveryRun bool         `cbor:"6,keyasint,omitempty"` // with History: each run that has ended, and no job that has not
	Arrays   bool         `cbor:"7,keyasint,omitempty"` // one item for each array, with its Tally
	Counted  bool         `cbor:"8,keyasint,omitempty"` // the first part has the Total
	ByID     bool         `cbor:"9,keyasint,omitempty"` // in the order of IDs, and not that of bjobs
	// Summaries, with Long, also takes the jobs of which the caller may see only a summary.
	Summaries bool `cbor:"10,keyasint,omitempty"`
}

// Detail is how much of each job is wanted.
type Detail int

// The levels.
const (
	Whole  Detail = iota
	Brief         // what the plain table shows
	Long          // also requirements and GPUs
	Summed        // only how many there are
	Fuller        // as Brief, with what squeue and qstat show besides; a leader that lacks it sends whole records
)

// JobList is jobs in the order in which bjobs shows them.
type JobList struct {
	Jobs    []JobInfo    `cbor:"1,keyasint,omitempty"`
	Missing []job.Target `cbor:"2,keyasint,omitempty"`
	Warning string       `cbor:"3,keyasint,omitempty"`
	Brief   []BriefJobs  `cbor:"4,keyasint,omitempty"` // in place of Jobs, if the query was Brief
	Total   int          `cbor:"5,keyasint,omitempty"` // jobs, elements and missing targets in all parts together
	Sums    []JobSum     `cbor:"6,keyasint,omitempty"` // in place of Jobs, if the query was Summed
}

// JobSum counts the jobs that have one status and, if that was asked for, one first reason.
type JobSum struct {
	Status job.Status `cbor:"1,keyasint,omitempty"`
	Reason string     `cbor:"2,keyasint,omitempty"`
	Jobs   int        `cbor:"3,keyasint,omitempty"`
	Slots  int        `cbor:"4,keyasint,omitempty"`
}

// JobInfo is a record with what the leader knows about it. It may stand for many elements.
type JobInfo struct {
	Job          *job.Job      `cbor:"1,keyasint,omitempty"`
	Status       job.Status    `cbor:"2,keyasint,omitempty"`
	Reasons      []string      `cbor:"3,keyasint,omitempty"`
	Usage        *job.Usage    `cbor:"4,keyasint,omitempty"` // of a job that runs
	Tally        *job.Tally    `cbor:"5,keyasint,omitempty"`
	Requirements *Requirements `cbor:"6,keyasint,omitempty"`
	Plan         *Plan         `cbor:"7,keyasint,omitempty"` // with Reasons, unless the listing is brief
	Summary      bool          `cbor:"8,keyasint,omitempty"` // the caller may not see its details, so Job lacks them
}

// Requirements is what the long forms add, with memory in the cluster's unit.
type Requirements struct {
	Combined  string             `cbor:"1,keyasint,omitempty"`
	Effective string             `cbor:"2,keyasint,omitempty"` // empty until the job is placed
	GPU       string             `cbor:"3,keyasint,omitempty"`
	GPUs      map[string]GPUInfo `cbor:"4,keyasint,omitempty"` // those granted, by UUID, where the host still has them
}

// GPUInfo describes a granted GPU.
type GPUInfo struct {
	Capability string `cbor:"1,keyasint,omitempty"`
	NUMANode   int    `cbor:"2,keyasint,omitempty"`
	Links      []int  `cbor:"3,keyasint,omitempty"`
}

// Selection is the jobs that a change is for.
type Selection struct {
	Filter Filter       `cbor:"1,keyasint,omitempty"`
	All    bool         `cbor:"2,keyasint,omitempty"` // with no job named: every match, and not just the newest
	Only   []job.Status `cbor:"3,keyasint,omitempty"` // if not empty, only jobs in these states
}

// JobControl acts on jobs.
type JobControl struct {
	Action    job.Action `cbor:"1,keyasint,omitempty"`
	Selection Selection  `cbor:"2,keyasint,omitempty"`
}

// JobChange changes jobs' options, which are then merged again.
type JobChange struct {
	Selection Selection    `cbor:"1,keyasint,omitempty"`
	Options   []job.Option `cbor:"2,keyasint,omitempty"`
	Drop      []string     `cbor:"3,keyasint,omitempty"` // names of options
	Command   string       `cbor:"4,keyasint,omitempty"`
}

// Awaited is how a condition stands.
type Awaited struct {
	Verdict job.Verdict `cbor:"1,keyasint,omitempty"`
}
