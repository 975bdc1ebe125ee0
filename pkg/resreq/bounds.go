package resreq

import (
	"math"
	"slices"
)

// Range is the values that a resource can take on a host. A text has only one.
type Range struct{ Low, High Value }

// Exactly returns the range of a resource that never changes.
func Exactly(v Value) Range { return Range{v, v} }

// Between returns a range of numbers.
func Between(low, high float64) Range { return Range{Value{Number: low}, Value{Number: high}} }

// Unbounded returns the range of a resource that may become anything.
func Unbounded() Range { return Between(math.Inf(-1), math.Inf(1)) }

func (r Range) exact() bool { return !(r.Low.Number < r.High.Number) }

func (r Range) mayBeTrue() bool { return r.Low.true() || r.High.true() }

func (r Range) mayBeFalse() bool {
	if r.exact() {
		return !r.Low.true()
	}
	return r.Low.Number <= 0 && r.High.Number >= 0
}

func truthRange(mayBeFalse, mayBeTrue bool) Range { return Range{Truth(!mayBeFalse), Truth(mayBeTrue)} }

// MayHold reports whether the condition could hold on a host whose resources stay within their ranges.
// Where that is hard to tell, it answers yes.
func (c Condition) MayHold(rangeOf func(resource string) Range) bool {
	stack := make([]Range, 0, 8)
	for i, step := range c.Steps {
		last := len(stack) - 1
		switch step.Op {
		case pushNumber, pushText, pushResource, pushHost, pushDefined:
			stack = append(stack, c.Steps[i].rangeOn(rangeOf))
		case "!":
			stack[last] = truthRange(stack[last].mayBeTrue(), stack[last].mayBeFalse())
		case "negate":
			stack[last] = Between(-stack[last].High.Number, -stack[last].Low.Number)
		default:
			stack = append(stack[:last-1], applyToRanges(step.Op, stack[last-1], stack[last]))
		}
	}
	return stack[0].mayBeTrue()
}

func (s Step) rangeOn(rangeOf func(resource string) Range) Range {
	if s.Op == pushDefined && !rangeOf(s.Name).exact() {
		return truthRange(true, true)
	}
	return Range{
		s.operand(func(resource string) Value { return rangeOf(resource).Low }),
		s.operand(func(resource string) Value { return rangeOf(resource).High }),
	}
}

func applyToRanges(op string, a, b Range) Range {
	if a.exact() && b.exact() {
		return Exactly(apply(op, a.Low, b.Low))
	}
	switch op {
	case "||":
		return truthRange(a.mayBeFalse() && b.mayBeFalse(), a.mayBeTrue() || b.mayBeTrue())
	case "&&":
		return truthRange(a.mayBeFalse() || b.mayBeFalse(), a.mayBeTrue() && b.mayBeTrue())
	case "==":
		return truthRange(true, a.Low.Number <= b.High.Number && b.Low.Number <= a.High.Number)
	case "!=", "is":
		return truthRange(true, true)
	case "/":
		if b.mayBeFalse() {
			return Unbounded()
		}
	}
	// What is left takes its extremes where its operands do.
	var corners []float64
	for _, x := range []Value{a.Low, a.High} {
		for _, y := range []Value{b.Low, b.High} {
			corners = append(corners, apply(op, x, y).Number)
		}
	}
	if slices.ContainsFunc(corners, math.IsNaN) {
		return Unbounded()
	}
	return Between(slices.Min(corners), slices.Max(corners))
}
