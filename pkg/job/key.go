package job

import (
	"cmp"
	"errors"
	"fmt"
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
