package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// submission is a job or an array as its user knows it.
type submission struct {
	name       string
	elements   int // 0 outside arrays
	rerunnable bool
	sort       string
	options    []job.Option
	command    string

	id   job.ID // 0 unless it was acknowledged
	call call
}

// workload is the users.
type workload struct {
	*ordeal
	halt     context.CancelFunc
	users    sync.WaitGroup
	latest   atomic.Uint64 // the ID last acknowledged
	latestAt atomic.Int64

	mu          sync.Mutex
	submissions map[string]*submission // by name
	calls       []call                 // kills and queries
}

// users is enough that some go on while others wait on a host that is away.
const users = 48

// startWorkload submits a job every so often.
func startWorkload(r *ordeal, every time.Duration) *workload {
	ctx, halt := context.WithCancel(context.Background())
	w := &workload{ordeal: r, halt: halt, submissions: map[string]*submission{}}
	check(os.WriteFile(r.path("job.sh"), []byte(jobScript), 0o644))
	due := make(chan *submission)
	go func() {
		defer close(due)
		random := rand.New(rand.NewPCG(*seed, math.MaxUint64))
		for i, next := 0, time.Now(); ctx.Err() == nil; i++ {
			s := newSubmission(fmt.Sprint("j", i), random)
			due <- s
			// What an outage held up comes in a burst, but not without bound.
			next = slices.MaxFunc([]time.Time{next, time.Now().Add(-10 * time.Second)}, time.Time.Compare).Add(every * time.Duration(max(s.elements, 1)))
			time.Sleep(time.Until(next))
		}
	}()
	for i := range users {
		u := user{w, rand.New(rand.NewPCG(*seed, math.MaxUint64-1-uint64(i)))}
		w.users.Go(func() {
			for s := range due {
				u.work(s)
			}
		})
	}
	return w
}

func (w *workload) stop() {
	w.halt()
	w.users.Wait()
}

func (w *workload) now() int64 { return int64(time.Since(w.began)) }

func (w *workload) stalled() bool {
	idle := time.Duration(w.now() - w.latestAt.Load())
	if idle > *settle {
		w.violate(recovers, "no job has been acknowledged for %v", idle)
	}
	return idle > *settle
}

func newSubmission(name string, random *rand.Rand) *submission {
	s := &submission{name: name, sort: "CPU", rerunnable: random.IntN(3) == 0}
	option := func(name, value string) { s.options = append(s.options, job.Option{Name: name, Value: value}) }
	if option("o", "/dev/null"); random.IntN(4) == 0 {
		size := pick(random, 1, 1, 1, 1, 1, 2, 2, 3, 4)
		s.sort = "MIG"
		option("gpu", fmt.Sprintf("num=1:mig=%d/%d", size, size))
	}
	if *hosts > 1 && random.IntN(15) == 0 {
		s.sort += ", on two hosts"
		option("n", "2")
		option("R", "span[ptile=1]")
	}
	if random.IntN(10) == 0 {
		s.elements, s.sort = 2+random.IntN(12), s.sort+", in arrays"
		name += fmt.Sprintf("[1-%d]", s.elements)
	}
	if option("J", name); s.rerunnable {
		s.sort += ", rerunnable"
		option("r", "")
	}
	var length time.Duration
	switch draw := random.IntN(1000); {
	case draw < 3:
		length = between(random, 8*time.Second, 25*time.Second)
	case draw < 50:
		length = between(random, time.Second, 4*time.Second)
	case draw < 400:
		length = between(random, 10*time.Millisecond, 500*time.Millisecond)
	}
	s.command = fmt.Sprintf("set -- %g %d; . ./job.sh", length.Seconds(), pick(random, 0, 0, 0, 1+random.IntN(99), 1+random.IntN(99), pick(random, 137, 143, 255)))
	return s
}

// user makes each call from some login node: most through pkg/client, and some through the commands.
type user struct {
	*workload
	random *rand.Rand
}

func (u user) work(s *submission) {
	u.submit(s)
	if s.id != 0 && u.random.IntN(3) == 0 {
		u.query(s.id)
	}
	// Users meet on the latest jobs, and on those about to be submitted.
	near := job.ID(max(int(u.latest.Load())+2-u.random.IntN(12), 1))
	if u.random.IntN(12) == 0 {
		u.kill(near)
	}
	u.query(near)
}

// patience is at times short, so that some calls end with their outcome unknown.
func (u user) patience() time.Duration {
	return pick(u.random, time.Second, time.Second, 5*time.Second, time.Minute)
}

func (u user) viaCommand() bool { return u.random.IntN(20) == 0 }

func (u user) client() *client.Client { return pick(u.random, u.loginNodes()...).client(u.patience()) }

func (u user) run(name string, args ...string) (string, error) {
	cmd := pick(u.random, u.loginNodes()...).command(name, args...)
	cmd.Env = append(cmd.Env, fmt.Sprint("BASALT_RETRY_SECONDS=", u.patience().Seconds()))
	u.count(callsTable, "through "+name, 1)
	out, err := output(cmd)
	if err != nil && strings.Contains(out, "Cannot connect to LSF: ") {
		err = &client.OutageError{Cause: err, MaybeDone: !strings.Contains(out, "Job not submitted")}
	}
	return out, err
}

// finish gives a call its end. One that may yet take effect has none.
func (u user) finish(c *call, err error) (mayCount bool) {
	outage, away := errors.AsType[*client.OutageError](err)
	switch c.ended = u.now(); {
	case err == nil:
		u.count(callsTable, string(c.verb)+", answered", 1)
		return true
	case !away:
		u.violate(answers, "%s %d: %v", c.verb, c.id, err)
	case !outage.MaybeDone || c.verb == query:
		u.count(callsTable, string(c.verb)+", given up", 1)
		return false
	}
	u.count(callsTable, string(c.verb)+", outcome unknown", 1)
	c.ended, c.answer = never, unknown
	return c.verb != query
}

var submittedJob = regexp.MustCompile(`Job <(\d+)> is submitted`)

func (u user) submit(s *submission) {
	s.call = call{verb: submit, began: u.now()}
	var err error
	if u.viaCommand() {
		var args []string
		for _, o := range s.options {
			args = append(args, strings.Fields("-"+o.Name+" "+o.Value)...)
		}
		var out string
		if out, err = u.run("bsub", append(args, s.command)...); err == nil {
			s.id = job.ID(must(strconv.ParseUint(submittedJob.FindStringSubmatch(out)[1], 10, 64)))
		}
	} else {
		var submitted api.Submitted
		submitted, err = client.Call(context.Background(), u.client(), api.Submit, api.Submission{Command: s.command, Dir: string(u.top), Options: s.options})
		s.id = submitted.Job
	}
	if u.finish(&s.call, err); s.id != 0 {
		u.count(jobsTable, s.sort, max(s.elements, 1))
		u.latest.Store(uint64(s.id))
		u.latestAt.Store(u.now())
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.submissions[s.name] = s
}

func (u user) record(c call, err error) {
	if u.finish(&c, err) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.calls = append(u.calls, c)
	}
}

func (u user) kill(id job.ID) {
	c := call{verb: kill, id: id, began: u.now()}
	var said string
	var err error
	if u.viaCommand() {
		said, err = u.run("bkill", fmt.Sprint(id))
	} else {
		var outcomes []job.Outcome
		outcomes, err = client.Call(context.Background(), u.client(), api.Control, api.JobControl{
			Action: job.Action{Verb: job.Terminate}, Selection: api.Selection{Filter: api.Filter{Targets: []job.Target{{ID: id}}}},
		})
		if err == nil && outcomes[0].Refusal != "" {
			said, err = outcomes[0].Refusal, errors.New(outcomes[0].Refusal)
		}
	}
	switch c.answer = live; {
	case strings.Contains(said, state.NoSuchJob):
		c.answer, err = absent, nil
	case strings.Contains(said, state.Finished):
		c.answer, err = over, nil
	}
	u.record(c, err)
}

func (u user) query(id job.ID) {
	c := call{verb: query, id: id, began: u.now(), answer: absent}
	var statuses []string
	var err error
	if u.viaCommand() {
		var out string
		if out, err = u.run("bjobs", "-noheader", "-o", "stat", fmt.Sprint(id)); strings.Contains(out, "is not found") {
			err = nil
		}
		statuses = regexp.MustCompile(`(?m)^[A-Z]+$`).FindAllString(out, -1)
	} else {
		var list api.JobList
		list, err = u.client().Jobs(context.Background(), api.JobQuery{Filter: api.Filter{Targets: []job.Target{{ID: id}}}, History: true})
		c.killed = new(slices.ContainsFunc(list.Jobs, func(info api.JobInfo) bool { return info.Job.Kill != nil }))
		for _, info := range list.Jobs {
			statuses = append(statuses, string(info.Status))
		}
	}
	if slices.ContainsFunc(statuses, func(s string) bool { return s != string(job.Done) && s != string(job.Exited) }) {
		c.answer = live
	} else if len(statuses) > 0 {
		c.answer = over
	}
	u.record(c, err)
}
