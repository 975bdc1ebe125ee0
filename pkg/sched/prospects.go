package sched

import (
	"cmp"
	"slices"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// Prospects says what is amiss with requests, and remembers that for as long as the hardware and
// the configuration last. The zero Prospects is ready for use, by one goroutine at a time.
type Prospects struct {
	hardware  uint64
	verdicts  map[digest]verdict
	witnesses map[string][]*state.Host // by queue, and idle: some that have been able to run a job, and are asked first
	models    map[string][]string      // the hosts that have each model of GPU; nil until that is needed
}

type verdict struct{ impossible, caution string }

const maxVerdicts, maxWitnesses = 1 << 14, 16

// Warning says why no host could ever run a job, or what may surprise it about its devices, or returns "".
func (ps *Prospects) Warning(s *state.State, spec *job.Spec) string {
	v := ps.judge(s, spec)
	return cmp.Or(v.impossible, v.caution)
}

func (ps *Prospects) judge(s *state.State, spec *job.Spec) verdict {
	if ps.verdicts == nil || ps.hardware != s.Hardware() {
		*ps = Prospects{hardware: s.Hardware(), verdicts: map[digest]verdict{}, witnesses: map[string][]*state.Host{}}
	} else if len(ps.verdicts) == maxVerdicts {
		clear(ps.verdicts)
	}
	// On an idle cluster it does not matter whose the job is.
	terms := termsOf(spec)
	for _, m := range s.Config.Meters(spec) {
		terms.Meters = append(terms.Meters, conf.Meter{Limit: m.Limit})
	}
	key := digestOf(&terms)
	v, known := ps.verdicts[key]
	if !known {
		placement, fits := ps.place(s, spec)
		if fits {
			cautions := []string{hiddenDevices(s, placement), ps.mixedModels(s, spec, placement)}
			v.caution = strings.Join(slices.DeleteFunc(cautions, func(text string) bool { return text == "" }), ". ")
		} else {
			v.impossible = Impossible(s, spec)
		}
		ps.verdicts[key] = v
	}
	return v
}

func (ps *Prospects) place(s *state.State, spec *job.Spec) (state.Placement, bool) {
	p := idealPass(s, spec)
	var names []string
	known := ps.witnesses[spec.Queue]
	for _, h := range known {
		names, p.booked[h.Name] = append(names, h.Name), h
	}
	if _, over := p.limitOn(spec, p.trial.meters); over {
		return state.Placement{}, false
	} else if placement, fits := p.allocate(&job.Job{Spec: spec}, s.Config.Queue(spec.Queue), listed(names)); fits {
		return placement, true
	}
	placement, fits := ideally(s, spec)
	if fits && !slices.Contains(names, placement.Shares[0].Host) {
		ps.witnesses[spec.Queue] = append(known[max(len(known)-maxWitnesses+1, 0):], idle(s.Host(placement.Shares[0].Host)))
	}
	return placement, fits
}
