package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/resreq"
)

// Digest is the SHA-256 of a script or an environment, which is stored once under it.
type Digest string

// Option is one of bsub's, without its dash. A flag has no Value.
type Option struct {
	Name  string `cbor:"1,keyasint,omitempty"`
	Value string `cbor:"2,keyasint,omitempty"`
}

// Spec is a job as it was submitted, with all that the leader made of it.
type Spec struct {
	User        string         `cbor:"1,keyasint,omitempty"`
	FromHost    string         `cbor:"2,keyasint,omitempty"`
	Queue       string         `cbor:"3,keyasint,omitempty"`
	Name        string         `cbor:"4,keyasint,omitempty"` // without an array's indices
	Command     string         `cbor:"5,keyasint,omitempty"` // a shell line, or a summary of Script
	Script      Digest         `cbor:"6,keyasint,omitempty"`
	Env         Digest         `cbor:"7,keyasint,omitempty"`
	Dir         string         `cbor:"8,keyasint,omitempty"` // where it was submitted
	Umask       uint32         `cbor:"9,keyasint,omitempty"`
	Tasks       int            `cbor:"10,keyasint,omitempty"` // the fewest
	Project     string         `cbor:"11,keyasint,omitempty"`
	Priority    int            `cbor:"12,keyasint,omitempty"`
	Options     []Option       `cbor:"13,keyasint,omitempty"` // as written, so that bmod and bswitch can merge again
	Stdout      Output         `cbor:"14,keyasint,omitempty"`
	Stderr      Output         `cbor:"15,keyasint,omitempty"`
	Needs       resreq.Request `cbor:"16,keyasint,omitempty"`
	UID         uint32         `cbor:"17,keyasint,omitempty"` // on FromHost, for accounting
	Root        bool           `cbor:"18,keyasint,omitempty"` // the leader allowed it to run as root
	Limits      Limits         `cbor:"19,keyasint,omitempty"`
	Setup       *Setup         `cbor:"20,keyasint,omitempty"` // nil for most jobs
	Array       *Array         `cbor:"21,keyasint,omitempty"`
	Depend      *Dependency    `cbor:"22,keyasint,omitempty"`
	MaxTasks    int            `cbor:"23,keyasint,omitempty"` // 0 unless -n gave a range
	WholeHosts  int            `cbor:"24,keyasint,omitempty"` // -nnodes
	Exclusive   bool           `cbor:"25,keyasint,omitempty"`
	Hosts       []HostChoice   `cbor:"26,keyasint,omitempty"` // by name; empty means any
	Begin       Time           `cbor:"27,keyasint,omitempty"`
	Deadline    Time           `cbor:"28,keyasint,omitempty"`
	Estimate    time.Duration  `cbor:"29,keyasint,omitempty"`
	Rerunnable  bool           `cbor:"30,keyasint,omitempty"`
	Requeue     *ExitCodes     `cbor:"31,keyasint,omitempty"`
	MaxRequeues int            `cbor:"32,keyasint,omitempty"`
	MaxPreExec  int            `cbor:"33,keyasint,omitempty"` // tries of a pre-exec command
	App         string         `cbor:"34,keyasint,omitempty"`
	UserGroup   string         `cbor:"35,keyasint,omitempty"`
	Group       string         `cbor:"36,keyasint,omitempty"` // its job group
	Arguments   string         `cbor:"38,keyasint,omitempty"` // shell words for its script
	Description string         `cbor:"37,keyasint,omitempty"`
	Origin      string         `cbor:"39,keyasint,omitempty"` // the file that Script was read from, if it was named
	UnixGroups  []string       `cbor:"40,keyasint,omitempty"` // those of its owner's that limits or shares name

	UnixGroup string `cbor:"41,keyasint,omitempty" format:"4"` // the submitter's, if newgrp had changed it
	OpenFiles uint64 `cbor:"42,keyasint,omitempty" format:"4"` // the submitter's soft limit; 0 if it is not known
}

// Setup is what a host does besides running the command.
type Setup struct {
	Stdin      string        `cbor:"1,keyasint,omitempty"`
	Cwd        string        `cbor:"2,keyasint,omitempty"`
	OutDir     string        `cbor:"3,keyasint,omitempty"`
	LoginShell string        `cbor:"4,keyasint,omitempty"`
	Env        []string      `cbor:"5,keyasint,omitempty"` // from its application
	PreExec    []string      `cbor:"6,keyasint,omitempty"` // shell lines, in order
	PostExec   []string      `cbor:"7,keyasint,omitempty"`
	Starter    string        `cbor:"8,keyasint,omitempty"`
	Nice       int           `cbor:"9,keyasint,omitempty"`
	Terminal   Terminal      `cbor:"10,keyasint,omitempty"`
	Mail       Mail          `cbor:"11,keyasint,omitempty"`
	WarnSignal int           `cbor:"12,keyasint,omitempty"`
	WarnBefore time.Duration `cbor:"13,keyasint,omitempty"`
}

// Started returns a shell line under a JOB_STARTER, which goes before it or has %USRCMD for it.
func Started(starter, line string) string {
	if strings.Contains(starter, "%USRCMD") {
		return strings.ReplaceAll(starter, "%USRCMD", line)
	}
	return strings.TrimSpace(starter + " " + line)
}

// Terminal says whether a job is interactive.
type Terminal string

// The kinds of interactive job. A batch job has the empty Terminal.
const (
	Pipes Terminal = "pipes"
	Pty   Terminal = "pty"
)

// Mail is when and to whom a job sends mail.
type Mail struct {
	To       string `cbor:"1,keyasint,omitempty"`
	AtStart  bool   `cbor:"2,keyasint,omitempty"`
	AtEnd    bool   `cbor:"3,keyasint,omitempty"`
	IfFailed bool   `cbor:"4,keyasint,omitempty"`
}

// Array is what all elements of an array have in common.
type Array struct {
	Indices  Ranges `cbor:"1,keyasint,omitempty"`
	Throttle int    `cbor:"2,keyasint,omitempty"` // the most that run at once, or 0
}

// HostChoice is a host that -m allows.
type HostChoice struct {
	Name       string `cbor:"1,keyasint,omitempty"`
	Preference int    `cbor:"2,keyasint,omitempty"`
	First      bool   `cbor:"3,keyasint,omitempty"` // it may be the first host; if any choice says so, no other may
}

// FindHost returns the choice of that name.
func FindHost(choices []HostChoice, name string) (HostChoice, bool) {
	if i, ok := slices.BinarySearchFunc(choices, name, func(c HostChoice, name string) int { return strings.Compare(c.Name, name) }); ok {
		return choices[i], true
	}
	return HostChoice{}, len(choices) == 0
}

// BareName returns the name without any index.
func (s *Spec) BareName() string {
	if s.Name != "" || s.Array != nil {
		return s.Name
	}
	return s.Command
}

// FullName returns the name as -J gave it.
func (s *Spec) FullName() string {
	switch a := s.Array; {
	case a == nil:
		return s.BareName()
	case a.Throttle > 0:
		return fmt.Sprintf("%s[%v]%%%d", s.Name, a.Indices, a.Throttle)
	default:
		return fmt.Sprintf("%s[%v]", s.Name, a.Indices)
	}
}

// Extras returns the Setup, even of a job that has none.
func (s *Spec) Extras() Setup {
	if s.Setup == nil {
		return Setup{}
	}
	return *s.Setup
}

// Written returns the values of an option as the user gave them, with blanks between.
func (s *Spec) Written(name string) string {
	var values []string
	for _, o := range s.Options {
		if o.Name == name {
			values = append(values, o.Value)
		}
	}
	return strings.Join(values, " ")
}

// Expand fills in the patterns of a path: %J, %I, %JG, %P, %U, %G and %H.
func (s *Spec) Expand(path string, key Key, host string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return strings.NewReplacer("%JG", strings.TrimPrefix(s.Group, "/"), "%J", fmt.Sprint(key.ID), "%I", strconv.Itoa(key.Index),
		"%P", s.Project, "%U", s.User, "%G", s.UserGroup, "%H", host).Replace(path)
}

// Output says where a stream of the job goes.
type Output struct {
	Path      string `cbor:"1,keyasint,omitempty"`
	Overwrite bool   `cbor:"2,keyasint,omitempty"`
	MakeDir   bool   `cbor:"3,keyasint,omitempty"` // create the directory that Path is in
}

// For returns the output of one job. %J and %I stand for its ID and index. A path
// that ends in / is a directory, which gets ID.out or ID.err.
func (o Output) For(key Key, extension string) Output {
	if o.isOwnStream() {
		return Output{}
	}
	if o.MakeDir = strings.HasSuffix(o.Path, "/"); o.MakeDir && key.Index > 0 {
		o.Path += "%J.%I" + extension
	} else if o.MakeDir {
		o.Path += "%J" + extension
	}
	if strings.Contains(o.Path, "%") {
		o.Path = strings.NewReplacer("%J", fmt.Sprint(key.ID), "%I", strconv.Itoa(key.Index)).Replace(o.Path)
	}
	return o
}

// isOwnStream is true of a path that means nothing, since a job has no stream until that is opened.
func (o Output) isOwnStream() bool {
	return slices.Contains([]string{"/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", "/proc/self/fd/1", "/proc/self/fd/2"}, o.Path)
}

// ExitCodes is the codes on which a job is run again: bsub -Q.
type ExitCodes struct {
	Codes     []int `cbor:"1,keyasint,omitempty"`
	Elsewhere []int `cbor:"2,keyasint,omitempty"` // those of them after which the host is avoided
}

// ParseExitCodes reads a list such as "99 100", "all ~1" or "EXCLUDE(9)". "all" leaves out 0.
func ParseExitCodes(list string) (*ExitCodes, error) {
	codes, elsewhere := &ExitCodes{}, false
	var excluded [256]bool
	add := func(to *[]int, code int) {
		if !slices.Contains(*to, code) {
			*to = append(*to, code)
		}
	}
	for item := range strings.FieldsSeq(exitCodeMarks.Replace(strings.ToLower(list))) {
		number, without := strings.CutPrefix(item, "~")
		switch code, err := strconv.ParseUint(number, 10, 8); {
		case item == "exclude(" || item == ")":
			elsewhere = item != ")"
		case item == "all":
			codes.Codes = slices.DeleteFunc(codes.Codes, func(code int) bool { return code > 0 })
			for code := 1; code < len(excluded); code++ {
				codes.Codes = append(codes.Codes, code)
			}
		case err != nil:
			return nil, fmt.Errorf("%q is no exit code; write a list such as \"99 100\", \"all ~1\" or \"EXCLUDE(9)\"", item)
		case without:
			excluded[code] = true
		default:
			if add(&codes.Codes, int(code)); elsewhere {
				add(&codes.Elsewhere, int(code))
			}
		}
	}
	codes.Codes = slices.DeleteFunc(codes.Codes, func(code int) bool { return excluded[code] })
	return codes, nil
}

var exitCodeMarks = strings.NewReplacer(",", " ", "(", "( ", ")", " ) ")
