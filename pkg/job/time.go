package job

import "time"

// Time is a moment, in milliseconds since 1970.
type Time int64

// At converts t.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Add returns the moment d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns the time since earlier, which is never negative, whatever the clocks say.
func (t Time) Sub(earlier Time) time.Duration {
	return time.Duration(max(t-earlier, 0)) * time.Millisecond
}

// Local converts t.
func (t Time) Local() time.Time { return time.UnixMilli(int64(t)) }

// Spent is how long a job has been in each state.
type Spent struct {
	Pending         time.Duration `cbor:"1,keyasint,omitempty"`
	Held            time.Duration `cbor:"2,keyasint,omitempty"`
	Running         time.Duration `cbor:"3,keyasint,omitempty"`
	UserSuspended   time.Duration `cbor:"4,keyasint,omitempty"`
	SystemSuspended time.Duration `cbor:"5,keyasint,omitempty"`
}

// SpentBy returns the time in each state up to now, or up to the job's end.
func (j *Job) SpentBy(now Time) Spent {
	spent, d := j.Spent, now.Sub(max(j.Since, j.SubmittedAt))
	switch j.Status() {
	case Pending:
		spent.Pending += d
	case Held:
		spent.Held += d
	case Running:
		spent.Running += d
	case UserSuspended:
		spent.UserSuspended += d
	case SystemSuspended:
		spent.SystemSuspended += d
	}
	return spent
}

// PendTime returns how long the job waited for its latest run, or has waited by now.
func (j *Job) PendTime(now Time) time.Duration {
	switch {
	case j.Allocation != nil:
		now = j.Allocation.At
	case j.End != nil:
		now = j.End.At
	}
	return now.Sub(j.SubmittedAt)
}

// RunTime returns how long the latest run lasted, or has lasted by now.
func (j *Job) RunTime(now Time) time.Duration {
	if j.Allocation == nil {
		return 0
	}
	if j.End != nil {
		now = j.End.At
	}
	return now.Sub(j.Allocation.At)
}
