package api

import "basalt/pkg/job"

// The calls about jobs.
const (
	Submit  Method[Submission, Submitted]     = "submit"
	Jobs    Method[JobQuery, JobList]         = "jobs"
	Control Method[JobControl, []job.Outcome] = "control"
	// Wait answers when the job has ended, or after a while with no End.
	Wait Method[job.ID, *job.End] = "wait"
)

// Submission is a job as its user wrote it. The leader parses it and fills in defaults.
type Submission struct {
	Command string     `cbor:"1,keyasint,omitempty"` // a shell line; or else
	Script  []byte     `cbor:"2,keyasint,omitempty"`
	Env     []string   `cbor:"3,keyasint,omitempty"`
	Dir     string     `cbor:"4,keyasint,omitempty"`
	Umask   uint32     `cbor:"5,keyasint,omitempty"`
	Name    string     `cbor:"6,keyasint,omitempty"`
	Queues  []string   `cbor:"7,keyasint,omitempty"` // the first that admits the job gets it
	Tasks   int        `cbor:"8,keyasint,omitempty"`
	Stdout  job.Output `cbor:"9,keyasint,omitempty"`
	Stderr  job.Output `cbor:"10,keyasint,omitempty"`
	Held    bool       `cbor:"11,keyasint,omitempty"`
	GPU     string     `cbor:"12,keyasint,omitempty"` // the argument of -gpu
	ResReqs []string   `cbor:"13,keyasint,omitempty"` // the arguments of -R
}

// Submitted says that a quorum of the masters has the job on disk.
type Submitted struct {
	Job      job.ID   `cbor:"1,keyasint,omitempty"`
	Queue    string   `cbor:"2,keyasint,omitempty"`
	Warnings []string `cbor:"3,keyasint,omitempty"`
}

// AllUsers as a filter's User matches everybody.
const AllUsers = "all"

// Filter selects jobs. An empty field selects all, except that an empty User
// is the caller when no ID is given.
type Filter struct {
	IDs   []job.ID `cbor:"1,keyasint,omitempty"`
	User  string   `cbor:"2,keyasint,omitempty"`
	Queue string   `cbor:"3,keyasint,omitempty"`
	Host  string   `cbor:"4,keyasint,omitempty"`
	Name  string   `cbor:"5,keyasint,omitempty"` // * matches any text
}

// JobQuery asks for jobs.
type JobQuery struct {
	Filter   Filter       `cbor:"1,keyasint,omitempty"`
	Statuses []job.Status `cbor:"2,keyasint,omitempty"` // empty means the unfinished, or any job that is named by ID
	Explain  bool         `cbor:"3,keyasint,omitempty"` // work out pending reasons
	Detail   bool         `cbor:"4,keyasint,omitempty"` // add what the long form shows
}

// JobList is jobs in the order in which bjobs shows them.
type JobList struct {
	Jobs    []JobInfo `cbor:"1,keyasint,omitempty"`
	Missing []job.ID  `cbor:"2,keyasint,omitempty"`
}

// JobInfo is a job with what the leader knows about it.
type JobInfo struct {
	Job         *job.Job   `cbor:"1,keyasint,omitempty"`
	Status      job.Status `cbor:"2,keyasint,omitempty"`
	Reasons     []string   `cbor:"3,keyasint,omitempty"`
	Requirement string     `cbor:"4,keyasint,omitempty"` // the whole resource requirement, in the cluster's unit
	GPUs        []GPUInfo  `cbor:"5,keyasint,omitempty"` // one for each grant
}

// GPUInfo describes a granted GPU.
type GPUInfo struct {
	Model      string `cbor:"1,keyasint,omitempty"`
	MemoryMiB  int64  `cbor:"2,keyasint,omitempty"`
	Capability string `cbor:"3,keyasint,omitempty"`
	NUMANode   int    `cbor:"4,keyasint,omitempty"`
	Links      []int  `cbor:"5,keyasint,omitempty"`
}

// JobControl acts on the jobs that a filter selects.
type JobControl struct {
	Action job.Action `cbor:"1,keyasint,omitempty"`
	Filter Filter     `cbor:"2,keyasint,omitempty"`
	All    bool       `cbor:"3,keyasint,omitempty"` // without IDs: every match, and not just the newest
}
