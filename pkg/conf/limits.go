package conf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// What a limit can count, besides memory and the site's resources.
const (
	Slots     = "slots"
	Jobs      = "jobs"
	GPUs      = "ngpus_physical" // whole GPUs and MIG devices, in thousandths
	MIGSlices = "mig_slices"     // compute slices, in thousandths
)

// Limit bounds what some jobs hold together. The slot limits of lsb.queues, lsb.hosts
// and lsb.users are Limits too, so that one piece of code counts and enforces them all.
type Limit struct {
	Name     string    `cbor:"1,keyasint,omitempty"`
	Key      LimitKey  `cbor:"2,keyasint,omitempty"`
	Users    Consumers `cbor:"3,keyasint,omitempty"`
	Queues   Consumers `cbor:"4,keyasint,omitempty"`
	Hosts    Consumers `cbor:"5,keyasint,omitempty"`
	Projects Consumers `cbor:"6,keyasint,omitempty"`
	Apps     Consumers `cbor:"7,keyasint,omitempty"`
	Caps     []Cap     `cbor:"8,keyasint,omitempty"`
	OnHosts  []string  `cbor:"9,keyasint,omitempty"` // what Hosts stands for, sorted; it may be empty for all
}

// LimitKey is the setting that a limit comes from. It is empty for lsb.resources.
type LimitKey string

// The settings outside lsb.resources.
const (
	QueueSlots       LimitKey = "QJOB_LIMIT"
	QueueUserSlots   LimitKey = "UJOB_LIMIT"
	QueueHostSlots   LimitKey = "HJOB_LIMIT"
	QueueSlotsPerCPU LimitKey = "PJOB_LIMIT"
	HostUserSlots    LimitKey = "JL/U"
	UserSlots        LimitKey = "MAX_JOBS"
	UserSlotsPerCPU  LimitKey = "JL/P"
)

// Consumers is whom a limit concerns. Without Words that is everyone.
type Consumers struct {
	Words []string `cbor:"1,keyasint,omitempty"`
	Each  bool     `cbor:"2,keyasint,omitempty"` // each has the amount to itself
}

// Cap is the most of one resource, in the units of resreq.Usage.
type Cap struct {
	Resource string `cbor:"1,keyasint,omitempty"`
	Most     int64  `cbor:"2,keyasint,omitempty"`
	Relative bool   `cbor:"3,keyasint,omitempty"` // Most is thousandths of what the host has: CPUs for slots, or else memory
}

// Meter is one counter of a limit. A consumer is named only if each has its own.
type Meter struct {
	Limit   int    `cbor:"1,keyasint,omitempty"` // index into Config.Limits
	User    string `cbor:"2,keyasint,omitempty"`
	Queue   string `cbor:"3,keyasint,omitempty"`
	Host    string `cbor:"4,keyasint,omitempty"`
	Project string `cbor:"5,keyasint,omitempty"`
	App     string `cbor:"6,keyasint,omitempty"`
}

// Compare orders meters by limit and then by consumer.
func (m Meter) Compare(o Meter) int {
	if m.Limit != o.Limit {
		return m.Limit - o.Limit
	}
	return slices.Compare([]string{m.User, m.Queue, m.Host, m.Project, m.App}, []string{o.User, o.Queue, o.Host, o.Project, o.App})
}

// Owner returns a job's owner, as far as the configuration knew of them at submission.
func Owner(spec *job.Spec) Person { return Person{spec.User, spec.UnixGroups} }

// Meters returns the counters that a job runs on. Meter.On completes them for a host.
func (c *Config) Meters(spec *job.Spec) (meters []Meter) {
	for i := range c.Limits {
		l := &c.Limits[i]
		if l.Queues.Has(spec.Queue) && l.Projects.Has(spec.Project) && l.Apps.Has(spec.App) &&
			(len(l.Users.Words) == 0 || c.Among(Owner(spec), l.Users.Words)) {
			meters = append(meters, Meter{i, l.Users.own(spec.User), l.Queues.own(spec.Queue), "", l.Projects.own(spec.Project), l.Apps.own(spec.App)})
		}
	}
	return meters
}

// On returns the meter as it counts on one host, if it does. The host "" stands for any.
func (m Meter) On(c *Config, host string) (Meter, bool) {
	l := &c.Limits[m.Limit]
	m.Host = l.Hosts.own(host)
	return m, len(l.Hosts.Words) == 0 || l.NamesHost(host)
}

// NamesHost reports whether the limit's Hosts stand for a host.
func (l *Limit) NamesHost(name string) bool {
	_, listed := slices.BinarySearch(l.OnHosts, name)
	return listed || name != "" && len(l.Hosts.Words) == 1 && isAll(l.Hosts.Words[0])
}

// Has reports whether a queue, project or application is among the consumers.
func (c Consumers) Has(name string) bool {
	return len(c.Words) == 0 || name != "" && (slices.Contains(c.Words, name) || slices.ContainsFunc(c.Words, isAll)) && !slices.Contains(c.Words, "~"+name)
}

func (c Consumers) own(name string) string {
	if c.Each {
		return name
	}
	return ""
}

// SlotLimit returns the first cap that a setting puts on a queue, host or user, or nil.
func (c *Config) SlotLimit(key LimitKey, who Person) *Cap {
	for i := range c.Limits {
		l := &c.Limits[i]
		switch {
		case l.Key != key:
		case key == HostUserSlots && l.NamesHost(who.Name), key != HostUserSlots && l.Name == who.Name,
			(key == UserSlots || key == UserSlotsPerCPU) && l.Users.Each && c.UserGroup(who.Name) == nil && c.Among(who, l.Users.Words):
			return &l.Caps[0]
		}
	}
	return nil
}

var eachOfAll = Consumers{[]string{"all"}, true}

// slotLimit reads one of the settings that have a LimitKey, for the consumers that l names.
func (l *loader) slotLimit(limit Limit, key LimitKey, value string) (_ Limit, err error) {
	limit.Key, limit.Caps = key, []Cap{{Resource: Slots}}
	if key == QueueUserSlots || key == HostUserSlots {
		limit.Users = eachOfAll
	}
	if key == QueueHostSlots || key == QueueSlotsPerCPU || key == UserSlotsPerCPU {
		limit.Hosts = eachOfAll
	}
	if key == QueueSlotsPerCPU || key == UserSlotsPerCPU {
		limit.Caps[0].Relative = true
		limit.Caps[0].Most, err = resreq.ParseThousandths(value)
		return limit, err
	}
	var most int
	err = setInt(&most, value, 0, maxInt)
	limit.Caps[0].Most = int64(most)
	return limit, err
}

// loadUserLimits reads the User section of lsb.users.
func (l *loader) loadUserLimits(s section) {
	rows, unlisted := s.rows("USER_NAME"), []string{"all"}
	for _, row := range rows {
		// A group's row bounds its sum, and leaves its members under the default.
		if name := cell(row, "USER_NAME"); name != "default" && l.UserGroup(strings.TrimSuffix(name, "/")) == nil {
			unlisted = append(unlisted, "~"+name)
		}
	}
	for _, row := range rows {
		name := cell(row, "USER_NAME")
		users := Consumers{[]string{name}, strings.HasSuffix(name, "@")}
		if name == "default" {
			users = Consumers{unlisted, true}
		}
		s.apply(row, func(key, value string) error {
			switch key := LimitKey(key); key {
			case "USER_NAME":
				return nil
			case UserSlots, UserSlotsPerCPU:
				limit, err := l.slotLimit(Limit{Name: name, Users: users}, key, value)
				l.Limits = append(l.Limits, limit)
				return err
			case "PRIORITY":
				return ErrUnimplemented
			}
			return guardAmount(value)
		})
	}
}

func (l *loader) loadResources(file string) {
	for _, s := range l.sections(file, false) {
		switch {
		case s.name != "limit":
			s.skip(s.name == "guaranteedresourcepool" || s.name == "reservationusage")
		case len(s.body) == 0:
		case strings.Contains(s.body[0].text, "="):
			l.addLimit(s, s.begin.number, s.settings())
		default:
			for _, row := range s.rows("") {
				l.addLimit(s, row[0].line, row)
			}
		}
	}
}

func (l *loader) addLimit(s section, at place, settings []setting) {
	limit, before := Limit{}, len(l.problems)
	s.apply(settings, func(key, value string) error { return l.setResourceLimit(&limit, key, value) })
	taken := func(name string) bool {
		return slices.ContainsFunc(l.Limits, func(other Limit) bool { return other.Key == "" && other.Name == name })
	}
	for n := 0; limit.Name == ""; n++ {
		if name := fmt.Sprintf("NONAME%03d", n); !taken(name) {
			limit.Name = name
		}
	}
	switch {
	case l.problems[before:].Fatal():
	case len(limit.Caps) == 0:
		s.errorf(at, "the limit %s bounds nothing; give it SLOTS, JOBS, MEM, SWP, TMP or RESOURCE", limit.Name)
	case !limit.Hosts.Each && slices.ContainsFunc(limit.Caps, func(c Cap) bool { return c.Relative }):
		s.errorf(at, "the limit %s has a percentage or SLOTS_PER_PROCESSOR, which are of one host; add PER_HOST", limit.Name)
	case taken(limit.Name):
		s.errorf(at, "the limit %q is defined twice; rename or remove one", limit.Name)
	default:
		l.Limits = append(l.Limits, limit)
	}
}

func (l *loader) setResourceLimit(limit *Limit, key, value string) error {
	if value = strings.TrimSpace(strings.Trim(value, "()")); value == "" || value == "-" {
		return nil
	}
	switch key {
	case "NAME":
		return setName(&limit.Name, value)
	case "INELIGIBLE": // it only changes how pending time is counted
		return alwaysSo(value, false)
	case "SLOTS", "JOBS":
		var most int
		err := setInt(&most, value, 0, maxInt)
		limit.Caps = append(limit.Caps, Cap{Resource: strings.ToLower(key), Most: int64(most)})
		return err
	case "SLOTS_PER_PROCESSOR":
		most, err := resreq.ParseThousandths(value)
		limit.Caps = append(limit.Caps, Cap{Slots, most, true})
		return err
	case "MEM", "SWP", "TMP":
		return l.addAmount(limit, strings.ToLower(key), value)
	case "RESOURCE":
		items, ok := bracketed(value)
		if !ok {
			return errors.New("want pairs such as [ngpus_physical,8] [mig_slices,14]")
		}
		for _, item := range items {
			if r := l.Resource(item[0]); item[0] != GPUs && item[0] != MIGSlices && (r == nil || r.Kind != resreq.Numeric) {
				return fmt.Errorf("%s cannot be limited; want ngpus_physical, mig_slices or a numeric resource of lsf.shared", item[0])
			} else if err := l.addAmount(limit, item[0], item[1]); err != nil {
				return err
			}
		}
		return nil
	}
	return l.setConsumers(limit, key, value)
}

func (l *loader) addAmount(limit *Limit, resource, amount string) error {
	if number, relative := strings.CutSuffix(amount, "%"); relative && resreq.IsMemory(resource) {
		var percent int
		err := setInt(&percent, number, 0, 100)
		limit.Caps = append(limit.Caps, Cap{resource, 10 * int64(percent), true})
		return err
	}
	most, err := l.Site().ParseAmount(resource, amount)
	limit.Caps = append(limit.Caps, Cap{Resource: resource, Most: most})
	return err
}

// bracketed reads pairs such as [a,1] [b, 2].
func bracketed(value string) (pairs [][2]string, ok bool) {
	for rest := strings.TrimSpace(value); rest != ""; rest = strings.TrimLeft(rest, " \t,") {
		var item string
		item, rest, ok = strings.Cut(rest, "]")
		words := list(strings.TrimPrefix(item, "["))
		if !ok || !strings.HasPrefix(item, "[") || len(words) != 2 || strings.Count(item, "[") > 1 {
			return nil, false
		}
		pairs = append(pairs, [2]string(words))
	}
	return pairs, ok
}

func (l *loader) setConsumers(limit *Limit, key, value string) error {
	kind, each := map[string]string{"PER_USER": "USERS", "PER_QUEUE": "QUEUES", "PER_HOST": "HOSTS", "PER_PROJECT": "PROJECTS", "PER_APP": "APPS"}[key]
	kind = cmp.Or(kind, key)
	to := map[string]*Consumers{"USERS": &limit.Users, "QUEUES": &limit.Queues, "HOSTS": &limit.Hosts, "PROJECTS": &limit.Projects, "APPS": &limit.Apps}[kind]
	if to == nil {
		return guardAmount(value)
	} else if len(to.Words) > 0 {
		return fmt.Errorf("%s and PER_%s exclude each other; keep one", kind, strings.TrimSuffix(kind, "S"))
	}
	*to = Consumers{list(value), each}
	for _, word := range to.Words {
		switch name := strings.TrimPrefix(word, "~"); {
		case isAll(name):
		case kind == "QUEUES" && l.Queue(name) == nil:
			return errors.New("lsb.queues has no queue " + name + "; name one that it defines")
		case kind == "APPS" && l.App(name) == nil:
			return errors.New("lsb.applications has no application " + name + "; name one that it defines")
		}
	}
	if kind != "HOSTS" {
		return nil
	}
	choices, err := l.ChooseHosts(value)
	for _, choice := range choices {
		limit.OnHosts = append(limit.OnHosts, choice.Name)
	}
	return withHostAdvice(err)
}
