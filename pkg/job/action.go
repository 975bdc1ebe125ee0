package job

// Action is something that a user does to a job.
type Action string

// The actions.
const (
	ActionKill   Action = "kill"
	ActionResume Action = "resume"
)

// Outcome is what an action did to one job.
type Outcome struct {
	Job     ID     `cbor:"1,keyasint,omitempty"`
	Refusal string `cbor:"2,keyasint,omitempty"` // empty if it worked
}
