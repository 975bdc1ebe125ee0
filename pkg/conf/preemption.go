package conf

import (
	"errors"
	"slices"
	"strings"
)

// Preemption is a queue's PREEMPTION. An empty list stands for all lower, or all higher, queues.
type Preemption struct {
	Preemptive  bool     `cbor:"1,keyasint,omitempty"`
	Victims     []Victim `cbor:"2,keyasint,omitempty"`
	Preemptable bool     `cbor:"3,keyasint,omitempty"`
	By          []string `cbor:"4,keyasint,omitempty"`
	Written     string   `cbor:"5,keyasint,omitempty"`
}

// Victim is a queue that another preempts. Those of a higher preference go first.
type Victim struct {
	Queue      string `cbor:"1,keyasint,omitempty"`
	Preference int    `cbor:"2,keyasint,omitempty"`
}

// Preempts reports whether the queue's jobs may take the place of another's.
func (q *Queue) Preempts(other *Queue) (preference int, may bool) {
	if q.Priority <= other.Priority {
		return 0, false
	}
	own, theirs := q.Preemption, other.Preemption
	if v := find(own.Victims, func(v *Victim) bool { return v.Queue == other.Name }); v != nil {
		return v.Preference, true
	}
	return 0, own.Preemptive && len(own.Victims) == 0 || theirs.Preemptable && (len(theirs.By) == 0 || slices.Contains(theirs.By, q.Name))
}

func parsePreemption(value string) (p Preemption, err error) {
	p.Written = value
	for value != "" {
		rest, preemptive := strings.CutPrefix(value, "PREEMPTIVE")
		if !preemptive {
			rest = strings.TrimPrefix(value, "PREEMPTABLE")
		}
		known, queues, closed := rest != value, "", true
		if inner, opened := strings.CutPrefix(strings.TrimSpace(rest), "["); opened {
			queues, rest, closed = strings.Cut(inner, "]")
		}
		if !known || !closed || strings.Contains(queues, "[") {
			return p, errors.New("want PREEMPTIVE, PREEMPTABLE or both, each with or without queues, such as PREEMPTIVE[idle+1 normal]")
		}
		if value = strings.TrimSpace(rest); !preemptive {
			p.Preemptable, p.By = true, list(queues)
			continue
		}
		p.Preemptive = true
		for _, word := range list(queues) {
			name, preference, preferred := strings.Cut(word, "+")
			v := Victim{Queue: name}
			if preferred && setInt(&v.Preference, preference, 0, 1000) != nil {
				return p, errors.New(word + ": want a number from 0 to 1000 after +")
			}
			p.Victims = append(p.Victims, v)
		}
	}
	return p, nil
}

// checkPreemption runs once all queues are known.
func (l *loader) checkPreemption(q *Queue) error {
	names := slices.Clone(q.Preemption.By)
	for _, v := range q.Preemption.Victims {
		names = append(names, v.Queue)
	}
	for i, name := range names {
		switch other, above := l.Queue(name), i < len(q.Preemption.By); {
		case other == nil:
			return errors.New("there is no queue " + name + "; name one that this file defines")
		case above && other.Priority <= q.Priority, !above && other.Priority >= q.Priority:
			return errors.New("a queue preempts only those of a lower PRIORITY; change the priorities, or take " + name + " out")
		}
	}
	return nil
}

func (p *Params) setPreemptable(value string) error {
	names := list(value)
	p.SpareGPUJobs = !slices.Contains(names, GPUs)
	if slices.ContainsFunc(names, func(name string) bool { return name != GPUs }) {
		return warning("PREEMPTABLE_RESOURCES: a preempted GPU job gives up all that it holds and any other only its slots, " +
			"so names other than ngpus_physical have no effect; remove them")
	}
	return nil
}
