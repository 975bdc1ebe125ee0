// Package resreq parses resource requirements: bsub's -R and -gpu. It is pure,
// and the only place where either grammar is read.
package resreq

import (
	"errors"
	"fmt"
	"strings"

	"basalt/pkg/text"
)

// Request is what a job needs of a host besides slots.
type Request struct {
	MemoryMiB int64 `cbor:"1,keyasint,omitempty"` // reserved once for the job
	GPU       *GPU  `cbor:"2,keyasint,omitempty"`
}

// Syntax is how much of -gpu a cluster takes: its LSB_GPU_NEW_SYNTAX.
type Syntax int

// The settings extend, Y and N.
const (
	SyntaxExtended Syntax = iota
	SyntaxBasic
	SyntaxOff
)

// MaxLength bounds one -R or -gpu argument.
const MaxLength = 8192

// Parser builds one Request from all of a job's -gpu and -R arguments.
type Parser struct {
	Unit    Unit // of a bare amount of memory
	Syntax  Syntax
	Request Request

	written map[string]string
}

// once refuses a key whose second mention changed the request.
func (p *Parser) once(key, value string, changed bool) error {
	if earlier, again := p.written[key]; again && changed {
		return fmt.Errorf("%s is already given as %s; keep one of them", key, earlier)
	}
	if p.written == nil {
		p.written = map[string]string{}
	}
	p.written[key] = value
	return nil
}

// Add adds the argument of one bsub -R to the request.
func (p *Parser) Add(s string) error {
	if strings.ContainsAny(s, "{}") {
		return errors.New("compound and alternative requirements are not implemented; give one rusage[]")
	}
	for s = strings.TrimSpace(s); s != ""; s = strings.TrimSpace(s) {
		name, rest, opened := strings.Cut(s, "[")
		body, rest, closed := strings.Cut(rest, "]")
		if opened && !closed {
			return fmt.Errorf("Bad resource requirement syntax: %q has no closing ]; add one", s) //nolint:staticcheck // LSF's sentence
		}
		if !opened {
			name = "select" // as LSF reads text outside any section
		}
		if err := p.addSection(strings.ToLower(strings.TrimSpace(name)), body); err != nil {
			return err
		}
		s = rest
	}
	return nil
}

func (p *Parser) addSection(name, body string) error {
	switch name {
	case "rusage":
		if strings.Contains(body, "||") {
			return errors.New("alternatives in rusage[] are not implemented; keep one of them")
		}
		return eachItem(body, ":,", p.setUsage)
	case "span":
		return eachItem(body, ":", func(key, value string) error {
			if key != "hosts" || value != "1" {
				return errors.New("only span[hosts=1] is implemented, as every job runs on one host")
			}
			return nil
		})
	case "select", "order", "same", "cu", "affinity":
		return fmt.Errorf("%s[] is not implemented; use rusage[] and span[hosts=1] alone", name)
	}
	return fmt.Errorf("Bad resource requirement syntax: no section is called %q; write one such as rusage[mem=512]", name) //nolint:staticcheck // LSF's sentence
}

func (p *Parser) setUsage(key, value string) error {
	switch key {
	case "mem":
		amount := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(value), "/host"), "/job")
		before := p.Request.MemoryMiB
		var err error
		if p.Request.MemoryMiB, err = parseMemory(amount, p.Unit); err != nil {
			return err
		}
		return p.once(key, value, before != p.Request.MemoryMiB)
	case "ngpus_physical":
		return p.setGPU("num", value)
	case "ngpus_shared":
		return errors.Join(p.setGPU("num", value), p.setGPU("mode", string(Shared)))
	case "ngpus_excl_p", "ngpus_excl_t":
		return errors.Join(p.setGPU("num", value), p.setGPU("mode", string(ExclusiveProcess)))
	case "mig", "gmodel", "gmem", "glink", "nvlink":
		return p.setGPU(key, value)
	case "mode", "mps", "j_exclusive":
		return errors.New("not allowed in rusage[]; put it in -gpu")
	case "tmp", "swp", "duration", "decay":
		return fmt.Errorf("%s is not implemented; leave it out", key)
	}
	return fmt.Errorf("Unknown resource %q; rusage[] takes mem, ngpus_physical, mig, gmodel and gmem", key) //nolint:staticcheck // LSF's sentence
}

// eachItem calls set for each key=value in s, and names the item in an error.
func eachItem(s, separators string, set func(key, value string) error) error {
	for item := range strings.FieldsFuncSeq(text.Straighten(s), func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		key, value, _ := strings.Cut(item, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		if value == "" {
			return fmt.Errorf("%s: want key=value, such as num=1 in -gpu or mem=512 in rusage[]", item)
		}
		if err := set(key, value); err != nil {
			return fmt.Errorf("%s: %w", item, err)
		}
	}
	return nil
}

// Format returns the request as bjobs shows it, with memory in unit.
func (r Request) Format(unit Unit) string {
	selection, usage := "type == any", []string(nil)
	if r.MemoryMiB > 0 {
		usage = append(usage, fmt.Sprintf("mem=%.2f", float64(r.MemoryMiB)/unit.MiB()))
	}
	if g := r.GPU; g != nil {
		selection = "(ngpus>0) && (type == any)"
		count := fmt.Sprintf("ngpus_physical=%d.00", g.Devices(1))
		if g.PerTask {
			count += "/task"
		}
		usage = append(usage, count+g.qualifiers(unit))
	}
	if usage == nil {
		return "select[" + selection + "]"
	}
	return "select[" + selection + "] rusage[" + strings.Join(usage, ":") + "]"
}
