package api

import "basalt/pkg/job"

// The calls about the masters and the audit trail.
const (
	Audit   Method[AuditQuery, []Deed] = "audit"
	Masters Method[None, []MasterInfo] = "masters"
	// Revoke shuts a host's keys out.
	Revoke Method[Revocation, None] = "revoke"
)

// AuditQuery asks for the audit trail. An empty field selects all.
type AuditQuery struct {
	Subject string   `cbor:"1,keyasint,omitempty"` // Host, Queue, Job or mbatchd
	Names   []string `cbor:"2,keyasint,omitempty"`
	Period  Period   `cbor:"3,keyasint,omitempty"`
}

// Deed is what an administrator or a master did to some hosts, queues, jobs or masters.
type Deed struct {
	At      job.Time `cbor:"1,keyasint,omitempty"`
	User    string   `cbor:"2,keyasint,omitempty"` // empty for a master
	From    string   `cbor:"3,keyasint,omitempty"`
	Subject string   `cbor:"4,keyasint,omitempty"`
	Names   []string `cbor:"5,keyasint,omitempty"`
	Action  string   `cbor:"6,keyasint,omitempty"`
	Comment string   `cbor:"7,keyasint,omitempty"`
}

// Revocation names a host, and why its keys are revoked.
type Revocation struct {
	Host    string `cbor:"1,keyasint,omitempty"`
	Comment string `cbor:"2,keyasint,omitempty"`
}

// MasterInfo is one master as the leader sees it.
type MasterInfo struct {
	Name    string     `cbor:"1,keyasint,omitempty"`
	Role    MasterRole `cbor:"2,keyasint,omitempty"`
	Trouble string     `cbor:"3,keyasint,omitempty"` // why it does not answer; the rest is then unknown
	Behind  uint64     `cbor:"4,keyasint,omitempty"` // raft entries
	Lacks   uint64     `cbor:"5,keyasint,omitempty"` // records of history
	Expires job.Time   `cbor:"6,keyasint,omitempty"` // its certificate

	Condition string `cbor:"7,keyasint,omitempty"` // a word for what ails it, or empty
	Cause     string `cbor:"8,keyasint,omitempty"` // of the condition
}

// MasterRole is a master's part in the quorum.
type MasterRole string

// The roles.
const (
	Leader  MasterRole = "leader"
	Voter   MasterRole = "voter"
	Joining MasterRole = "joining"
	Leaving MasterRole = "leaving"
)
