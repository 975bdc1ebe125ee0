package conf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/text"
)

// Group is a named set of hosts or users.
type Group struct {
	Name    string   `cbor:"1,keyasint,omitempty"`
	Written []string `cbor:"2,keyasint,omitempty"` // its members as the file has them
	Hosts   []string `cbor:"3,keyasint,omitempty"` // a host group's, sorted
	Shares  []Share  `cbor:"4,keyasint,omitempty"` // among a user group's members
}

// HostGroup returns the group of that name, or nil.
func (c *Config) HostGroup(name string) *Group {
	return find(c.HostGroups, func(g *Group) bool { return g.Name == name })
}

// ErrNoHost is wrapped by the error for a name that stands for no host.
var ErrNoHost = errors.New("Bad host name, host group name or cluster name") //nolint:staticcheck // LSF's sentence

// HostsNamed returns the hosts that one word stands for: a host, a group, all,
// the cluster, a pattern such as gpu*, or a range such as node[01-20].
func (c *Config) HostsNamed(word string) (names []string, err error) {
	if c.Host(word) != nil {
		return []string{word}, nil
	} else if g := c.HostGroup(strings.TrimSuffix(word, "/")); g != nil {
		return g.Hosts, nil
	}
	all, numbered := isAll(word) || word == c.Cluster, parseNumbered(word)
	prefix := word[:strings.IndexAny(word+"*", "*[")]
	if all {
		prefix = ""
	} else if numbered != nil {
		prefix = numbered.prefix + numbered.leadingDigits()
	}
	first, _ := slices.BinarySearchFunc(c.Hosts, prefix, func(h Host, prefix string) int { return strings.Compare(h.Name, prefix) })
	for i := first; i < len(c.Hosts) && strings.HasPrefix(c.Hosts[i].Name, prefix); i++ {
		if name := c.Hosts[i].Name; all || numbered == nil && text.Match(word, name) || numbered.fits(name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 && !isAll(word) && !strings.ContainsAny(word, "*[") {
		return nil, fmt.Errorf("%s: %w", word, ErrNoHost)
	}
	return names, nil
}

// numbered is a pattern such as node[01-20,25]-ib.
type numbered struct {
	prefix, suffix string
	spans          []numberSpan
	next           *numbered // the suffix, if it has numbers too
}

type numberSpan struct{ from, to, width int }

// parseNumbered returns nil for a pattern without brackets.
func parseNumbered(pattern string) *numbered {
	prefix, rest, _ := strings.Cut(pattern, "[")
	list, suffix, closed := strings.Cut(rest, "]")
	if !closed {
		return nil
	}
	p := &numbered{prefix: prefix, suffix: suffix}
	if strings.Count(suffix, "[") < maxName { // no name could have more numbers
		p.next = parseNumbered(suffix)
	}
	for item := range strings.SplitSeq(list, ",") {
		first, last, _ := strings.Cut(strings.Replace(item, ":", "-", 1), "-")
		from, _ := strconv.Atoi(first)
		to, _ := strconv.Atoi(cmp.Or(last, first))
		p.spans = append(p.spans, numberSpan{from, to, min(len(first), maxName)})
	}
	return p
}

// leadingDigits returns those with which all of the pattern's numbers start.
func (p *numbered) leadingDigits() string {
	digits := func(n, width int) string { return fmt.Sprintf("%0*d", width, n) }
	common := digits(p.spans[0].from, p.spans[0].width)
	for _, s := range p.spans {
		from, to := digits(s.from, s.width), digits(s.to, s.width)
		for common != "" && (len(from) != len(to) || !strings.HasPrefix(from, common) || !strings.HasPrefix(to, common)) {
			common = common[:len(common)-1]
		}
	}
	return common
}

func (p *numbered) fits(name string) bool {
	if p == nil || !strings.HasPrefix(name, p.prefix) {
		return false
	}
	name = name[len(p.prefix):]
	tail := strings.TrimLeftFunc(name, func(r rune) bool { return '0' <= r && r <= '9' })
	digits := name[:len(name)-len(tail)]
	if digits == "" {
		return false
	}
	n, err := strconv.Atoi(digits)
	return err == nil && slices.ContainsFunc(p.spans, func(s numberSpan) bool {
		return s.from <= n && n <= s.to && len(digits) == max(s.width, len(strings.TrimLeft(digits, "0")), 1)
	}) && (text.Match(p.suffix, tail) || p.next.fits(tail))
}

func isAll(word string) bool { return strings.EqualFold(word, "all") }

// ChooseHosts reads a list as bsub -m and a queue's HOSTS have it: words with +N for a
// preference or ! for a first host, ~ to exclude, and others for all that are not named.
func (c *Config) ChooseHosts(written string) ([]job.HostChoice, error) {
	type pick struct {
		job.HostChoice
		excluded bool
	}
	picks := map[string]*pick{}
	var others *job.HostChoice
	for item := range strings.FieldsSeq(strings.Trim(written, `"'`)) {
		var choice job.HostChoice
		item, without := strings.CutPrefix(strings.TrimSuffix(item, ","), "~")
		item, choice.First = strings.CutSuffix(item, "!")
		item, preference, preferred := strings.Cut(item, "+")
		if preferred && setInt(&choice.Preference, cmp.Or(preference, "1"), 0, maxInt) != nil {
			return nil, fmt.Errorf("%s+%s: want a whole number after +", item, preference)
		}
		if item == "others" {
			others = &choice
			continue
		}
		names, err := c.HostsNamed(item)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			p := picks[name]
			if p == nil {
				p = &pick{HostChoice: job.HostChoice{Name: name}}
				picks[name] = p
			}
			p.Preference, p.First, p.excluded = max(p.Preference, choice.Preference), p.First || choice.First, p.excluded || without
		}
	}
	var chosen []job.HostChoice
	for i := 0; others != nil && i < len(c.Hosts); i++ {
		if others.Name = c.Hosts[i].Name; picks[others.Name] == nil {
			chosen = append(chosen, *others)
		}
	}
	for _, p := range picks {
		if !p.excluded {
			chosen = append(chosen, p.HostChoice)
		}
	}
	slices.SortFunc(chosen, func(a, b job.HostChoice) int { return strings.Compare(a.Name, b.Name) })
	return chosen, nil
}

// loadBatchHosts reads lsb.hosts.
func (l *loader) loadBatchHosts(file string) {
	sections := l.sections(file, false)
	for _, s := range sections {
		switch s.name {
		case "hostgroup":
			for _, row := range s.rows("GROUP_NAME") {
				var g Group
				s.apply(row, func(key, value string) error { return l.setHostGroup(&g, key, value) })
				l.HostGroups = append(l.HostGroups, g)
			}
		case "host":
		default:
			s.skip(s.name == "hostpartition")
		}
	}
	kinds := map[string][]string{} // the hosts of each type and model
	for _, h := range l.Hosts {
		for _, kind := range []string{h.Type, h.Model} {
			kinds[kind] = append(kinds[kind], h.Name)
		}
	}
	// A host's own row wins over its group's, model's or type's, and those over the default. Of equals the later wins.
	ranks, userSlots := map[string]int{}, map[string]string{}
	for _, s := range sections {
		for _, row := range s.rowsIf(s.name == "host", "HOST_NAME") {
			settings := Host{Slots: SlotPerCPU}
			s.apply(row, settings.setBatch)
			names, rank := l.hostsOfRow(cell(row, "HOST_NAME"), kinds)
			if len(names) == 0 && rank > 1 {
				s.warnf(row[0].line, "the cluster file has no host, type or model %q, so this row has no effect; check its spelling", cell(row, "HOST_NAME"))
			}
			for _, name := range names {
				if h := l.Host(name); rank >= ranks[name] {
					ranks[name], h.Slots, h.Window = rank, settings.Slots, settings.Window
					userSlots[name] = cell(row, string(HostUserSlots))
				}
			}
		}
	}
	alike := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(userSlots)) {
		alike[userSlots[name]] = append(alike[userSlots[name]], name)
	}
	for _, value := range slices.Sorted(maps.Keys(alike)) {
		names := alike[value]
		if limit, err := l.slotLimit(Limit{Hosts: Consumers{names, true}, OnHosts: names}, HostUserSlots, value); err == nil {
			l.Limits = append(l.Limits, limit)
		}
	}
}

func (l *loader) hostsOfRow(word string, kinds map[string][]string) (names []string, rank int) {
	if strings.EqualFold(word, "default") {
		names, _ = l.HostsNamed("all")
		return names, 1
	} else if l.Host(word) != nil {
		return []string{word}, 3
	}
	names, _ = l.HostsNamed(word)
	return append(slices.Clip(names), kinds[word]...), 2
}

func (h *Host) setBatch(key, value string) (err error) {
	switch {
	case key == "HOST_NAME", key == "MXJ" && value == "!":
	case key == "MXJ":
		return setInt(&h.Slots, value, 0, 1<<20)
	case key == string(HostUserSlots):
		return setInt(new(int), value, 0, maxInt)
	case key == "DISPATCH_WINDOW":
		h.Window, err = parseWindow(value)
	case key == "AFFINITY":
		return alwaysSo(value, true)
	case key == "MIG", key == "CHKPNT": // when to migrate a job, and how to checkpoint one
		return ErrUnimplemented
	default:
		return guardAmount(value)
	}
	return err
}

func (l *loader) setHostGroup(g *Group, key, value string) error {
	switch key {
	case "GROUP_NAME":
		if l.Host(value) != nil || l.HostGroup(value) != nil || isAll(value) {
			return errors.New("a host or another group has that name; choose another")
		}
		return setName(&g.Name, value)
	case "GROUP_MEMBER":
		choices, err := l.ChooseHosts(value)
		for _, choice := range choices {
			g.Hosts = append(g.Hosts, choice.Name)
		}
		g.Written = strings.Fields(value)
		return withHostAdvice(err)
	case "CONDENSE":
		return alwaysSo(value, false)
	}
	return ErrUnimplemented
}

func withHostAdvice(err error) error {
	if errors.Is(err, ErrNoHost) {
		return fmt.Errorf("%w; want hosts of the cluster file, or groups that lsb.hosts has defined by then", err)
	}
	return err
}
