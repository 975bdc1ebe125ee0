package api

// SetDebug changes what the leader logs. A lim is told by an Errand.
const SetDebug Method[[]DebugClass, None] = "debug"

// DebugClass is a kind of message that a daemon logs only when asked to, by LSF's name.
type DebugClass string

// The classes.
const (
	DebugAll      DebugClass = "LC_TRACE"
	DebugCalls    DebugClass = "LC_COMM"
	DebugJobs     DebugClass = "LC_EXEC"
	DebugPlans    DebugClass = "LC_SCHED"
	DebugHardware DebugClass = "LC2_TOPOLOGY"
)

// Errand is what an administrator asks of one host's lim. With no field set, it is a diagnosis.
type Errand struct {
	SetDebug bool         `cbor:"1,keyasint,omitempty"`
	Classes  []DebugClass `cbor:"2,keyasint,omitempty"`

	Control *DaemonControl `cbor:"10,keyasint,omitempty"` // in place of those
	Certify *Certification `cbor:"11,keyasint,omitempty"`
	Capture bool           `cbor:"12,keyasint,omitempty"`
}
