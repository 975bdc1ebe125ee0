package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"basalt/pkg/cgroup"
	"basalt/pkg/conf"
	"basalt/pkg/fence"
	"basalt/pkg/gpu"
	"basalt/pkg/host"
)

// confinement is what this lim can enforce.
type confinement struct {
	parent  cgroup.Group
	name    string
	host    *cgroup.Group // nil if it can make no cgroup
	fence   *fence.Fence  // nil if it can raise none
	missing map[cgroup.Controller]error
	whyNone error
	spares  cgroup.Spares

	mu sync.Mutex // held while the host's cgroup is made again
}

func openConfinement(root, name string) (*confinement, error) {
	c := &confinement{name: name}
	if c.parent, c.whyNone = cgroup.Default(); root != "" {
		c.parent, c.whyNone = cgroup.At(root)
	}
	var g cgroup.Group
	if c.whyNone == nil {
		g, c.missing, c.whyNone = cgroup.Open(c.parent, name)
	}
	if c.whyNone != nil && root != "" {
		return nil, fmt.Errorf("BASALT_CGROUP_ROOT: %w", c.whyNone)
	} else if c.whyNone != nil {
		slog.Warn("jobs get no cgroups, and are tracked as families of processes", "cause", c.whyNone)
		return c, nil
	}
	g.RemoveSpares()
	if c.host = &g; g.Has(cgroup.Devices) {
		if f, err := fence.Open(g); err != nil {
			c.missing[cgroup.Devices] = err
		} else {
			c.fence = f
		}
	}
	for controller, cause := range c.missing {
		slog.Warn("a kind of confinement is not enforced", "controller", controller, "cause", cause)
	}
	return c, nil
}

// cell is one run's confinement.
type cell struct {
	*confinement
	group  *cgroup.Group // nil on a host without cgroups
	owner  uint32
	slots  int
	cpus   []int
	memory [2]int64
	access gpu.Access
}

// cell names a cgroup with only the controllers that it needs, since in version 1 each costs time.
func (c *confinement) cell(name string, lax conf.Unenforced, want cell) cell {
	if want.confinement = c; c.host == nil {
		return want
	}
	var wanted []cgroup.Controller
	for controller, needed := range map[cgroup.Controller]bool{
		cgroup.CPU: !lax.CPU && want.slots > 0, cgroup.CPUSet: !lax.CPU && len(want.cpus) > 0,
		cgroup.Memory: !lax.Memory && (want.memory[0] > 0 || c.host.Unified), cgroup.Devices: !lax.GPU && c.fence != nil,
	} {
		if needed {
			wanted = append(wanted, controller)
		}
	}
	want.group = new(c.host.Child(name, wanted...))
	return want
}

func (c cell) fenced() bool { return c.group != nil && c.group.Has(cgroup.Devices) }

// kind has all that makes one spare cgroup as good as another. That includes the owner, since root's jobs can change theirs.
func (c cell) kind() string {
	return fmt.Sprint(c.owner, c.slots, c.access, slices.Sorted(maps.Keys(c.group.Dirs)))
}

// Vacate follows a run that has ended cleanly.
func (c cell) Vacate() error { return c.spares.Retire(*c.group, c.kind()) }

// Build makes the cgroup, before anything runs in it.
func (c cell) Build() error {
	if err := c.access.GiveChannel(c.owner); err != nil {
		return err
	}
	g := c.group
	if g == nil || c.spares.Revive(*g, c.kind()) {
		return nil
	}
	err := g.Create()
	if errors.Is(err, fs.ErrNotExist) { // the host's cgroup has been tidied away while it was empty
		err = cmp.Or(c.reopen(), g.Create())
	}
	if err == nil && g.Has(cgroup.CPU) {
		err = g.ShareCPU(c.slots)
	}
	if err == nil && g.Has(cgroup.CPUSet) {
		err = g.Bind(commas(c.cpus))
	}
	if err == nil && g.Has(cgroup.Memory) && c.memory[0] > 0 {
		err = g.LimitMemory(c.memory[0], c.memory[1])
	}
	if err == nil && c.fenced() {
		err = c.fence.Raise(*g, c.access.Majors, c.access.Allowed)
	}
	return err
}

func (c *confinement) reopen() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, _, err := cgroup.Open(c.parent, c.name)
	if err == nil && c.fence != nil {
		_, err = fence.Open(g)
	}
	return err
}

// diagnose says what is enforced.
func (c *confinement) diagnose(lax conf.Unenforced) (checks []host.Check) {
	const asRoot = "run lim as root, with that controller mounted or delegated"
	if c.host == nil {
		return []host.Check{{Step: "Cgroups", Verdict: host.Doubt, Remedy: "run lim as root",
			Finding: fmt.Sprintf("none (%v); jobs are tracked and cleaned up, but no GPU fence, CPU share or hard memory limit is enforced", c.whyNone)}}
	}
	checks = append(checks, host.Check{Step: "Cgroups", Verdict: host.Fine, Finding: c.host.Path})
	for _, kind := range []struct {
		step       string
		controller cgroup.Controller
		off        bool
	}{{"GPU fence", cgroup.Devices, lax.GPU}, {"Memory limits", cgroup.Memory, lax.Memory}, {"CPU shares", cgroup.CPU, lax.CPU}, {"CPU binding", cgroup.CPUSet, lax.CPU}} {
		check := host.Check{Step: kind.step, Verdict: host.Fine, Finding: "enforced"}
		if cause := c.missing[kind.controller]; cause != nil {
			check.Verdict, check.Finding, check.Remedy = host.Doubt, "not enforced: "+cause.Error(), asRoot
			if c.host.Unified && kind.controller != cgroup.Devices && os.Geteuid() == 0 {
				check.Remedy = fmt.Sprintf("write +%s to %s/cgroup.subtree_control, and restart lim", kind.controller, c.parent.Path)
			}
		} else if kind.off {
			check.Verdict, check.Finding, check.Remedy = host.Doubt, "not enforced: LSB_RESOURCE_ENFORCE leaves it out", "remove that line from lsf.conf"
		}
		checks = append(checks, check)
	}
	return checks
}
