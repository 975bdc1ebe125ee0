package state

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

func oneHost() *State {
	s := New()
	s.Do(1, Command{Configure: &conf.Config{
		Hosts:  []conf.Host{{Name: "h", Server: true, Slots: 1}, {Name: "other"}},
		Queues: []conf.Queue{{Name: "q"}}, Params: conf.Params{CleanPeriod: time.Hour},
	}})
	s.Do(1, Command{Report: &Report{Host: "h", Inventory: &host.Inventory{}}})
	return s
}

func submission(user, request string) Command {
	return Command{Request: KeyOf(user, request), Submit: &Submit{
		Spec: &job.Spec{User: user, Queue: "q", Tasks: 1, Env: "digest"}, Blobs: []Blob{{"digest", []byte("A=1")}},
	}}
}

var (
	first     = job.Key{ID: 1}
	killFirst = Command{Control: &Control{Action: job.Action{Verb: job.Terminate}, Targets: []job.Target{{ID: 1}}, Actor: Actor{User: "ann"}}}
)

func dispatch(ids ...job.ID) Command {
	d := &Dispatch{}
	for _, id := range ids {
		d.Placements = append(d.Placements, Placement{Job: job.Key{ID: id}, Shares: []job.Share{{Host: "h", Tasks: 1}}})
	}
	return Command{Dispatch: d}
}

func reloaded(t *testing.T, s *State) *State {
	t.Helper()
	var snapshot bytes.Buffer
	if err := s.Save(&snapshot); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(bytes.NewReader(snapshot.Bytes()[:snapshot.Len()-7])); err == nil {
		t.Error("a snapshot that is cut short loads")
	}
	loaded, err := Load(&snapshot)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestARetryAppliesOnceEvenAfterASnapshot(t *testing.T) {
	s := oneHost()
	first := s.Do(2, submission("ann", "r"))
	s = reloaded(t, s)
	if again, others := s.Do(3, submission("ann", "r")), s.Do(3, submission("bo", "r")); first.Job != 1 || again.Job != 1 || others.Job != 2 {
		t.Errorf("the IDs are %d, %d and %d", first.Job, again.Job, others.Job)
	}
}

func TestTheStalePartsOfAPlanAreDropped(t *testing.T) {
	s := oneHost()
	for _, request := range []string{"a", "b", "c"} {
		s.Do(2, submission("ann", request))
	}
	s.Do(3, killFirst)
	s.Do(4, dispatch(1, 2, 3))
	for id, want := range map[job.ID]job.Status{1: job.Exited, 2: job.Running, 3: job.Pending} {
		if got := s.Job(job.Key{ID: id}).Status(); got != want {
			t.Errorf("job %d is %s, want %s", id, got, want)
		}
	}
}

func TestOnlyTheRightHostAndRunEndAJob(t *testing.T) {
	s := oneHost()
	s.Do(2, submission("ann", "r"))
	s.Do(3, dispatch(1))
	before := s.Copy()
	for _, tc := range []struct {
		host string
		run  uint32
		want job.Status
	}{{"other", 1, job.Running}, {"h", 2, job.Running}, {"h", 1, job.Done}} {
		s.Do(4, Command{Report: &Report{Host: tc.host, Runs: []job.Progress{{Run: job.RunID{Key: first, Run: tc.run}, End: &job.End{}}}}})
		if got := s.Job(first).Status(); got != tc.want {
			t.Errorf("after %s reports run %d the job is %s", tc.host, tc.run, got)
		}
	}
	if before.Job(first).Status() != job.Running || before.Host("h").UsedSlots != 1 || s.Host("h").UsedSlots != 0 {
		t.Error("the copy changed, or the slot is not free")
	}
}

func TestExpiryForgetsAJobAndItsEnvironmentButNotItsID(t *testing.T) {
	s := oneHost()
	s.Do(2, submission("ann", "r"))
	s.Do(3, killFirst)
	if due := s.Due(job.Time(3).Add(time.Minute)); due != nil {
		t.Fatalf("%+v is due after a minute", due)
	}
	later := job.Time(3).Add(2 * time.Hour)
	s.Do(later, Command{Tick: s.Due(later)})
	bare := submission("ann", "next")
	bare.Submit.Blobs = nil
	if s.Job(first) != nil || !s.Do(later, bare).Stale || s.Do(later, submission("ann", "next")).Job != 2 {
		t.Error("the job or its environment is still there, or its ID was used again")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	if _, err := New().Apply(codec.Marshal(Entry{Version: FormatVersion + 1})); err == nil || !strings.Contains(err.Error(), "format version") {
		t.Errorf("got %v", err)
	}
}

func TestACommandThatPanicsIsRefusedAlone(t *testing.T) {
	s, entry := oneHost(), Entry{Version: FormatVersion, At: 2}
	broken := submission("ann", "broken")
	broken.Submit.Spec.Depend = &job.Dependency{Steps: []job.DependStep{{Op: "&&"}}} // it fails once the job is in the state
	for _, c := range []Command{submission("ann", "a"), broken, submission("ann", "b")} {
		entry.Commands = append(entry.Commands, codec.Marshal(c))
	}
	results, err := s.Apply(codec.Marshal(entry))
	if err != nil || results[0].Job != 1 || results[1].Refusal != Failed || results[2].Job != 2 || s.User("ann").Pending != 2 || len(s.TakeChanges().Faults) != 1 {
		t.Errorf("got %+v, %v, and %+v", results, err, s.User("ann"))
	}
}
