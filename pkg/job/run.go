package job

import "basalt/pkg/mig"

// Allocation is what the master booked for one run.
type Allocation struct {
	Host   string  `cbor:"1,keyasint,omitempty"`
	At     Time    `cbor:"2,keyasint,omitempty"`
	Grants []Grant `cbor:"3,keyasint,omitempty"`
}

// Grant is a whole GPU, or Count compute instances in one GPU instance.
type Grant struct {
	GPU   string     `cbor:"1,keyasint,omitempty"` // UUID
	Index int        `cbor:"2,keyasint,omitempty"` // the GPU's number on its host at the time
	Place *mig.Place `cbor:"3,keyasint,omitempty"` // nil for a whole GPU
	CI    int        `cbor:"4,keyasint,omitempty"` // compute slices of each compute instance
	Count int        `cbor:"5,keyasint,omitempty"`
}

// Device is a GPU or compute instance as the host read it back from the hardware.
type Device struct {
	Grant      int         `cbor:"1,keyasint,omitempty"` // index into the allocation's grants
	Visible    string      `cbor:"2,keyasint,omitempty"` // its item in CUDA_VISIBLE_DEVICES
	Instance   uint32      `cbor:"3,keyasint,omitempty"` // NVML's ID of the GPU instance
	Compute    mig.Compute `cbor:"4,keyasint,omitempty"`
	FormerMode *int32      `cbor:"5,keyasint,omitempty"` // NVML's compute mode of a whole GPU, if it was changed for the job
}

// Start records that a run's first process exists.
type Start struct {
	PID        int      `cbor:"1,keyasint,omitempty"`
	Home       string   `cbor:"2,keyasint,omitempty"`
	Dir        string   `cbor:"3,keyasint,omitempty"`
	Devices    []Device `cbor:"4,keyasint,omitempty"`
	KeptOutput string   `cbor:"5,keyasint,omitempty"` // the file on the host that takes the output of a job without -o
}

// DevicesOf returns the devices of one grant. s may be nil.
func (s *Start) DevicesOf(grant int) (devices []Device) {
	for i := 0; s != nil && i < len(s.Devices); i++ {
		if s.Devices[i].Grant == grant {
			devices = append(devices, s.Devices[i])
		}
	}
	return devices
}

// Reason says why a job was ended, in LSF's words.
type Reason string

// The reasons.
const (
	TermOwner   Reason = "TERM_OWNER: job killed by owner"
	TermAdmin   Reason = "TERM_ADMIN: job killed by root or LSF administrator"
	TermRes     Reason = "TERM_EXTERNAL_SIGNAL: job killed because its res was killed"
	TermReboot  Reason = "TERM_ZOMBIE: job lost when its host restarted"
	TermNoTrace Reason = "TERM_ZOMBIE: job lost because its host has no record of it"
)

// Kill is a standing request to end a job.
type Kill struct {
	By     string `cbor:"1,keyasint,omitempty"`
	At     Time   `cbor:"2,keyasint,omitempty"`
	Reason Reason `cbor:"3,keyasint,omitempty"`
}

// NoCode is the exit code of a job that never ran, or whose end nobody saw.
const NoCode = -1

// End records that all of a run's processes are gone and its devices are free.
type End struct {
	At        Time   `cbor:"1,keyasint,omitempty"`
	Code      int    `cbor:"2,keyasint,omitempty"` // 128 plus the signal, if one ended the job
	Signal    int    `cbor:"3,keyasint,omitempty"`
	Reason    Reason `cbor:"4,keyasint,omitempty"` // empty if the job ended by itself
	CPUMillis int64  `cbor:"5,keyasint,omitempty"`
	Noted     Time   `cbor:"6,keyasint,omitempty"` // when the masters heard of it, which after an outage is much later
}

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
	Declined bool   `cbor:"4,keyasint,omitempty"` // the host could not start it, and never will: the job may run elsewhere
}
