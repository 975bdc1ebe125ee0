package job

// Verdict is how a dependency stands.
type Verdict int

// The verdicts, in an order that makes && their maximum.
const (
	Met Verdict = iota
	Unmet
	Never
)

// Tally counts an array's elements by state. A plain job is an array of one.
type Tally struct {
	Total           int `cbor:"1,keyasint,omitempty"`
	Pending         int `cbor:"2,keyasint,omitempty"`
	Held            int `cbor:"3,keyasint,omitempty"`
	Running         int `cbor:"4,keyasint,omitempty"`
	UserSuspended   int `cbor:"5,keyasint,omitempty"`
	SystemSuspended int `cbor:"6,keyasint,omitempty"`
	Done            int `cbor:"7,keyasint,omitempty"`
	Exited          int `cbor:"8,keyasint,omitempty"`
	Booked          int `cbor:"9,keyasint,omitempty"`
	PostExecFailed  int `cbor:"10,keyasint,omitempty"`
	Reserved        int `cbor:"11,keyasint,omitempty"` // slots that are kept for pending jobs, which only the leader knows

	Single *Job `cbor:"-"` // if it counts one job
}

// With returns the tally with a record's jobs added so many times, which may be negative.
func (t Tally) With(j *Job, times int) Tally {
	n := times * j.Count()
	t.Total += n
	switch j.Status() {
	case Pending:
		t.Pending += n
	case Held:
		t.Held += n
	case Running:
		t.Running += n
	case UserSuspended:
		t.UserSuspended += n
	case SystemSuspended:
		t.SystemSuspended += n
	case Done:
		t.Done += n
	default:
		t.Exited += n
	}
	if j.Booked() {
		t.Booked += n
	} else if j.End != nil && j.End.PostExecFailed {
		t.PostExecFailed += n
	}
	return t
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally {
	return Tally{
		t.Total + u.Total, t.Pending + u.Pending, t.Held + u.Held, t.Running + u.Running, t.UserSuspended + u.UserSuspended,
		t.SystemSuspended + u.SystemSuspended, t.Done + u.Done, t.Exited + u.Exited, t.Booked + u.Booked, t.PostExecFailed + u.PostExecFailed,
		t.Reserved + u.Reserved, nil,
	}
}

// Ended returns how many have ended.
func (t Tally) Ended() int { return t.Done + t.Exited }

// Judge evaluates the dependency of the job at a position of its array. tally counts a job or element.
func (d *Dependency) Judge(position int, tally func(Key) Tally) Verdict {
	type value struct {
		holds, final bool
	}
	var stack []value
	for _, step := range d.Steps {
		switch last := len(stack) - 1; step.Op {
		case "!":
			stack[last].holds = !stack[last].holds
		case "&&", "||":
			a, b, decisive := stack[last-1], stack[last], step.Op == "||"
			v := value{a.holds && b.holds || decisive && (a.holds || b.holds), a.final && b.final}
			v.final = v.final || a.final && a.holds == decisive || b.final && b.holds == decisive
			stack = append(stack[:last-1], v)
		case opTrue, opFalse:
			stack = append(stack, value{step.Op == opTrue && step.Except.Position(position+1) < 0, true})
		default:
			holds, final := step.Test(tally(step.KeyFor(position)))
			stack = append(stack, value{holds, final})
		}
	}
	switch {
	case stack[0].holds:
		return Met
	case stack[0].final:
		return Never
	}
	return Unmet
}

// KeyFor returns the job or element that the step concerns.
func (s DependStep) KeyFor(position int) Key {
	if s.Pairs != nil {
		return Key{s.Job.ID, s.Pairs.At(position)}
	}
	return s.Job
}

// Test reports whether a condition holds, and whether only a requeue could change that.
func (s DependStep) Test(t Tally) (holds, final bool) {
	over, started := t.Ended() == t.Total, t.Total-t.Pending-t.Held
	switch s.Op {
	case "done":
		return t.Done == t.Total, over || t.Exited > 0
	case "ended":
		return over, over
	case "started":
		return started == t.Total, started == t.Total
	case "exit":
		return t.Exited == t.Total && (s.Compare == "" || t.Single != nil && s.compare(t.Single.End.Code)), over || t.Done > 0
	case "post_done":
		return over && t.PostExecFailed == 0, over
	case "post_err":
		return over && t.PostExecFailed > 0, over
	case "external":
		return t.Single != nil && t.Single.Message != nil && firstWord(t.Single.Message.Text) == s.Text, over
	}
	count := map[string]int{
		"numdone": t.Done, "numexit": t.Exited, "numended": t.Ended(), "numrun": t.Running, "numpend": t.Pending,
		"numhold": t.Held, "numstart": started - t.Ended(),
	}[s.Op]
	if s.Compare == "*" {
		return count == t.Total, over
	}
	return s.compare(count), over
}

func (s DependStep) compare(n int) bool {
	return map[string]bool{"==": n == s.Number, "!=": n != s.Number, "<": n < s.Number, "<=": n <= s.Number, ">": n > s.Number, ">=": n >= s.Number}[s.Compare]
}
