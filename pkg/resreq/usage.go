package resreq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// usageGroup is the items of a rusage[] between two commas, which share a duration.
type usageGroup struct {
	Site
	part   *Part
	from   int // the first of the part's Usage that is in the group
	phases int // the most amounts that an item has given
}

// addUsages reads the body of a rusage[] that has no alternatives.
func (s Site) addUsages(p *Part, body string) error {
	for written := range strings.SplitSeq(body, ",") {
		g := usageGroup{Site: s, part: p, from: len(p.Usage)}
		var valued []string
		for item := range strings.SplitSeq(written, ":") {
			r, err := s.Find(strings.TrimSpace(item))
			if err != nil || r.Kind != Numeric {
				valued = append(valued, item)
				continue
			}
			s.warn("%s has no amount in rusage[], so none is reserved; write such as %[1]s=1", r.Name) // as in LSF
		}
		if err := eachItem(strings.Join(valued, ":"), ":", g.addItem); err != nil {
			return err
		}
	}
	return nil
}

func (g *usageGroup) addItem(key, value string) error {
	lower := strings.ToLower(key)
	switch lower {
	case "ngpus_physical", "ngpus_shared", "ngpus_excl_p", "ngpus_excl_t":
		return g.addGPUCount(lower, value)
	case "mig", "gmodel", "gmem", "glink", "nvlink":
		if g.Syntax != SyntaxExtended {
			return errors.New("that needs LSB_GPU_NEW_SYNTAX=extend")
		}
		return g.add(&g.part.gpuKeys, lower, value)
	case "mode", "mps", "j_exclusive":
		return errors.New("not allowed in rusage[]; put it in -gpu")
	case "threshold":
		return errors.New("thresholds are not implemented; compare the resource in select[]")
	case "decay":
		return g.checkDecay(value)
	case "duration":
		return g.setDuration(value)
	}
	return g.addAmounts(key, value)
}

func (g *usageGroup) addGPUCount(key, value string) error {
	count, _, _ := strings.Cut(value, "/")
	if strings.Contains(count, "0") && strings.Trim(count, "0.") == "" {
		g.part.zeroGPUs = true
		return nil
	}
	var err error
	if key == "ngpus_shared" {
		err = g.add(&g.part.gpuKeys, "mode", string(Shared))
	} else if key != "ngpus_physical" {
		err = g.add(&g.part.gpuKeys, "mode", string(ExclusiveProcess))
	}
	return errors.Join(err, g.add(&g.part.gpuKeys, "num", value))
}

// phasesOf splits a value such as (50 10). Any other is one phase.
func phasesOf(value string) []string {
	inner, opened := strings.CutPrefix(value, "(")
	inner, closed := strings.CutSuffix(inner, ")")
	if !opened || !closed || strings.TrimSpace(inner) == "" {
		return []string{value}
	}
	return strings.Fields(inner)
}

// addAmounts reserves the largest of a resource's phases for all of them.
func (g *usageGroup) addAmounts(key, value string) error {
	var largest Usage
	phases := phasesOf(value)
	for _, amount := range phases {
		u, err := g.parseUsage(key, amount)
		if err != nil {
			return err
		}
		if u.Amount >= largest.Amount {
			largest = u
		}
	}
	if len(phases) > 1 {
		g.warn("rusage[] has no phases here, so the largest amount of %s is reserved in all of them", largest.Resource)
	}
	g.phases = max(g.phases, len(phases))
	return g.part.addUsage(largest)
}

func (g *usageGroup) checkDecay(value string) error {
	for _, decay := range phasesOf(value) {
		if err := oneOf(decay, "0", "1"); err != nil {
			return err
		}
		if decay == "1" {
			g.warn("decay=1 has no effect here: the whole amount is reserved until its duration ends")
		}
	}
	return nil
}

func (g *usageGroup) setDuration(value string) error {
	const longest = 100 * 365 * 24 * time.Hour
	var total time.Duration
	phases := phasesOf(value)
	for _, phase := range phases {
		if strings.Trim(phase, "0123456789.") == "" {
			phase += "m"
		}
		d, err := time.ParseDuration(strings.ToLower(phase))
		if err != nil || d < time.Second {
			return errors.New("want minutes, or a time such as 30s or 2h")
		}
		total = min(total+min(d, longest), longest)
	}
	if g.from == len(g.part.Usage) {
		g.warn("duration=%s has no effect; it follows an amount other than of GPUs and a colon, as in mem=512:duration=10", value)
	}
	if len(phases) < g.phases {
		return nil // the last phase lasts until the job ends
	}
	for i := g.from; i < len(g.part.Usage); i++ {
		g.part.Usage[i].Duration = total
	}
	return nil
}

// defines reports whether a resource is the site's own.
func (s Site) defines(name string) bool {
	if s.Own == nil {
		return false
	}
	_, own := s.Own(name)
	return own
}

func (p *Part) addUsage(u Usage) error {
	if i := slices.IndexFunc(p.Usage, func(other Usage) bool { return other.Resource == u.Resource }); i < 0 {
		p.Usage = append(p.Usage, u)
	} else if p.Usage[i] != u {
		return fmt.Errorf("%s is already given with another amount; keep one of them", u.Resource)
	}
	return nil
}

func (s Site) parseUsage(key, value string) (u Usage, err error) {
	r, err := s.Find(key)
	if err != nil {
		return u, err
	}
	amount, scope, scoped := strings.Cut(strings.ToLower(value), "/")
	if u = (Usage{Resource: r.Name, Per: PerJob}); IsMemory(r.Name) {
		u.Per = PerHost
	} else if r.Kind != Numeric || !s.defines(r.Name) {
		return u, errors.New("that cannot be reserved; rusage[] takes mem, swp, tmp, ngpus_physical and the site's numeric resources")
	}
	if u.Amount, err = s.ParseAmount(r.Name, amount); s.PerTask {
		u.Per = PerTask
	}
	if scoped && err == nil {
		u.Per, err = Scope(scope), oneOf("/"+scope, "/task", "/host", "/job")
	}
	return u, err
}
