package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/resreq"
)

// SlotPerCPU is the Slots of a host whose MXJ is "!".
const SlotPerCPU = -1

// Host is a member of the cluster.
type Host struct {
	Name      string            `cbor:"1,keyasint,omitempty"`
	Server    bool              `cbor:"2,keyasint,omitempty"` // runs jobs; other hosts only submit them
	Slots     int               `cbor:"3,keyasint,omitempty"`
	Type      string            `cbor:"4,keyasint,omitempty"` // empty to detect
	Model     string            `cbor:"5,keyasint,omitempty"` // empty to detect
	CPUFactor float64           `cbor:"6,keyasint,omitempty"`
	Resources map[string]string `cbor:"7,keyasint,omitempty"` // the site's static ones; a Boolean's value is 1
	Window    Window            `cbor:"8,keyasint,omitempty"` // in which it starts jobs
}

// Pool is one instance of a numeric resource that hosts share, such as a number of licences.
type Pool struct {
	Name     string   `cbor:"1,keyasint,omitempty"` // as the state counts its use
	Resource string   `cbor:"2,keyasint,omitempty"`
	Amount   int64    `cbor:"3,keyasint,omitempty"` // thousandths; an elim gives a dynamic resource's
	Hosts    []string `cbor:"4,keyasint,omitempty"` // sorted; empty means all
}

// Pool returns the shared instance of a resource that a host draws on, or nil.
func (c *Config) Pool(resource, host string) *Pool {
	return find(c.Pools, func(p *Pool) bool {
		_, listed := slices.BinarySearch(p.Hosts, host)
		return p.Resource == resource && (listed || len(p.Hosts) == 0)
	})
}

func (l *loader) loadCluster(file string) {
	sections, seen := l.sections(file, true), map[string]bool{}
	for _, s := range sections {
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
				h := Host{Server: true, Slots: SlotPerCPU, CPUFactor: 1}
				if s.apply(row, func(key, value string) error { return l.setHost(&h, key, value) }); seen[h.Name] {
					s.errorf(row[0].line, "the host %q is listed twice; keep one row", h.Name)
				}
				l.Hosts, seen[h.Name] = append(l.Hosts, h), true
			}
		case "parameters":
			s.apply(s.settings(), func(string, string) error { return ErrUnimplemented })
		case "resourcemap":
		default:
			s.skip(false)
		}
	}
	slices.SortFunc(l.Hosts, func(a, b Host) int { return strings.Compare(a.Name, b.Name) })
	for _, s := range sections {
		if s.name == "resourcemap" {
			for _, row := range s.rows("RESOURCENAME") {
				l.mapResource(s, row)
			}
		}
	}
	for _, name := range slices.Concat(l.Policy.Masters, l.Policy.AdminHosts) {
		if !seen[name] {
			l.source(file).errorf(place{}, "lsf.conf names the host %q, which is not listed here; add it to the Host section", name)
		}
	}
}

func (l *loader) setHost(h *Host, key, value string) error {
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
		if m := find(l.Models, func(m *Model) bool { return m.Name == value }); m != nil {
			h.CPUFactor = m.CPUFactor
		}
		return setName(&h.Model, value)
	case key != "RESOURCES":
		return ErrUnimplemented
	}
	for item := range strings.FieldsSeq(value) {
		name, value, _ := strings.Cut(item, "=")
		if strings.HasPrefix(name, "!") {
			return errGuard
		} else if err := l.giveResource(h, name, value); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) giveResource(h *Host, name, value string) error {
	switch r := l.Resource(name); {
	case r == nil && resreq.IsReserved(name):
		return nil
	case r == nil:
		return fmt.Errorf("lsf.shared defines no resource %q; add it to its Resource section", name)
	case r.Kind == resreq.Boolean:
		value = "1"
	case r.Dynamic:
		return nil
	case value == "":
		return fmt.Errorf("%s needs a value; write %[1]s=VALUE here, or VALUE@[hosts] in a ResourceMap", name)
	case r.Kind == resreq.Numeric:
		if _, err := resreq.ParseThousandths(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if h.Resources == nil {
		h.Resources = map[string]string{}
	}
	h.Resources[name] = value
	return nil
}

// mapResource reads a LOCATION such as 4@[h1 h2] 2@[others]. [default] gives each host its own.
func (l *loader) mapResource(s section, row []setting) {
	name := cell(row, "RESOURCENAME")
	r := l.Resource(name)
	if r == nil {
		s.warnf(row[0].line, "lsf.shared defines no resource %q of the site's, so this row has no effect; define it or remove the row", name)
		return
	}
	covered := map[string]bool{}
	s.apply(row, func(key, location string) error {
		for key == "LOCATION" && location != "" {
			instance, rest, closed := strings.Cut(location, "]")
			value, hosts, opened := strings.Cut(instance, "[")
			if location = strings.TrimSpace(rest); !opened || !closed {
				return errors.New("want instances such as 10@[all], 4@[h1 h2] or [default]")
			}
			if err := l.addInstance(*r, strings.TrimSuffix(strings.TrimSpace(value), "@"), hosts, covered); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *loader) addInstance(r resreq.Resource, value, hosts string, covered map[string]bool) error {
	each, rest := strings.TrimSpace(hosts) == "default", strings.TrimSpace(hosts) == "others"
	if each || rest {
		hosts = "all"
	}
	choices, err := l.ChooseHosts(hosts)
	if err != nil {
		return err
	}
	pool := Pool{Name: fmt.Sprint(r.Name, "#", len(covered)), Resource: r.Name}
	for _, choice := range choices {
		if covered[choice.Name] {
			continue
		}
		covered[choice.Name], pool.Hosts = true, append(pool.Hosts, choice.Name)
		if each || r.Kind != resreq.Numeric {
			if err := l.giveResource(l.Host(choice.Name), r.Name, value); err != nil {
				return err
			}
		}
	}
	if each || r.Kind != resreq.Numeric || len(pool.Hosts) == 0 {
		return nil
	}
	if len(pool.Hosts) == len(l.Hosts) {
		pool.Hosts = nil
	}
	if !r.Dynamic {
		pool.Amount, err = resreq.ParseThousandths(value)
	}
	l.Pools = append(l.Pools, pool)
	return err
}
