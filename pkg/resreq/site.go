package resreq

import (
	"fmt"
	"slices"
	"strings"
)

// Syntax is how much of -gpu a cluster takes: its LSB_GPU_NEW_SYNTAX.
type Syntax int

// The settings extend, Y and N.
const (
	SyntaxExtended Syntax = iota
	SyntaxBasic
	SyntaxOff
)

// Kind is the type of a resource.
type Kind string

// The kinds. A HostName is true on that host alone.
const (
	Boolean  Kind = "Boolean"
	Numeric  Kind = "Numeric"
	String   Kind = "String"
	Version  Kind = "Version"
	HostName Kind = "Host"
)

// Resource is a fact about hosts that a requirement can name.
type Resource struct {
	Name        string `cbor:"1,keyasint,omitempty"`
	Kind        Kind   `cbor:"2,keyasint,omitempty"`
	Dynamic     bool   `cbor:"3,keyasint,omitempty"` // it comes with the load
	Increasing  bool   `cbor:"4,keyasint,omitempty"` // a higher value is a busier host
	Description string `cbor:"5,keyasint,omitempty"`
}

// BuiltIn returns the resources that every cluster has.
func BuiltIn() []Resource { return slices.Concat(builtIn, topology, perGPU) }

// topology is apart from builtIn since a site's own resource of such a name comes first.
var topology = []Resource{
	{"nprocs", Numeric, false, false, "Sockets"},
	{"ncores", Numeric, false, false, "Cores in each socket"},
	{"nthreads", Numeric, false, false, "Threads in each core"},
}

var builtIn = []Resource{
	{"r15s", Numeric, true, true, "15-second CPU run queue length"},
	{"r1m", Numeric, true, true, "1-minute CPU run queue length"},
	{"r15m", Numeric, true, true, "15-minute CPU run queue length"},
	{"ut", Numeric, true, true, "CPU utilization, from 0 to 1"},
	{"pg", Numeric, true, true, "Pages swapped each second"},
	{"io", Numeric, true, true, "Disk traffic in KB each second"},
	{"ls", Numeric, true, true, "Users with a terminal"},
	{"it", Numeric, true, false, "Minutes since a terminal was typed on"},
	{"tmp", Numeric, true, false, "Free space in /tmp"},
	{"swp", Numeric, true, false, "Free swap space"},
	{"mem", Numeric, true, false, "Memory that is neither used nor reserved"},
	{"slots", Numeric, false, false, "Free job slots"},
	{"maxslots", Numeric, false, false, "Job slots"},
	{"ncpus", Numeric, false, false, "CPUs"},
	{"maxmem", Numeric, false, false, "Memory"},
	{"maxswp", Numeric, false, false, "Swap space"},
	{"maxtmp", Numeric, false, false, "Size of /tmp"},
	{"cpuf", Numeric, false, false, "CPU factor"},
	{"ngpus", Numeric, false, false, "GPUs"},
	{"ngpus_physical", Numeric, false, false, "GPUs that work"},
	{"gpu_maxfactor", Numeric, false, false, "Highest CUDA compute capability"},
	{"gpu_driver", Version, false, false, "Version of NVIDIA's driver"},
	{"cuda", Version, false, false, "Latest version of CUDA that the driver runs"},
	{"server", Boolean, false, false, "Runs jobs"},
	{"mg", Boolean, false, false, "Is a master"},
	{"type", String, false, false, "Host type"},
	{"model", String, false, false, "Host model"},
	{"hname", String, false, false, "Host name"},
}

// Site is what a requirement's meaning depends on.
type Site struct {
	Unit     Unit // of a bare amount of memory
	Syntax   Syntax
	PerTask  bool // RESOURCE_RESERVE_PER_TASK
	MergeGPU bool // GPU_REQ_MERGE
	// Own finds a resource that the site defines, or a host. It may be nil.
	Own func(name string) (Resource, bool)
	// Warn, if not nil, hears of each thing that the strongest level asks for and does not get as written.
	Warn func(warning string)
}

func (s Site) warn(format string, args ...any) {
	if s.Warn != nil {
		s.Warn(fmt.Sprintf(format, args...))
	}
}

// IsReserved reports whether a site cannot define a resource of that name.
// Many a site has a cuda or a gpu_model of its own, which stays.
func IsReserved(name string) bool {
	r, err := Site{}.Find(name)
	return err == nil && r.Kind != Version && slices.Contains(builtIn, r)
}

// Find returns a resource by its name or an alias.
func (s Site) Find(name string) (Resource, error) {
	usual := strings.ToLower(name)
	switch usual {
	case "swap":
		usual = "swp"
	case "cpu":
		usual = "r1m"
	case "idle":
		usual = "it"
	case "login":
		usual = "ls"
	case "ngpus_shared", "ngpus_excl_p", "ngpus_excl_t":
		usual = "ngpus_physical"
	}
	if s.Own != nil {
		if r, ok := s.Own(name); ok {
			return r, nil
		}
	}
	for _, known := range [][]Resource{builtIn, topology} {
		for _, r := range known {
			if r.Name == usual {
				return r, nil
			}
		}
	}
	if r, _, found := PerGPU(usual); found {
		r.Name = usual
		return r, nil
	}
	return Resource{}, fmt.Errorf("Unknown resource %q; lsinfo lists the resources", name) //nolint:staticcheck // a sentence that sites search for
}

func badSyntax(format string, args ...any) error {
	return fmt.Errorf("Bad resource requirement syntax: "+format, args...)
}
