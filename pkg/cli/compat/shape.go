package compat

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Per is what an amount is counted for.
type Per string

// The things that have amounts.
const (
	PerNode Per = "node"
	PerTask Per = "task"
	PerCPU  Per = "CPU"
	PerGPU  Per = "GPU"
	PerJob  Per = "job"
)

// Amount is so much for each of something. It was not asked for if Per is empty.
type Amount struct {
	Of  int64
	Per Per
}

// Shape is the resources that a job asks for. A count that is 0 was not given.
type Shape struct {
	Nodes, Tasks, TasksPerNode int
	CPUs                       int // for each task
	CPUsPerGPU                 int
	WholeNodes                 bool
	GPUs                       Amount
	AllGPUs                    int    // in the whole job, if that was said too
	GPUKeys                    string // more of bsub's -gpu, each after a colon
	MemoryMiB                  Amount
}

// SetGPUType takes a model, a MIG profile, or both, as in a100_1g.10gb.
func (s *Shape) SetGPUType(name string) error {
	if strings.ContainsAny(name, ":= \t\"'") {
		return fmt.Errorf("%q is no type of GPU; want a model such as a100, or a MIG profile such as 1g.10gb", name)
	}
	model, profile := name, ""
	if cut := strings.LastIndexByte(name, '_'); strings.Contains(strings.ToLower(name[cut+1:]), "g.") {
		model, profile = name[:max(cut, 0)], name[cut+1:]
	}
	if s.GPUKeys = ""; model != "" {
		s.GPUKeys = ":gmodel=" + strings.TrimPrefix(strings.TrimPrefix(model, "nvidia_"), "tesla_")
	}
	if profile != "" {
		s.GPUKeys += ":mig=" + profile
	}
	return nil
}

// DivideUp divides, and rounds up.
func DivideUp[N int | int64](a, b N) N { return (a + b - 1) / b }

// layout is a Shape with its gaps filled in.
type layout struct {
	Shape
	onNode int // the most tasks, or 0 if the scheduler chooses the nodes
}

// CountByGPUs fills in the nodes or tasks that follow from the GPUs for each and those in all.
func (s *Shape) CountByGPUs() {
	switch each := int(s.GPUs.Of); {
	case each == 0:
	case s.GPUs.Per == PerNode:
		s.Nodes = cmp.Or(s.Nodes, s.AllGPUs/each)
	case s.GPUs.Per == PerTask:
		s.Tasks = cmp.Or(s.Tasks, s.AllGPUs/each)
	}
}

func (s Shape) layOut() (l layout, err error) {
	if l.Shape = s; s.GPUs.Of == 0 {
		l.GPUs = Amount{}
	}
	l.Tasks = cmp.Or(s.Tasks, max(s.Nodes, 1)*max(s.TasksPerNode, 1))
	// GPUs are counted by host or by slot, so any other count needs to know the hosts.
	needsNodes := l.GPUs.Per == PerJob || l.GPUs.Per == PerTask && s.CPUs > 1 || s.CPUsPerGPU > 0 || s.MemoryMiB.Per == PerGPU
	switch {
	case s.Nodes > 0:
		l.Nodes = min(s.Nodes, l.Tasks)
	case s.TasksPerNode > 0:
		l.Nodes = DivideUp(l.Tasks, s.TasksPerNode)
	case l.Tasks == 1 || needsNodes:
		l.Nodes = 1
	}
	if l.Nodes > 0 {
		l.onNode = DivideUp(l.Tasks, l.Nodes)
	}
	switch {
	case s.TasksPerNode > 0 && l.onNode > s.TasksPerNode:
		return l, fmt.Errorf("%d tasks do not fit on %d nodes with %d on each; change one of those", l.Tasks, l.Nodes, s.TasksPerNode)
	case l.GPUs.Per == PerJob && l.GPUs.Of%int64(l.Nodes) != 0:
		return l, fmt.Errorf("%d GPUs cannot be spread evenly over %d nodes; ask for a multiple", l.GPUs.Of, l.Nodes)
	case l.GPUs.Per == PerJob:
		l.GPUs = Amount{l.GPUs.Of / int64(l.Nodes), PerNode}
	case l.GPUs.Per == PerTask && l.Nodes > 0 && l.Tasks%l.Nodes == 0:
		l.GPUs = Amount{l.GPUs.Of * int64(l.onNode), PerNode}
	case l.GPUs.Per == PerTask && needsNodes:
		return l, fmt.Errorf("%d tasks with GPUs of their own cannot be spread evenly over %d nodes; ask for a multiple", l.Tasks, l.Nodes)
	case l.GPUs.Per == "" && (s.CPUsPerGPU > 0 || s.MemoryMiB.Per == PerGPU):
		return l, errors.New("CPUs or memory are given for each GPU, and no GPU is asked for; ask for some")
	}
	if l.GPUs.Of > resreq.MaxGPUs {
		return l, fmt.Errorf("that makes %d GPUs on a node, and the limit is %d; ask for fewer", l.GPUs.Of, resreq.MaxGPUs)
	} else if all := int(l.GPUs.Of) * map[Per]int{PerNode: l.Nodes, PerTask: l.Tasks}[l.GPUs.Per]; s.AllGPUs > 0 && all != s.AllGPUs {
		return l, fmt.Errorf("the GPUs for each node or task do not add up to the %d for the job; keep one of those counts", s.AllGPUs)
	}
	l.CPUs = cmp.Or(s.CPUs, DivideUp(s.CPUsPerGPU*int(l.GPUs.Of), max(l.onNode, 1)), 1)
	if l.Tasks > resreq.MaxTasks/l.CPUs {
		return l, fmt.Errorf("%d tasks of %d CPUs are more than %d, which is the limit; ask for fewer", l.Tasks, l.CPUs, resreq.MaxTasks)
	}
	return l, nil
}

// span keeps a task's CPUs on one host, and gives a number of hosts as nearly the same number of tasks as can be.
func (l layout) span() string {
	fuller := l.Tasks - l.Nodes*(l.onNode-1)
	switch {
	case l.Nodes == 0:
		return fmt.Sprintf("span[block=%d]", l.CPUs)
	case l.Nodes == 1:
		return "span[hosts=1]"
	case fuller == l.Nodes:
		return fmt.Sprintf("span[ptile=%d]", l.onNode*l.CPUs)
	}
	part := func(nodes, tasks int) string {
		return fmt.Sprintf("%d*{span[ptile=%d]}", nodes*tasks*l.CPUs, tasks*l.CPUs)
	}
	return part(fuller, l.onNode) + " + " + part(l.Nodes-fuller, l.onNode-1)
}

// memory returns what is reserved, and the limit on a host. That is 0 where there can be none.
func (l layout) memory() (usage string, limitMiB int64) {
	amount, slots := l.MemoryMiB, int64(l.Tasks*l.CPUs)
	switch {
	case amount.Per == PerGPU:
		amount = Amount{amount.Of * l.GPUs.Of, PerNode}
	case amount.Per == PerJob && l.Nodes > 0:
		amount = Amount{DivideUp(amount.Of, int64(l.Nodes)), PerNode}
	case amount.Per == PerJob:
		amount = Amount{DivideUp(amount.Of, slots), PerCPU}
	}
	if amount.Per == PerNode {
		return fmt.Sprintf("rusage[mem=%dMB/host]", amount.Of), amount.Of
	} else if l.WholeNodes && l.Nodes > 0 {
		slots = 0
	}
	return fmt.Sprintf("rusage[mem=%dMB/task]", amount.Of), amount.Of * min(slots, int64(cmp.Or(l.onNode, l.Tasks)*l.CPUs))
}

// options returns the layout as bsub's. Each CPU is a job slot.
func (l layout) options() (all []job.Option, _ error) {
	add := func(name string, value any) { all = append(all, job.Option{Name: name, Value: fmt.Sprint(value)}) }
	switch add("n", l.Tasks*l.CPUs); {
	case l.WholeNodes && l.Nodes > 0:
		add("nnodes", l.Nodes)
	case l.Tasks*l.CPUs > 1 && (l.Nodes > 0 || l.CPUs > 1):
		add("R", l.span())
	}
	if l.WholeNodes && l.Nodes == 0 {
		add("x", "")
	}
	if l.GPUs.Per != "" {
		add("gpu", fmt.Sprintf("num=%d/%s:j_exclusive=yes%s", l.GPUs.Of, map[Per]string{PerNode: "host", PerTask: "task"}[l.GPUs.Per], l.GPUKeys))
	}
	if l.MemoryMiB.Per == "" {
		return all, nil
	} else if l.MemoryMiB.Of == 0 && !l.WholeNodes {
		return nil, errors.New("a memory of 0, for all that a node has, needs the nodes to be exclusive; ask for that, or give an amount")
	}
	usage, limit := l.memory()
	if add("R", usage); limit > 0 {
		add("M", fmt.Sprint(limit, "MB"))
	}
	return all, nil
}
