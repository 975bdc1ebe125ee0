package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"basalt/pkg/gpu/capture"
	"basalt/pkg/mig"
)

// Layout reads a GPU's instances from the driver.
func (m *Manager) Layout(uuid string) ([]capture.Instance, error) {
	c := m.card(uuid)
	return withDevice(c, c.captureInstances)
}

// IdleLayout is Layout for a GPU that is about to be emptied. It fails if anything uses the GPU.
// The instances that are kept for users' next jobs are destroyed first, since they are no part of the layout.
func (m *Manager) IdleLayout(uuid string) ([]capture.Instance, error) {
	c := m.card(uuid)
	return withDevice(c, func() ([]capture.Instance, error) {
		c.evict(func(hold) bool { return true })
		processes, _ := c.processes()
		switch {
		case len(c.holds) > 0:
			return nil, errHeld
		case len(processes) > 0:
			return nil, fmt.Errorf("process %d, which is no job's, uses the GPU; stop it and try again", processes[0].Pid)
		case len(c.stuck) > 0:
			return nil, fmt.Errorf("slices are stuck: %w", c.stuck[0].cause)
		}
		return c.captureInstances()
	})
}

// SetLayout gives an idle GPU exactly those instances, and returns what it then reads back.
// One that stands already is left alone. Stuck slices and refusals are forgotten.
func (m *Manager) SetLayout(uuid string, layout []capture.Instance) ([]capture.Instance, error) {
	defer m.Changed()
	c := m.card(uuid)
	return withDevice(c, func() ([]capture.Instance, error) {
		switch {
		case len(c.holds) > 0:
			return nil, errHeld
		case !c.info.MIG && len(layout) > 0:
			return nil, errors.New("MIG mode has been turned off")
		case !c.info.MIG:
			return nil, nil
		}
		// A later try at any of those places would destroy what is made here.
		c.stuck, c.owed = nil, nil
		c.forgetRefusals(func(refused) bool { return true })
		if err := c.setLayout(layout); err != nil {
			return nil, err
		}
		now, err := c.captureInstances()
		if err == nil && (len(now) != len(layout) || len(lacking(now, layout)) > 0) {
			err = fmt.Errorf("the driver lists %s, and not %s", Describe(c.info.Profiles, now), Describe(c.info.Profiles, layout))
		}
		return now, err
	})
}

// lacking returns those of the wanted instances that a layout does not have.
func lacking(layout, wanted []capture.Instance) []capture.Instance {
	return slices.DeleteFunc(slices.Clone(wanted), func(in capture.Instance) bool { return slices.ContainsFunc(layout, in.SameShape) })
}

func (c *card) setLayout(layout []capture.Instance) error {
	now, err := c.captureInstances()
	if err != nil {
		return err
	}
	for i, in := range c.instances {
		if slices.ContainsFunc(layout, now[i].SameShape) {
			continue
		}
		if err := c.destroyIdle(in); err != nil {
			return err
		}
	}
	// A driver gives out the lowest free ID, so this order brings back the old ones where it can.
	missing := lacking(now, layout)
	slices.SortFunc(missing, func(a, b capture.Instance) int { return cmp.Compare(a.ID, b.ID) })
	for _, in := range missing {
		if err := c.recreate(in); err != nil {
			return err
		}
	}
	return nil
}

func (c *card) recreate(in capture.Instance) error {
	i := slices.IndexFunc(c.info.Profiles, func(p mig.Profile) bool { return p.ID == in.Profile })
	if i < 0 {
		return fmt.Errorf("the GPU no longer offers the profile with the ID %d", in.Profile)
	}
	at := c.info.Profiles[i].At(in.Start)
	placement := nvml.GpuInstancePlacement{Start: uint32(at.Start), Size: uint32(at.Span)}
	handle, ret := c.device.CreateGpuInstanceWithPlacement(&c.profiles[i], &placement)
	if ret != nvml.SUCCESS {
		return check("creating "+at.String(), ret)
	}
	for _, compute := range in.Computes {
		profile := &nvml.ComputeInstanceProfileInfo{Id: compute.Profile}
		ret = nvml.ERROR_NOT_SUPPORTED
		if compute.Span > 0 && c.manager.has("nvmlGpuInstanceCreateComputeInstanceWithPlacement") {
			placement := nvml.ComputeInstancePlacement{Start: uint32(compute.Start), Size: uint32(compute.Span)}
			_, ret = handle.CreateComputeInstanceWithPlacement(profile, &placement)
		}
		if ret != nvml.SUCCESS { // the driver may choose the same place by itself
			_, ret = handle.CreateComputeInstance(profile)
		}
		if ret != nvml.SUCCESS {
			return check("creating a compute instance in "+at.String(), ret)
		}
	}
	return nil
}

// Describe writes a layout for people, such as "3g.40gb at 4 (1c+2c)".
func Describe(profiles []mig.Profile, layout []capture.Instance) string {
	var instances []string
	for _, in := range layout {
		var computes []string
		for _, compute := range in.Computes {
			computes = append(computes, fmt.Sprint(compute.Slices, "c"))
		}
		inside := cmp.Or(strings.Join(computes, "+"), "empty")
		instances = append(instances, fmt.Sprintf("%s at %d (%s)", mig.Find(profiles, in.Profile).Name, in.Start, inside))
	}
	return cmp.Or(strings.Join(instances, ", "), "no instance")
}

// Nodes returns the device files of the host's GPUs and MIG devices: those that a job with this access may open, and the rest.
func (s System) Nodes(access Access) (own, others []string) {
	for _, pattern := range []string{"dev/nvidia[0-9]", "dev/nvidia[0-9][0-9]", "dev/nvidia-caps*/*"} {
		paths, _ := filepath.Glob(s.path(pattern))
		for _, path := range paths {
			var stat unix.Stat_t
			err := unix.Stat(path, &stat)
			switch {
			case err != nil, stat.Mode&unix.S_IFMT != unix.S_IFCHR, !slices.Contains(access.Majors, unix.Major(stat.Rdev)):
			case slices.Contains(access.Allowed, stat.Rdev):
				own = append(own, path)
			default:
				others = append(others, path)
			}
		}
	}
	return own, others
}
