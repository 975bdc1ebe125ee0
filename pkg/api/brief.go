package api

import (
	"errors"
	"iter"
	"slices"

	"basalt/pkg/job"
)

// BriefJobs is some of a listing with only what the plain table shows. Encoding is most
// of the cost of a long listing, so it has columns, and what jobs have in common stands once.
type BriefJobs struct {
	Kinds     []JobKind          `cbor:"1,keyasint,omitempty"`
	Kind      []uint16           `cbor:"2,keyasint,omitempty"` // each job's, as an index
	IDs       []job.ID           `cbor:"3,keyasint,omitempty"`
	Submitted []job.Time         `cbor:"4,keyasint,omitempty"`
	Names     []string           `cbor:"5,keyasint,omitempty"`
	Elements  map[int]job.Ranges `cbor:"6,keyasint,omitempty"` // of the jobs that are an array's, by position
	Fuller    *FullerJobs        `cbor:"7,keyasint,omitempty"`

	kinds map[kindKey]uint16
}

// JobKind is what many jobs of a listing have in common.
type JobKind struct {
	User     string      `cbor:"1,keyasint,omitempty"`
	Queue    string      `cbor:"2,keyasint,omitempty"`
	FromHost string      `cbor:"3,keyasint,omitempty"`
	Tasks    int         `cbor:"4,keyasint,omitempty"`
	Status   job.Status  `cbor:"5,keyasint,omitempty"`
	Reasons  []string    `cbor:"6,keyasint,omitempty"`
	Hosts    []HostTasks `cbor:"7,keyasint,omitempty"`
}

type kindKey struct {
	user, queue, from, firstReason, firstHost string
	tasks                                     int
	status                                    job.Status
}

// Add appends a job. One BriefJobs holds at most 65,536.
func (b *BriefJobs) Add(info JobInfo) {
	j, spec := info.Job, info.Job.Spec
	kind := JobKind{spec.User, spec.Queue, spec.FromHost, j.Tasks(), info.Status, info.Reasons, nil}
	key := kindKey{user: spec.User, queue: spec.Queue, from: spec.FromHost, tasks: kind.Tasks, status: info.Status}
	for i := 0; j.Allocation != nil && i < len(j.Allocation.Shares); i++ {
		kind.Hosts = append(kind.Hosts, HostTasks{j.Allocation.Shares[i].Host, j.Allocation.Shares[i].Tasks})
		key.firstHost = kind.Hosts[0].Host
	}
	if len(info.Reasons) > 0 {
		key.firstReason = info.Reasons[0]
	}
	if b.kinds == nil {
		b.kinds, b.Elements = map[kindKey]uint16{}, map[int]job.Ranges{}
	}
	i, known := b.kinds[key]
	if !known || !slices.Equal(b.Kinds[i].Reasons, kind.Reasons) || !slices.Equal(b.Kinds[i].Hosts, kind.Hosts) {
		i, b.Kinds = uint16(len(b.Kinds)), append(b.Kinds, kind)
		b.kinds[key] = i
	}
	if j.Index > 0 {
		b.Elements[len(b.IDs)] = job.TargetOf(j.Key()).Indices
	} else if len(j.Indices) > 0 {
		b.Elements[len(b.IDs)] = j.Indices
	}
	b.Kind, b.IDs = append(b.Kind, i), append(b.IDs, j.ID)
	b.Submitted, b.Names = append(b.Submitted, j.SubmittedAt), append(b.Names, spec.BareName())
}

// Reset empties it, and keeps its memory.
func (b *BriefJobs) Reset() {
	b.Kinds, b.Kind, b.IDs, b.Submitted, b.Names = b.Kinds[:0], b.Kind[:0], b.IDs[:0], b.Submitted[:0], b.Names[:0]
	b.Fuller = nil
	clear(b.Elements)
	clear(b.kinds)
}

// Check refuses a list that lacks what its readers rely on.
func (l *JobList) Check() error {
	broken := slices.ContainsFunc(l.Jobs, func(info JobInfo) bool {
		j := info.Job
		return j == nil || j.Spec == nil || j.Allocation != nil && len(j.Allocation.Shares) == 0
	}) || slices.ContainsFunc(l.Brief, func(b BriefJobs) bool {
		n := len(b.Kind)
		return len(b.IDs) != n || len(b.Submitted) != n || len(b.Names) != n || !b.Fuller.fits(n) || n > 0 && int(slices.Max(b.Kind)) >= len(b.Kinds)
	})
	if broken {
		return errors.New("a job in it is not whole")
	}
	return nil
}

// Records yields the list's records, however they were sent. Each is valid until the next.
func (l *JobList) Records() iter.Seq[*JobInfo] {
	return func(yield func(*JobInfo) bool) {
		for i := range l.Jobs {
			if !yield(&l.Jobs[i]) {
				return
			}
		}
		for _, b := range l.Brief {
			if b.Fuller != nil {
				if !b.eachFuller(yield) {
					return
				}
				continue
			}
			infos := make([]JobInfo, len(b.Kinds))
			for i, kind := range b.Kinds {
				infos[i] = kind.info()
			}
			for i, kind := range b.Kind {
				j := infos[kind].Job
				if j.ID, j.Indices, j.SubmittedAt, j.Spec.Name = b.IDs[i], b.Elements[i], b.Submitted[i], b.Names[i]; !yield(&infos[kind]) {
					return
				}
			}
		}
	}
}

// Empty reports whether no job was found.
func (l *JobList) Empty() bool { return len(l.Jobs)+len(l.Brief)+len(l.Sums) == 0 }

// jobsPerPart keeps the memory for a long listing small.
const jobsPerPart = 512

// Full reports whether a part of a listing has as many records as it should.
func (l *JobList) Full() bool {
	return len(l.Jobs) >= jobsPerPart || len(l.Brief) > 0 && len(l.Brief[0].IDs) >= 4*jobsPerPart
}

// Elements is Records with arrays spelt out.
func (l *JobList) Elements() iter.Seq[*JobInfo] {
	return func(yield func(*JobInfo) bool) {
		var element JobInfo
		for record := range l.Records() {
			if len(record.Job.Indices) == 0 && !yield(record) {
				return
			}
			for index := range record.Job.Indices.All() {
				element = *record
				if element.Job = record.Job.Element(index); !yield(&element) {
					return
				}
			}
		}
	}
}

func (k JobKind) info() JobInfo {
	j := &job.Job{Spec: &job.Spec{User: k.User, Queue: k.Queue, FromHost: k.FromHost, Tasks: k.Tasks}}
	if len(k.Hosts) > 0 {
		j.Allocation = &job.Allocation{}
	}
	for _, h := range k.Hosts {
		j.Allocation.Shares = append(j.Allocation.Shares, job.Share{Host: h.Host, Tasks: h.Tasks})
	}
	return JobInfo{Job: j, Status: k.Status, Reasons: k.Reasons}
}
