// Package job defines a job and the facts that gather on it. A Job is never
// changed in place: snapshots and queries may be reading it.
package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"basalt/pkg/resreq"
)

// ID numbers a job. IDs rise from 1 and are never reused.
type ID uint64

// Time is a moment, in milliseconds since 1970.
type Time int64

// At converts t.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Add returns the moment d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns the time since earlier, which is never negative, whatever the clocks say.
func (t Time) Sub(earlier Time) time.Duration {
	return time.Duration(max(t-earlier, 0)) * time.Millisecond
}

// Local converts t.
func (t Time) Local() time.Time { return time.UnixMilli(int64(t)) }

// Digest is the SHA-256 of a script or an environment, which is stored once under it.
type Digest string

// Output says where a stream of the job goes. %J in Path stands for the job's ID.
type Output struct {
	Path      string `cbor:"1,keyasint,omitempty"`
	Overwrite bool   `cbor:"2,keyasint,omitempty"`
	MakeDir   bool   `cbor:"3,keyasint,omitempty"` // create the directory that Path is in
}

// For returns the output of one job. A path that ends in / is a directory, which gets ID.out or ID.err.
func (o Output) For(id ID, extension string) Output {
	if slices.Contains([]string{"/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", "/proc/self/fd/1", "/proc/self/fd/2"}, o.Path) {
		return Output{} // a job has none of its own until this is opened
	}
	if o.MakeDir = strings.HasSuffix(o.Path, "/"); o.MakeDir {
		o.Path += "%J" + extension
	}
	if strings.Contains(o.Path, "%") {
		o.Path = strings.NewReplacer("%J", fmt.Sprint(id), "%I", "0").Replace(o.Path)
	}
	return o
}

// Spec is a job as it was submitted, with the leader's defaults filled in.
type Spec struct {
	User     string         `cbor:"1,keyasint,omitempty"`
	FromHost string         `cbor:"2,keyasint,omitempty"`
	Queue    string         `cbor:"3,keyasint,omitempty"`
	Name     string         `cbor:"4,keyasint,omitempty"`
	Command  string         `cbor:"5,keyasint,omitempty"` // a shell line, or a summary of Script
	Script   Digest         `cbor:"6,keyasint,omitempty"`
	Env      Digest         `cbor:"7,keyasint,omitempty"`
	Dir      string         `cbor:"8,keyasint,omitempty"`
	Umask    uint32         `cbor:"9,keyasint,omitempty"`
	Stdout   Output         `cbor:"10,keyasint,omitempty"`
	Stderr   Output         `cbor:"11,keyasint,omitempty"`
	Tasks    int            `cbor:"12,keyasint,omitempty"`
	ResReq   string         `cbor:"13,keyasint,omitempty"` // -R as typed
	GPUReq   string         `cbor:"14,keyasint,omitempty"` // -gpu as typed
	Needs    resreq.Request `cbor:"15,keyasint,omitempty"`
	Root     bool           `cbor:"16,keyasint,omitempty"` // the leader allowed it to run as root
}

// Job is a job and all that has happened to it.
type Job struct {
	ID          ID          `cbor:"1,keyasint,omitempty"`
	Spec        *Spec       `cbor:"2,keyasint,omitempty"`
	SubmittedAt Time        `cbor:"3,keyasint,omitempty"`
	Held        bool        `cbor:"4,keyasint,omitempty"`
	Run         uint32      `cbor:"5,keyasint,omitempty"` // counts dispatches, so that reports about an earlier one are stale
	Allocation  *Allocation `cbor:"6,keyasint,omitempty"`
	Start       *Start      `cbor:"7,keyasint,omitempty"`
	Kill        *Kill       `cbor:"8,keyasint,omitempty"`
	End         *End        `cbor:"9,keyasint,omitempty"`
}

// Status is a job's state, in LSF's words.
type Status string

// The states. Unknown is never stored: the leader shows it for a job on a silent host.
const (
	Pending Status = "PEND"
	Held    Status = "PSUSP"
	Running Status = "RUN"
	Done    Status = "DONE"
	Exited  Status = "EXIT"
	Unknown Status = "UNKWN"
)

// Status returns the job's state. A GPU job is pending until its devices are ready.
func (j *Job) Status() Status {
	switch {
	case j.End != nil && j.End.Code == 0 && j.End.Reason == "":
		return Done
	case j.End != nil:
		return Exited
	case j.Start != nil, j.Allocation != nil && len(j.Allocation.Grants) == 0:
		return Running
	case j.Held:
		return Held
	}
	return Pending
}

// Waiting reports whether the scheduler may place the job.
func (j *Job) Waiting() bool { return j.End == nil && j.Allocation == nil && !j.Held }

// Booked reports whether the job holds resources on a host.
func (j *Job) Booked() bool { return j.End == nil && j.Allocation != nil }

// Name returns the job's name, which is its command unless -J gave one.
func (j *Job) Name() string {
	if j.Spec.Name != "" {
		return j.Spec.Name
	}
	return j.Spec.Command
}

// RunID names one dispatch of a job.
type RunID struct {
	Job ID     `cbor:"1,keyasint,omitempty"`
	Run uint32 `cbor:"2,keyasint,omitempty"`
}

// RunID names the job's latest dispatch.
func (j *Job) RunID() RunID { return RunID{j.ID, j.Run} }

func (r RunID) String() string { return fmt.Sprintf("%d.%d", r.Job, r.Run) }
