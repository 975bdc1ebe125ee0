// Package launch holds all of Basalt's privileged process code. lim writes a
// Plan to a run's journal and hands it to a res, which starts the job, outlives
// lim, and leaves the ending in the journal. Whatever a user chose is data here,
// and is acted on only with that user's rights.
package launch

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cgroup"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// journalVersion is the format of the journals that this build writes. A running
// res may be older than lim, so fields and messages are only ever added.
const journalVersion = 1

// Order is what the master booked.
type Order struct {
	Version   int         `cbor:"1,keyasint,omitempty"`
	Run       job.RunID   `cbor:"2,keyasint,omitempty"`
	Grants    []job.Grant `cbor:"3,keyasint,omitempty"`
	ManageMIG bool        `cbor:"4,keyasint,omitempty"` // at the time, for a lim that must clear up before it hears from a master
	Boot      string      `cbor:"5,keyasint,omitempty"` // the kernel's ID of the boot in which the order came
	Want      resreq.GPU  `cbor:"6,keyasint,omitempty"`
	Service   string      `cbor:"7,keyasint,omitempty"` // the name of a program that is no job, and has no Run
	User      string      `cbor:"8,keyasint,omitempty"`
}

// Account is who a job runs as.
type Account struct {
	UID    uint32   `cbor:"1,keyasint,omitempty"`
	GID    uint32   `cbor:"2,keyasint,omitempty"`
	Groups []uint32 `cbor:"3,keyasint,omitempty"`
	Home   string   `cbor:"4,keyasint,omitempty"`
}

// Plan is all that res needs for one host's share of a run.
type Plan struct {
	Account    Account        `cbor:"1,keyasint,omitempty"`
	Dir        string         `cbor:"2,keyasint,omitempty"`
	MakeDir    bool           `cbor:"3,keyasint,omitempty"` // Dir is created if it is missing
	OutDir     string         `cbor:"4,keyasint,omitempty"` // created if it is missing
	Umask      uint32         `cbor:"5,keyasint,omitempty"`
	Env        []string       `cbor:"6,keyasint,omitempty"`
	HostEnv    []string       `cbor:"7,keyasint,omitempty"` // what a task on this host has in place of its caller's
	Argv       []string       `cbor:"8,keyasint,omitempty"` // empty on a host that only takes tasks
	Files      []File         `cbor:"9,keyasint,omitempty"`
	Stdin      string         `cbor:"10,keyasint,omitempty"`
	Stdout     job.Output     `cbor:"11,keyasint,omitempty"`
	Stderr     job.Output     `cbor:"12,keyasint,omitempty"` // no Path joins it to Stdout
	KeptOutput bool           `cbor:"13,keyasint,omitempty"` // Stdout is a file of Basalt's choosing, removed if it stays empty
	Terminal   job.Terminal   `cbor:"14,keyasint,omitempty"`
	PreExec    []string       `cbor:"15,keyasint,omitempty"`
	PostExec   []string       `cbor:"16,keyasint,omitempty"`
	Nice       int            `cbor:"17,keyasint,omitempty"`
	CPUs       []int          `cbor:"18,keyasint,omitempty"` // empty means all
	Tasks      []TaskPlan     `cbor:"19,keyasint,omitempty"` // by rank, where they differ
	Nodes      []int          `cbor:"20,keyasint,omitempty"` // the NUMA nodes that its memory must be on
	Steering   api.Steering   `cbor:"21,keyasint,omitempty"`
	PerProcess bool           `cbor:"22,keyasint,omitempty"` // the memory limit bounds each process
	WarnSignal int            `cbor:"23,keyasint,omitempty"`
	WarnBefore time.Duration  `cbor:"28,keyasint,omitempty"`
	Report     *Report        `cbor:"24,keyasint,omitempty"` // nil if there is neither a report nor mail
	Devices    []job.Device   `cbor:"25,keyasint,omitempty"`
	Cgroup     *cgroup.Group  `cbor:"26,keyasint,omitempty"` // nil on a host without cgroups
	Marker     string         `cbor:"27,keyasint,omitempty"` // an item of Env by which such a host finds the processes
	NeedsDir   bool           `cbor:"29,keyasint,omitempty"` // the job fails if Dir cannot be entered
	Origin     *Origin        `cbor:"30,keyasint,omitempty"`
	Meters     []job.GPUMeter `cbor:"31,keyasint,omitempty"`
	Services   []string       `cbor:"32,keyasint,omitempty"` // that the job uses
	Gentle     bool           `cbor:"33,keyasint,omitempty"` // SIGTERM is the only signal before SIGKILL, as Slurm's and Torque's jobs expect
	WarnWhom   job.Audience   `cbor:"34,keyasint,omitempty"`
	UserDir    string         `cbor:"35,keyasint,omitempty"` // the owner's, on the daemons' disk
	PrivateDir string         `cbor:"36,keyasint,omitempty"` // made in UserDir, if Dir cannot be entered
	Scripts    [][]string     `cbor:"37,keyasint,omitempty"` // how the arguments of the process that runs the script may begin
	OpenFiles  uint64         `cbor:"38,keyasint,omitempty"` // the soft limit, or 0 for lim's
	Notes      []string       `cbor:"39,keyasint,omitempty"` // for the job's stderr, before it starts
	MPS        *SharedMPS     `cbor:"40,keyasint,omitempty"` // nil unless the job shares its daemons
	SubmitDir  string         `cbor:"41,keyasint,omitempty"` // whose place PrivateDir takes, if it cannot be entered
}

// Origin is the file that a script was read from. A script that looks beside itself needs to run from there.
type Origin struct {
	Path string            `cbor:"1,keyasint,omitempty"`
	Argv []string          `cbor:"2,keyasint,omitempty"` // in place of the plan's, if the file is unchanged
	Sum  [sha256.Size]byte `cbor:"3,keyasint,omitempty"`
}

// File is written with the owner's rights before the job starts, and removed after it.
type File struct {
	Path     string `cbor:"1,keyasint,omitempty"`
	Content  []byte `cbor:"2,keyasint,omitempty"`
	OnDemand bool   `cbor:"3,keyasint,omitempty"` // the job makes it if it needs it, and it is only removed
}

// TaskPlan is what is one task's own.
type TaskPlan struct {
	CPUs []int    `cbor:"1,keyasint,omitempty"`
	Env  []string `cbor:"2,keyasint,omitempty"`
}

// Journal is what is known of one run. Its file is a series of frames, each a
// Journal with one more field. lim writes the first two and res the rest.
type Journal struct {
	Order     *Order     `cbor:"1,keyasint,omitempty"`
	Plan      *Plan      `cbor:"2,keyasint,omitempty"`
	Launching bool       `cbor:"3,keyasint,omitempty"` // synced before the job can do anything, so that it never starts twice
	Start     *job.Start `cbor:"4,keyasint,omitempty"`
	End       *job.End   `cbor:"5,keyasint,omitempty"`
	Abandoned bool       `cbor:"6,keyasint,omitempty"` // with End: a thread of res hangs, so it takes no other run
}

// read adds the frames that follow offset to j, and returns where they end. It stops before one that is still being written.
func (j *Journal) read(file *os.File, offset int64) (int64, error) {
	section := io.NewSectionReader(file, offset, 1<<62)
	for r, end := bufio.NewReader(section), offset; ; {
		launching := j.Launching
		err := codec.Read(r, codec.Unlimited, j)
		switch j.Launching = j.Launching || launching; { // no rubbish may let the job start again
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return end, nil
		case err != nil:
			return end, fmt.Errorf("%s: %w", file.Name(), err)
		}
		read, _ := section.Seek(0, io.SeekCurrent)
		end = offset + read - int64(r.Buffered())
	}
}

// request is a message from lim to res. One with an Attachment turns its connection into a stream.
type request struct {
	Steering   *api.Steering   `cbor:"1,keyasint,omitempty"`
	Attachment *api.Attachment `cbor:"2,keyasint,omitempty"`
	GPUNews    *GPUNews        `cbor:"3,keyasint,omitempty"`
}

// GPUNews is what lim has learnt from NVML of a run. Each repeats the XIDs before it.
type GPUNews struct {
	Readings []job.GPUReading `cbor:"1,keyasint,omitempty"`
	XIDs     []int            `cbor:"2,keyasint,omitempty"`
}

// notice is a message from res to lim. It comes whenever the journal or the usage has changed.
type notice struct {
	Usage *job.Usage `cbor:"1,keyasint,omitempty"`
}
