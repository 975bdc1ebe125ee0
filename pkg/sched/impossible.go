package sched

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// idle returns the host open, empty and rid of passing faults.
func idle(h *state.Host) *state.Host {
	if h.Inventory == nil {
		return &state.Host{Name: h.Name, Conf: h.Conf}
	}
	inventory := *h.Inventory
	inventory.Fault, inventory.Refusals, inventory.GPUs = "", nil, slices.Clone(inventory.GPUs)
	for i := range inventory.GPUs {
		inventory.GPUs[i].Fault, inventory.GPUs[i].Stuck = "", 0
	}
	return &state.Host{Name: h.Name, Conf: h.Conf, Inventory: &inventory}
}

func idealPass(s *state.State, spec *job.Spec) *pass {
	p := newPass(Input{State: s})
	p.ideal, p.trial.meters = true, s.Config.Meters(spec)
	return p
}

// ideally places a job on an idle cluster.
func ideally(s *state.State, spec *job.Spec) (state.Placement, bool) {
	return idealPass(s, spec).allocate(&job.Job{Spec: spec}, s.Config.Queue(spec.Queue), usableHosts(s))
}

// usableHosts finds the hosts that run jobs, and that the queue and -m allow.
func usableHosts(s *state.State) finder {
	return func(n need) iter.Seq[string] {
		return func(yield func(string) bool) {
			for i := range s.Config.Hosts {
				h := &s.Config.Hosts[i]
				if _, asked := job.FindHost(n.job.Spec.Hosts, h.Name); h.Server && asked && n.queue.UsesHost(h.Name) && !yield(h.Name) {
					return
				}
			}
		}
	}
}

// Impossible says why the present hosts could not run a job even if they were
// idle, or returns "". It names the host that comes nearest.
func Impossible(s *state.State, spec *job.Spec) string {
	const overLimit = "The job by itself needs more than a limit allows, which blimits -c or bqueues -l shows (%s)"
	p, j, queue := idealPass(s, spec), &job.Job{Spec: spec}, s.Config.Queue(spec.Queue)
	if g, over := p.limitOn(spec, p.trial.meters); over {
		return fmt.Sprintf(overLimit, p.reached(g))
	}
	var nearest *state.Host
	var lack state.Obstacle
	refusing, unheardOf := map[string]bool{}, false
	p.refused = func(h *state.Host, obstacle state.Obstacle) {
		refusing[h.Name], unheardOf = true, unheardOf || obstacle == state.NoReport
		if gain := progress(obstacle) - progress(lack); nearest == nil || gain > 0 || gain == 0 && amount(h, lack) > amount(nearest, lack) {
			nearest, lack = h, obstacle
		}
	}
	if _, fits := p.allocate(j, queue, usableHosts(s)); fits || unheardOf { // a host that has never reported may have anything
		return ""
	}
	if g, over := p.limitInTheWay(j, usableHosts(s)); over {
		return fmt.Sprintf(overLimit, p.reached(g))
	}
	if p.trial.together != "" {
		return "The job could not run even on idle hosts: " + string(p.trial.together)
	}
	usable := slices.Collect(usableHosts(s)(need{job: j, queue: queue}))
	choices := spec.Needs.Alternatives()
	switch {
	case len(usable) == 0:
		return "The queue has no host that runs jobs and that the job may use"
	case len(refusing) < len(usable) || len(choices) > 1 || len(choices[0].Parts) > 1:
		return fmt.Sprintf("The queue's hosts together can never give %s with the requirement %s",
			cmp.Or(countIf(spec.WholeHosts, "whole host"), countOf(spec.Tasks, "slot")), spec.Needs.Format(s.Config.Policy.Unit))
	}
	return describeLack(s, needOf(j, queue, choices[0], 0, spec.Tasks), nearest, lack)
}

// WithoutRequest returns a pending reason that does not quote what the job asks for, as some of Impossible's do.
func WithoutRequest(reason string) string {
	if strings.Contains(reason, " can ever give ") || strings.Contains(reason, " can never give ") {
		return "The job could not run even on idle hosts"
	}
	return reason
}

// describeLack says what every host lacks for a job that has one need, and what the nearest has.
func describeLack(s *state.State, n need, nearest *state.Host, lack state.Obstacle) string {
	opening, spec, part, unit := "No host of the queue can ever give ", n.job.Spec, n.part, s.Config.Policy.Unit
	if len(spec.Hosts) > 0 {
		opening = "No host of the queue that -m names can ever give "
	}
	tasks, _ := n.tasksAllowedOn(nearest)
	switch {
	case lack == state.NoSlots:
		return fmt.Sprintf("%s%s; the nearest, %s, has %d", opening, countOf(tasks, "slot"), nearest.Name, nearest.Slots())
	case lack == cannotReserve("mem") && slices.ContainsFunc(part.Usage, isMemory):
		wanted := part.Usage[slices.IndexFunc(part.Usage, isMemory)].On(tasks, true)
		return fmt.Sprintf("%s%s %s of memory; the nearest, %s, has %s", opening,
			strconv.FormatFloat(float64(wanted)/unit.MiB(), 'f', -1, 64), unit, nearest.Name, host.FormatMiB(nearest.Inventory.MemoryMiB))
	case progress(lack) >= progress(noSuchGPU) && lack != noCPUs && part.GPU != nil:
		wanted := part.GPU.Brief()
		if len(part.Select)+len(part.Usage) > 0 || tasks > 1 { // a host that lacks something else may have the GPUs
			wanted += " with the rest of the request"
		}
		return fmt.Sprintf("%sthe GPUs %s; the nearest, %s, has %s%s", opening,
			wanted, nearest.Name, describeGPUs(nearest.Inventory, s.Config.Policy.ManageMIG), nearestRequest(s, spec))
	}
	return fmt.Sprintf("%s%s; on the nearest, %s: %s", opening, spec.Needs.Format(unit), nearest.Name, lack)
}

func isMemory(u resreq.Usage) bool { return u.Resource == "mem" }

func countIf(n int, noun string) string {
	if n == 0 {
		return ""
	}
	return countOf(n, noun)
}

// progress says how far a host got, in the order in which fit looks.
func progress(obstacle state.Obstacle) int {
	if obstacle != noGPUs && strings.Contains(string(obstacle), "reserving") {
		obstacle = cannotReserve("")
	}
	return 1 + slices.Index([]state.Obstacle{state.NoSlots, cannotReserve(""), notSelected, noSuchGPU, fragmented, noGPUs, notTiled, notLinked, noCPUs}, obstacle)
}

func amount(h *state.Host, lack state.Obstacle) int64 {
	if h.Inventory == nil {
		return 0
	}
	switch lack {
	case state.NoSlots:
		return int64(h.Slots())
	case cannotReserve("mem"):
		return h.Inventory.MemoryMiB
	}
	return int64(len(h.Inventory.GPUs))
}

// nearestRequest suggests the smallest change with which the first request for GPUs could run.
func nearestRequest(s *state.State, spec *job.Spec) string {
	choice := spec.Needs.Alternatives()[0]
	for _, want := range relaxed(*choice.Parts[0].GPU) {
		easier, parts := *spec, slices.Clone(choice.Parts)
		parts[0].GPU, easier.Needs = &want, resreq.Request{Choices: []resreq.Choice{{Parts: parts}}}
		if placement, fits := ideally(s, &easier); fits {
			return fmt.Sprintf(". The nearest request that could run is %s, on %s", want.Brief(), placement.Shares[0].Host)
		}
	}
	return ""
}

// relaxed lists requests that are ever further from the one that was made.
func relaxed(want resreq.GPU) (all []resreq.GPU) {
	bare := resreq.GPU{Num: want.Num, PerTask: want.PerTask, MIG: want.MIG}
	for _, drop := range []func(*resreq.GPU){
		func(g *resreq.GPU) { g.Tile = 0 }, func(g *resreq.GPU) { g.Linked = false },
		func(g *resreq.GPU) { g.MemoryMiB = 0 }, func(g *resreq.GPU) { g.Model = "" },
	} {
		easier := want
		if drop(&easier); easier != want {
			all = append(all, easier)
		}
	}
	sizes := []mig.Size{{}}
	for _, gi := range []int{7, 4, 3, 2, 1} {
		sizes = append(sizes, mig.Size{GI: gi, CI: gi})
	}
	slices.SortStableFunc(sizes, func(a, b mig.Size) int { return distance(a, want.MIG) - distance(b, want.MIG) })
	for _, size := range append([]mig.Size{want.MIG}, sizes...) {
		for count := min(want.Devices(1), 16); count > 0; count-- {
			bare.Num, bare.MIG = count, size
			if same := want; size == want.MIG {
				same.Num = count
				all = append(all, same)
			}
			all = append(all, bare)
		}
	}
	return all
}

// distance counts a whole GPU as eight slices.
func distance(a, b mig.Size) int {
	d := cmp.Or(a.GI, 8) - cmp.Or(b.GI, 8)
	return max(d, -d)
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
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return cmp.Or(strings.Join(kinds, " and "), "no GPU")
}

// hiddenDevices says why a process of a job may not see all of its MIG devices, or returns "".
func hiddenDevices(s *state.State, placement state.Placement) string {
	for _, share := range placement.Shares {
		if share.GPU == nil || share.GPU.MIG.Whole() {
			continue
		}
		from, to := share.GPU.Share(0, share.Tasks)
		driver := s.Host(share.Host).Inventory.GPU(share.Grants[0].GPU).Driver
		major, _, _ := strings.Cut(driver, ".")
		const firstWithSeveral, advice = 570, "; start a process for each item of CUDA_VISIBLE_DEVICES"
		switch release, _ := strconv.Atoi(major); {
		case to-from < 2:
		case release < firstWithSeveral:
			return "With the driver " + driver + " a process sees only one MIG device" + advice
		case slices.ContainsFunc(share.Grants, func(g job.Grant) bool { return g.Count > 1 }):
			return "A process sees only one compute instance of a GPU instance" + advice
		}
	}
	return ""
}
