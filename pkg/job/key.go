package job

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// ID numbers a job, or all elements of an array. IDs rise from 1 and are never reused.
type ID uint64

// Key names a job or one element of an array.
type Key struct {
	ID    ID  `cbor:"1,keyasint,omitempty"`
	Index int `cbor:"2,keyasint,omitempty"` // 0 outside arrays
}

// Compare orders keys by ID and then index.
func (k Key) Compare(other Key) int { return cmp.Or(cmp.Compare(k.ID, other.ID), k.Index-other.Index) }

func (k Key) String() string {
	if k.Index == 0 {
		return strconv.FormatUint(uint64(k.ID), 10)
	}
	return fmt.Sprintf("%d[%d]", k.ID, k.Index)
}

// RunID names one dispatch of a job.
type RunID struct {
	Key Key    `cbor:"1,keyasint,omitempty"`
	Run uint32 `cbor:"2,keyasint,omitempty"`
}

// String returns a name that suits a file.
func (r RunID) String() string {
	if r.Key.Index == 0 {
		return fmt.Sprintf("%d.%d", r.Key.ID, r.Run)
	}
	return fmt.Sprintf("%d_%d.%d", r.Key.ID, r.Key.Index, r.Run)
}

// Target is a job as a user names it: ID, or ID[indices].
type Target struct {
	ID      ID     `cbor:"1,keyasint,omitempty"`
	Indices Ranges `cbor:"2,keyasint,omitempty"` // empty means the whole job
}

// TargetOf names one job or element.
func TargetOf(key Key) Target {
	if key.Index == 0 {
		return Target{ID: key.ID}
	}
	return Target{key.ID, Ranges{{key.Index, key.Index, 1}}}
}

// ParseTarget reads 12 or 12[1-5,8].
func ParseTarget(s string) (t Target, err error) {
	number, list, indexed := strings.Cut(s, "[")
	id, err := strconv.ParseUint(number, 10, 63)
	list, closed := strings.CutSuffix(list, "]")
	if t.ID = ID(id); err != nil || indexed != closed {
		return t, errors.New("want a job ID such as 12, or 12[3] for an array's element")
	}
	if indexed && list != "*" && list != "0" {
		t.Indices, err = ParseRanges(list)
	}
	return t, err
}

func (t Target) String() string {
	if len(t.Indices) == 0 {
		return Key{ID: t.ID}.String()
	}
	return fmt.Sprintf("%d[%v]", t.ID, t.Indices)
}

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
	return r.From < 1 || r.To < r.From || r.To > MaxIndex || r.Step < 1 || (r.To-r.From)%r.Step != 0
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

func (r Range) len() int { return (r.To-r.From)/r.Step + 1 }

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
func (rs Ranges) Without(i int) (rest Ranges) {
	for _, r := range rs {
		if (Ranges{r}).Position(i) < 0 {
			rest = append(rest, r)
			continue
		}
		if i > r.From {
			rest = append(rest, Range{r.From, i - r.Step, r.Step})
		}
		if i < r.To {
			rest = append(rest, Range{i + r.Step, r.To, r.Step})
		}
	}
	return rest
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
