package resreq

import (
	"errors"
	"fmt"
	"strings"
)

// Affinity gives each task processor units that no other job with an affinity gets.
type Affinity struct {
	Unit        ProcessorUnit `cbor:"1,keyasint,omitempty"`
	Count       int           `cbor:"2,keyasint,omitempty"` // for each task
	Within      ProcessorUnit `cbor:"3,keyasint,omitempty"` // a task's units must share one of these, if not empty
	Balance     bool          `cbor:"4,keyasint,omitempty"` // spread the tasks over the sockets
	LocalMemory bool          `cbor:"5,keyasint,omitempty"` // membind=localonly
	Text        string        `cbor:"6,keyasint,omitempty"`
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

func parseUnitName(s string) (ProcessorUnit, error) {
	s = strings.TrimSpace(s)
	return ProcessorUnit(s), oneOf(s, string(Thread), string(Core), string(Socket), string(NUMA))
}

func (a *Affinity) format() string {
	if a == nil {
		return ""
	}
	return " affinity[" + a.Text + "]"
}

// parseAffinity reads core(2,same=socket)*3:cpubind=core:membind=localonly:distribute=balance.
func parseAffinity(body string) (*Affinity, error) {
	a := &Affinity{Unit: Core, Count: 1, Text: strings.TrimSpace(body)}
	for _, item := range splitOutside(strings.ToLower(strings.ReplaceAll(body, " ", "")), ":") {
		var err error
		switch key, value, _ := strings.Cut(item, "="); key {
		case "cpubind":
			_, err = parseUnitName(value) // a task is bound to exactly its own units
		case "membind":
			a.LocalMemory, err = value == "localonly", oneOf(value, "localonly", "localprefer")
		case "distribute":
			value, _, _ = strings.Cut(value, "(")
			a.Balance, err = value == "balance", oneOf(value, "pack", "balance", "any")
		default:
			err = a.setUnits(item)
		}
		if err != nil {
			return nil, badSyntax("%s in affinity[]: %w", item, err)
		}
	}
	return a, nil
}

func (a *Affinity) setUnits(item string) (err error) {
	item, times, repeated := strings.Cut(item, "*")
	name, inside, _ := strings.Cut(item, "(")
	inside, closed := strings.CutSuffix(inside, ")")
	if a.Unit, err = parseUnitName(name); err != nil || !closed {
		return errors.New("want units such as core(2), or cpubind, membind or distribute")
	}
	options := splitOutside(inside, ",")
	if a.Count, err = parseCount(options[0], MaxGPUs); err != nil {
		return err
	}
	for _, option := range options[1:] {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "same":
			a.Within, err = parseUnitName(value)
		case "exclusive":
			// Units are always exclusive. Keeping a larger one free is not implemented.
			if level, _, _ := strings.Cut(strings.TrimPrefix(value, "("), ","); ProcessorUnit(level) != a.Unit {
				err = fmt.Errorf("only exclusive=(%s,...) is implemented here; ask for whole units of the larger kind", a.Unit)
			}
		default:
			err = errors.New("want same= or exclusive=")
		}
		if err != nil {
			return err
		}
	}
	if repeated {
		n, err := parseCount(times, MaxGPUs)
		a.Count *= n
		return err
	}
	return nil
}
