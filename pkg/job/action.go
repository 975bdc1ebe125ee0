package job

// Action is something that a user does to jobs.
type Action struct {
	Verb     Verb   `cbor:"1,keyasint,omitempty"`
	Signal   int    `cbor:"2,keyasint,omitempty"` // with Send; with Terminate, SIGKILL leaves no time to clear up
	Force    bool   `cbor:"3,keyasint,omitempty"` // with Terminate: at once, and without waiting for its hosts
	AsDone   bool   `cbor:"4,keyasint,omitempty"` // with Terminate
	Hold     bool   `cbor:"5,keyasint,omitempty"` // with Requeue
	Position int    `cbor:"6,keyasint,omitempty"` // with Top and Bottom, from 1
	Text     string `cbor:"7,keyasint,omitempty"` // why it is terminated, or what is posted
}

// Verb is a kind of action.
type Verb string

// The verbs.
const (
	Terminate Verb = "kill"
	Send      Verb = "signal"
	Stop      Verb = "stop"
	Resume    Verb = "resume"
	Requeue   Verb = "requeue"
	Top       Verb = "top"
	Bottom    Verb = "bottom"
	Post      Verb = "post"
)

// Outcome is what an action did to one job, element or whole array.
type Outcome struct {
	Job      Key      `cbor:"1,keyasint,omitempty"`
	Refusal  string   `cbor:"2,keyasint,omitempty"` // empty if it worked
	Warnings []string `cbor:"3,keyasint,omitempty"`
}
