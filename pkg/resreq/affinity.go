package resreq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Affinity gives each task processor units that no other job with an affinity gets.
type Affinity struct {
	Unit        ProcessorUnit `cbor:"1,keyasint,omitempty"`
	Count       int           `cbor:"2,keyasint,omitempty"` // for each task
	Within      ProcessorUnit `cbor:"3,keyasint,omitempty"` // the units of a group must share one of these, if not empty
	Balance     bool          `cbor:"4,keyasint,omitempty"` // spread the tasks over the sockets
	LocalMemory bool          `cbor:"5,keyasint,omitempty"` // membind=localonly
	Text        string        `cbor:"6,keyasint,omitempty"`
	// Groups is how many equal groups a task's units form. 0 means one.
	Groups int `cbor:"7,keyasint,omitempty" format:"4"`
}

// ProcessorUnit is a level of a host's topology.
type ProcessorUnit string

// The units.
const (
	Thread ProcessorUnit = "thread"
	Core   ProcessorUnit = "core"
	Socket ProcessorUnit = "socket"
	NUMA   ProcessorUnit = "numa"
)

// within reports whether every unit u lies inside one unit other. Sockets and NUMA nodes nest either way, by the machine.
func (u ProcessorUnit) within(other ProcessorUnit) bool {
	return u == other || u == Thread || u == Core && other != Thread
}

func parseUnitName(s string) (ProcessorUnit, error) {
	return ProcessorUnit(s), oneOf(s, string(Thread), string(Core), string(Socket), string(NUMA))
}

func (a *Affinity) format() string {
	if a == nil {
		return ""
	}
	return " affinity[" + a.Text + "]"
}

// parseAffinity reads core(2,same=socket)*3:cpubind=core:membind=localonly:distribute=balance, of which every part is optional.
func (s Site) parseAffinity(body string) (*Affinity, error) {
	a := &Affinity{Unit: Core, Count: 1, Text: strings.TrimSpace(body)}
	var bind ProcessorUnit
	var seen []string
	for _, item := range splitOutside(strings.ToLower(strings.Join(strings.Fields(body), "")), ":") {
		if item == "" {
			continue
		}
		var err error
		key, value, _ := strings.Cut(item, "=")
		switch key {
		case "cpubind":
			bind, err = parseUnitName(value)
		case "membind":
			a.LocalMemory, err = value == "localonly", oneOf(value, "localonly", "localprefer")
		case "distribute":
			policy, _, narrowed := strings.Cut(value, "(")
			a.Balance, err = policy == "balance", oneOf(policy, "pack", "balance", "any")
			if narrowed {
				s.warn("In affinity[], %s is taken as distribute=%s: the tasks may not fit in one such unit", item, policy)
			}
		default:
			key = "the units"
			err = a.setUnits(item)
		}
		if err != nil {
			return nil, badSyntax("%s in affinity[]: %w", item, err)
		}
		if slices.Contains(seen, key) {
			s.warn("affinity[] gives %s twice, and only %s counts", key, item)
		}
		seen = append(seen, key)
	}
	if bind != "" && !bind.within(a.Unit) {
		s.warn("cpubind=%s binds a task only to the %ss that it is given; ask for affinity[%[1]s] to have a whole one", bind, a.Unit)
	}
	return a, nil
}

// setUnits reads unit[(count[,option]...)][*groups].
func (a *Affinity) setUnits(item string) (err error) {
	item, times, repeated := strings.Cut(item, "*")
	name, inside, opened := strings.Cut(item, "(")
	inside, closed := strings.CutSuffix(inside, ")")
	a.Unit, err = parseUnitName(name)
	if err != nil || opened != closed {
		return errors.New("want units such as core or core(2), or cpubind, membind or distribute")
	}
	a.Count, a.Within, a.Groups = 1, "", 0
	for i, option := range splitOutside(inside, ",") {
		key, value, hasValue := strings.Cut(option, "=")
		switch {
		case option == "":
		case i == 0 && !hasValue:
			a.Count, err = parseCount(option, MaxGPUs)
		case key == "same":
			a.Within, err = parseUnitName(value)
		case key == "exclusive":
			err = a.checkExclusive(value)
		default:
			err = errors.New("want same= or exclusive=")
		}
		if err != nil {
			return err
		}
	}
	if !repeated {
		return nil
	}
	groups, err := parseCount(times, MaxGPUs)
	a.Count *= groups
	if a.Within != "" && groups > 1 {
		a.Groups = groups
	}
	return err
}

// checkExclusive reads (level[,scope]). Units are always exclusive, and keeping a larger one free is not implemented.
func (a *Affinity) checkExclusive(value string) error {
	name, _, _ := strings.Cut(strings.Trim(value, "()"), ",")
	level, err := parseUnitName(name)
	if err == nil && !level.within(a.Unit) {
		return fmt.Errorf("only exclusive=(%s,...) is implemented here; ask for whole units of the larger kind", a.Unit)
	}
	return err
}
