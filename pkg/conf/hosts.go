package conf

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// SlotPerCPU is the Slots of a host whose MXJ is "!".
const SlotPerCPU = -1

// Host is a member of the cluster.
type Host struct {
	Name   string `cbor:"1,keyasint,omitempty"`
	Server bool   `cbor:"2,keyasint,omitempty"` // runs jobs; other hosts only submit them
	Slots  int    `cbor:"3,keyasint,omitempty"`
	Type   string `cbor:"4,keyasint,omitempty"` // empty to detect
	Model  string `cbor:"5,keyasint,omitempty"` // empty to detect
}

func (l *loader) loadShared(file string) {
	for _, s := range l.sections(file, true) {
		if s.name != "cluster" {
			s.skip(false)
			continue
		}
		for _, row := range s.rows("CLUSTERNAME") {
			s.apply(row, func(key, value string) error {
				switch {
				case key != "CLUSTERNAME":
					return ErrUnimplemented
				case l.Cluster != "":
					return errors.New("Basalt runs one cluster; keep one row") //nolint:staticcheck // a name
				}
				return setName(&l.Cluster, value)
			})
		}
	}
	if l.Cluster == "" {
		l.source(file).errorf(0, "no cluster is named; add a Cluster section with a ClusterName column")
	}
}

func (l *loader) loadCluster(file string) {
	seen := map[string]bool{}
	for _, s := range l.sections(file, true) {
		switch s.name {
		case "clusteradmins":
			s.apply(s.settings(), func(key, value string) error {
				if key != "ADMINISTRATORS" {
					return ErrUnimplemented
				}
				l.Admins = append(l.Admins, list(value)...)
				return nil
			})
		case "host":
			for _, row := range s.rows("HOSTNAME") {
				h := Host{Server: true, Slots: SlotPerCPU}
				if s.apply(row, h.set); seen[h.Name] {
					s.errorf(row[0].line, "the host %q is listed twice; keep one row", h.Name)
				}
				l.Hosts, seen[h.Name] = append(l.Hosts, h), true
			}
		default:
			s.skip(false)
		}
	}
	slices.SortFunc(l.Hosts, func(a, b Host) int { return strings.Compare(a.Name, b.Name) })
	for _, name := range slices.Concat(l.Policy.Masters, l.Policy.AdminHosts) {
		if !seen[name] {
			l.source(file).errorf(0, "lsf.conf names the host %q, which is not listed here; add it to the Host section", name)
		}
	}
}

func (h *Host) set(key, value string) error {
	switch {
	case key == "HOSTNAME":
		return setName(&h.Name, value)
	case key == "SERVER":
		return setBool(&h.Server, value)
	case value == "!":
		return nil
	case key == "TYPE":
		return setName(&h.Type, value)
	case key == "MODEL":
		return setName(&h.Model, value)
	}
	return ErrUnimplemented
}

// loadSlots reads lsb.hosts. A host's own row wins over the default row, and a later row over an earlier.
func (l *loader) loadSlots(file string) {
	slots := map[string]*int{"default": new(SlotPerCPU)}
	for _, s := range l.sections(file, false) {
		if s.name != "host" {
			s.skip(false)
			continue
		}
		for _, row := range s.rows("HOST_NAME") {
			count := SlotPerCPU
			s.apply(row, func(key, value string) error {
				switch {
				case key == "HOST_NAME" && strings.EqualFold(value, "default"):
					slots["default"] = &count
				case key == "HOST_NAME" && l.Host(value) == nil:
					return errors.New("no such host; name one from the cluster file, or default")
				case key == "HOST_NAME":
					slots[value] = &count
				case key == "MXJ" && value != "!":
					return setInt(&count, value, 0, 1<<20)
				case key == "AFFINITY":
					return ErrUnimplemented
				case key != "MXJ":
					return errGuard
				}
				return nil
			})
		}
	}
	for i := range l.Hosts {
		l.Hosts[i].Slots = *cmp.Or(slots[l.Hosts[i].Name], slots["default"])
	}
}
