package job

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Range is the indices from From to To, Step apart.
type Range struct {
	From int `cbor:"1,keyasint,omitempty"`
	To   int `cbor:"2,keyasint,omitempty"`
	Step int `cbor:"3,keyasint,omitempty"`
}

// Ranges is a set of array indices. It is never changed in place.
type Ranges []Range

// The bounds of an array, whatever MAX_JOB_ARRAY_SIZE says.
const (
	MaxIndex  = 1<<31 - 2
	MaxArray  = 1 << 20
	maxRanges = 1024
)

// ParseRanges reads a list such as 1-10,20,30-40:2.
func ParseRanges(list string) (ranges Ranges, err error) {
	if err := checkRangeCount(strings.Count(list, ",") + 1); err != nil {
		return nil, err
	}
	for item := range strings.SplitSeq(strings.ReplaceAll(list, " ", ""), ",") {
		span, step, stepped := strings.Cut(item, ":")
		from, to, ranged := strings.Cut(span, "-")
		r := Range{index(from), index(from), 1}
		if ranged {
			r.To = index(to)
		}
		if stepped {
			r.Step = index(step)
		}
		switch {
		case r.From == 0 || r.To == 0 || r.Step == 0:
			return nil, fmt.Errorf("%q is no range; write FROM[-TO[:STEP]] with whole numbers from 1", item)
		case r.To < r.From:
			return nil, fmt.Errorf("the range %s runs backwards; write %d-%d", item, r.To, r.From)
		}
		r.To -= (r.To - r.From) % r.Step
		ranges = append(ranges, r)
	}
	slices.SortStableFunc(ranges, func(a, b Range) int { return a.From - b.From })
	return ranges, ranges.Check()
}

// index returns 0 for anything but a valid index.
func index(s string) int {
	if n, err := strconv.ParseUint(s, 10, 31); err == nil && n <= MaxIndex {
		return int(n)
	}
	return 0
}

// Check refuses ranges that are malformed, too many or too large, or that repeat an index.
func (rs Ranges) Check() error {
	if slices.ContainsFunc(rs, Range.malformed) {
		return errors.New("a range is malformed")
	}
	if err := checkRangeCount(len(rs)); err != nil {
		return err
	} else if rs.Len() > MaxArray {
		return fmt.Errorf("the list has %d indices, and the limit is %d; split it", rs.Len(), MaxArray)
	}
	highest := 0
	for i, r := range rs {
		for k := 0; k < i && r.From <= highest; k++ {
			if index := r.meet(rs[k]); index > 0 {
				return fmt.Errorf("the index %d is given twice; keep one", index)
			}
		}
		highest = max(highest, r.To)
	}
	return nil
}

func (r Range) malformed() bool {
	return r.From < 1 || r.To < r.From || r.To > MaxIndex || r.Step < 1 || r.Step > 1 && (r.To-r.From)%r.Step != 0
}

func checkRangeCount(count int) error {
	if count > maxRanges {
		return fmt.Errorf("the list has %d ranges, and the limit is %d; split it", count, maxRanges)
	}
	return nil
}

// meet returns the lowest index that two ranges share, or 0. It solves for that, since listing a million indices takes long.
func (r Range) meet(other Range) int {
	from, to := max(r.From, other.From), min(r.To, other.To)
	if from > to {
		return 0
	}
	// After Euclid's algorithm, inverse * r.Step = divisor, modulo other.Step.
	divisor, inverse := r.Step, 1
	for rest, next := other.Step, 0; rest != 0; {
		divisor, rest, inverse, next = rest, divisor%rest, next, inverse-divisor/rest*next
	}
	gap, cycle := other.From-r.From, other.Step/divisor
	shared, period := r.From+gap/divisor*inverse%cycle*r.Step, cycle*r.Step
	if first := from + ((shared-from)%period+period)%period; gap%divisor == 0 && first <= to {
		return first
	}
	return 0
}

func (r Range) len() int {
	if r.Step == 1 { // spares a division for each of very many ranges
		return r.To - r.From + 1
	}
	return (r.To-r.From)/r.Step + 1
}

// Len returns the number of indices.
func (rs Ranges) Len() (n int) {
	for _, r := range rs {
		n += r.len()
	}
	return n
}

// Max returns the highest index.
func (rs Ranges) Max() (highest int) {
	for _, r := range rs {
		highest = max(highest, r.To)
	}
	return highest
}

// All yields the indices. Of a damaged set it yields none, since that might have no end.
func (rs Ranges) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		if slices.ContainsFunc(rs, Range.malformed) || rs.Len() > MaxArray {
			return
		}
		for _, r := range rs {
			for i := r.From; i <= r.To; i += r.Step {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// Position returns how many indices come before i, or -1 if i is not among them.
func (rs Ranges) Position(i int) (before int) {
	for _, r := range rs {
		if r.From <= i && i <= r.To && (i-r.From)%r.Step == 0 {
			return before + (i-r.From)/r.Step
		}
		before += r.len()
	}
	return -1
}

// At returns the index at a position, or 0 past the end.
func (rs Ranges) At(position int) int {
	for _, r := range rs {
		if position < r.len() {
			return r.From + position*r.Step
		}
		position -= r.len()
	}
	return 0
}

// Without returns the set less one index.
func (rs Ranges) Without(i int) Ranges {
	rest, _ := rs.Split([]int{i})
	return rest
}

// Split takes indices, which must be sorted, out of the set. It returns what is left, in the order that it had,
// and those of the indices that were in the set. It passes over the ranges once, however many indices there are.
func (rs Ranges) Split(sorted []int) (rest Ranges, taken []int) {
	if len(sorted) == 0 {
		return rs, nil
	}
	lowest, highest := sorted[0], sorted[len(sorted)-1]
	rest = make(Ranges, 0, len(rs)+1)
	for _, r := range rs {
		if r.To >= lowest && r.From <= highest {
			first, _ := slices.BinarySearch(sorted, r.From)
			for _, i := range sorted[first:] {
				if i > r.To {
					break
				} else if i < r.From || (i-r.From)%r.Step != 0 {
					continue
				}
				if i > r.From {
					rest = append(rest, Range{r.From, i - r.Step, r.Step})
				}
				r.From = i + r.Step
				taken = append(taken, i)
			}
		}
		if r.From <= r.To {
			rest = append(rest, r)
		}
	}
	switch {
	case len(rest) == 0:
		return nil, taken
	case len(rest) > maxRanges:
		return rest.joinInPlace(), taken
	}
	return rest, taken
}

// joinInPlace makes one range of neighbours that are evenly spaced, as when every second index has been taken out.
func (rs Ranges) joinInPlace() Ranges {
	joined := rs[:1]
	for _, r := range rs[1:] {
		last := &joined[len(joined)-1]
		gap := r.From - last.To
		if gap > 0 && (last.From == last.To || last.Step == gap) && (r.From == r.To || r.Step == gap) {
			last.To, last.Step = r.To, gap
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

func (rs Ranges) String() string {
	var items []string
	for _, r := range rs {
		item := strconv.Itoa(r.From)
		if r.To > r.From {
			item += "-" + strconv.Itoa(r.To)
		}
		if r.To > r.From && r.Step > 1 {
			item += ":" + strconv.Itoa(r.Step)
		}
		items = append(items, item)
	}
	return strings.Join(items, ",")
}
