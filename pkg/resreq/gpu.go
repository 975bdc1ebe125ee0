package resreq

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/mig"
)

// Mode is a GPU request's compute mode. It is empty unless it was written.
type Mode string

// The compute modes.
const (
	Shared           Mode = "shared"
	ExclusiveProcess Mode = "exclusive_process"
)

// GPU is a request for GPUs or MIG devices. A zero field was not written.
type GPU struct {
	Num          int      `cbor:"1,keyasint,omitempty"`
	PerTask      bool     `cbor:"2,keyasint,omitempty"`
	Mode         Mode     `cbor:"3,keyasint,omitempty"`
	JobExclusive bool     `cbor:"4,keyasint,omitempty"`
	Model        string   `cbor:"5,keyasint,omitempty"`
	MemoryMiB    int64    `cbor:"6,keyasint,omitempty"` // reserved on each GPU or GPU instance
	MIG          mig.Size `cbor:"7,keyasint,omitempty"`
}

// Devices returns how many GPUs or MIG devices a host gives to that many tasks.
func (g *GPU) Devices(tasks int) int {
	if g.PerTask {
		return max(g.Num, 1) * tasks
	}
	return max(g.Num, 1)
}

// Share returns which of the job's devices belong to one task: from the first to before the second.
func (g *GPU) Share(task, tasks int) (from, to int) {
	if each := g.Devices(1); g.PerTask {
		return task * each, (task + 1) * each
	}
	return 0, g.Devices(tasks)
}

// Shares reports whether the job lets others onto its GPUs. That means sharing
// memory and faults, so it is never implied.
func (g *GPU) Shares() bool { return g.Mode == Shared && !g.JobExclusive }

// AcceptsModel reports whether a GPU satisfies gmodel. The name may be any part
// of the model's that does not split a number, and may end in -SIZE or #SIZE.
func (g *GPU) AcceptsModel(model string, memoryMiB int64) bool {
	if g.Model == "" || containsModel(model, g.Model) {
		return true
	}
	cut := strings.LastIndexAny(g.Model, "-#")
	if cut < 0 {
		return false
	}
	size, err := parseMemory(g.Model[cut+1:], 0)
	// A GPU has a little less memory than its name says.
	return err == nil && memoryMiB <= size+size/20 && memoryMiB >= size-size/20 && containsModel(model, g.Model[:cut])
}

func containsModel(model, part string) bool {
	part = strings.TrimPrefix(strings.ToUpper(ModelName(part)), "UNKNOWN")
	_, rest, found := strings.Cut(strings.ToUpper(model), part)
	if !found || part == "" {
		return false
	}
	if !isDigit(part[len(part)-1]) {
		return true
	}
	// Without its blank, "H100 80GB" runs two numbers together, while A10 is no A100.
	digits := len(rest) - len(strings.TrimLeft(rest, "0123456789"))
	return digits == 0 || rest[0] != '0' && strings.HasPrefix(rest[digits:], "GB")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

var modelSpelling = strings.NewReplacer(" ", "", "-", "_", "/", "_")

// ModelName spells a driver's product name as LSF does.
func ModelName(product string) string { return modelSpelling.Replace(product) }

func (g *GPU) count() string {
	if g.PerTask {
		return "num=" + strconv.Itoa(g.Devices(1)) + "/task"
	}
	return "num=" + strconv.Itoa(g.Devices(1))
}

// Brief returns the keys that say which GPUs are wanted.
func (g *GPU) Brief() string { return g.count() + g.qualifiers(0) }

// String returns the request as bjobs shows it, with defaults filled in.
func (g *GPU) String() string {
	s := g.count()
	if g.Mode == ExclusiveProcess {
		s += ":mode=exclusive_process:mps=no"
	} else {
		s += ":mode=shared:mps=no"
	}
	if g.Shares() {
		s += ":j_exclusive=no"
	} else {
		s += ":j_exclusive=yes"
	}
	return s + ":gvendor=nvidia" + g.qualifiers(0)
}

// qualifiers returns the keys that -gpu and rusage[] have in common.
func (g *GPU) qualifiers(unit Unit) string {
	var s string
	if g.Model != "" {
		s += ":gmodel=" + g.Model
	}
	if g.MemoryMiB > 0 {
		s += fmt.Sprintf(":gmem=%.2f", float64(g.MemoryMiB)/unit.MiB())
	}
	if !g.MIG.Whole() {
		s += ":mig=" + g.MIG.String()
	}
	return s
}

const gpuKeys = "num, mode, j_exclusive, mig, gmodel, gmem, gvendor, mps, aff, block and gpack"

// AddGPU adds the argument of bsub -gpu to the request.
func (p *Parser) AddGPU(s string) error {
	if p.Syntax == SyntaxOff {
		return errors.New("the option is off in this cluster (LSB_GPU_NEW_SYNTAX=N); use -R rusage[ngpus_physical=N]")
	}
	p.gpu()
	if s = strings.TrimSpace(s); s == "-" {
		return nil
	}
	if strings.Trim(s, ": ") == "" {
		return errors.New("the request is empty; write items such as num=1, or - for the defaults")
	}
	return eachItem(s, ":", func(key, value string) error {
		if p.Syntax == SyntaxBasic && !slices.Contains([]string{"num", "mode", "mps", "j_exclusive"}, key) {
			return errors.New("this cluster takes only num, mode, mps and j_exclusive; the rest need LSB_GPU_NEW_SYNTAX=extend")
		}
		return p.setGPU(key, value)
	})
}

func (p *Parser) gpu() *GPU {
	if p.Request.GPU == nil {
		p.Request.GPU = &GPU{}
	}
	return p.Request.GPU
}

func (p *Parser) setGPU(key, written string) (err error) {
	g, value := p.gpu(), strings.ToLower(written)
	before := *g
	switch key {
	case "num":
		value, g.PerTask = strings.CutSuffix(strings.TrimSuffix(value, "/host"), "/task")
		g.Num, err = parseCount(value)
	case "mode":
		g.Mode, err = Mode(value), oneOf(value, string(Shared), string(ExclusiveProcess))
	case "j_exclusive":
		g.JobExclusive, err = value == "yes", oneOf(value, "yes", "no")
	case "mig":
		g.MIG, err = mig.ParseSize(value)
	case "gmodel":
		g.Model = written
	case "gmem":
		g.MemoryMiB, err = parseMemory(value, p.Unit)
	case "gvendor":
		err = oneOf(value, "nvidia")
	case "mps", "aff", "block", "gpack":
		if value != "no" {
			err = fmt.Errorf("only %s=no is implemented; write that or leave it out", key)
		}
	case "gtile", "glink", "nvlink":
		err = fmt.Errorf("%s is not implemented; leave it out", key)
	default:
		err = errors.New("unknown key; the keys are " + gpuKeys)
	}
	if err != nil {
		return err
	}
	return p.once(key, written, before != *g)
}

func oneOf(value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return errors.New("want " + strings.Join(choices, " or "))
}
