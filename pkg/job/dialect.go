package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/resreq"
)

// System is another batch system whose commands Basalt has.
type System string

// The systems. A job from bsub has the empty System.
const (
	Slurm  System = "slurm"
	Torque System = "torque"
)

// DialectOption is the Option that holds a Dialect.
const DialectOption = "dialect"

// Dialect is what a job from sbatch, srun or qsub has that bsub's options cannot say.
type Dialect struct {
	System System
	Tasks  int // each of which has CPUs job slots
	CPUs   int
	Array  bool // without it, brackets are part of the job's name
	Shift  int  // 1 if its indices begin at 0: they are kept one higher, since 0 means no element
	IsTask bool // its command is srun's only task, and no batch script
	Warns  Audience
}

// Audience is the processes that get the signal ahead of the run limit.
type Audience string

// The audiences. The empty one is all of the job's processes.
const (
	ToShell Audience = "shell"
	ToSteps Audience = "steps"
)

func (d Dialect) String() string {
	words := fmt.Sprintf("%s tasks=%d cpus=%d", d.System, d.Tasks, d.CPUs)
	if d.Array {
		words += fmt.Sprint(" shift=", d.Shift)
	}
	if d.IsTask {
		words += " task"
	}
	if d.Warns != "" {
		words += " warns=" + string(d.Warns)
	}
	return words
}

// ParseDialect reads what String writes.
func ParseDialect(written string) (d Dialect, _ error) {
	for word := range strings.FieldsSeq(written) {
		key, value, _ := strings.Cut(word, "=")
		switch number, _ := strconv.ParseUint(value, 10, 21); key {
		case string(Slurm), string(Torque):
			d.System = System(key)
		case "tasks":
			d.Tasks = int(number)
		case "cpus":
			d.CPUs = int(number)
		case "shift":
			d.Array, d.Shift = true, int(min(number, 1))
		case "task":
			d.IsTask = true
		case "warns":
			d.Warns = Audience(value)
		}
	}
	if d.System == "" || d.Tasks == 0 || d.CPUs == 0 || !slices.Contains([]Audience{"", ToShell, ToSteps}, d.Warns) || d.String() != written {
		return Dialect{}, errors.New("only sbatch, srun and qsub give this option; use those of the cluster's own installation")
	}
	return d, nil
}

// Dialect returns the job's. Of a job from bsub it has a task for each slot, and nothing else.
func (s *Spec) Dialect() Dialect {
	if written := s.Written(DialectOption); written != "" {
		if d, err := ParseDialect(written); err == nil {
			return d
		}
	}
	return Dialect{Tasks: s.Tasks, CPUs: 1}
}

// Shifted returns the indices, each with by added. They are for showing if one falls to 0.
func (rs Ranges) Shifted(by int) Ranges {
	shifted := slices.Clone(rs)
	for i := range shifted {
		shifted[i].From += by
		shifted[i].To += by
	}
	return shifted
}

// SlurmID writes a job as 12, or an element as 12_3.
func (d Dialect) SlurmID(key Key) string {
	if key.Index == 0 {
		return key.String()
	}
	return fmt.Sprint(key.ID, "_", key.Index-d.Shift)
}

// TorqueID writes a job as 12.cluster, or an element as 12[3].cluster.
func (d Dialect) TorqueID(key Key, cluster string) string {
	if key.Index == 0 {
		return key.String() + "." + cluster
	}
	return fmt.Sprintf("%d[%d].%s", key.ID, key.Index-d.Shift, cluster)
}

// Spread deals tasks to hosts in turn, to each as many as it has room for. It returns how many each gets, and how many are left.
func Spread(tasks int, room []int) (each []int, left int) {
	each = make([]int, len(room))
	for before := -1; tasks > 0 && tasks != before; {
		before = tasks
		for i := 0; i < len(room) && tasks > 0; i++ {
			if each[i] < room[i] {
				each[i], tasks = each[i]+1, tasks-1
			}
		}
	}
	return each, tasks
}

// Memory returns what a job reserves on a host or for a task, or the zero Usage.
func (s *Spec) Memory() resreq.Usage {
	usage := s.Needs.Alternatives()[0].Parts[0].Usage
	if i := slices.IndexFunc(usage, func(u resreq.Usage) bool { return u.Resource == "mem" }); i >= 0 {
		return usage[i]
	}
	return resreq.Usage{}
}

// HostCount returns how many hosts a job has, or else the fewest that it asks for.
func (j *Job) HostCount() (hosts int) {
	if j.Allocation != nil {
		return len(j.Allocation.Shares)
	}
	for _, part := range j.Spec.Needs.Alternatives()[0].Parts {
		if tile := part.Span.Tile; tile > 0 {
			hosts += (cmp.Or(part.Tasks, j.Spec.Tasks) + tile - 1) / tile
		} else {
			hosts += max(part.Span.Hosts, 1)
		}
	}
	return max(hosts, j.Spec.WholeHosts)
}

// Naming is what the patterns in a file's name stand for, in Slurm's letters.
type Naming struct {
	Spec             *Spec
	Key              Key
	Host             string
	Step             string // empty for the batch script
	NodeRank, TaskID int
}

// noIndex is what Slurm writes for the index of a job that is no element.
const noIndex = 1<<32 - 2

// maxPath is the longest that Linux opens.
const maxPath = 4096

// Expand fills in a name such as out-%4a.%j. Digits pad a number with zeros, and an unknown pattern stays.
func (n Naming) Expand(pattern string) string {
	var out strings.Builder
	d := n.Spec.Dialect()
	index := noIndex
	if n.Key.Index > 0 {
		index = n.Key.Index - d.Shift
	}
	for {
		before, rest, _ := strings.Cut(pattern, "%")
		after := strings.TrimLeft(rest, "0123456789")
		if after == "" || out.Len() > maxPath { // a short pattern may repeat a long name
			return out.String() + pattern
		}
		width, _ := strconv.Atoi(rest[:len(rest)-len(after)])
		padded := func(number any) string { return fmt.Sprintf("%0*v", min(width, 10), number) }
		value := "%" + rest[:len(rest)-len(after)+1]
		switch after[0] {
		case '%':
			value = "%"
		case 'A':
			value = padded(uint64(n.Key.ID))
		case 'a', 'I':
			value = padded(index)
		case 'j':
			value = padded(d.SlurmID(n.Key))
		case 'J':
			value = strings.TrimSuffix(padded(d.SlurmID(n.Key))+"."+n.Step, ".")
		case 'N':
			value = n.Host
		case 'n':
			value = padded(n.NodeRank)
		case 's':
			value = cmp.Or(n.Step, "batch")
		case 't':
			value = padded(n.TaskID)
		case 'u':
			value = n.Spec.User
		case 'x':
			value = n.Spec.Name
		}
		out.WriteString(before + value)
		pattern = after[1:]
	}
}

// Outputs returns where one job's streams go when it starts on a host.
func (s *Spec) Outputs(key Key, host string) (stdout, stderr Output) {
	if s.Dialect().System == "" {
		return s.Stdout.For(key, ".out"), s.Stderr.For(key, ".err")
	}
	named := func(o Output) Output {
		if o.isOwnStream() {
			return Output{}
		}
		o.Path = Naming{Spec: s, Key: key, Host: host}.Expand(o.Path)
		return o
	}
	return named(s.Stdout), named(s.Stderr)
}

// Outputs returns where the job's streams go. The host in their names is not known until the job is placed.
func (j *Job) Outputs() (stdout, stderr Output) {
	if j.Allocation == nil {
		return j.Spec.Outputs(j.Key(), "%N")
	}
	return j.Spec.Outputs(j.Key(), j.Allocation.Shares[0].Host)
}
