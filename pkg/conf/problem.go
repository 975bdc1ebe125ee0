package conf

import (
	"cmp"
	"fmt"
	"slices"
)

// Problem is something wrong or not implemented in a configuration file.
type Problem struct {
	File    string `cbor:"1,keyasint,omitempty"`
	Line    int    `cbor:"2,keyasint,omitempty"` // 0 if it concerns the whole file
	Fatal   bool   `cbor:"3,keyasint,omitempty"` // the configuration cannot be used
	Message string `cbor:"4,keyasint,omitempty"`
	Guard   bool   `cbor:"-"` // it is a restriction that is not implemented
}

func (p Problem) String() string {
	place, kind := p.File, "warning"
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	if p.Fatal {
		kind = "error"
	}
	return fmt.Sprintf("%s: %s: %s", place, kind, p.Message)
}

// Problems is all that a check found.
type Problems []Problem

// Fatal reports whether the configuration cannot be used.
func (ps Problems) Fatal() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return p.Fatal })
}

func (ps Problems) excuseGuards() {
	for i, p := range ps {
		ps[i].Fatal = p.Fatal && !p.Guard
	}
}

// source is one file being read.
type source struct {
	path     string
	problems *Problems
	read     ReadFile
	depth    int // of #INCLUDE
}

// place is a line, perhaps of an included file. The zero place is the whole source.
type place struct {
	file string
	line int
}

func (s source) errorf(at place, format string, args ...any) {
	*s.problems = append(*s.problems, Problem{cmp.Or(at.file, s.path), at.line, true, fmt.Sprintf(format, args...), false})
}

func (s source) warnf(at place, format string, args ...any) {
	*s.problems = append(*s.problems, Problem{cmp.Or(at.file, s.path), at.line, false, fmt.Sprintf(format, args...), false})
}

// unimplemented names what Basalt skips. That is an error for a guard, since
// skipping it would let someone in or lift a limit.
func (s source) unimplemented(line place, what string, guard bool) {
	if guard {
		s.errorf(line, "%s is not implemented, and ignoring it would lift a restriction; remove it", what)
		(*s.problems)[len(*s.problems)-1].Guard = true
	} else {
		s.warnf(line, "%s is unknown or not implemented, and has no effect; check its spelling or remove it", what)
	}
}
