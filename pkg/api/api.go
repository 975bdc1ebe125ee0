// Package api defines the messages between commands, lim and mbatchd.
//
// A command sends one Request to its host's lim, and reads Replies until the
// last. lim adds who is calling, and passes both ways through to the leader.
package api

import (
	"fmt"
	"os"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// Version is the version of the wire protocol.
const Version = 1

// Limits on what a user sends.
const (
	MaxScript  = 4 << 20
	MaxEnv     = 2 << 20
	MaxRequest = 8 << 20
	MaxReply   = 256 << 20
)

// Method is a call with its argument and result types.
type Method[Args, Result any] string

// None is the argument or result of a call that has none.
type None struct{}

// Request is a call as a command makes it. It does not say who is calling.
type Request struct {
	Version int       `cbor:"1,keyasint,omitempty"`
	Method  string    `cbor:"2,keyasint,omitempty"`
	ID      string    `cbor:"3,keyasint,omitempty"` // the same in every retry, so that a change is made once
	Args    codec.Raw `cbor:"4,keyasint,omitempty"`
}

// Caller is a user for whom a lim vouches, having asked the kernel.
type Caller struct {
	User   string   `cbor:"1,keyasint,omitempty"`
	UID    uint32   `cbor:"2,keyasint,omitempty"`
	Groups []string `cbor:"3,keyasint,omitempty"` // looked up by name, and never taken from the process
	Token  string   `cbor:"4,keyasint,omitempty"` // the ID of the token that stands for the user, in a call through the JSON API
	Group  string   `cbor:"5,keyasint,omitempty"` // the process's, if that is not the one in the user's account
}

// Call is a Request as lim forwards it. The host is known by its certificate.
type Call struct {
	Caller  Caller  `cbor:"1,keyasint,omitempty"`
	Request Request `cbor:"2,keyasint,omitempty"`
}

// Reply is one part of an answer.
type Reply struct {
	Error  *Error    `cbor:"1,keyasint,omitempty"`
	Result codec.Raw `cbor:"2,keyasint,omitempty"`
	More   bool      `cbor:"3,keyasint,omitempty"`
}

// Error is a refusal.
type Error struct {
	Message    string     `cbor:"1,keyasint,omitempty"`
	Option     job.Option `cbor:"2,keyasint,omitempty"` // the bsub option at fault, if one is
	Retry      bool       `cbor:"3,keyasint,omitempty"` // the cluster could not answer; the same request may work later
	Unsent     bool       `cbor:"4,keyasint,omitempty"` // with Retry: the request reached no master
	NotRunning bool       `cbor:"7,keyasint,omitempty"` // a stream cannot be opened, as the job has not started or has ended
	Advice     string     `cbor:"6,keyasint,omitempty"` // the way out, where Message is LSF's own sentence
	ShutOut    bool       `cbor:"8,keyasint,omitempty"` // with Retry: the leader does not admit this host
}

func (e *Error) Error() string { return e.Message }

// Errorf returns a refusal.
func Errorf(format string, args ...any) *Error { return &Error{Message: fmt.Sprintf(format, args...)} }

// CheckVersion refuses a peer that speaks another protocol.
func CheckVersion(version int) error {
	if version != Version {
		return Errorf("protocol version %d is not this daemon's, which is %d; use programs of one installation", version, Version)
	}
	return nil
}

// LimSocket is the name of lim's socket in its host's run directory.
const LimSocket = "lim.sock"

// SocketPath returns an address for a socket in dir, however long dir's own path is.
func SocketPath(dir *os.File, name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
}
