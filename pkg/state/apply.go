package state

import (
	"errors"
	"fmt"
	"runtime/debug"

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

// Command is one change. At most one of its changes is set, and perhaps a Deed.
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
	Batch      []Submit     `cbor:"12,keyasint,omitempty"` // taken in order, up to the first that is not
	Rekey      *Rekey       `cbor:"13,keyasint,omitempty"`
	Deed       *Deed        `cbor:"14,keyasint,omitempty"` // enters the audit trail, unless the command is refused
	Replace    *Replace     `cbor:"15,keyasint,omitempty"`
	Finalize   *Finalize    `cbor:"16,keyasint,omitempty"`
	Token      *TokenChange `cbor:"17,keyasint,omitempty"`
	Reboot     *RebootStep  `cbor:"18,keyasint,omitempty"`

	// Next is where a long command goes on after this step. The result repeats it, so that a retry takes up the work there.
	Next job.Key `cbor:"19,keyasint,omitzero" format:"4,A command in several steps"`
}

// Result is what a command did.
type Result struct {
	Refusal  string        `cbor:"1,keyasint,omitempty"` // why nothing was done
	Job      job.ID        `cbor:"2,keyasint,omitempty"`
	Queue    string        `cbor:"3,keyasint,omitempty"`
	Outcomes []job.Outcome `cbor:"4,keyasint,omitempty"`
	// Stale means that the command counted on something that has just changed, such
	// as a stored script. Nothing was done, and it must be built again.
	Stale      bool       `cbor:"5,keyasint,omitempty"`
	Queues     []string   `cbor:"6,keyasint,omitempty"` // of a batch's jobs, whose IDs follow on from Job
	Generation Generation `cbor:"7,keyasint,omitempty"`
	Hosts      []string   `cbor:"12,keyasint,omitempty"` // that a RebootStep has reached
	Next       job.Key    `cbor:"13,keyasint,omitzero" format:"4"`
}

// Changes tells the leader whom an entry should wake.
type Changes struct {
	Waiting      bool // more jobs wait, or a queue was switched
	Everywhere   bool // anything may fit anywhere now
	Timers       bool
	Reboots      bool
	Freed        []string     // hosts that may have more room
	Hosts        []string     // hosts whose jobs changed
	Ordered      []string     // those of them that may be due orders
	Jobs         []job.ID     // whose state changed
	Moved        []*job.Job   // records as they were submitted, or after a change of status, in order
	Records      []job.Record // for history
	Buckets      []Bucket     // that a record entered or left, or changed in
	Reconfigured bool
	Replaced     bool // by a restore
	Deeds        []*Deed
	Faults       []string // of commands that were refused because this build failed on them
}

func (c *Changes) noteHost(name string) {
	c.Hosts, c.Ordered = append(c.Hosts, name), append(c.Ordered, name)
}

// Apply carries out an entry. An error means that this build cannot read it;
// nothing has changed then, and the master must not go on.
func (s *State) Apply(data []byte) ([]Result, error) {
	entry, commands, err := decodeEntry(data)
	if errors.Is(err, codec.ErrUnknownField) {
		return nil, errors.New("a raft entry holds a command or field that this build does not know: this build is too old; run the build that wrote it")
	} else if err != nil {
		return nil, err
	}
	results, fault := s.try(entry.At, commands)
	if fault == "" {
		return results, nil
	}
	results = nil
	for i := range commands {
		result, fault := s.try(entry.At, commands[i:i+1])
		if fault != "" {
			result, s.changes.Faults = []Result{{Refusal: Failed}}, append(s.changes.Faults, fault)
		}
		results = append(results, result...)
	}
	return results, nil
}

// decodeEntry is strict, since a master that skipped a field would hold a state of its own.
func decodeEntry(data []byte) (entry Entry, commands []Command, err error) {
	if err := codec.UnmarshalStrict(data, &entry); err != nil && entry.Version <= FormatVersion {
		return entry, nil, fmt.Errorf("decoding a raft entry: %w", err)
	}
	if err := checkVersion("raft entry", entry.Version); err != nil {
		return entry, nil, err
	}
	commands = make([]Command, len(entry.Commands))
	for i, raw := range entry.Commands {
		if err := codec.UnmarshalStrict(raw, &commands[i]); err != nil {
			return entry, nil, fmt.Errorf("decoding a raft command: %w", err)
		}
	}
	return entry, commands, nil
}

// Failed refuses a command on which this build has a fault.
const Failed = "The master failed on this request, and changed nothing; its log has the cause"

// try undoes all of the commands if one panics, which would otherwise stop every master at every restart.
func (s *State) try(at job.Time, commands []Command) (results []Result, fault string) {
	before := s.Copy()
	before.changes = s.changes
	defer func() {
		if cause := recover(); cause != nil {
			*s, fault = *before, fmt.Sprintf("%v\n%s", cause, debug.Stack())
		}
	}()
	results = make([]Result, len(commands))
	for i, c := range commands {
		results[i] = s.Do(at, c)
	}
	return results, ""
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
	if s.Unjudged {
		s.judgeAll()
	}
	result := s.do(c)
	result.Next = c.Next
	if c.Deed != nil && result.Refusal == "" && !result.Stale {
		s.audit(*c.Deed)
	}
	if s.settle(); c.Request != "" && !result.Stale {
		s.keepReceipt(&receipt{c.Request, s.Now, result})
	}
	return result
}

func (s *State) do(c Command) Result {
	if c.Replace != nil {
		return s.replace(c.Replace)
	}
	switch s.parts = nil; {
	case c.Configure != nil:
		return s.configure(c.Configure)
	case c.Finalize != nil:
		return s.finalize(c.Finalize)
	case s.Config == nil:
		return Result{Refusal: "The cluster has no configuration yet"}
	case c.Submit != nil:
		return s.submit(c.Submit)
	case c.Batch != nil:
		return s.submitBatch(c.Batch)
	case c.Token != nil:
		return s.changeToken(c.Token)
	case c.Rekey != nil:
		return s.rekey(c.Rekey)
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
	case c.Reboot != nil:
		return s.reboot(c.Reboot)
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
