package state

import (
	"fmt"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// Entry is one raft entry: commands that were committed together.
type Entry struct {
	Version  int         `cbor:"1,keyasint,omitempty"`
	At       job.Time    `cbor:"2,keyasint,omitempty"` // from the leader's clock
	Commands []codec.Raw `cbor:"3,keyasint,omitempty"`
}

// Command is one change. Exactly one of its pointers is set.
type Command struct {
	Request    RequestKey   `cbor:"1,keyasint,omitempty"` // empty if repeating the command is harmless
	Configure  *conf.Config `cbor:"2,keyasint,omitempty"`
	Submit     *Submit      `cbor:"3,keyasint,omitempty"`
	Control    *Control     `cbor:"4,keyasint,omitempty"`
	Switch     *Switch      `cbor:"5,keyasint,omitempty"`
	Dispatch   *Dispatch    `cbor:"6,keyasint,omitempty"`
	Report     *Report      `cbor:"7,keyasint,omitempty"`
	Tick       *Tick        `cbor:"8,keyasint,omitempty"`
	Modify     *Modify      `cbor:"9,keyasint,omitempty"`
	ChangeGPUs *ChangeGPUs  `cbor:"10,keyasint,omitempty"`
	GiveUp     *GiveUp      `cbor:"11,keyasint,omitempty"`
}

// Result is what a command did.
type Result struct {
	Refusal  string        `cbor:"1,keyasint,omitempty"` // why nothing was done
	Job      job.ID        `cbor:"2,keyasint,omitempty"`
	Queue    string        `cbor:"3,keyasint,omitempty"`
	Outcomes []job.Outcome `cbor:"4,keyasint,omitempty"`
	// Stale means that the command counted on something that has just changed, such
	// as a stored script. Nothing was done, and it must be built again.
	Stale bool `cbor:"5,keyasint,omitempty"`
}

// Changes tells the leader whom an entry should wake.
type Changes struct {
	Waiting    bool // more jobs wait, or a queue was switched
	Everywhere bool // anything may fit anywhere now
	Timers     bool
	Freed      []string     // hosts that may have more room
	Hosts      []string     // hosts whose jobs changed
	Jobs       []job.ID     // whose state changed
	Records    []job.Record // for history
}

// Apply carries out an entry. An error means that this build cannot read it;
// nothing has changed then, and the master must not go on.
func (s *State) Apply(data []byte) ([]Result, error) {
	var entry Entry
	if err := codec.Unmarshal(data, &entry); err != nil {
		return nil, fmt.Errorf("decoding a raft entry: %w", err)
	}
	if err := checkVersion("raft entry", entry.Version); err != nil {
		return nil, err
	}
	commands := make([]Command, len(entry.Commands))
	for i, raw := range entry.Commands {
		if err := codec.Unmarshal(raw, &commands[i]); err != nil {
			return nil, fmt.Errorf("decoding a raft command: %w", err)
		}
	}
	results := make([]Result, len(commands))
	for i, c := range commands {
		results[i] = s.Do(entry.At, c)
	}
	return results, nil
}

func checkVersion(what string, version int) error {
	if version < 1 || version > FormatVersion {
		return fmt.Errorf("a %s has format version %d, and this build reads 1 to %d; run the build that wrote it",
			what, version, FormatVersion)
	}
	return nil
}

// Do carries out one command at a time, which is ignored if it would go back.
func (s *State) Do(at job.Time, c Command) Result {
	s.Now = max(s.Now, at)
	if result, repeated := s.Receipt(c.Request); repeated {
		return result
	}
	result := s.do(c)
	if s.settle(); c.Request != "" && !result.Stale {
		s.keepReceipt(&receipt{c.Request, s.Now, result})
	}
	return result
}

func (s *State) do(c Command) Result {
	switch {
	case c.Configure != nil:
		return s.configure(c.Configure)
	case s.Config == nil:
		return Result{Refusal: "The cluster has no configuration yet"}
	case c.Submit != nil:
		return s.submit(c.Submit)
	case c.Control != nil:
		return s.control(c.Control)
	case c.Switch != nil:
		s.flip(c.Switch)
	case c.Dispatch != nil:
		s.dispatch(c.Dispatch)
	case c.Report != nil:
		s.report(c.Report)
	case c.Tick != nil:
		s.tick(c.Tick)
	case c.Modify != nil:
		return s.modify(c.Modify)
	case c.ChangeGPUs != nil:
		s.changeGPUs(c.ChangeGPUs)
	case c.GiveUp != nil:
		s.giveUp(c.GiveUp)
	}
	return Result{}
}

// TakeChanges returns what has changed since it was last called.
func (s *State) TakeChanges() Changes {
	changes := s.changes
	s.changes = Changes{}
	return changes
}

// RequestKey identifies one user's request across retries.
type RequestKey string

// KeyOf builds a RequestKey. It holds the user, so nobody can see or spoil another's result.
func KeyOf(user, requestID string) RequestKey { return RequestKey(user + "\x00" + requestID) }

// receiptLife is well over the time for which any client retries.
const receiptLife = conf.MaxRetry + 5*time.Minute

type receipt struct {
	Request RequestKey `cbor:"1,keyasint,omitempty"`
	At      job.Time   `cbor:"2,keyasint,omitempty"`
	Result  Result     `cbor:"3,keyasint,omitempty"`
}

// Receipt returns the result of a request that has been carried out.
func (s *State) Receipt(key RequestKey) (Result, bool) {
	if r, ok := s.receipts.Get(key); ok {
		return r.Result, true
	}
	return Result{}, false
}

func (s *State) keepReceipt(r *receipt) {
	s.receipts.Set(r.Request, r)
	s.receiptAge.Set(r)
}

func (r *receipt) less(other *receipt) bool {
	return r.At < other.At || r.At == other.At && r.Request < other.Request
}
