package resreq

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Level is what one of the job, its application and its queue asks for, as written.
type Level struct {
	GPU     string
	ResReqs []string
}

// Error is a fault in one string of one level.
type Error struct {
	Level  int
	Option string // gpu or R
	Value  string
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("-%s %q: %v", e.Option, e.Value, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// parsed is one level.
type parsed struct {
	gpu     keys // nil without -gpu
	choices []Choice
}

// Resolve merges the levels, the strongest first. clusterGPU is LSB_GPU_REQ,
// which fills in a request for GPUs and never makes one.
func (s Site) Resolve(clusterGPU string, levels ...Level) (Request, error) {
	if len(levels) > 0 && !slices.ContainsFunc(levels, func(l Level) bool { return l.GPU != "" || len(l.ResReqs) > 0 }) {
		return Request{}, nil
	}
	const usual = 4 // a job, its application, its queue and the cluster
	all := make([]parsed, 0, usual)
	for i := range len(levels) + 1 {
		var level Level
		if i < len(levels) {
			level = levels[i]
		} else if s.Syntax != SyntaxOff {
			level.GPU = clusterGPU
		}
		reader := s
		if i > 0 {
			reader.Warn = nil
		}
		p, err := reader.parseLevel(level)
		if err != nil {
			err.Level = i
			return Request{}, err
		}
		all = append(all, p)
	}
	// The strongest level that has several choices or parts gives the request its shape.
	shaper := max(slices.IndexFunc(all, func(p parsed) bool { return !simple(p.choices) }), 0)
	var request Request
	for _, choice := range all[shaper].choices {
		var merged Choice
		for _, shape := range choice.Parts {
			parts := make([]*Part, 0, usual)
			for i, level := range all {
				switch {
				case i == shaper:
					parts = append(parts, &shape)
				case simple(level.choices):
					parts = append(parts, &level.choices[0].Parts[0])
				default:
					parts = append(parts, &nothing[0].Parts[0])
				}
			}
			merged.Parts = append(merged.Parts, s.mergeLevels(all, parts, shaper))
		}
		request.Choices = append(request.Choices, merged)
	}
	if simple(request.Choices) && reflect.ValueOf(&request.Choices[0].Parts[0]).Elem().IsZero() {
		return Request{}, nil
	}
	return request, nil
}

func simple(choices []Choice) bool {
	return len(choices) == 1 && len(choices[0].Parts) == 1 && choices[0].Parts[0].Tasks == 0
}

func (s Site) parseLevel(level Level) (p parsed, _ *Error) {
	var err error
	if p.gpu, err = s.parseGPU(level.GPU); err != nil {
		return p, &Error{Option: "gpu", Value: level.GPU, Err: err}
	}
	p.choices = nothing
	for i, written := range level.ResReqs {
		more, err := s.parse(written)
		if err == nil && i > 0 {
			more, err = s.join(p.choices, more)
		}
		if p.choices = more; err == nil {
			err = s.agree(p)
		}
		if err != nil {
			return p, &Error{Option: "R", Value: written, Err: err}
		}
	}
	return p, nil
}

// join adds one more -R to those before it, with which it must agree. It uses both up.
func (s Site) join(a, b []Choice) (_ []Choice, err error) {
	if !simple(b) {
		a, b = b, a
	}
	if !simple(b) {
		return nil, errors.New("only one -R can be compound or have alternatives; join them")
	}
	other := &b[0].Parts[0]
	for _, choice := range a {
		for i := range choice.Parts {
			part := &choice.Parts[i]
			part.Select, part.Order = append(part.Select, other.Select...), append(part.Order, other.Order...)
			part.Same, part.zeroGPUs = append(part.Same, other.Same...), part.zeroGPUs || other.zeroGPUs
			s.setAffinity(part, other.Affinity)
			err = cmp.Or(err, part.setSpan(other.Span))
			for _, u := range other.Usage {
				err = cmp.Or(err, part.addUsage(u))
			}
			for _, item := range other.gpuKeys {
				err = cmp.Or(err, s.add(&part.gpuKeys, item.key, item.value))
			}
		}
	}
	return a, err
}

// agree refuses a level whose -R and -gpu give one key different values.
func (s Site) agree(p parsed) (err error) {
	for _, choice := range p.choices {
		for _, part := range choice.Parts {
			for i := 0; i < len(p.gpu) && len(part.gpuKeys) > 0; i++ {
				err = cmp.Or(err, s.add(&part.gpuKeys, p.gpu[i].key, p.gpu[i].value)) // to a copy of the part
			}
		}
	}
	return err
}

func (p Part) clone() Part {
	p.Select, p.Order, p.Same, p.Usage = slices.Clip(p.Select), slices.Clip(p.Order), slices.Clip(p.Same), slices.Clone(p.Usage)
	return p
}

// mergeLevels joins the selects. Of all else, the strongest level that says anything wins.
func (s Site) mergeLevels(levels []parsed, parts []*Part, shaper int) Part {
	merged := Part{Tasks: parts[shaper].Tasks}
	for _, p := range parts {
		merged.Select, merged.Same = append(merged.Select, p.Select...), append(merged.Same, p.Same...)
		merged.Span, merged.Affinity = cmp.Or(merged.Span, p.Span), cmp.Or(merged.Affinity, p.Affinity)
		if merged.Order == nil {
			merged.Order = p.Order
		}
		for _, u := range p.Usage {
			_ = merged.addUsage(u) // it refuses what a stronger level has given
		}
	}
	// A compound or alternative request that counts GPUs in some parts wants none in the others.
	countsElsewhere := !simple(levels[shaper].choices) && parts[shaper].gpuKeys.get("num") == "" &&
		slices.ContainsFunc(levels[shaper].choices, func(c Choice) bool {
			return slices.ContainsFunc(c.Parts, func(p Part) bool { return p.gpuKeys.get("num") != "" })
		})
	if k, wanted := s.mergeGPU(levels, parts); wanted && !countsElsewhere {
		merged.GPU = s.build(k)
		s.warnOfOverrides(levels[0].gpu, merged.GPU)
	} else if parts[0].gpuKeys.get("gtile") != "" {
		s.warn("span[gtile] has no effect without GPUs; ask for some, or leave it out")
	}
	return merged
}

// warnOfOverrides names the keys of a -gpu that other keys have made void.
func (s Site) warnOfOverrides(written keys, g *GPU) {
	if strings.EqualFold(written.get("j_exclusive"), "no") && !g.Shares() {
		s.warn("j_exclusive=no has no effect without mode=shared, so the job has its GPUs to itself")
	}
	if strings.EqualFold(written.get("aff"), "yes") && g.Block {
		s.warn("aff=yes has no effect with block=yes; leave one out")
	}
}

// mergeGPU follows GPU_REQ_MERGE. Without it the strongest -gpu or GPU_REQ
// replaces the others, and the strongest level that describes devices describes
// them alone. "-gpu -" always merges key by key.
func (s Site) mergeGPU(levels []parsed, parts []*Part) (merged keys, wanted bool) {
	byKey := s.MergeGPU || levels[0].gpu != nil && len(levels[0].gpu) == 0
	var haveString, haveDevices bool
	for i, level := range levels {
		own := parts[i].gpuKeys
		if parts[i].zeroGPUs && !wanted && level.gpu == nil && own.get("num") == "" {
			return nil, false // a count of 0 overrides the weaker levels, as any other count does
		}
		if byKey || !haveString {
			own = append(slices.Clip(level.gpu), own...) // of a key that is in both, the first is taken
		}
		describes := false
		for _, item := range own {
			// A RES_REQ that counts no GPUs is a condition on those that another level asks for.
			key, condition := item.key, own.get("num") == "" && parts[i].gpuKeys.get(item.key) != ""
			if merged.get(key) == "" && (byKey || condition || !haveDevices || !describesDevices(key)) {
				merged = append(merged, item)
			}
			// A span[gtile] shapes a request for GPUs, and is none by itself.
			describes = describes || describesDevices(key) && key != "gtile"
		}
		wanted = wanted || i < len(levels)-1 && (level.gpu != nil || describes)
		haveString, haveDevices = haveString || level.gpu != nil, haveDevices || describes
	}
	return merged, wanted
}
