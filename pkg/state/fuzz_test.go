package state

import (
	"bytes"
	"slices"
	"testing"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/test/fuzzing"
	"basalt/test/fuzzing/sample"
)

// everyCommand returns one of each kind, in an order in which each does something.
func everyCommand() []Command {
	array := &job.Spec{User: "bo", Queue: "q", Tasks: 1, Array: &job.Array{Indices: job.Ranges{{From: 1, To: 5, Step: 2}}},
		Depend: &job.Dependency{Steps: []job.DependStep{{Op: "done", Job: first}, {Op: "!"}}}}
	run := job.RunID{Key: first, Run: 1}
	return []Command{
		submission("ann", "1"), {Batch: []Submit{{Spec: array}}}, dispatch(1),
		{Report: &Report{Host: "h", Inventory: sample.Inventory("h"), Runs: []job.Progress{{Run: run, Start: &job.Start{}}}}},
		{Modify: &Modify{Changes: []Change{{Job: job.Key{ID: 2, Index: 3}, Queued: true, Spec: array}}}},
		{Switch: &Switch{Switch: conf.QueuePaused, On: true, Names: []string{"q"}}, Deed: &Deed{}},
		{ChangeGPUs: &ChangeGPUs{Host: "h", GPUs: []string{"h0"}}}, {Rekey: &Rekey{}}, {Configure: oneHost().Config},
		{Control: &Control{Action: job.Action{Verb: job.Stop}, Targets: []job.Target{{ID: 1}, {ID: 2, Indices: array.Array.Indices}}, Actor: Actor{Admin: true}}},
		{GiveUp: &GiveUp{Runs: []job.RunID{run}}}, {Report: &Report{Host: "h", Runs: []job.Progress{{Run: run, End: &job.End{}}}}}, {Tick: &Tick{Jobs: 99, Receipts: 99}},
	}
}

func entryOf(commands ...Command) []byte {
	entry := Entry{Version: FormatVersion, At: 7}
	for _, c := range commands {
		entry.Commands = append(entry.Commands, codec.Marshal(c))
	}
	return codec.Marshal(entry)
}

func saved(s *State) []byte {
	var snapshot bytes.Buffer
	_ = s.Save(&snapshot) // a buffer takes everything
	return snapshot.Bytes()
}

// The input is tried as a snapshot, as an entry, and as choices that spoil a command. No leader proposes such
// an entry, so it need not make sense. It must be refused with nothing changed, or do the same on every replica.
func FuzzWhatNoLeaderWouldStore(f *testing.F) {
	commands, s := everyCommand(), oneHost()
	for i, c := range commands {
		f.Add(uint8(i), entryOf(c))
		f.Add(uint8(i), []byte{0, byte(3 * i), 1})
		s.Do(1, c)
	}
	f.Add(uint8(0), saved(s))
	f.Fuzz(func(t *testing.T, step uint8, input []byte) {
		if loaded, err := Load(bytes.NewReader(input)); err == nil {
			if again, err := Load(bytes.NewReader(saved(loaded))); err == nil && !bytes.Equal(saved(again), saved(loaded)) {
				t.Fatal("a snapshot changes each time that it is read")
			}
		}
		commands, at := everyCommand(), int(step)%len(everyCommand())
		var spoilt Command
		if err := codec.Unmarshal(codec.Marshal(commands[at]), &spoilt); err != nil {
			t.Fatal(err)
		}
		fuzzing.Spoil(&spoilt, input)
		for _, entry := range [][]byte{input, entryOf(spoilt)} {
			entries := [][]byte{entryOf(commands[:at]...), entry, entryOf(commands[at:]...)}
			if !bytes.Equal(replay(t, entries), replay(t, entries)) {
				t.Fatal("two replicas differ")
			}
		}
	})
}

func replay(t *testing.T, entries [][]byte) []byte {
	s := oneHost()
	for _, entry := range entries {
		before := saved(s)
		results, err := s.Apply(entry)
		refused := len(results) > 0 && !slices.ContainsFunc(results, func(r Result) bool { return r.Refusal != Failed })
		if (err != nil || refused) && !bytes.Equal(saved(s), before) {
			t.Fatalf("an entry that was refused (%v) has changed the state", err)
		}
	}
	return saved(s)
}
