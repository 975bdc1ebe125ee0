package job

import (
	"slices"
	"strings"
)

// Start records that a run's first process exists, or that another of its hosts is ready.
type Start struct {
	PID     int      `cbor:"1,keyasint,omitempty"`
	Home    string   `cbor:"2,keyasint,omitempty"`
	Dir     string   `cbor:"3,keyasint,omitempty"`
	Devices []Device `cbor:"4,keyasint,omitempty"` // the state moves them to the share
	Stdout  string   `cbor:"5,keyasint,omitempty"` // the file on the host, even that of a job without -o
	Stderr  string   `cbor:"6,keyasint,omitempty"`
}

// Reason says why a job was ended, in LSF's words.
type Reason string

// The reasons.
const (
	TermOwner        Reason = "TERM_OWNER: job killed by owner"
	TermAdmin        Reason = "TERM_ADMIN: job killed by root or LSF administrator"
	TermForceOwner   Reason = "TERM_FORCE_OWNER: job killed by owner without time for cleanup"
	TermForceAdmin   Reason = "TERM_FORCE_ADMIN: job killed by root or LSF administrator without time for cleanup"
	TermRequeueOwner Reason = "TERM_REQUEUE_OWNER: job killed and requeued by owner"
	TermRequeueAdmin Reason = "TERM_REQUEUE_ADMIN: job killed and requeued by root or LSF administrator"
	TermPreempt      Reason = "TERM_PREEMPT: job killed after preemption"
	TermRunLimit     Reason = "TERM_RUNLIMIT: job killed after reaching LSF run time limit"
	TermDeadline     Reason = "TERM_DEADLINE: job killed after deadline expires"
	TermCPULimit     Reason = "TERM_CPULIMIT: job killed after reaching LSF CPU usage limit"
	TermMemoryLimit  Reason = "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit"
	TermSwapLimit    Reason = "TERM_SWAP: job killed after reaching LSF swap usage limit"
	TermProcessLimit Reason = "TERM_PROCESSLIMIT: job killed after reaching LSF process limit"
	TermThreadLimit  Reason = "TERM_THREADLIMIT: job killed after reaching LSF thread limit"
	TermOrphan       Reason = "TERM_ORPHAN_SYSTEM: job killed because its dependency can never be met"
	TermPreExec      Reason = "TERM_PRE_EXEC_FAIL: job killed after reaching pre-execution retry limit"
	TermRes          Reason = "TERM_EXTERNAL_SIGNAL: job killed because its res was killed"
	TermDetached     Reason = "TERM_EXTERNAL_SIGNAL: job killed because its bsub went away"
	TermReboot       Reason = "TERM_ZOMBIE: job lost when its host restarted"
	TermNoTrace      Reason = "TERM_ZOMBIE: job lost because its host has no record of it"
	TermSilent       Reason = "TERM_ZOMBIE: job given up because its host is silent"
	TermPeer         Reason = "TERM_ZOMBIE: job killed because another of its hosts lost it"
)

// TermGPU is the reason for a job whose GPU failed under it.
func TermGPU(cause string) Reason {
	return Reason("TERM_GPU_FAULT: job killed because of its " + cause)
}

// Name returns the reason's TERM_ word.
func (r Reason) Name() string {
	name, _, _ := strings.Cut(string(r), ":")
	return name
}

// HostFailed reports whether the job is not to blame, so that a rerunnable one runs again.
func (r Reason) HostFailed() bool {
	return r.Name() == TermReboot.Name() || r == TermRes || r.GPUFailed()
}

// GPUFailed reports whether the reason is a TermGPU.
func (r Reason) GPUFailed() bool { return r.Name() == TermGPU("").Name() }

// Kill is a standing request to end a run.
type Kill struct {
	By      string `cbor:"1,keyasint,omitempty"`
	At      Time   `cbor:"2,keyasint,omitempty"`
	Reason  Reason `cbor:"3,keyasint,omitempty"`
	Requeue bool   `cbor:"4,keyasint,omitempty"`
	Hold    bool   `cbor:"5,keyasint,omitempty"` // with Requeue
	AsDone  bool   `cbor:"6,keyasint,omitempty"`
	Now     bool   `cbor:"7,keyasint,omitempty"` // with no time to clear up
	Comment string `cbor:"8,keyasint,omitempty"`
}

// NoCode is the exit code of a job that never ran, or whose end nobody saw.
const NoCode = -1

// Usage is what a run has used.
type Usage struct {
	CPUMillis    int64      `cbor:"1,keyasint,omitempty"`
	SystemMillis int64      `cbor:"2,keyasint,omitempty"` // the kernel's part of CPUMillis, once it has ended
	MemoryKiB    int64      `cbor:"3,keyasint,omitempty"`
	PeakKiB      int64      `cbor:"4,keyasint,omitempty"`
	MeanKiB      int64      `cbor:"5,keyasint,omitempty"`
	SwapKiB      int64      `cbor:"6,keyasint,omitempty"`
	Processes    int        `cbor:"7,keyasint,omitempty"` // the most, once it has ended
	Threads      int        `cbor:"8,keyasint,omitempty"` // likewise
	PIDs         []int      `cbor:"9,keyasint,omitempty"`
	GPUs         []GPUUsage `cbor:"10,keyasint,omitempty"`
	XIDs         []int      `cbor:"11,keyasint,omitempty"` // the errors that the driver has reported of its GPUs
}

// Add returns the usage of two hosts together.
func (u Usage) Add(other Usage) Usage {
	return Usage{
		u.CPUMillis + other.CPUMillis, u.SystemMillis + other.SystemMillis, u.MemoryKiB + other.MemoryKiB, u.PeakKiB + other.PeakKiB,
		u.MeanKiB + other.MeanKiB, u.SwapKiB + other.SwapKiB, u.Processes + other.Processes, u.Threads + other.Threads, u.PIDs,
		slices.Concat(u.GPUs, other.GPUs), slices.Concat(u.XIDs, other.XIDs),
	}
}

// End records that all of a run's processes are gone and its devices are free.
type End struct {
	At             Time   `cbor:"1,keyasint,omitempty"`
	Code           int    `cbor:"2,keyasint,omitempty"` // 128 plus the signal, if one ended the job
	Signal         int    `cbor:"3,keyasint,omitempty"`
	Reason         Reason `cbor:"4,keyasint,omitempty"` // empty if the job ended by itself
	Usage          Usage  `cbor:"5,keyasint,omitempty"`
	Noted          Time   `cbor:"6,keyasint,omitempty"` // when the masters heard of it, which after an outage is much later
	AsDone         bool   `cbor:"7,keyasint,omitempty"` // bkill -d
	PostExecFailed bool   `cbor:"8,keyasint,omitempty"`
	Requeued       bool   `cbor:"9,keyasint,omitempty"` // in history: the job ran again
}

// Succeeded reports whether the job is DONE.
func (e *End) Succeeded() bool { return e.AsDone || e.Code == 0 && e.Reason == "" }

// NotStarted is the end of a job that cannot be started as it was submitted.
func NotStarted(at Time, cause error) *End {
	return &End{At: at, Code: NoCode, Reason: Reason("Job could not start: " + cause.Error())}
}

// Progress is all that a host knows of one run. Each report repeats the ones
// before it, so none that is lost matters.
type Progress struct {
	Run      RunID  `cbor:"1,keyasint,omitempty"`
	Start    *Start `cbor:"2,keyasint,omitempty"`
	End      *End   `cbor:"3,keyasint,omitempty"`
	Declined bool   `cbor:"4,keyasint,omitempty"`            // the host could not start it, and never will: the job may run elsewhere
	Why      string `cbor:"5,keyasint,omitempty" format:"4"` // with Declined, if the host failed
}

// Record is a run that is over, or a job that ended without one, as history keeps it.
type Record struct {
	Serial uint64 `cbor:"1,keyasint,omitempty"` // records are numbered from 1 without gaps, alike on every master
	Job    *Job   `cbor:"2,keyasint,omitempty"`
}
