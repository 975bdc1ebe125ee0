package admit

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
	"basalt/test/fuzzing"
	"basalt/test/fuzzing/sample"
)

// configuration returns nil if the queue's settings are bad.
func configuration(queue string) *conf.Config {
	files := map[string]string{
		"lsf.conf":        "LSF_MASTER_LIST=a\nLSF_MANAGE_MIG=" + map[bool]string{true: "N", false: "Y"}[strings.Contains(queue, "#static")],
		"lsf.shared":      "Begin Cluster\nClusterName\nlab\nEnd Cluster\nBegin Resource\nRESOURCENAME TYPE INTERVAL\nlic Numeric ()\nfree Numeric 1\nEnd Resource\n",
		"lsf.cluster.lab": "Begin Host\nHOSTNAME\na\nb\nEnd Host\nBegin ResourceMap\nRESOURCENAME LOCATION\nlic (3@[all])\nfree [default]\nEnd ResourceMap\n",
		"lsb.queues":      "Begin Queue\nQUEUE_NAME = q\n" + queue + "\nEnd Queue\nBegin Queue\nQUEUE_NAME = high\nPRIORITY = 9\nPREEMPTION = PREEMPTIVE\nEnd Queue\n",
		"lsb.resources":   "Begin Limit\nPER_HOST = all\nMEM = 90%\nSLOTS_PER_PROCESSOR = 1\nRESOURCE = [mig_slices,12]\nEnd Limit\n",
	}
	config, _ := conf.Load(func(name string) ([]byte, error) {
		if content, ok := files[path.Base(name)]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}, "/c")
	return config
}

func cluster() *state.State {
	s := state.New()
	s.Do(1, state.Command{Configure: configuration("")})
	for _, name := range []string{"a", "b"} {
		s.Do(1, state.Command{Report: &state.Report{Host: name, Inventory: sample.Inventory(name)}})
	}
	return s
}

// A story is what users, hosts and administrators do, a line each. Whatever it is, a master must not
// fail over it, and must hold the same as a replica that has been restarted from a snapshot.
func FuzzWhatALeaderCouldPropose(f *testing.F) {
	for _, story := range []string{
		"sub ann J a[1-9:2,20]%2;gpu num=2:mig=4/2:gmem=10G;n 1,3;W 1:30;M 2GB\nstart 1[1]\nhost a\nend 1[1] 0\nrestart\nkill 1[3-5]\nmod 1[9] gpu mig=1/1\nrequeue 1",
		"conf GPU_REQ = num=1/task:mode=shared:gtile=!;EXCLUSIVE = Y\nsub bo R select[mem>1 && hname!='c'] order[-slots] span[ptile=1] same[model];n 2;x\nstart 1\nhost b\nstop 1\nend 1 3",
		"conf RES_REQ = rusage[mem=10:duration=2]\nsub ann R 1*{rusage[ngpus_physical=1]} + {affinity[core(1)]};m a+1 others;n 3;r\nhost a\nwait 3\ngiveup 1\npause q\nrestart\ndecline 1",
		"conf TASKLIMIT = 1 2 8;RUNLIMIT = 10 60\nsub ann R {rusage[mem=4G/task,lic=2]} || {span[stripe]};Q all ~1 EXCLUDE(2);nnodes 2\nstart 1\nend 1 2\nclose b\nwait 99",
		"sub ann J x[1-2];H\nsub ann J y[1-2];w done(1[*]) || !exit(x[1], > 1) && numrun(1, *);ti;b @500;sp 3\ntop 2[2]\npost 1\nrestart\nkill 1\nwait 70\nrequeue 2\nwait 70",
		"conf FAIRSHARE = USER_SHARES[[ann,2] [default,1]]\nsub ann J f[1-9];gpu mig=2/2;E true\nsub bo n 4;R rusage[free=1]\nstart 1[1]\nsub bo q high;gpu num=2:mig=7/7\nend 1[1] 0\nsub ann q high;n 8\nrestart\nend 1[2] 1 5",
		"conf #static\nhost a\nsub ann gpu mig=3/3\nsub bo gpu num=2:glink=yes:aff=yes;R affinity[thread(1,same=core)]\nhost a\nhost b\ngpu a\nsub ann gpu mig=7/7;W 5\nmod 1 q high\nresume 1",
	} {
		f.Add(story, []byte(nil))
		f.Add(story, []byte(story))
	}
	f.Fuzz(func(t *testing.T, story string, spoils []byte) {
		w := &world{T: t, leader: cluster(), replica: cluster(), now: 1, spoils: spoils, loads: map[string]*host.Load{"a": sample.Load("a"), "b": sample.Load("b")}}
		lines := strings.Split(story, "\n")
		for _, line := range lines[:min(len(lines), 40)] {
			w.act(line)
			w.schedule()
		}
		if !bytes.Equal(w.snapshot(w.leader), w.snapshot(w.replica)) {
			t.Fatal("the replica differs")
		}
	})
}

type world struct {
	*testing.T
	leader, replica *state.State
	scheduler       sched.Scheduler
	now             job.Time
	loads           map[string]*host.Load
	spoils          []byte
}

func (w *world) snapshot(s *state.State) []byte {
	var saved bytes.Buffer
	_ = s.Save(&saved) // a buffer takes everything
	return saved.Bytes()
}

func (w *world) propose(c state.Command) {
	w.now++
	entry := codec.Marshal(state.Entry{Version: state.FormatVersion, At: w.now, Commands: []codec.Raw{codec.Marshal(c)}})
	for _, s := range []*state.State{w.leader, w.replica} {
		if _, err := s.Apply(entry); err != nil {
			w.Fatal(err)
		} else if faults := s.TakeChanges().Faults; len(faults) > 0 {
			w.Fatal(faults)
		}
	}
}

// spoil uses up some of the fuzzer's choices on what a host reports.
func (w *world) spoil(report any) {
	n := min(len(w.spoils), 9)
	fuzzing.Spoil(report, w.spoils[:n])
	w.spoils = w.spoils[n:]
}

func (w *world) schedule() {
	s := w.leader
	in := sched.Input{State: s, Now: w.now, Load: func(name string) *host.Load { return w.loads[name] }}
	w.scheduler.Reset()
	if plan := w.scheduler.Plan(in); !plan.Empty() {
		w.propose(state.Command{Dispatch: &plan.Dispatch})
	}
	explainer, slots := sched.NewExplainer(in, w.scheduler.Outlook()), 0
	for j := range s.Unfinished() {
		explainer.Reasons(j)
		explainer.Plan(j)
		slots += j.Count() * j.Tasks()
	}
	for _, q := range s.Config.Queues {
		slots -= s.Queue(q.Name).Slots.Total
		for name := range s.Accounts(q.Name) {
			if a := s.Account(q.Name, name, w.now); min(a.CPUTime, a.SlotTime, a.SliceTime) < 0 {
				w.Fatalf("an account is in credit: %+v", a)
			}
		}
	}
	if slots != 0 {
		w.Fatalf("the queues' counts are out by %d", slots)
	}
}

func optionsOf(list string) (options []job.Option) {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(item, " ")
		options = append(options, job.Option{Name: name, Value: value})
	}
	return options
}

func (w *world) context(user string, before *job.Job) Context {
	nothing := func(PastQuery) ([]*job.Job, string, error) { return nil, "", nil }
	return Context{State: w.leader, Now: w.now, Owner: conf.Person{Name: user}, Before: before, Past: nothing}
}

func (w *world) admit(user string, options []job.Option) (result Result, err error) {
	if result, err = Resolve(w.context(user, nil), job.Spec{User: user, FromHost: "a", Command: "true", Options: options}); err == nil {
		sched.Impossible(w.leader, result.Spec)
		new(sched.Prospects).Warning(w.leader, result.Spec)
	}
	return result, err
}

func (w *world) act(line string) {
	verb, all, _ := strings.Cut(line, " ")
	subject, rest, _ := strings.Cut(all, " ")
	number, _ := strconv.ParseUint(subject, 10, 16)
	switch verb {
	case "sub":
		if result, err := w.admit(subject, optionsOf(rest)); err == nil {
			w.propose(state.Command{Submit: &state.Submit{Spec: result.Spec, Held: result.Held}})
		}
	case "conf":
		if config := configuration(strings.ReplaceAll(all, ";", "\n")); config != nil {
			w.propose(state.Command{Configure: config})
		}
	case "host":
		inventory, load := sample.Inventory(subject), sample.Load(subject)
		w.spoil(inventory)
		if w.spoil(load); inventory.Check() == nil {
			w.loads[subject] = load
			w.propose(state.Command{Report: &state.Report{Host: subject, Inventory: inventory}})
		}
	case "gpu":
		w.propose(state.Command{ChangeGPUs: &state.ChangeGPUs{Host: subject, GPUs: []string{subject + "0"}, Task: host.GPUTask(rest)}})
	case "close", "pause":
		which := map[string]conf.Switch{"close": conf.HostClosed, "pause": conf.QueuePaused}[verb]
		w.propose(state.Command{Switch: &state.Switch{Switch: which, On: rest == "", Names: []string{subject}}})
	case "wait":
		w.now = w.now.Add(time.Duration(number) * time.Minute)
		w.propose(state.Command{Tick: w.leader.Due(w.now)})
	case "restart":
		var err error
		if w.replica, err = state.Load(bytes.NewReader(w.snapshot(w.replica))); err != nil {
			w.Fatal(err)
		}
	default:
		if target, err := job.ParseTarget(subject); err == nil && target.Indices.Len() <= 100 {
			w.actOn(target, verb, rest)
		}
	}
}

func (w *world) actOn(target job.Target, verb, rest string) {
	verbs := map[string]job.Verb{
		"kill": job.Terminate, "send": job.Send, "stop": job.Stop, "resume": job.Resume, "requeue": job.Requeue, "top": job.Top, "bottom": job.Bottom, "post": job.Post,
	}
	first, second, _ := strings.Cut(rest, " ")
	number, _ := strconv.Atoi(first)
	switch j := w.leader.Job(job.Key{ID: target.ID, Index: target.Indices.Max()}); {
	case verbs[verb] != "":
		action := job.Action{Verb: verbs[verb], Signal: 1 + number&31, Position: number, Force: second == "f", Hold: second == "h", AsDone: second == "d"}
		w.propose(state.Command{Control: &state.Control{Action: action, Targets: []job.Target{target}, Actor: state.Actor{User: "ann", Admin: second != "u"}}})
	case j == nil:
	case verb == "mod":
		w.modify(j, optionsOf(rest))
	case verb == "giveup":
		w.propose(state.Command{GiveUp: &state.GiveUp{Runs: []job.RunID{j.RunID()}}})
	default:
		reason, _ := strconv.ParseUint(second, 10, 8)
		reasons := []job.Reason{"", job.TermPreExec, job.TermReboot, job.TermGPU("GPU"), job.TermRunLimit, job.TermPreempt}
		for _, name := range []string{"a", "b"} {
			p := job.Progress{Run: j.RunID(), Declined: verb == "decline"}
			switch verb {
			case "start":
				p.Start = &job.Start{Devices: []job.Device{{}}}
			case "end":
				p.End = &job.End{At: w.now, Code: number, Reason: reasons[int(reason)%len(reasons)], Usage: job.Usage{CPUMillis: 5}}
			}
			if w.spoil(&p); !strings.HasSuffix(rest, name) { // so that one host of two can be silent
				w.propose(state.Command{Report: &state.Report{Host: name, Runs: []job.Progress{p}}})
			}
		}
	}
}

// modify keeps to what the leader lets bmod change.
func (w *world) modify(j *job.Job, changes []job.Option) {
	fixed := func(o job.Option) bool {
		return o.Name == "J" || o.Name == "w" && j.Run > 0 || j.Booked() && !slices.Contains([]string{"q", "W", "t", "r", "sp"}, o.Name)
	}
	result, err := Change(w.context(j.Spec.User, j), Edit{Options: slices.DeleteFunc(changes, fixed)})
	if err == nil && j.End == nil {
		change := state.Change{Job: j.Key(), Revision: j.Revision, Queued: j.Queued(), Spec: result.Spec, Event: "changed"}
		w.propose(state.Command{Modify: &state.Modify{Changes: []state.Change{change}}})
	}
}
