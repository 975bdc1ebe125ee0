package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/history"
	"basalt/pkg/job"
)

// promise is what one check looks after.
type promise string

const (
	exists       promise = "every acknowledged job exists"
	once         promise = "no job starts twice unless rerunnable"
	trueEnds     promise = "every exit code is true"
	ownSlices    promise = "no slice is booked twice"
	noLeaks      promise = "nothing is leaked"
	oneHistory   promise = "history agrees on all masters"
	linearizable promise = "submit, kill and query are linearizable"
	answers      promise = "no good call is refused"
	staysUp      promise = "no daemon ends by itself"
	recovers     promise = "every job ends once the faults do"
	failsOver    promise = "another master leads soon after the leader's disk hangs"
	mends        promise = "a master notices damage and mends"
	givesBack    promise = "no job fails for a user that one host lacks"
)

func (p promise) broken() string { return "VIOLATION (" + string(p) + "): " }

// evidence is what the users, the jobs and the masters each say happened.
type evidence struct {
	*workload
	lives   []*life
	records []job.Record
	byRun   map[string]*job.Job // by its name and RunID, as a life has them
}

func (r *ordeal) judge(w *workload) {
	if err := eventually(*settle, r.unfinished); err != nil {
		r.violate(recovers, "%v", err)
	}
	e := &evidence{workload: w, byRun: map[string]*job.Job{}}
	var leaks, discord error
	// Hosts keep an idle cgroup or instance for some seconds.
	_ = eventually(max(*settle/2, 30*time.Second), func() error {
		leaks = r.leaks()
		e.records, discord = r.agreedHistory()
		return errors.Join(leaks, discord)
	})
	for p, err := range map[promise]error{noLeaks: leaks, oneHistory: discord} {
		if err != nil {
			r.violate(p, "%v", err)
		}
	}
	e.lives = readDiary(r.path("diary"))
	for _, record := range e.records {
		for j := range record.Job.Elements() {
			e.byRun[j.Name()+" "+j.RunID().String()] = j
		}
	}
	e.checkExistence()
	e.checkStarts()
	e.checkEnds()
	e.checkSlices()
	e.checkCalls()
}

func (e *evidence) recordOf(l *life) *job.Job { return e.byRun[l.name+" "+l.run] }

// leaks looks at a cluster whose jobs have all ended.
func (c *cluster) leaks() error {
	list, err := client.Call(context.Background(), c.nodes[0].client(10*time.Second), api.Hosts, api.HostQuery{})
	for _, h := range list.Hosts {
		if len(h.Holds) > 0 || h.Used.Total > 0 || !h.Up {
			err = errors.Join(err, fmt.Errorf("%s has %d slots and %d grants booked, and up is %v", h.Conf.Name, h.Used.Total, len(h.Holds), h.Up))
		}
	}
	if shown := strings.TrimSpace(c.basalt("sim", "show")); strings.Contains(shown, "\n") {
		err = errors.Join(err, fmt.Errorf("MIG instances are left:\n%s", shown))
	}
	for _, n := range c.masters() {
		if left, _ := filepath.Glob(filepath.Join(n.dirs.Local, "raft", "snapshots", "*.tmp")); len(left) > 0 {
			err = errors.Join(err, fmt.Errorf("snapshots that were never finished are left: %q", left))
		}
	}
	for _, n := range c.hosts() {
		if files, cgroups := n.spool(), n.jobCgroups(); len(files)+cgroups > 0 {
			err = errors.Join(err, fmt.Errorf("%v has %d cgroups of jobs, and %d files in its spool: %q", n, cgroups, len(files), files[:min(len(files), 3)]))
		}
	}
	return err
}

// agreedHistory returns the fullest master's records, and how any store or lsb.acct differs from them.
func (c *cluster) agreedHistory() (fullest []job.Record, err error) {
	stored := map[*node][]job.Record{}
	for _, n := range c.masters() {
		store, failure := history.Open(filepath.Join(n.dirs.Local, "history"))
		if failure == nil {
			failure = errors.Join(store.Scan(context.Background(), history.Query{}, func(r job.Record) error {
				stored[n] = append(stored[n], r)
				return nil
			}), store.Close())
		}
		if err = errors.Join(err, failure); len(stored[n]) > len(fullest) {
			fullest = stored[n]
		}
	}
	lines := 0
	for i, r := range fullest {
		if lines += r.Job.Count(); r.Serial != uint64(i+1) {
			return fullest, fmt.Errorf("the fullest history lacks record %d", i+1)
		}
	}
	var firstAcct []byte
	for i, n := range c.masters() {
		if !bytes.Equal(codec.Marshal(stored[n]), codec.Marshal(fullest)) {
			err = errors.Join(err, fmt.Errorf("the %d records of %v are not the %d of another master", len(stored[n]), n, len(fullest)))
		}
		_, acct := n.acct()
		if i == 0 {
			firstAcct = acct
		}
		if has := bytes.Count(acct, []byte("\n")); has != lines || !bytes.Equal(acct, firstAcct) {
			err = errors.Join(err, fmt.Errorf("lsb.acct of %v has %d lines for %d runs, and %d bytes where the first master's has %d", n, has, lines, len(acct), len(firstAcct)))
		}
	}
	return fullest, err
}

// checkExistence asks the cluster for each job, as its user would.
func (e *evidence) checkExistence() {
	acknowledged := slices.DeleteFunc(slices.Collect(maps.Values(e.submissions)), func(s *submission) bool { return s.id == 0 })
	for batch := range slices.Chunk(acknowledged, 500) {
		ids := map[job.ID]bool{}
		query := api.JobQuery{History: true}
		for _, s := range batch {
			if !ids[s.id] {
				ids[s.id], query.Filter.Targets = true, append(query.Filter.Targets, job.Target{ID: s.id})
			}
		}
		list, err := e.nodes[0].client(*settle).Jobs(context.Background(), query)
		if err != nil {
			e.violate(recovers, "the jobs cannot be listed: %v", err)
			return
		}
		found := map[string]int{}
		for _, info := range list.Jobs {
			j := info.Job
			found[fmt.Sprint(j.Spec.Name, " ", j.ID)] += j.Count()
			if past := e.byRun[j.Name()+" "+j.RunID().String()]; past != nil && j.End != nil && (past.End.Code != j.End.Code || past.Status() != info.Status) {
				e.violate(trueEnds, "run %v is shown as %s %d, and history has %s %d", j.RunID(), info.Status, j.End.Code, past.Status(), past.End.Code)
			}
		}
		for _, s := range batch {
			if n := found[fmt.Sprint(s.name, " ", s.id)]; n != max(s.elements, 1) {
				e.violate(exists, "%s was acknowledged as job %d, and %d of its %d are found", s.name, s.id, n, max(s.elements, 1))
			}
		}
	}
}

func (e *evidence) submissionOf(name string) *submission {
	name, _, _ = strings.Cut(name, "[")
	return e.submissions[name]
}

// checkStarts allows a rerunnable job one start more for each run that was given up.
func (e *evidence) checkStarts() {
	runs, lost := map[string][]string{}, map[string]int{}
	for _, l := range e.lives {
		if slices.Contains(runs[l.name], l.run) {
			e.violate(once, "run %s of %s started twice", l.run, l.name)
		}
		runs[l.name] = append(runs[l.name], l.run)
		if j := e.recordOf(l); j == nil {
			e.violate(oneHistory, "run %s of %s started on %s, and history lacks it", l.run, l.name, l.host)
		} else if j.End.Requeued && j.End.Reason.HostFailed() && e.submissionOf(l.name).rerunnable {
			lost[l.name]++
		}
	}
	for name, started := range runs {
		if len(started) > 1+lost[name] {
			e.violate(once, "%s started as the runs %v", name, started)
		}
	}
}

func (e *evidence) checkEnds() {
	killed, lives := map[job.ID]bool{}, map[*job.Job]*life{}
	for _, c := range e.calls {
		killed[c.id] = killed[c.id] || c.verb == kill && (c.answer == live || c.answer == unknown)
	}
	for _, l := range e.lives {
		lives[e.recordOf(l)] = l
	}
	for _, j := range e.byRun {
		end, own := j.End, cmp.Or(lives[j], &life{code: job.NoCode}).code
		if strings.Contains(fmt.Sprint(*end, j.Events), "has no user") && own == job.NoCode && j.Start == nil && !killed[j.ID] && !end.Requeued {
			e.violate(givesBack, "run %v of %s ended with %+v", j.RunID(), j.Name(), *end)
			continue
		}
		_, struck := e.struck.Load(j.RunID().String())
		var justified bool
		switch end.Reason {
		case "":
			justified = own != job.NoCode
		case job.TermOwner:
			justified = killed[j.ID]
		case job.TermRes, job.TermReboot, job.TermPeer:
			justified = struck
		case job.TermSilent:
			justified = j.Spec.Rerunnable
		}
		// A job that is ended may die of one of bkill's signals, or out of sight.
		if !justified || end.Code != own && (end.Reason == "" || !slices.Contains([]int{job.NoCode, 130, 143, 137}, end.Code)) {
			e.violate(trueEnds, "run %v of %s has code %d and reason %q; its own code is %d, and struck is %v", j.RunID(), j.Name(), end.Code, end.Reason, own, struck)
		}
		e.count(endsTable, cmp.Or(string(end.Reason), "ended by itself"), 1)
	}
}

// checkSlices compares the lives that overlap on a host: by the device that each saw, and by the place that was booked.
func (e *evidence) checkSlices() {
	var holders []*life
	for _, l := range e.lives {
		j := e.recordOf(l)
		if j != nil && j.Allocation != nil && (len(j.Allocation.Shares[0].Grants) > 0) != (l.device != "") {
			e.violate(ownSlices, "run %s saw the device %q, which is not what was booked", l.run, l.device)
		}
		if l.robbed {
			e.violate(ownSlices, "%s was destroyed under run %s", l.device, l.run)
		}
		if l.device == "" {
			continue
		}
		holders = slices.DeleteFunc(holders, func(other *life) bool { return other.last < l.first })
		for _, other := range holders {
			if other.device == l.device || overlap(j, e.recordOf(other)) {
				e.violate(ownSlices, "run %s got %s on %s while run %s had %s", l.run, l.device, l.host, other.run, other.device)
			}
		}
		holders = append(holders, l)
	}
}

func overlap(a, b *job.Job) bool {
	if a == nil || b == nil || a.Allocation == nil || b.Allocation == nil {
		return false
	}
	return slices.ContainsFunc(a.Allocation.Shares[0].Grants, func(g job.Grant) bool {
		return slices.ContainsFunc(b.Allocation.Shares[0].Grants, func(h job.Grant) bool { return g.GPU == h.GPU && g.Place.Mask()&h.Place.Mask() != 0 })
	})
}

// checkCalls learns from history what became of the submissions whose users gave up.
func (e *evidence) checkCalls() {
	ids := map[string][]job.ID{}
	for _, r := range e.records {
		if name := r.Job.Spec.Name; !slices.Contains(ids[name], r.Job.ID) {
			ids[name] = append(ids[name], r.Job.ID)
		}
	}
	calls := slices.Clone(e.calls)
	for name, s := range e.submissions {
		if len(ids[name]) > 1 {
			e.violate(once, "%s was submitted once, and became the jobs %v", name, ids[name])
		}
		if s.id == 0 && s.call.answer != unknown && len(ids[name]) > 0 {
			e.violate(linearizable, "%s was said not to be submitted, and is job %d", name, ids[name][0])
		}
		if s.call.id = cmp.Or(s.id, append(ids[name], 0)[0]); s.call.id != 0 {
			calls = append(calls, s.call)
		}
	}
	for _, finding := range unlinearizable(calls) {
		e.violate(linearizable, "%s", finding)
	}
}
