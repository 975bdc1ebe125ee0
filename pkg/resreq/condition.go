package resreq

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Condition is the expression of a select[], in postfix order.
type Condition struct {
	Text   string `cbor:"1,keyasint,omitempty"`
	Steps  []Step `cbor:"2,keyasint,omitempty"`
	OnLoad bool   `cbor:"3,keyasint,omitempty"` // it names a resource that comes with the load
}

// Step is an operator, or a value to push.
type Step struct {
	Op     string  `cbor:"1,keyasint,omitempty"`
	Name   string  `cbor:"2,keyasint,omitempty"` // of a resource; or a text
	Number float64 `cbor:"3,keyasint,omitempty"` // a number; or what a resource's value is divided by

	memory bool // in MiB, until its comparison has a unit
}

// The steps that are no operators.
const (
	pushNumber   = "number"
	pushText     = "text"
	pushResource = "resource"
	pushHost     = "host"
	pushDefined  = "defined"
)

// Value is a resource's value on a host. A Number that the host does not have is NaN.
type Value struct {
	Number float64
	Text   string
}

// Undefined is the value of a resource that a host does not have.
func Undefined() Value { return Value{Number: math.NaN()} }

// Truth returns a Boolean resource's value.
func Truth(b bool) Value {
	if b {
		return Value{Number: 1}
	}
	return Value{}
}

func (v Value) String() string {
	if v.Text != "" || math.IsNaN(v.Number) {
		return v.Text
	}
	return strconv.FormatFloat(v.Number, 'f', -1, 64)
}

func (v Value) true() bool { return v.Text != "" || v.Number != 0 && !math.IsNaN(v.Number) }

// Holds evaluates the condition on a host.
func (c Condition) Holds(value func(resource string) Value) bool {
	stack := make([]Value, 0, 8)
	for _, step := range c.Steps {
		switch last := len(stack) - 1; step.Op {
		case pushNumber, pushText, pushResource, pushHost, pushDefined:
			stack = append(stack, step.operand(value))
		case "!":
			stack[last] = Truth(!stack[last].true())
		case "negate":
			stack[last].Number *= -1
		default:
			stack = append(stack[:last-1], apply(step.Op, stack[last-1], stack[last]))
		}
	}
	return stack[0].true()
}

// operand returns what a step that is no operator pushes.
func (s Step) operand(value func(resource string) Value) Value {
	switch s.Op {
	case pushText:
		return Value{Text: s.Name}
	case pushResource:
		v := value(s.Name)
		return Value{v.Number / s.Number, v.Text}
	case pushHost:
		return Truth(value("hname").Text == s.Name)
	case pushDefined:
		v := value(s.Name)
		return Truth(v.Text != "" || !math.IsNaN(v.Number))
	}
	return Value{Number: s.Number}
}

func apply(op string, a, b Value) Value {
	x, y := a.Number, b.Number
	switch op {
	case "||":
		return Truth(a.true() || b.true())
	case "&&":
		return Truth(a.true() && b.true())
	case "is":
		return Truth(strings.EqualFold(a.Text, b.Text) || a.Text != "" && b.Text == "any")
	case compareVersions:
		return Value{Number: versionOrder(a.Text, b.Text)}
	case "==":
		return Truth(x == y)
	case "!=":
		return Truth(x < y || x > y)
	case "<":
		return Truth(x < y)
	case "<=":
		return Truth(x <= y)
	case ">":
		return Truth(x > y)
	case ">=":
		return Truth(x >= y)
	case "+":
		return Value{Number: x + y}
	case "-":
		return Value{Number: x - y}
	case "*":
		return Value{Number: x * y}
	}
	return Value{Number: x / y}
}

// WithLocal returns the condition with type==local and model==local meaning the submitting host's.
func (c Condition) WithLocal(value func(resource string) Value) Condition {
	if !strings.Contains(c.Text, "local") {
		return c
	}
	c.Steps = slices.Clone(c.Steps)
	for i, step := range c.Steps {
		if step.Op == pushText && step.Name == "local" && i > 0 && (c.Steps[i-1].Name == "type" || c.Steps[i-1].Name == "model") {
			if c.Steps[i].Name = value(c.Steps[i-1].Name).Text; c.Steps[i].Name == "" {
				c.Steps[i].Name = "any"
			}
		}
	}
	return c
}

// maxNesting bounds parentheses and signs.
const maxNesting = 64

type conditionParser struct {
	Site
	Condition
	rest  string
	depth int
	// bareVersion is the number of steps up to the latest version that came with no comparison.
	bareVersion int
}

func (s Site) parseCondition(written string) (Condition, error) {
	p := &conditionParser{Site: s, Condition: Condition{Text: strings.TrimSpace(written), Steps: make([]Step, 0, 3)}, rest: written}
	err := p.binary(0)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = p.unexpected("an operator such as &&")
	}
	return p.Condition, err
}

func (p *conditionParser) unexpected(want string) error {
	if strings.TrimSpace(p.rest) == "" {
		return badSyntax("select[%s] ends early; want %s", p.Text, want)
	}
	return badSyntax("near %q; want %s", strings.TrimSpace(p.rest), want)
}

// take removes the first of the tokens that comes next.
func (p *conditionParser) take(tokens ...string) string {
	next := strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	for _, token := range tokens {
		if rest, ok := strings.CutPrefix(next, token); ok {
			p.rest = rest
			return token
		}
	}
	return ""
}

// precedence lists the operators, loosest first. The old forms a:b and a,b mean a && b.
var precedence = [][]string{{"||"}, {"&&", ":", ","}, {"==", "!=", "<=", ">=", "<", ">", "="}, {"+", "-"}, {"*", "/"}}

const comparisons = 2

func (p *conditionParser) binary(level int) error {
	if level == len(precedence) {
		return p.operand()
	}
	from := len(p.Steps)
	err := p.binary(level + 1)
	for err == nil {
		op := p.take(precedence[level]...)
		switch op {
		case "":
			if level == comparisons {
				p.scale(p.Steps[from:])
			}
			return nil
		case "=":
			op = "=="
		case ":", ",":
			op = "&&"
		}
		bare := p.bareVersion == len(p.Steps)
		if err = p.binary(level + 1); err == nil && level >= comparisons && (bare || p.bareVersion == len(p.Steps)) {
			return badSyntax("select[%s]: a version comes first, and is compared with nothing but a version; write such as cuda>=12.4", p.Text)
		}
		p.Steps = append(p.Steps, Step{Op: op})
	}
	return err
}

// scale puts the amounts of memory in one comparison into the unit of its bare numbers.
func (p *conditionParser) scale(steps []Step) {
	unit := p.Unit.MiB()
	for _, step := range steps {
		if step.memory && step.Op == pushResource {
			unit = p.Unit.of(step.Name)
		}
	}
	for i, step := range steps {
		if steps[i].memory = false; step.memory && step.Op == pushResource {
			steps[i].Number = unit
		} else if step.memory {
			steps[i].Number /= unit
		}
	}
}

func (p *conditionParser) operand() (err error) {
	if p.depth > maxNesting {
		return badSyntax("select[] is nested more than %d deep, which is the limit; take out some ( ), ! or -", maxNesting)
	}
	p.depth++
	defer func() { p.depth-- }()
	switch sign := p.take("!", "-", "("); sign {
	case "(":
		if err = p.binary(0); err == nil && p.take(")") == "" {
			err = p.unexpected(")")
		}
		return err
	case "!", "-":
		err = p.operand()
		p.Steps = append(p.Steps, Step{Op: strings.Replace(sign, "-", "negate", 1)})
		return err
	}
	word := p.word("._")
	if word == "" {
		return p.unexpected("a resource or a number")
	}
	if isDigit(word[0]) || word[0] == '.' {
		return p.number(word)
	}
	if word == "defined" && p.take("(") != "" {
		r, err := p.resource(p.word("._"))
		if p.Steps = append(p.Steps, Step{Op: pushDefined, Name: r.Name}); err == nil && p.take(")") == "" {
			err = p.unexpected(")")
		}
		return err
	}
	return p.name(word)
}

// word takes letters, digits and the extra characters.
func (p *conditionParser) word(extra string) string {
	s := strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	p.rest = strings.TrimLeftFunc(s, func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(extra, r)
	})
	return s[:len(s)-len(p.rest)]
}

func (p *conditionParser) number(word string) error {
	step := Step{Op: pushNumber, memory: strings.Trim(word, "0123456789.") != ""}
	var err error
	if step.memory {
		step.Number, err = ParseMemory(word, 0)
	} else {
		step.Number, err = strconv.ParseFloat(word, 64)
	}
	if p.Steps = append(p.Steps, step); err != nil {
		return badSyntax("%q is no number; want one such as 2, 0.5 or 4GB", word)
	}
	return nil
}

func (p *conditionParser) resource(name string) (Resource, error) {
	r, err := p.Find(name)
	p.OnLoad = p.OnLoad || r.Dynamic
	return r, err
}

func (p *conditionParser) name(word string) error {
	r, err := p.resource(word)
	if err != nil && strings.HasPrefix(p.rest, "-") { // a host's name may hold one
		if r, _ = p.resource(word + p.word("._-")); r.Kind == HostName {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	step := Step{Op: pushResource, Name: r.Name, Number: 1, memory: IsMemory(strings.TrimPrefix(r.Name, "max")) || isGPUMemory(r.Name)}
	if r.Kind == HostName {
		step.Op = pushHost
	}
	if p.Steps = append(p.Steps, step); r.Kind == Version {
		return p.version(word)
	} else if r.Kind != String {
		return nil
	}
	op := p.take("==", "!=", "=")
	if op == "" {
		return p.unexpected("== or != after " + word)
	}
	value := p.word("._-")
	if value == "" {
		quote := p.take("'", `"`)
		if quote == "" || !strings.Contains(p.rest, quote) {
			return p.unexpected("a word, or text in quotes")
		}
		value, p.rest, _ = strings.Cut(p.rest, quote)
	}
	if each, _, _ := PerGPU(r.Name); each.Name == GPUModel && r.Description == each.Description { // and not the site's own
		value = ModelName(value)
	}
	if p.Steps = append(p.Steps, Step{Op: pushText, Name: value}, Step{Op: "is"}); op == "!=" {
		p.Steps = append(p.Steps, Step{Op: "!"})
	}
	return nil
}
