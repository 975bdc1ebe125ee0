package compat

import (
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Whatever is asked for, the cluster reads a request with those CPUs and nodes, in which no task is split and no GPU shared.
func TestAShapeMeansTheSameToTheCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := func(name string) int { return rapid.IntRange(0, 9).Draw(t, name) }
		s := Shape{Nodes: count("nodes"), Tasks: count("tasks"), TasksPerNode: count("tasks per node"), CPUs: count("CPUs")}
		s.GPUs = Amount{int64(count("GPUs")), rapid.SampledFrom([]Per{PerNode, PerTask, PerJob}).Draw(t, "per")}
		l, err := s.layOut()
		if err != nil {
			t.Skip(err)
		}
		options, _ := l.options()
		spec := job.Spec{Options: options, Tasks: l.Tasks * l.CPUs}
		level := resreq.Level{GPU: spec.Written("gpu")}
		if span := spec.Written("R"); span != "" {
			level.ResReqs = []string{span}
		}
		if spec.Needs, err = (resreq.Site{}).Resolve("mode=shared", level); err != nil {
			t.Fatal(err)
		}
		nodes, gpus, choice := (&job.Job{Spec: &spec}).HostCount(), 0, spec.Needs.Alternatives()[0]
		if fixed, open := choice.FixedTasks(); !open && fixed != spec.Tasks || s.Nodes > 0 && nodes != min(s.Nodes, l.Tasks) {
			t.Fatalf("%v has %d nodes and %d slots", options, nodes, fixed)
		}
		for _, part := range choice.Parts {
			if part.Span.Tile%l.CPUs != 0 || part.Span.Block%l.CPUs != 0 || s.TasksPerNode > 0 && part.Span.Tile > s.TasksPerNode*l.CPUs {
				t.Fatalf("%v splits a task, or crowds a node", options)
			}
		}
		if g := choice.FirstGPU(); g != nil && g.Shares() {
			t.Fatalf("%v shares its GPUs", options)
		} else if g != nil && g.PerTask {
			gpus = g.Devices(spec.Tasks)
		} else if g != nil {
			gpus = g.Devices(1) * nodes
		}
		if want := int(s.GPUs.Of) * map[Per]int{PerNode: nodes, PerTask: l.Tasks, PerJob: 1}[s.GPUs.Per]; gpus != want {
			t.Fatalf("%v has %d GPUs, want %d", options, gpus, want)
		}
	})
}
