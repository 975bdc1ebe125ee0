package api

import (
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// The calls about staged reboots.
const (
	// Reboot returns the hosts that it has reached.
	Reboot  Method[RebootRequest, []string] = "reboot"
	Reboots Method[None, []RebootInfo]      = "reboots"
)

// RebootRequest changes the roll-out.
type RebootRequest struct {
	Verb   RebootVerb `cbor:"1,keyasint,omitempty"`
	Names  []string   `cbor:"2,keyasint,omitempty"` // of hosts or groups; to cancel or resume, empty means all
	Reason string     `cbor:"3,keyasint,omitempty"`
	Max    int        `cbor:"4,keyasint,omitempty"` // hosts that may be out at once; 0 keeps that of a host that is queued, and else means 1
}

// RebootVerb is what a request does.
type RebootVerb string

// The verbs.
const (
	BeginReboot  RebootVerb = "queued"
	ResumeReboot RebootVerb = "resumed"
	CancelReboot RebootVerb = "cancelled"
)

// RebootInfo is a host in the roll-out.
type RebootInfo struct {
	Host    string      `cbor:"1,keyasint,omitempty"`
	Reboot  host.Reboot `cbor:"2,keyasint,omitzero"`
	Since   job.Time    `cbor:"3,keyasint,omitempty"`
	Awaited string      `cbor:"4,keyasint,omitempty"`
}

// RebootOrder has a host run the reboot program, once for each attempt, unless it has left that boot.
type RebootOrder struct {
	Attempt int64  `cbor:"1,keyasint,omitempty"`
	Boot    string `cbor:"2,keyasint,omitempty"`
	Program string `cbor:"3,keyasint,omitempty"`
	Reason  string `cbor:"4,keyasint,omitempty"`
}
