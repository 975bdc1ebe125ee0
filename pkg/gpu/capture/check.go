package capture

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"basalt/pkg/mig"
	"basalt/pkg/text"
)

// The limits of what can be simulated.
const (
	MaxGPUs       = 32
	maxCPUs       = 1024 // and NUMA nodes
	maxMiB        = 1 << 30
	maxProfiles   = 64
	maxInstanceID = 14
	maxComputes   = 8 // in one GPU instance
	maxNameLength = 96
)

func checkRange[N int | int64 | uint32](field string, least, most N, values ...N) error {
	for _, value := range values {
		if value < least || value > most {
			return fmt.Errorf("%s is %d; want %d to %d", field, value, least, most)
		}
	}
	return nil
}

func checkName(field, value string) error {
	if value == "" || len(value) > maxNameLength || text.Printable(value) != value {
		return fmt.Errorf("%s is %q; want 1 to %d printable characters", field, text.Shorten(value), maxNameLength)
	}
	return nil
}

// unique finds what is given twice.
type unique map[string]bool

func (u unique) add(field string, value any) error {
	item := fmt.Sprint(field, " ", value)
	if u[item] {
		return fmt.Errorf("%s is given twice; give each its own", item)
	}
	u[item] = true
	return nil
}

func (h *Host) check() error {
	if len(h.GPUs) == 0 {
		return errors.New("it lists no GPU; capture a host that has some")
	}
	if err := cmp.Or(checkName("driver", h.Driver), checkRange("cuda", 0, 1_000_000, h.CUDA)); err != nil {
		return err
	}
	seen := unique{}
	for i := range h.GPUs {
		if err := h.GPUs[i].check(seen); err != nil {
			return fmt.Errorf("GPU %d: %w", h.GPUs[i].Index, err)
		}
	}
	return nil
}

func (g *GPU) check(onHost unique) error {
	err := cmp.Or(
		checkRange("index", 0, MaxGPUs-1, g.Index), onHost.add("index", g.Index),
		checkRange("minor", 0, MaxGPUs-1, g.Minor),
		checkName("uuid", g.UUID), onHost.add("uuid", g.UUID),
		checkName("product", g.Product),
		checkRange("capability", 0, 99, g.Capability[:]...),
		checkRange("memory_mib", 0, maxMiB, g.MemoryMiB),
		checkRange("numa_node", -1, maxCPUs-1, g.NUMANode),
		checkRange("an item of cpus", 0, maxCPUs-1, g.CPUs...),
		checkRange("an item of nvlink_peers", 0, MaxGPUs-1, g.Links...),
		checkRange("the number of profiles", 0, maxProfiles, len(g.Profiles)),
	)
	switch {
	case err != nil:
		return err
	case g.MIG != On && g.MIG != Off && g.MIG != Unsupported:
		return fmt.Errorf("mig is %q; want on, off or unsupported", text.Shorten(string(g.MIG)))
	case g.MIG != On && len(g.Instances) > 0:
		return fmt.Errorf("it has instances, and mig is %s; want on", g.MIG)
	}
	seen := unique{}
	for _, p := range g.Profiles {
		if err := p.check(g, seen); err != nil {
			return fmt.Errorf("profile %q: %w", text.Shorten(p.Name), err)
		}
	}
	var used mig.Mask
	for _, in := range g.Instances {
		profile := mig.Find(g.Geometry(), in.Profile)
		if err := cmp.Or(in.check(profile, used, onHost), seen.add("instance", in.ID)); err != nil {
			return fmt.Errorf("instance %d: %w", in.ID, err)
		}
		used |= profile.At(in.Start).Mask()
	}
	return nil
}

func (p Profile) check(of *GPU, seen unique) error {
	return cmp.Or(
		checkName("name", p.Name), seen.add("id", p.ID),
		checkRange("index", 0, maxProfiles-1, p.Index), seen.add("index", p.Index),
		checkRange("slices", 1, maxComputes, p.Slices),
		checkRange("memory_mib", 1, of.MemoryMiB, p.MemoryMiB),
		checkRange("max_count", 1, mig.MaxSlices, p.MaxCount),
		checkRange("span", 1, mig.MaxSlices, p.Span),
		checkRange("the number of starts", 1, mig.MaxSlices, len(p.Starts)),
		checkRange("an item of starts", 0, mig.MaxSlices-p.Span, p.Starts...),
	)
}

func (in Instance) check(profile mig.Profile, used mig.Mask, onHost unique) error {
	switch {
	case profile.Slices == 0:
		return fmt.Errorf("profile_id is %d; want the id of one of the GPU's profiles", in.Profile)
	case !slices.Contains(profile.Starts, in.Start):
		return fmt.Errorf("start is %d; want one of %v", in.Start, profile.Starts)
	case profile.At(in.Start).Mask()&used != 0:
		return fmt.Errorf("at start %d it overlaps another; move or remove one", in.Start)
	}
	err := cmp.Or(
		checkRange("id", 0, maxInstanceID, in.ID),
		checkRange("the number of compute_profiles", 0, maxProfiles, len(in.ComputeProfiles)),
	)
	seen, filled := unique{}, 0
	for _, p := range in.ComputeProfiles {
		err = cmp.Or(err, seen.add("compute profile", p.ID), seen.add("compute profile index", p.Index),
			checkRange("a compute profile's index", 0, maxProfiles-1, p.Index),
			checkRange("a compute profile's slices", 1, maxComputes, p.Slices),
			checkRange("a compute profile's max_count", 1, maxComputes, p.MaxCount))
	}
	for _, c := range in.Computes {
		if !slices.ContainsFunc(in.ComputeProfiles, func(p ComputeProfile) bool { return p.ID == c.Profile && p.Slices == c.Slices }) {
			err = cmp.Or(err, fmt.Errorf("compute instance %d matches none of the compute_profiles in id and slices", c.ID))
		}
		filled += c.Slices
		err = cmp.Or(err, seen.add("compute instance", c.ID), checkName("uuid", c.UUID), onHost.add("uuid", c.UUID),
			checkRange("a compute instance's id", 0, maxComputes-1, c.ID),
			checkRange("a compute instance's start", 0, maxComputes-1, c.Start),
			checkRange("the sum of its compute instances' slices", 1, profile.Slices, filled))
	}
	return err
}
