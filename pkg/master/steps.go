package master

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// A change to many jobs enters the log in steps, so that other users' changes come between them.
// Steps go by ID and index, and each has a receipt that says where the next begins. So a retry
// after a failover goes on where the work stopped, and reaches no job twice.

// stepSize is how many ordinary records one step takes. Applying them takes some tens of milliseconds.
const stepSize = 2048

// reached is one record or element that a change reaches.
type reached struct {
	state.Record
	job *job.Job // nil if there is none
}

// stepper walks through the jobs that a change names.
type stepper struct {
	keys  []job.Key // sorted; one without an index stands for a whole job or array
	extra int64     // bytes that the change adds to each record
	// begun is the state in which the latest step began on an array. An element that has left the array's shared record since then had the change there.
	begun *state.State
}

func newStepper(targets []job.Target) *stepper {
	var keys []job.Key
	for _, target := range targets {
		if len(target.Indices) == 0 {
			keys = append(keys, job.Key{ID: target.ID})
		}
		for index := range target.Indices.All() {
			keys = append(keys, job.Key{ID: target.ID, Index: index})
		}
	}
	slices.SortFunc(keys, job.Key.Compare)
	distinct := keys[:0]
	for _, key := range keys {
		if n := len(distinct); n == 0 || distinct[n-1] != key && distinct[n-1] != (job.Key{ID: key.ID}) {
			distinct = append(distinct, key)
		}
	}
	return &stepper{keys: distinct}
}

// pick returns the step that begins at a key, and where the next begins, which is zero after the last.
func (w *stepper) pick(s *state.State, from job.Key) (step []reached, next job.Key) {
	room := stepSize
	if s.Format() < state.Format4 { // which has no steps
		room = math.MaxInt - 1
	}
	first, _ := slices.BinarySearchFunc(w.keys, from, func(key, from job.Key) int {
		if key.Index == 0 {
			return cmp.Compare(key.ID, from.ID)
		}
		return key.Compare(from)
	})
	for _, key := range w.keys[first:] {
		if key.ID != from.ID || from.Index == 0 || w.begun == nil {
			w.begun = s
		}
		for _, p := range recordsAt(w.begun, key, from, max(room, 0)+1) {
			if w.begun != s {
				p.job = s.Job(p.Key)
			}
			if room <= 0 {
				return step, p.Key
			}
			step = append(step, p)
			room -= w.size(p.job)
		}
	}
	return step, job.Key{}
}

// size counts a record with a large spec or a long dependency as several.
func (w *stepper) size(j *job.Job) int {
	if j == nil {
		return 1
	}
	return 1 + int((state.Weight(&job.Job{Spec: j.Spec})+w.extra)>>11)
}

// recordsAt returns the element under a key, or else at most so many records of that job or array, none before from.
func recordsAt(s *state.State, key, from job.Key, most int) (found []reached) {
	if key.Index > 0 || !s.IsArray(key.ID) {
		return []reached{{state.Record{Key: key}, s.Job(key)}}
	}
	if from.ID == key.ID {
		key = from
	}
	for _, j := range s.FamilyFrom(key, most) {
		found = append(found, reached{state.Record{Key: j.Key(), Whole: true}, j})
	}
	return found
}

// stepBuilder makes the command for the step that begins at a key, from c.view.
type stepBuilder struct {
	build func(from job.Key) (state.Command, error)
	// exclusive lets nothing else into the log between the building of a step and its commit.
	// An array needs that, since each dispatch gives it another record.
	exclusive bool
}

// changeInSteps is change for a command that may name many jobs. prepare is not called for steps that have been carried out.
func (c *call) changeInSteps(prepare func(from job.Key) (stepBuilder, error)) (outcomes []job.Outcome, _ error) {
	var builder stepBuilder
	for number, from := 0, (job.Key{}); ; {
		c.view = c.state()
		request := c.key()
		if number > 0 {
			request += state.RequestKey("\x00" + strconv.Itoa(number))
		}
		result, done := c.view.Receipt(request)
		var err error
		if !done && builder.build == nil {
			builder, err = prepare(from)
		}
		if !done && err == nil {
			result, err = c.commitStep(builder, request, from)
		}
		if err == nil && result.Refusal != "" {
			err = &api.Error{Message: result.Refusal}
		}
		switch {
		case err != nil:
			// A deposed leader must not refuse what its successor would allow, or has done.
			return nil, cmp.Or(c.confirm(), partway(err, from))
		case result.Stale:
			builder = stepBuilder{}
			continue
		}
		outcomes = append(outcomes, result.Outcomes...)
		if result.Next == (job.Key{}) && number > 0 {
			return mergeOutcomes(outcomes), nil
		} else if result.Next == (job.Key{}) {
			return outcomes, nil
		}
		number, from = number+1, result.Next
	}
}

func (c *call) commitStep(builder stepBuilder, request state.RequestKey, from job.Key) (result state.Result, err error) {
	if !builder.exclusive {
		command, err := builder.build(from)
		if err != nil {
			return result, err
		}
		command.Request = request
		return c.commitFairly(command)
	}
	err = c.exclusively(func() error {
		c.view = c.state()
		built, err := builder.build(from)
		if err != nil {
			return err
		}
		built.Request = request
		command, err := state.InFormat(&built, c.view.Format()) // as propose does, which this bypasses
		if err != nil {
			return err
		}
		results, err := c.append(codec.Marshal(command))
		if err != nil {
			c.end(err)
			return errNoLeader
		}
		result = results[0]
		return nil
	})
	return result, err
}

// partway adds to a refusal that earlier steps stand.
func partway(err error, from job.Key) error {
	known := refusal(err)
	if from == (job.Key{}) || known.Retry {
		return err
	}
	return api.Errorf("%s; the jobs before <%v> have had the change", known.Message, from)
}

// mergeOutcomes gives an array that took several steps one outcome. It is a success if any step's is.
func mergeOutcomes(outcomes []job.Outcome) []job.Outcome {
	merged, places := outcomes[:0], map[job.ID]int{}
	for _, o := range outcomes {
		at, repeated := places[o.Job.ID]
		switch {
		case o.Job.Index > 0:
			merged = append(merged, o)
		case !repeated:
			places[o.Job.ID] = len(merged)
			merged = append(merged, o)
		case merged[at].Refusal != "":
			merged[at] = o
		}
	}
	return merged
}
