package state

import (
	"fmt"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// packedRun2 is how snapshots of format 2 hold pending jobs.
type packedRun2 struct {
	Shapes []codec.Raw `cbor:"1,keyasint,omitempty"`
	Jobs   []struct {
		_         struct{} `cbor:",toarray"`
		ID        job.ID
		Shape     int
		Text      string // the fields below, a number of options, and their names and values
		Submitted job.Time
		UID       uint32
		Held      bool
	} `cbor:"2,keyasint,omitempty"`
}

func (l *loader) restorePacked2(run *packedRun2) error {
	for _, encoded := range run.Shapes {
		var spec job.Spec
		if err := codec.Unmarshal(encoded, &spec); err != nil {
			return fmt.Errorf("reading a snapshot: %w", err)
		}
		l.shapes2 = append(l.shapes2, spec)
	}
	for _, saved := range run.Jobs {
		spec, rest := l.shapes2[saved.Shape], fields(saved.Text)
		for _, field := range [...]*string{
			&spec.User, &spec.FromHost, &spec.Name, &spec.Command, (*string)(&spec.Script), (*string)(&spec.Env), &spec.Dir,
			&spec.Stdout.Path, &spec.Stderr.Path, &spec.Arguments, &spec.Origin,
		} {
			*field = rest.next()
		}
		spec.UID, spec.Options = saved.UID, nil
		for count := rest.number(); len(rest) > 0 && len(spec.Options) < count; {
			spec.Options = append(spec.Options, job.Option{Name: rest.next(), Value: rest.next()})
		}
		l.putSubmitted(&job.Job{ID: saved.ID, Spec: &spec, SubmittedAt: saved.Submitted, Held: saved.Held})
	}
	return nil
}
