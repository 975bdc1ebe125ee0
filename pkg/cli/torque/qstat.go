package torque

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/job"
)

type qstat struct {
	*compat.Session
	users                              []string
	full, wide, nodes, oneLine, spread bool
	running, idle, queues, queueSums   bool
	server                             string
	now                                job.Time
	entries                            []entry
	text                               []byte // of them all
}

func newQstat(s *compat.Session) compat.Action { return &qstat{Session: s, now: job.At(time.Now())} }

func (q *qstat) Options() []compat.Option {
	return []compat.Option{
		compat.Flag("f", &q.full, "all about each job"),
		compat.Flag("a", &q.wide, "show what the jobs ask for"),
		compat.List("u", "users", &q.users, "as -a, for these users' jobs"),
		compat.Flag("r", &q.running, "as -a, for jobs that run"),
		compat.Flag("i", &q.idle, "as -a, for jobs that wait"),
		compat.Flag("n", &q.nodes, "as -a, with the nodes"),
		compat.Flag("1", &q.oneLine, "with -n, keep them on the job's line"),
		compat.Flag("t", &q.spread, "a line for each element of an array"),
		compat.Flag("q", &q.queues, "the queues, with their limits"),
		compat.Flag("Q", &q.queueSums, "the queues, with their jobs counted"),
	}
}

// keepCompleted is how long a job that has ended is listed. Scripts wait for it to vanish.
const keepCompleted = 5 * time.Minute

func (q *qstat) Run(operands []string) (err error) {
	if q.server, err = serverOf(q.Session); err != nil {
		return err
	} else if q.queues || q.queueSums {
		return q.showQueues(operands)
	}
	var ids, queues []string
	for _, word := range operands {
		if word != "" && '0' <= word[0] && word[0] <= '9' {
			ids = append(ids, word)
		} else if name, _, _ := strings.Cut(word, "@"); name != "" {
			queues = append(queues, name)
		}
	}
	var unknown error
	if len(ids) > 0 {
		if unknown, err = q.named(ids); err != nil {
			return err
		}
	}
	if len(ids) == 0 && len(queues) == 0 {
		queues = []string{""}
	}
	for _, queue := range queues {
		if err := q.inQueue(queue); err != nil {
			return err
		}
	}
	q.show(q.chosen())
	return unknown
}

// named reports the jobs that are unknown. -f finds one however long ago it ended.
func (q *qstat) named(ids []string) (unknown, err error) {
	refs, err := parseRefs(ids)
	if err != nil {
		return nil, err
	}
	targets, err := q.Resolve(refs)
	if err != nil {
		return nil, err
	}
	records, _, err := q.Records(api.JobQuery{Filter: api.Filter{Targets: targets}, History: q.full, Explain: q.full})
	known := map[job.ID]bool{}
	for _, info := range records {
		known[info.Job.ID] = known[info.Job.ID] || q.full || info.Job.End == nil || q.now.Sub(info.Job.End.At) < keepCompleted
	}
	for i, ref := range refs {
		if q.spread = q.spread || targets[i].Indices != nil; !known[ref.ID] && err == nil {
			q.Complain(errors.New("Unknown Job Id Error " + ref.Written))
			unknown = compat.Failure{Code: unknownJob}
		}
	}
	for i := range records {
		if known[records[i].Job.ID] && (q.users == nil || slices.Contains(q.users, records[i].Job.Spec.User)) {
			q.add(&records[i])
		}
	}
	return unknown, err
}

// inQueue asks for the jobs that have ended last, so that one which ends meanwhile is not missed.
func (q *qstat) inQueue(queue string) error {
	query := api.JobQuery{Filter: api.Filter{User: api.AllUsers, Queue: queue}, Explain: q.full, ByID: true}
	if len(q.users) == 1 {
		query.Filter.User = q.users[0] // which may be a group
	}
	if !q.full && !q.isWide() {
		query.Detail = api.Fuller
	}
	addAll := func(part api.JobList) error {
		for info := range part.Records() {
			q.add(info)
		}
		return nil
	}
	if err := q.EachJobs(query, addAll); err != nil {
		return err
	}
	query.Statuses, query.Filter.Ended.From = []job.Status{job.Done, job.Exited}, q.now.Add(-keepCompleted)
	return q.EachJobs(query, addAll)
}

// line is a job, an element, or a whole array with the record that is furthest on.
type line struct {
	*api.JobInfo
	whole bool
}

// stateOrder says which of its elements' states an array has.
const stateOrder = "RESQWHC"

// entry is a line once it is written, which takes far less memory than its record.
type entry struct {
	shown, own job.Key
	state      string
	from, to   int // in the text
}

func (q *qstat) add(info *api.JobInfo) {
	if len(q.users) > 1 && !slices.Contains(q.users, info.Job.Spec.User) {
		return
	} else if q.spread && info.Job.Indices != nil {
		for element := range info.Job.Elements() {
			one := *info
			one.Job = element
			q.add(&one)
		}
		return
	}
	l, from := line{info, info.Job.Spec.Array != nil && !q.spread}, len(q.text)
	q.write(l)
	e := entry{info.Job.Key(), info.Job.Key(), l.state(), from, len(q.text)}
	if l.whole {
		e.shown.Index = 0
	}
	q.entries = append(q.entries, e)
}

// chosen returns one entry for each job or array, in the order of their IDs.
func (q *qstat) chosen() []entry {
	over := map[job.Key]bool{}
	for _, e := range q.entries {
		if e.state == "C" {
			over[e.own] = true
		}
	}
	entries := slices.DeleteFunc(q.entries, func(e entry) bool { return e.state != "C" && over[e.own] })
	slices.SortStableFunc(entries, func(a, b entry) int {
		if order := a.shown.Compare(b.shown); order != 0 {
			return order
		}
		return strings.Index(stateOrder, a.state) - strings.Index(stateOrder, b.state)
	})
	return slices.DeleteFunc(slices.CompactFunc(entries, func(a, b entry) bool { return a.shown == b.shown }), func(e entry) bool {
		return q.running && !strings.ContainsAny(e.state, "RS") || q.idle && !strings.ContainsAny(e.state, "QHW")
	})
}

func (l line) state() string {
	switch j := l.Job; {
	case j.End != nil:
		return "C"
	case j.Leaving():
		return "E"
	case l.Status == job.UserSuspended, l.Status == job.SystemSuspended:
		return "S"
	case j.Held, j.Gate != job.Met && j.Allocation == nil:
		return "H"
	case j.NotBefore != 0:
		return "W"
	case l.Status == job.Pending:
		return "Q"
	}
	return "R"
}

func (q *qstat) id(l line) string {
	if l.Job.Index == 0 || l.whole {
		return wholeID(l.Job.ID, l.whole, q.server)
	}
	return l.Job.Spec.Dialect().TorqueID(l.Job.Key(), q.server)
}

func (l line) name() string {
	if l.Job.Index == 0 || l.whole {
		return l.Job.Spec.BareName()
	}
	return fmt.Sprint(l.Job.Spec.Name, "-", l.Job.Index-l.Job.Spec.Dialect().Shift)
}

func (l line) usage() job.Usage {
	if l.Job.End != nil {
		return l.Job.End.Usage
	}
	return *cmp.Or(l.Usage, &job.Usage{})
}

// hosts writes each slot of the job, as host1/0-3+host2/0.
func (l line) hosts() string {
	names, slots := compat.Hosts(l.Job)
	for i := range names {
		names[i] += "/" + job.Ranges{{From: 0, To: slots[i] - 1, Step: 1}}.String()
	}
	return strings.Join(names, "+")
}

func clock(millis int64) string {
	seconds := (millis + 500) / 1000
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// limit writes one of a job's or a queue's, or -- if it is not set.
func limit(limits job.Limits, kind job.Limit) string {
	switch value, set := limits[kind]; {
	case !set:
		return "--"
	case kind != job.MemoryLimit:
		return clock(value)
	case value%(1<<20) == 0:
		return fmt.Sprint(value>>20, "gb")
	default:
		return fmt.Sprint(compat.DivideUp(value, 1<<10), "mb")
	}
}
