package api

import (
	"slices"

	"basalt/pkg/job"
)

// InColumns reports whether a listing comes as BriefJobs.
func (d Detail) InColumns() bool { return d == Brief || d == Fuller }

// FullerJobs is the columns that Fuller adds to BriefJobs.
type FullerJobs struct {
	Stages []JobStage       `cbor:"1,keyasint,omitempty"`
	Stage  []uint16         `cbor:"2,keyasint,omitempty"` // each job's, as an index
	Runs   map[int]BriefRun `cbor:"3,keyasint,omitempty"` // of the jobs that are placed or have ended, by position

	stages map[JobStage]uint16
}

// JobStage is what many jobs have in common besides their JobKind.
type JobStage struct {
	Hosts    int         `cbor:"1,keyasint,omitempty"`
	RunLimit int64       `cbor:"2,keyasint,omitempty"`
	Gate     job.Verdict `cbor:"3,keyasint,omitempty"`
	Held     bool        `cbor:"4,keyasint,omitempty"`
	ByAdmin  bool        `cbor:"5,keyasint,omitempty"`
	Leaving  bool        `cbor:"6,keyasint,omitempty"`
	Reason   job.Reason  `cbor:"7,keyasint,omitempty"` // of its end
	Begins   job.Time    `cbor:"8,keyasint,omitempty"`
	Array    bool        `cbor:"9,keyasint,omitempty"`
	Element  bool        `cbor:"10,keyasint,omitempty"`
	Throttle int         `cbor:"11,keyasint,omitempty"`
	Dialect  string      `cbor:"12,keyasint,omitempty"` // only of an array
}

// BriefRun is one job's times.
type BriefRun struct {
	_             struct{} `cbor:",toarray"`
	Placed, Ended job.Time
	CPUMillis     int64
}

// AddFuller adds to the job that Add has just appended.
func (b *BriefJobs) AddFuller(info JobInfo) {
	j, spec := info.Job, info.Job.Spec
	if b.Fuller == nil {
		b.Fuller = &FullerJobs{Runs: map[int]BriefRun{}, stages: map[JobStage]uint16{}}
	}
	stage := JobStage{
		Hosts: j.HostCount(), RunLimit: spec.Limits[job.RunLimit], Gate: j.Gate, Held: j.Held, ByAdmin: j.StoppedByAdmin, Leaving: j.Leaving(), Begins: j.NotBefore, Element: j.Index > 0,
	}
	if spec.Array != nil {
		stage.Array, stage.Throttle, stage.Dialect = true, spec.Array.Throttle, spec.Written(job.DialectOption)
	}
	f, run := b.Fuller, BriefRun{}
	if j.Allocation != nil {
		run.Placed = j.Allocation.At
	}
	if j.End != nil {
		stage.Reason, run.Ended, run.CPUMillis = j.End.Reason, j.End.At, j.End.Usage.CPUMillis
	} else if info.Usage != nil {
		run.CPUMillis = info.Usage.CPUMillis
	}
	if !j.Queued() {
		f.Runs[len(f.Stage)] = run
	}
	i, known := f.stages[stage]
	if !known {
		i, f.Stages = uint16(len(f.Stages)), append(f.Stages, stage)
		f.stages[stage] = i
	}
	f.Stage = append(f.Stage, i)
}

func (f *FullerJobs) fits(jobs int) bool {
	return f == nil || len(f.Stage) == jobs && (jobs == 0 || int(slices.Max(f.Stage)) < len(f.Stages))
}

// eachFuller is Records for a part that has those columns.
func (b *BriefJobs) eachFuller(yield func(*JobInfo) bool) bool {
	likes := map[uint32]*JobInfo{}
	for i, kind := range b.Kind {
		stage, key := &b.Fuller.Stages[b.Fuller.Stage[i]], uint32(kind)<<16|uint32(b.Fuller.Stage[i])
		info := likes[key]
		if info == nil {
			info = new(b.Kinds[kind].info())
			stage.fillIn(info.Job)
			likes[key] = info
		}
		j := info.Job
		if j.ID, j.Indices, j.SubmittedAt, j.Spec.Name = b.IDs[i], b.Elements[i], b.Submitted[i], b.Names[i]; stage.Element && len(j.Indices) > 0 {
			j.Index, j.Indices = j.Indices[0].From, nil
		}
		if run, has := b.Fuller.Runs[i]; has {
			info.Usage = &job.Usage{CPUMillis: run.CPUMillis}
			if j.Allocation != nil {
				j.Allocation = &job.Allocation{At: run.Placed, Shares: j.Allocation.Shares, Closing: stage.Leaving}
			}
			if info.Status == job.Done || info.Status == job.Exited {
				j.End = &job.End{At: run.Ended, Reason: stage.Reason, Usage: *info.Usage}
			}
		}
		if !yield(info) {
			return false
		}
	}
	return true
}

// Kept returns a copy of one of a list's Records that stays valid.
func (info JobInfo) Kept() *JobInfo {
	info.Job = new(*info.Job)
	info.Job.Spec = new(*info.Job.Spec)
	return &info
}

func (s *JobStage) fillIn(j *job.Job) {
	j.Gate, j.Held, j.StoppedByAdmin, j.NotBefore, j.Spec.WholeHosts = s.Gate, s.Held, s.ByAdmin, s.Begins, s.Hosts
	if s.RunLimit > 0 {
		j.Spec.Limits = job.Limits{job.RunLimit: s.RunLimit}
	}
	if s.Array {
		j.Spec.Array, j.Spec.Options = &job.Array{Throttle: s.Throttle}, []job.Option{{Name: job.DialectOption, Value: s.Dialect}}
	}
}
