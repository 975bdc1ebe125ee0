package sched

import (
	"fmt"
	"maps"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// Explainer says why jobs are pending. It judges each bucket once, and only when asked.
type Explainer struct {
	in      Input
	reasons map[state.Bucket][]string
}

// NewExplainer returns an Explainer for one view of the state.
func NewExplainer(in Input) *Explainer {
	return &Explainer{in, map[state.Bucket][]string{}}
}

// Reasons returns why j is not running, or nil if it is or has ended.
func (e *Explainer) Reasons(j *job.Job) []string {
	switch status := j.Status(); {
	case status == job.Held:
		return []string{"The job was suspended by the user while pending"}
	case status != job.Pending:
		return nil
	case j.Booked():
		return []string{"The job's GPUs are being prepared on " + j.Allocation.Host}
	case e.in.State.Queue(j.Spec.Queue).Inactive:
		return []string{"The queue is inactivated by the administrator"}
	}
	bucket := state.BucketOf(j.Spec)
	if e.reasons[bucket] == nil {
		e.reasons[bucket] = e.byHost(j)
	}
	return e.reasons[bucket]
}

func (e *Explainer) byHost(j *job.Job) (reasons []string) {
	config, counts := e.in.State.Config, map[state.Obstacle]int{}
	for h := range e.in.State.Hosts() {
		if !h.Conf.Server {
			continue
		}
		_, obstacle := judge(h, j, config.Queue(j.Spec.Queue), config.Policy.ManageMIG)
		if obstacle != state.NotInQueue && !e.in.Up(h.Name) {
			obstacle = state.NoReport
		}
		if obstacle == "" {
			return []string{"New job is waiting for scheduling"}
		}
		counts[obstacle]++
	}
	if why := Impossible(e.in.State, j.Spec); why != "" {
		reasons = append(reasons, why)
	}
	for _, obstacle := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, fmt.Sprintf("%s: %s", obstacle, countOf(counts[obstacle], "host")))
	}
	return reasons
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Impossible says why no present host could run the job even if it were idle,
// or returns "". It names the host that comes nearest.
func Impossible(s *state.State, spec *job.Spec) string {
	queue, j := s.Config.Queue(spec.Queue), &job.Job{Spec: spec}
	progress := []state.Obstacle{state.NoSlots, state.NoMemory, noSuchGPU, fragmented, noGPUs}
	var nearest *state.Host
	var lack state.Obstacle
	for h := range s.Hosts() {
		if !h.Conf.Server || !queue.UsesHost(h.Name) {
			continue
		}
		if h.Inventory == nil {
			return "" // it may have anything
		}
		_, obstacle := judge(idle(h), j, queue, s.Config.Policy.ManageMIG)
		if obstacle == "" {
			return ""
		}
		if gain := slices.Index(progress, obstacle) - slices.Index(progress, lack); gain > 0 ||
			gain == 0 && amount(h, lack) > amount(nearest, lack) {
			nearest, lack = h, obstacle
		}
	}
	const opening = "No host of the queue can ever give "
	switch lack {
	case "":
		return "The queue has no host that runs jobs"
	case state.NoSlots:
		return fmt.Sprintf(opening+"%s; the nearest, %s, has %d", countOf(spec.Tasks, "slot"), nearest.Name, nearest.Slots())
	case state.NoMemory:
		return fmt.Sprintf(opening+"%s of memory; the nearest, %s, has %s",
			host.FormatMiB(spec.Needs.MemoryMiB), nearest.Name, host.FormatMiB(nearest.Inventory.MemoryMiB))
	}
	return fmt.Sprintf(opening+"the GPUs %s; the nearest, %s, has %s",
		spec.Needs.GPU.Brief(), nearest.Name, describeGPUs(nearest.Inventory, s.Config.Policy.ManageMIG))
}

// idle returns the host open, empty and rid of passing faults.
func idle(h *state.Host) *state.Host {
	inventory := *h.Inventory
	inventory.Fault, inventory.GPUs = "", slices.Clone(inventory.GPUs)
	for i := range inventory.GPUs {
		inventory.GPUs[i].Fault, inventory.GPUs[i].Stuck = "", 0
	}
	return &state.Host{Name: h.Name, Conf: h.Conf, Inventory: &inventory}
}

func amount(h *state.Host, lack state.Obstacle) int64 {
	switch lack {
	case state.NoSlots:
		return int64(h.Slots())
	case state.NoMemory:
		return h.Inventory.MemoryMiB
	}
	return int64(len(h.Inventory.GPUs))
}

func describeGPUs(inventory *host.Inventory, managed bool) string {
	counts := map[string]int{}
	for _, g := range inventory.GPUs {
		switch {
		case !g.MIG:
			counts[g.Model+" with MIG off"]++
		case managed:
			counts[g.Model+" with MIG on"]++
		default:
			counts[g.Model+" with a fixed MIG layout (LSF_MANAGE_MIG=N)"]++
		}
	}
	description := "no GPU"
	for i, kind := range slices.Sorted(maps.Keys(counts)) {
		if description += " and "; i == 0 {
			description = ""
		}
		description += fmt.Sprintf("%d %s", counts[kind], kind)
	}
	return description
}
