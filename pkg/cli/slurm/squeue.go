package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/job"
)

type squeue struct {
	*compat.Session
	filter
	listing
	jobs            string
	elements, start bool
}

func newSqueue(s *compat.Session) compat.Action { return &squeue{Session: s} }

func (q *squeue) Options() []compat.Option {
	return slices.Concat(q.filter.options("t states state"), q.listing.options("SQUEUE_"), []compat.Option{
		compat.Text("j jobs job", "[job_ID,...]", &q.jobs, "only these jobs"),
		compat.Flag("r array", &q.elements, "a line for each pending element of an array"),
		compat.Flag("start", &q.start, "pending jobs, with when they are expected to start"),
	})
}

// queued is a line of squeue.
type queued struct {
	*api.JobInfo
	state int
	now   job.Time
}

func (q *squeue) usualFormat() string {
	switch {
	case q.start:
		return "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
	case q.long:
		return "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	}
	return "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
}

func (q *squeue) Run(operands []string) error {
	fields := jobFields()
	columns, err := columnsOf(&q.listing, fields, q.usualFormat())
	if err != nil {
		return err
	}
	if len(q.states) == 0 {
		_ = q.setStates(either(q.start, "PD", "PD,R,S,CG")) // they are valid
	}
	order := cmp.Or(q.order, either(q.start, "S", ""))
	// Unless a line depends on the others, only its text is kept.
	keeps := order != "" || slices.ContainsFunc(columns, func(c column[queued]) bool { return c.growing })
	sections := map[sectionKey]*section{}
	err = q.find(append(operands, q.jobs), lettersOf(columns)+order, func(r queued) {
		key := sectionKey{r.Job.Spec.Queue, r.state, r.Status == job.Held}
		s := sections[key]
		if s == nil {
			s = &section{}
			sections[key] = s
		}
		if keeps {
			s.rows = append(s.rows, queued{r.Kept(), r.state, r.now})
		} else {
			s.text = appendRow(s.text, columns, r)
		}
	})
	var rows []queued
	keys := slices.SortedFunc(maps.Keys(sections), sectionKey.compare)
	for _, key := range keys {
		rows = append(rows, sections[key].rows...)
	}
	if err = cmp.Or(err, sortRows(rows, order, fields)); err != nil {
		return err
	} else if q.long && !q.noHeader {
		q.Printf("%s", heading())
	}
	writeTable(q.Out(), &q.listing, columns, rows)
	for _, key := range keys {
		_, _ = q.Out().Write(sections[key].text) // the last Flush reports a failure
	}
	return nil
}

// section is the lines that the usual order puts together.
type section struct {
	rows []queued
	text []byte
}

type sectionKey struct {
	queue string
	state int
	held  bool
}

func (a sectionKey) compare(b sectionKey) int {
	return cmp.Or(strings.Compare(a.queue, b.queue), a.state-b.state, either(a.held, 1, 0)-either(b.held, 1, 0))
}

// fullerLetters are the fields that an api.Fuller listing has, and what else a sort order is written with.
const fullerLetters = "iAFKjPutTrRNBYDCMlLVq" + ",+-"

// find fetches at least the fields with those letters. Each line is valid until the next.
func (q *squeue) find(named []string, letters string, take func(queued)) error {
	refs, err := parseRefs(named...)
	if err != nil {
		return err
	}
	targets, err := q.Resolve(refs)
	if err != nil {
		return err
	}
	query, err := q.query(q.Session, targets)
	if err != nil {
		return err
	}
	if query.Explain = strings.ContainsAny(letters, "rRSe"); strings.Trim(letters, fullerLetters) == "" && q.accounts == nil {
		query.Detail = api.Fuller
	}
	return q.EachJobs(query, func(part api.JobList) error {
		if len(refs) == 1 && len(part.Missing) == 1 && len(part.Missing[0].Indices) == 0 {
			q.Notef("slurm_load_jobs error: Invalid job id specified")
			return compat.Failure{Code: 1}
		}
		now := job.At(time.Now())
		for info := range either(q.elements, part.Elements(), part.Records()) {
			if !q.takes(info) {
				continue
			} else if state := stateIndex(stateOf(info)); info.Job.End == nil || info.Job.Indices == nil {
				take(queued{info, state, now})
			} else {
				for element := range info.Job.Elements() {
					take(queued{&api.JobInfo{Job: element, Status: info.Status}, state, now})
				}
			}
		}
		return nil
	})
}

// indices returns an element's, or those that a line stands for.
func (r queued) indices() string {
	j := r.Job
	switch {
	case j.Spec.Array == nil:
		return "N/A"
	case j.Index > 0:
		return strconv.Itoa(j.Index - j.Spec.Dialect().Shift)
	}
	throttle := j.Spec.Array.Throttle
	return j.Indices.Shifted(-j.Spec.Dialect().Shift).String() + either(throttle > 0, fmt.Sprint("%", throttle), "")
}

func (r queued) id() string {
	switch id := strconv.FormatUint(uint64(r.Job.ID), 10); {
	case r.Job.Index > 0:
		return id + "_" + r.indices()
	case r.Job.Indices != nil:
		return id + "_[" + r.indices() + "]"
	default:
		return id
	}
}

var endReasons = map[string]string{"F": "NonZeroExitCode", "TO": "TimeLimit", "OOM": "OutOfMemory", "NF": "NodeDown"}

// reason puts into one of Slurm's words what bjobs -p explains.
func (r queued) reason() string {
	j := r.Job
	says := func(part string) bool {
		return slices.ContainsFunc(r.Reasons, func(reason string) bool { return strings.Contains(reason, part) })
	}
	switch {
	case states[r.state].short != "PD":
		return cmp.Or(endReasons[states[r.state].short], "None")
	case j.Held:
		return either(j.StoppedByAdmin, "JobHeldAdmin", "JobHeldUser")
	case j.Gate != job.Met:
		return either(j.Gate == job.Never, "DependencyNeverSatisfied", "Dependency")
	case j.NotBefore != 0:
		return "BeginTime"
	case j.Allocation != nil, says("waiting for scheduling"):
		return "None"
	case says("The job array has reached"):
		return "JobArrayTaskLimit"
	case says("The queue is inactivated"), says("windows of the queue"):
		return "PartitionDown"
	case says("limit"):
		return "AssociationResourceLimit"
	}
	return "Resources"
}

func (r queued) nodes() string {
	names, _ := compat.Hosts(r.Job)
	return job.FoldHosts(names)
}

func (r queued) start() job.Time {
	switch j := r.Job; {
	case j.Allocation != nil:
		return j.Allocation.At
	case r.Plan != nil && r.Plan.Start != 0:
		return r.Plan.Start
	default:
		return j.NotBefore
	}
}

func (r queued) end() job.Time {
	if limit := runLimit(r.Job.Spec.Limits); r.Job.End != nil {
		return r.Job.End.At
	} else if limit > 0 && r.start() != 0 {
		return r.start().Add(limit)
	}
	return 0
}

func (r queued) left() time.Duration {
	return max(runLimit(r.Job.Spec.Limits)-r.Job.RunTime(r.now).Truncate(time.Second), 0)
}

func (r queued) gres() string {
	g := compat.GPUs(r.Job)
	if g == nil {
		return "N/A"
	}
	kind := cmp.Or(g.MIG.Profile, g.Model)
	return fmt.Sprint("gres:gpu:", kind, either(kind == "", "", ":"), g.Devices(compat.DivideUp(r.Job.Tasks(), r.Job.HostCount())))
}

func formatMemory(mib int64) string {
	units := "MGT"
	for mib > 0 && mib%1024 == 0 && len(units) > 1 {
		mib, units = mib/1024, units[1:]
	}
	return strconv.FormatInt(mib, 10) + either(mib == 0, "", units[:1])
}

func jobFields() []field[queued] {
	ofSpec := func(letter byte, names, title string, get func(*job.Spec) string) field[queued] {
		return field[queued]{letter, names, title, func(r queued) string { return get(r.Job.Spec) }, nil}
	}
	number := func(letter byte, names, title string, get func(*job.Job) int) field[queued] {
		return field[queued]{letter, names, title, func(r queued) string { return strconv.Itoa(get(r.Job)) }, nil}
	}
	moment := func(letter byte, names, title string, get func(queued) job.Time) field[queued] {
		return field[queued]{letter, names, title, func(r queued) string { return formatMoment(get(r)) }, func(r queued) int64 { return int64(cmp.Or(get(r), 1<<62)) }}
	}
	limited := func(letter byte, names, title string, get func(queued) time.Duration) field[queued] {
		return field[queued]{letter, names, title, func(r queued) string {
			return either(runLimit(r.Job.Spec.Limits) == 0, "UNLIMITED", formatSpan(get(r)))
		}, func(r queued) int64 { return int64(either(runLimit(r.Job.Spec.Limits) == 0, 1<<62, get(r))) }}
	}
	byKey := func(r queued) int64 { return int64(r.Job.ID)<<31 + int64(r.Job.Index) }
	byState := func(r queued) int64 { return int64(r.state) }
	return []field[queued]{
		{'i', "jobarrayid", "JOBID", queued.id, byKey},
		{'A', "jobid", "JOBID", func(r queued) string { return either(r.Job.Index > 0, r.id(), fmt.Sprint(r.Job.ID)) }, byKey},
		number('F', "arrayjobid", "ARRAY_JOB_ID", func(j *job.Job) int { return int(j.ID) }),
		{'K', "arraytaskid", "ARRAY_TASK_ID", queued.indices, nil},
		ofSpec('j', "name", "NAME", (*job.Spec).BareName),
		ofSpec('P', "partition", "PARTITION", func(s *job.Spec) string { return s.Queue }),
		ofSpec('u', "username", "USER", func(s *job.Spec) string { return s.User }),
		number('U', "userid", "UID", func(j *job.Job) int { return int(j.Spec.UID) }),
		ofSpec('a', "account", "ACCOUNT", func(s *job.Spec) string { return orNull(s.Project) }),
		{'t', "statecompact", "ST", func(r queued) string { return states[r.state].short }, byState},
		{'T', "state", "STATE", func(r queued) string { return states[r.state].name }, byState},
		{'r', "reason", "REASON", queued.reason, nil},
		{'R', "reasonlist", "NODELIST(REASON)", func(r queued) string {
			if reason := r.reason(); reason != "None" || states[r.state].short == "PD" {
				return "(" + reason + ")"
			}
			return r.nodes()
		}, nil},
		{'N', "nodelist", "NODELIST", queued.nodes, nil},
		{'B', "batchhost", "EXEC_HOST", func(r queued) string {
			names, _ := compat.Hosts(r.Job)
			return append(names, "n/a")[0]
		}, nil},
		{'Y', "schednodes", "SCHEDNODES", func(queued) string { return orNull("") }, nil},
		number('D', "numnodes", "NODES", (*job.Job).HostCount),
		number('C', "numcpus", "CPUS", (*job.Job).Tasks),
		number('c', "mincpus", "MIN_CPUS", func(j *job.Job) int { return j.Spec.Dialect().CPUs }),
		number(0, "numtasks", "TASKS", func(j *job.Job) int { return j.Spec.Dialect().Tasks }),
		ofSpec('m', "minmemory", "MIN_MEMORY", func(s *job.Spec) string { return formatMemory(s.Memory().Amount) }),
		{'b', "tres-per-node gres", "TRES_PER_NODE", queued.gres, nil},
		{'M', "timeused", "TIME", func(r queued) string { return formatSpan(r.Job.RunTime(r.now)) }, func(r queued) int64 { return int64(r.Job.RunTime(r.now)) }},
		limited('l', "timelimit", "TIME_LIMIT", func(r queued) time.Duration { return runLimit(r.Job.Spec.Limits) }),
		limited('L', "timeleft", "TIME_LEFT", queued.left),
		moment('V', "submittime", "SUBMIT_TIME", func(r queued) job.Time { return r.Job.SubmittedAt }),
		moment('S', "starttime", "START_TIME", queued.start),
		moment('e', "endtime", "END_TIME", queued.end),
		number('Q', "prioritylong", "PRIORITY", func(j *job.Job) int { return j.Spec.Priority }),
		number('p', "priority", "PRIORITY", func(j *job.Job) int { return j.Spec.Priority }),
		ofSpec('q', "qos", "QOS", func(*job.Spec) string { return orNull("") }),
		ofSpec('E', "dependency", "DEPENDENCY", func(s *job.Spec) string { return orNull(s.Written("w")) }),
		ofSpec('k', "comment", "COMMENT", func(s *job.Spec) string { return orNull(s.Description) }),
		ofSpec('o', "command", "COMMAND", func(s *job.Spec) string { return s.Command }),
		ofSpec('Z', "workdir", "WORK_DIR", func(s *job.Spec) string { return cmp.Or(s.Extras().Cwd, s.Dir) }),
	}
}
