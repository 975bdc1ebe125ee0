// Package resreq parses and merges resource requirements: bsub's -R and -gpu,
// and RES_REQ and GPU_REQ. It is pure, and the only place where either grammar is read.
package resreq

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Request is what a job needs besides slots. The first choice that fits is taken.
type Request struct {
	Choices []Choice `cbor:"1,keyasint,omitempty"` // empty if the job needs nothing
}

// Choice is one alternative. It has several parts if it is compound, each on hosts of its own.
type Choice struct {
	Parts []Part `cbor:"1,keyasint,omitempty"`
}

// Part is what some of a job's tasks need.
type Part struct {
	Tasks    int         `cbor:"1,keyasint,omitempty"` // 0 means all that no other part takes
	Select   []Condition `cbor:"2,keyasint,omitempty"`
	Order    []OrderKey  `cbor:"3,keyasint,omitempty"`
	Usage    []Usage     `cbor:"4,keyasint,omitempty"`
	Span     Span        `cbor:"5,keyasint,omitempty"`
	Same     []string    `cbor:"6,keyasint,omitempty"`
	Affinity *Affinity   `cbor:"7,keyasint,omitempty"`
	GPU      *GPU        `cbor:"8,keyasint,omitempty"`

	// These come from rusage[], and last until the levels are merged.
	gpuKeys  keys
	zeroGPUs bool
}

// OrderKey is one item of order[].
type OrderKey struct {
	Resource string `cbor:"1,keyasint,omitempty"`
	Reverse  bool   `cbor:"2,keyasint,omitempty"`
}

// Scope says how often an amount is reserved.
type Scope string

// The scopes.
const (
	PerHost Scope = "host"
	PerTask Scope = "task"
	PerJob  Scope = "job"
)

// Usage is one reservation of rusage[].
type Usage struct {
	Resource string        `cbor:"1,keyasint,omitempty"`
	Amount   int64         `cbor:"2,keyasint,omitempty"` // MiB of mem, swp or tmp; thousandths of any other
	Per      Scope         `cbor:"3,keyasint,omitempty"`
	Duration time.Duration `cbor:"4,keyasint,omitempty"` // 0 means for the whole run
}

// IsMemory reports whether a resource is measured in MiB.
func IsMemory(resource string) bool {
	return resource == "mem" || resource == "swp" || resource == "tmp"
}

// On returns the amount that a host with that many of the job's tasks reserves.
func (u Usage) On(tasks int, firstHost bool) int64 {
	switch {
	case u.Per == PerTask:
		return u.Amount * int64(tasks)
	case u.Per == PerJob && !firstHost:
		return 0
	}
	return u.Amount
}

// Span is how tasks are spread over hosts. The zero Span takes as few hosts as it can.
type Span struct {
	Hosts  int `cbor:"1,keyasint,omitempty"` // exactly so many
	Tile   int `cbor:"2,keyasint,omitempty"` // tasks on each host, or Even for all of its slots
	Block  int `cbor:"3,keyasint,omitempty"` // each host takes a multiple
	Stripe int `cbor:"4,keyasint,omitempty"` // as many hosts as possible, with at most so many tasks on each, or Even for any number
}

// Even stands for the value "!", or for none where one is optional.
const Even = -1

var nothing = []Choice{{Parts: []Part{{}}}}

// Alternatives returns the choices, of which there is at least one.
func (r Request) Alternatives() []Choice {
	if len(r.Choices) == 0 {
		return nothing
	}
	return r.Choices
}

// FirstGPU returns the first request for GPUs in the choice, or nil.
func (c Choice) FirstGPU() *GPU {
	for _, part := range c.Parts {
		if part.GPU != nil {
			return part.GPU
		}
	}
	return nil
}

// FixedTasks returns the tasks that the parts name, and whether a part takes any others.
func (c Choice) FixedTasks() (tasks int, open bool) {
	for _, part := range c.Parts {
		tasks, open = tasks+part.Tasks, open || part.Tasks == 0
	}
	return tasks, open
}

// FewestHosts returns how many hosts a job of so many tasks needs, however large they are.
func (c Choice) FewestHosts(tasks int) (hosts int) {
	fixed, _ := c.FixedTasks()
	for _, part := range c.Parts {
		hosts += part.Span.FewestHosts(cmp.Or(part.Tasks, max(tasks-fixed, 1)))
	}
	return hosts
}

// FewestHosts returns over how many hosts so many tasks are spread, at the least.
func (s Span) FewestHosts(tasks int) int {
	if each := max(s.Tile, s.Stripe); each > 0 {
		return (tasks + each - 1) / each
	}
	return max(min(s.Hosts, tasks), 1)
}

func (s Span) String() string { return "span[" + strings.Join(s.items(), ":") + "]" }

// Format returns the request as bjobs shows it, with memory in unit.
func (r Request) Format(unit Unit) string {
	var choices []string
	for _, choice := range r.Alternatives() {
		var parts []string
		for _, part := range choice.Parts {
			switch text := part.format(unit); {
			case part.Tasks > 0:
				parts = append(parts, fmt.Sprintf("%d*{%s}", part.Tasks, text))
			case len(choice.Parts) > 1:
				parts = append(parts, "{"+text+"}")
			default:
				parts = append(parts, text)
			}
		}
		choices = append(choices, strings.Join(parts, " + "))
	}
	if len(choices) == 1 {
		return choices[0]
	}
	return "{" + strings.Join(choices, "} || {") + "}"
}

func (p Part) format(unit Unit) string {
	var selection, order, usage, span []string
	if p.GPU != nil {
		selection = []string{"ngpus>0"}
	}
	for _, c := range p.Select {
		selection = append(selection, c.Text)
	}
	selected := "type == any"
	if len(selection) > 0 {
		selected = "(" + strings.Join(append(selection, selected), ") && (") + ")"
	}
	for _, key := range p.Order {
		if order = append(order, key.Resource); key.Reverse {
			order[len(order)-1] = "-" + key.Resource
		}
	}
	for _, u := range p.Usage {
		usage = append(usage, u.format(unit))
	}
	if span = p.Span.items(); p.GPU != nil {
		usage = append(usage, p.GPU.usage(unit))
		span = appendCount(span, "gtile", p.GPU.Tile)
	}
	return "select[" + selected + "]" + section("order", order, ":") + section("rusage", usage, ",") +
		section("span", span, ":") + section("same", p.Same, ":") + p.Affinity.format()
}

func section(name string, items []string, separator string) string {
	if len(items) == 0 {
		return ""
	}
	return " " + name + "[" + strings.Join(items, separator) + "]"
}

func (u Usage) format(unit Unit) string {
	amount := float64(u.Amount) / 1000
	if IsMemory(u.Resource) {
		amount = float64(u.Amount) / unit.of(u.Resource)
	}
	s := fmt.Sprintf("%s=%.2f", u.Resource, amount)
	if u.Per == PerTask {
		s += "/task"
	}
	if u.Duration > 0 {
		s += fmt.Sprintf(":duration=%ds", u.Duration/time.Second)
	}
	return s
}

func (s Span) items() []string {
	return appendCount(appendCount(appendCount(appendCount(nil, "hosts", s.Hosts), "ptile", s.Tile), "block", s.Block), "stripe", s.Stripe)
}

func appendCount(items []string, key string, n int) []string {
	switch {
	case n == Even && key == "stripe":
		return append(items, key)
	case n == Even:
		return append(items, key+"='!'")
	case n > 0:
		return append(items, key+"="+strconv.Itoa(n))
	}
	return items
}
