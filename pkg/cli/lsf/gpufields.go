package lsf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
)

// gpuRow is one GPU, or in lshosts -mig one of its MIG devices.
type gpuRow struct {
	api.Card
	on    hostInfo
	first bool // of its host, which only then is named
	load  host.GPULoad

	device   int
	instance *mig.Instance
	compute  mig.Compute
}

func gpuRows(hosts ...hostInfo) (rows []gpuRow) {
	for _, h := range hosts {
		for i, card := range h.Cards() {
			rows = append(rows, gpuRow{Card: card, on: h, first: i == 0, load: h.Load.GPU(card.UUID)})
		}
	}
	return rows
}

func countGPUs(h hostInfo, counts func(gpuRow) bool) int {
	return len(slices.DeleteFunc(gpuRows(h), func(g gpuRow) bool { return !counts(g) }))
}

func (g gpuRow) busy() bool { return len(g.Holds) > 0 }
func (g gpuRow) idle() bool { return !g.busy() && !g.Closed() }

func (g gpuRow) exclusiveProcess() bool {
	return slices.ContainsFunc(g.Holds, func(h api.Hold) bool { return h.ExclusiveProcess })
}

func (g gpuRow) jobExclusive() bool {
	return slices.ContainsFunc(g.Holds, func(h api.Hold) bool { return !h.Shares })
}

// open reports whether another job might get onto the GPU.
func (g gpuRow) open() bool {
	var closed mig.Mask
	for _, h := range g.Holds {
		if !h.Shares && h.Grant.Place == nil {
			return false
		} else if !h.Shares {
			closed |= h.Grant.Place.Mask()
		}
	}
	return !g.Closed() && (!g.MIG || slices.ContainsFunc(g.Profiles, func(p mig.Profile) bool { return p.WouldFit(g.Profiles, closed) }))
}

// jobs returns those in a state, or with no state all.
func (g gpuRow) jobs(state job.Status) (keys []job.Key) {
	for _, h := range g.Holds {
		if state == "" || h.Suspended == (state != job.Running) {
			keys = append(keys, h.Job)
		}
	}
	return slices.Compact(keys)
}

// keptFor returns the pending jobs that have reserved all or part of the GPU.
func (g gpuRow) keptFor() (keys []job.Key) {
	for _, r := range g.on.Kept {
		if r.GPU == g.UUID {
			keys = append(keys, r.Job)
		}
	}
	return slices.Compact(keys)
}

func (g gpuRow) jobList(state job.Status) string { return jobTexts(g.jobs(state)) }

func jobTexts(keys []job.Key) string {
	var texts []string
	for _, key := range keys {
		texts = append(texts, api.JobText(key))
	}
	return strings.Join(texts, ",")
}

// each joins one item for every MIG device that a job holds on the GPU.
func (g gpuRow) each(item func(api.Hold, job.Device) string) string {
	var items []string
	for _, h := range g.Holds {
		for i := 0; h.Grant.Place != nil && i < len(h.Devices); i++ {
			items = append(items, item(h, h.Devices[i]))
		}
	}
	return strings.Join(items, ",")
}

func gpuFields(wide bool) table.Registry[gpuRow] {
	jobCount := func(state job.Status) func(gpuRow) string {
		return func(g gpuRow) string { return strconv.Itoa(len(g.jobs(state))) }
	}
	device := func(f func(gpuRow) string) func(gpuRow) string {
		return func(g gpuRow) string {
			return ifSet(g.instance, func(*mig.Instance) string { return f(g) })
		}
	}
	return table.Registry[gpuRow]{
		table.Of(".host_name", 0, func(g gpuRow) string { return either(g.first, g.on.Conf.Name, table.Blank) }),
		table.Of("host_name hname", 20, func(g gpuRow) string { return g.on.Conf.Name }),
		table.Of("gpu_id gpuid", 6, func(g gpuRow) string { return strconv.Itoa(g.Index) }),
		table.Of("gpu_uuid", 40, func(g gpuRow) string { return g.UUID }),
		table.Of("gpu_model", 20, func(g gpuRow) string { return g.Model }),
		table.Of("gpu_driver", 12, func(g gpuRow) string { return g.Driver }),
		table.Of("gpu_cuda", 10, func(g gpuRow) string { return g.CUDA }),
		table.Of("gpu_factor", 12, func(g gpuRow) string { return g.Capability }),
		table.Of("numa_id", 12, func(g gpuRow) string { return known(g.NUMANode, "") }),
		table.Of("vendor", 12, func(g gpuRow) string { return either(g.Simulated && wide, "Nvidia(simulated)", "Nvidia") }),
		table.Of("mig", 4, func(g gpuRow) string { return either(g.MIG, "Y", "N") }),
		table.Of("nvlink", 15, func(g gpuRow) string {
			var all []int
			for _, other := range g.on.Inventory.GPUs {
				all = append(all, other.Index)
			}
			return linkFlags(g.Index, g.Links, all)
		}),
		table.Of("gpu_mtotal", 10, func(g gpuRow) string { return host.FormatMiB(g.MemoryMiB) }),
		table.Of("gpu_mused", 10, func(g gpuRow) string { return knownMiB(g.load.UsedMiB) }),
		table.Of("mrsv", 10, func(g gpuRow) string {
			var reserved int64
			for _, h := range g.Holds {
				reserved += h.ReservedMiB
			}
			return host.FormatMiB(reserved)
		}),
		table.Of("gpu_mode", 10, func(g gpuRow) string { return known(g.load.ComputeMode, ".0") }),
		table.Of(".mode", 0, func(g gpuRow) string {
			return map[int64]string{0: "SHARED", 1: "EXCLUSIVE_THREAD", 2: "PROHIBITED", 3: "EXCLUSIVE_PROCESS"}[g.load.ComputeMode]
		}),
		table.Of("gpu_temp", 9, func(g gpuRow) string { return known(g.load.Celsius, "C") }),
		table.Of("gpu_ecc", 9, func(g gpuRow) string { return known(g.load.ECCErrors, ".0") }),
		table.Of(".ecc", 0, func(g gpuRow) string { return known(g.load.ECCErrors, "") }),
		table.Of("gpu_ut", 7, func(g gpuRow) string { return known(g.load.Percent, "%") }),
		table.Of("gpu_mut", 8, func(g gpuRow) string { return known(g.load.MemoryPercent, "%") }),
		table.Of("gpu_pstate", 12, func(g gpuRow) string { return known(g.load.PowerState, "") }),
		table.Of("gpu_status", 12, func(g gpuRow) string { return string(g.Status()) }),
		table.Of("gpu_error", 30, gpuRow.Problem),
		table.Of("njobs", 6, func(g gpuRow) string { return strconv.Itoa(len(g.jobs("")) + len(g.keptFor())) }),
		table.Of("run", 6, jobCount(job.Running)),
		table.Of("susp", 6, jobCount(job.UserSuspended)),
		table.Of("rsv", 6, func(g gpuRow) string { return strconv.Itoa(len(g.keptFor())) }),
		table.Of("jexcl", 6, func(g gpuRow) string { return either(g.jobExclusive(), "Y", "N") }),
		table.Of("runjobids", 18, func(g gpuRow) string { return g.jobList(job.Running) }),
		table.Of("suspjobids", 18, func(g gpuRow) string { return g.jobList(job.UserSuspended) }),
		table.Of("rsvjobids", 18, func(g gpuRow) string { return jobTexts(g.keptFor()) }),
		table.Of(".gi", 0, func(g gpuRow) string {
			return g.each(func(h api.Hold, d job.Device) string { return fmt.Sprintf("%d/%d", d.Instance, h.Grant.Place.Slices) })
		}),
		table.Of(".ci", 0, func(g gpuRow) string {
			return g.each(func(h api.Hold, d job.Device) string { return fmt.Sprintf("%d/%d", d.Compute.ID, h.Grant.CI) })
		}),
		table.Of("devid", 6, device(func(g gpuRow) string { return strconv.Itoa(g.device) })),
		table.Of("gid", 6, device(func(g gpuRow) string { return fmt.Sprint(g.instance.ID) })),
		table.Of("cid", 6, device(func(g gpuRow) string { return fmt.Sprint(g.compute.ID) })),
		table.Of("inst_name", 12, device(func(g gpuRow) string {
			at := g.instance.Place
			return mig.Size{GI: at.Slices, CI: g.compute.Slices, Profile: mig.Find(g.Profiles, at.Profile).Name}.String()
		})),
		table.Of("mig_uuid", 40, device(func(g gpuRow) string { return g.compute.UUID })),
	}
}

// showGPUs prints a table of GPUs. Of hosts that were named, or when none has any, it says why not.
func showGPUs(c *console, l *listing, fixed, headerEnd string, of []hostInfo, rows []gpuRow, named bool) error {
	if len(rows) > 0 || l.json {
		if err := show(c, l, gpuFields(l.wide || l.format != ""), fixed, headerEnd, "GPUS", rows); err != nil {
			return err
		}
	}
	explainNoGPUs(c, of, named)
	return nil
}

// maxExplained keeps a large cluster without GPUs from filling the screen.
const maxExplained = 10

func explainNoGPUs(c *console, of []hostInfo, named bool) {
	without := slices.DeleteFunc(slices.Clone(of), func(h hostInfo) bool { return h.Inventory != nil && len(h.Inventory.GPUs) > 0 })
	if len(without) == len(of) && c.command.name == "bhosts" {
		c.notef("bhosts: Waiting for mbatchd to update host GPU information from LIM or the hosts that you specified do not have GPUs.")
	}
	for i := 0; i < len(without) && (named || len(without) == len(of) && i < maxExplained); i++ {
		why := "it has never reported"
		if without[i].Inventory != nil {
			why = without[i].Inventory.WhyNoGPUs
		}
		c.notef("%s has no GPUs: %s", without[i].Conf.Name, why)
	}
	for _, h := range of {
		if inv := h.Inventory; inv != nil && inv.WhyNoGPUs != "" && (len(inv.GPUs) > 0 || !named && len(without) < len(of) && inv.GPUsAmiss) {
			c.notef("%s is missing GPUs: %s", h.Conf.Name, inv.WhyNoGPUs)
		}
	}
}
