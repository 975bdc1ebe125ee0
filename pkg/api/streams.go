package api

import (
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// A command reaches a running job through its own lim and the job's, and never
// through raft. Its lim gets a ticket from the leader and shows it to the other.

// Attach is the call that opens such a stream. After its Reply the connection belongs to package stream.
const Attach Method[Attachment, Pass] = "attach"

// Purpose is what a stream is for.
type Purpose string

// The purposes.
const (
	ToTerminal Purpose = "terminal" // of an interactive job
	ToTask     Purpose = "task"     // that blaunch starts
	ToPeek     Purpose = "peek"     // at an output file
	ToHost     Purpose = "host"     // on an Errand, which has only its Reply
)

// Attachment says where a stream goes.
type Attachment struct {
	Purpose Purpose `cbor:"1,keyasint,omitempty"`
	Job     job.Key `cbor:"2,keyasint,omitempty"`
	Host    string  `cbor:"3,keyasint,omitempty"` // empty for the job's first
	Task    *Task   `cbor:"4,keyasint,omitempty"`
	Peek    *Peek   `cbor:"5,keyasint,omitempty"`
	Window  Window  `cbor:"6,keyasint,omitempty"`
	Errand  *Errand `cbor:"7,keyasint,omitempty"`
}

// Task is a command to run inside a job.
type Task struct {
	ID    string   `cbor:"1,keyasint,omitempty"` // the same when a broken stream is taken up again
	Again bool     `cbor:"2,keyasint,omitempty"` // it has been attached before, and must not be started
	Argv  []string `cbor:"3,keyasint,omitempty"`
	Env   []string `cbor:"4,keyasint,omitempty"`
	Dir   string   `cbor:"5,keyasint,omitempty"`
	Rank  int      `cbor:"6,keyasint,omitempty"` // among the host's tasks, from 1; 0 if it stands for them all

	Pty     bool  `cbor:"7,keyasint,omitempty"` // it gets a pseudo-terminal
	Devices []int `cbor:"8,keyasint,omitempty"` // which of the job's GPUs on the host it sees, by position; empty for all
}

// Peek is a part of a job's output.
type Peek struct {
	Stderr bool  `cbor:"1,keyasint,omitempty"`
	From   int64 `cbor:"2,keyasint,omitempty"`
}

// Window is a terminal's size.
type Window struct {
	Rows    uint16 `cbor:"1,keyasint,omitempty"`
	Columns uint16 `cbor:"2,keyasint,omitempty"`
}

// Pass is the leader's answer to lim. A command gets one without those three.
type Pass struct {
	Host    string       `cbor:"1,keyasint,omitempty"`
	Address string       `cbor:"2,keyasint,omitempty"`
	Ticket  []byte       `cbor:"3,keyasint,omitempty"` // a signed Ticket
	Checks  []host.Check `cbor:"4,keyasint,omitempty"` // what an Errand found
	Capture []byte       `cbor:"5,keyasint,omitempty"` // the file, for an Errand that asks for it
}

// Ticket lets one user, from one host, reach one run on one host, once and soon.
type Ticket struct {
	User    string    `cbor:"1,keyasint,omitempty"`
	From    string    `cbor:"2,keyasint,omitempty"`
	To      string    `cbor:"3,keyasint,omitempty"`
	Run     job.RunID `cbor:"4,keyasint,omitempty"`
	Purpose Purpose   `cbor:"5,keyasint,omitempty"`
	Path    string    `cbor:"6,keyasint,omitempty"` // for a peek, which is read with the rights of Owner
	Owner   string    `cbor:"7,keyasint,omitempty"`
	Root    bool      `cbor:"8,keyasint,omitempty"`
	Expires job.Time  `cbor:"9,keyasint,omitempty"`
	Life    uint64    `cbor:"10,keyasint,omitempty"` // of the lim on To
	Nonce   uint64    `cbor:"11,keyasint,omitempty"`
	Request [32]byte  `cbor:"12,keyasint,omitempty"` // the SHA-256 of the Attachment that it is for
}

// Admission is the first message from one lim to another.
type Admission struct {
	Ticket     []byte     `cbor:"1,keyasint,omitempty"`
	Attachment Attachment `cbor:"2,keyasint,omitempty"`
}
