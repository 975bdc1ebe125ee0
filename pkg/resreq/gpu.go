package resreq

import (
	"fmt"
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

// GPU is a request for GPUs or MIG devices on each of a job's hosts. A zero field is the default.
type GPU struct {
	Num          int      `cbor:"1,keyasint,omitempty"`
	PerTask      bool     `cbor:"2,keyasint,omitempty"`
	Mode         Mode     `cbor:"3,keyasint,omitempty"`
	JobExclusive bool     `cbor:"4,keyasint,omitempty"`
	Model        string   `cbor:"5,keyasint,omitempty"`
	MemoryMiB    int64    `cbor:"6,keyasint,omitempty"` // reserved on each GPU or GPU instance
	MIG          mig.Size `cbor:"7,keyasint,omitempty"`
	Tile         int      `cbor:"8,keyasint,omitempty"` // devices on each socket, or Even
	Linked       bool     `cbor:"9,keyasint,omitempty"`
	AnyCPUs      bool     `cbor:"10,keyasint,omitempty"` // aff=no
	Block        bool     `cbor:"11,keyasint,omitempty"`
	Pack         bool     `cbor:"12,keyasint,omitempty"`
	MPS          string   `cbor:"13,keyasint,omitempty"`
}

// Devices returns how many GPUs or MIG devices a host gives to that many tasks.
func (g *GPU) Devices(tasks int) int {
	if g.PerTask {
		return max(g.Num, 1) * tasks
	}
	return max(g.Num, 1)
}

// Share returns which of a host's devices belong to one of its tasks: from the first to before the second.
func (g *GPU) Share(task, tasks int) (from, to int) {
	all := g.Devices(tasks)
	if !g.PerTask && !g.Block {
		return 0, all
	}
	from = task * all / tasks
	return from, max((task+1)*all/tasks, from+1)
}

// Shares reports whether the job lets others onto its GPUs. That means sharing
// memory and faults, so it is never implied.
func (g *GPU) Shares() bool { return g.Mode == Shared && !g.JobExclusive }

// WantsNearCPUs reports whether the job should run on the CPUs near its GPUs.
func (g *GPU) WantsNearCPUs() bool { return !g.AnyCPUs && !g.Block }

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
	size, err := parseMiB(g.Model[cut+1:], 0)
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

func only(wanted bool, s string) string {
	if wanted {
		return s
	}
	return ""
}

func (g *GPU) count() string { return "num=" + strconv.Itoa(g.Devices(1)) + only(g.PerTask, "/task") }

func (g *GPU) tile() string {
	return only(g.Tile != 0, ":") + strings.Join(appendCount(nil, "gtile", g.Tile), "")
}

// Brief returns the keys that say which GPUs are wanted, as -gpu would take them.
func (g *GPU) Brief() string {
	return g.count() + g.qualifiers(fmt.Sprint(g.MemoryMiB, "M")) + g.tile()
}

// Format returns the request as bjobs shows it, with defaults filled in.
func (g *GPU) Format(unit Unit) string {
	mode, mps, exclusive := Shared, "no", "yes"
	if g.Mode != "" {
		mode = g.Mode
	}
	if g.MPS != "" {
		mps = g.MPS
	}
	if g.Shares() {
		exclusive = "no"
	}
	return fmt.Sprintf("%s:mode=%s:mps=%s:j_exclusive=%s", g.count(), mode, mps, exclusive) + only(g.AnyCPUs, ":aff=no") +
		only(g.Block, ":block=yes") + only(g.Pack, ":gpack=yes") + ":gvendor=nvidia" + g.qualifiers(g.memoryIn(unit)) + g.tile()
}

func (g *GPU) usage(unit Unit) string {
	return fmt.Sprintf("ngpus_physical=%d.00", g.Devices(1)) + only(g.PerTask, "/task") + g.qualifiers(g.memoryIn(unit))
}

func (g *GPU) memoryIn(unit Unit) string { return fmt.Sprintf("%.2f", float64(g.MemoryMiB)/unit.MiB()) }

// qualifiers returns the keys that -gpu and rusage[] have in common.
func (g *GPU) qualifiers(memory string) string {
	return only(g.Model != "", ":gmodel="+g.Model) + only(g.MemoryMiB > 0, ":gmem="+memory) +
		only(g.Linked, ":glink=yes") + only(!g.MIG.Whole(), ":mig="+g.MIG.String())
}
