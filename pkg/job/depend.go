package job

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"basalt/pkg/text"
)

// Dependency is the condition of bsub -w in postfix order, with its names resolved.
type Dependency struct {
	Steps       []DependStep `cbor:"1,keyasint,omitempty"`
	KillIfNever bool         `cbor:"2,keyasint,omitempty"` // -ti
}

// Paired reports whether each element of an array has a condition of its own, as with ID[*]. d may be nil.
func (d *Dependency) Paired() bool {
	return d != nil && slices.ContainsFunc(d.Steps, func(step DependStep) bool { return step.Pairs != nil || step.Except != nil })
}

// DependStep is an operator, or a condition on one job.
type DependStep struct {
	Op      string `cbor:"1,keyasint,omitempty"`
	Job     Key    `cbor:"2,keyasint,omitempty"`
	Pairs   Ranges `cbor:"3,keyasint,omitempty"` // for ID[*]: the indices of that array
	Compare string `cbor:"4,keyasint,omitempty"`
	Number  int    `cbor:"5,keyasint,omitempty"`
	Text    string `cbor:"6,keyasint,omitempty"`
	// Except is for a condition that has been settled as true: the places in the array, from 1, of the elements for which it is false.
	Except Ranges `cbor:"7,keyasint,omitempty" format:"4,A dependency on each element of an array that only history has"`
}

// The steps for a condition that was settled before it was asked.
const (
	opTrue  = "true"
	opFalse = "false"
)

// Settled returns the step that stands for a condition on a job that only history has.
func (s DependStep) Settled(t Tally) DependStep {
	if holds, _ := s.Test(t); holds {
		return DependStep{Op: opTrue}
	}
	return DependStep{Op: opFalse}
}

// Fails reports whether the step has been settled as false.
func (s DependStep) Fails() bool { return s.Op == opFalse }

// Conjoin returns the fewest settled steps that all hold just when all of the given ones do.
func Conjoin(settled []DependStep) []DependStep {
	if i := slices.IndexFunc(settled, DependStep.Fails); i >= 0 {
		return settled[i : i+1]
	}
	partial := slices.DeleteFunc(slices.Clone(settled), func(s DependStep) bool { return s.Except == nil })
	if len(partial) == 0 {
		return settled[:min(len(settled), 1)]
	}
	return partial
}

// SettledPairs is Settled for ID[*]. tally counts one element of that array.
func (s DependStep) SettledPairs(tally func(index int) Tally) (DependStep, error) {
	var failed Ranges
	place := 0
	for index := range s.Pairs.All() {
		place++
		if holds, _ := s.Test(tally(index)); holds {
			continue
		} else if last := len(failed) - 1; last >= 0 && failed[last].To == place-1 {
			failed[last].To = place
		} else {
			failed = append(failed, Range{place, place, 1})
		}
	}
	switch {
	case failed.Len() == place:
		return DependStep{Op: opFalse}, nil
	case len(failed) > maxRanges:
		return s, fmt.Errorf("the array %d has aged out, and the condition fails for %d ranges of its elements; the limit is %d, so name the whole array",
			s.Job.ID, len(failed), maxRanges)
	}
	return DependStep{Op: opTrue, Except: failed}, nil
}

// Resolver turns a condition on the job that the user wrote into one for each job that is meant.
// A name that was in quotes is never an ID.
type Resolver func(step DependStep, written string, quoted bool) ([]DependStep, error)

// The bounds of a condition.
const (
	maxDependNesting = 64
	MaxDependJobs    = 1 << 15 // each time that one is named counts
)

// ErrTooManyJobs is the error for a condition over MaxDependJobs.
var ErrTooManyJobs = fmt.Errorf("the condition names more than %d jobs, which is the limit; name a whole array, or wait in stages", MaxDependJobs)

// ErrDependSyntax is wrapped by every fault in the way that a condition is written.
var ErrDependSyntax = errors.New("Dependency condition syntax error")

type dependParser struct {
	resolve Resolver
	rest    string
	steps   []DependStep
	depth   int
	jobs    int
}

// ParseDependency reads a condition such as done(12) && !exit("prep*", > 1).
func ParseDependency(written string, resolve Resolver) (*Dependency, error) {
	p := &dependParser{resolve: resolve, rest: strings.TrimSpace(written)}
	err := p.binary("||")
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = p.unexpected("&& or ||")
	}
	return &Dependency{Steps: p.steps}, err
}

func (p *dependParser) unexpected(want string) error {
	if rest := strings.TrimSpace(p.rest); rest != "" {
		return fmt.Errorf("%w near %q; want %s", ErrDependSyntax, text.Shorten(rest), want)
	}
	return fmt.Errorf("%w: it ends early; want %s", ErrDependSyntax, want)
}

func (p *dependParser) take(tokens ...string) string {
	p.rest = strings.TrimSpace(p.rest)
	for _, token := range tokens {
		if rest, ok := strings.CutPrefix(p.rest, token); ok {
			p.rest = rest
			return token
		}
	}
	return ""
}

func (p *dependParser) binary(op string) error {
	operand := p.operand
	if op == "||" {
		operand = func() error { return p.binary("&&") }
	}
	err := operand()
	for err == nil && p.take(op) != "" {
		err = operand()
		p.steps = append(p.steps, DependStep{Op: op})
	}
	return err
}

func (p *dependParser) operand() (err error) {
	if p.depth > maxDependNesting {
		return fmt.Errorf("%w: it is nested more than %d deep, which is the limit; take out some ! or ( )", ErrDependSyntax, maxDependNesting)
	}
	p.depth++
	defer func() { p.depth-- }()
	switch p.take("!", "(") {
	case "!":
		err = p.operand()
		p.steps = append(p.steps, DependStep{Op: "!"})
		return err
	case "(":
		if err = p.binary("||"); err == nil && p.take(")") == "" {
			err = p.unexpected(")")
		}
		return err
	}
	step := DependStep{Op: "done"}
	written, quoted := p.word()
	if !quoted && p.take("(") != "" {
		step.Op = strings.ToLower(written)
		if written, quoted = p.word(); written != "" {
			err = p.arguments(&step)
		}
	}
	if written == "" {
		return p.unexpected("a job's ID or name")
	} else if err != nil {
		return err
	}
	return p.add(step, written, quoted)
}

func (p *dependParser) word() (word string, quoted bool) {
	if quote := p.take(`"`, "'"); quote != "" {
		word, p.rest, quoted = strings.Cut(p.rest, quote)
		return word, quoted
	}
	s, inList := strings.TrimSpace(p.rest), false
	end := strings.IndexFunc(s, func(r rune) bool {
		inList = r == '[' || inList && r != ']'
		return !inList && (unicode.IsSpace(r) || strings.ContainsRune("()&|!,", r))
	})
	if end < 0 {
		end = len(s)
	}
	p.rest = s[end:]
	return s[:end], false
}

func (p *dependParser) arguments(step *DependStep) error {
	const plain, counts = "done ended started post_done post_err", "numdone numexit numended numrun numpend numstart numhold"
	is := func(names string) bool { return slices.Contains(strings.Fields(names), step.Op) }
	switch more := p.take(",") != ""; {
	case !is(plain + " exit external " + counts):
		return fmt.Errorf("%w: no condition is called %q; want %s exit external %s", ErrDependSyntax, text.Shorten(step.Op), plain, counts)
	case !more && is(counts+" external"), more && is(plain):
		return p.unexpected("a form such as done(12), exit(12, > 1), numdone(12, *) or external(12, \"text\")")
	case more && is("external"):
		step.Text, _ = p.word()
	case more && is(counts) && p.take("*") != "":
		step.Compare = "*"
	case more:
		if step.Compare = p.take("==", "!=", "<=", ">=", "<", ">", "="); step.Compare == "" || step.Compare == "=" {
			step.Compare = "=="
		}
		before := p.rest
		number, _ := p.word()
		var err error
		if step.Number, err = strconv.Atoi(number); err != nil {
			p.rest = before
			return p.unexpected("a number")
		}
	}
	if p.take(")") == "" {
		return p.unexpected(")")
	}
	return nil
}

// add makes the condition hold for every job that is meant.
func (p *dependParser) add(step DependStep, written string, quoted bool) error {
	steps, err := p.resolve(step, written, quoted)
	for i, resolved := range steps {
		if p.steps = append(p.steps, resolved); i > 0 {
			p.steps = append(p.steps, DependStep{Op: "&&"})
		}
	}
	if p.jobs += len(steps); p.jobs > MaxDependJobs {
		return ErrTooManyJobs
	}
	return err
}

func firstWord(s string) string {
	word, _, _ := strings.Cut(strings.TrimSpace(s), " ")
	return word
}
