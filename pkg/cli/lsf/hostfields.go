package lsf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

type hostInfo = *api.HostInfo

// hosts returns the named hosts. With no name it returns those that run jobs, or all.
func hosts(c *console, query api.HostQuery, all bool) (found []hostInfo, list api.HostList, err error) {
	list, err = call(c, api.Hosts, query)
	for i := range list.Hosts {
		if h := &list.Hosts[i]; all || len(query.Names) > 0 || h.Conf.Server {
			found = append(found, h)
		}
	}
	return found, list, err
}

func hostName(h hostInfo) string { return h.Conf.Name }

func has(f func(*host.Inventory) string) func(hostInfo) string {
	return func(h hostInfo) string { return ifSet(h.Inventory, f) }
}

func batchStatus(h hostInfo) string { return string(h.Status()) }

func batchFields(wide bool) table.Registry[hostInfo] {
	count := func(f func(gpuRow) bool) func(hostInfo) string {
		return func(h hostInfo) string { return strconv.Itoa(countGPUs(h, f)) }
	}
	return append(table.Registry[hostInfo]{
		table.Of("host_name hname", 20, hostName),
		table.Of("status stat", 15, batchStatus),
		table.Of(".status", 0, func(h hostInfo) string {
			status := batchStatus(h)
			return either(wide || h.Reboot.Stage.Closes() || !strings.HasPrefix(status, "closed"), status, "closed")
		}),
		table.Of("cpuf", 10, func(h hostInfo) string { return fmt.Sprintf("%.2f", h.Conf.CPUFactor) }),
		table.Of("jl_u jlu", 8, func(h hostInfo) string { return capText(h.UserSlots) }),
		table.Of("max", 8, func(h hostInfo) string { return strconv.Itoa(h.Slots) }),
		table.Of("dispatch_window dispwin", 50, func(h hostInfo) string { return h.Conf.Window.Text }),
		table.Of(".window", 0, func(h hostInfo) string { return cmp.Or(h.Conf.Window.Text, "     -") }),
		table.Of("comments", 128, func(h hostInfo) string { return h.Comment }),
		table.Of("reboot", 10, func(h hostInfo) string { return string(h.Reboot.Stage) }),
		table.Of("ngpus ng", 8, count(func(gpuRow) bool { return true })),
		table.Of("ngpus_alloc ngalloc", 12, count(gpuRow.busy)),
		table.Of("ngpus_excl_alloc ngealloc", 17, count(gpuRow.exclusiveProcess)),
		table.Of("ngpus_shared_alloc ngsalloc", 19, count(func(g gpuRow) bool { return g.busy() && !g.exclusiveProcess() })),
		table.Of("ngpus_shared_jexcl_alloc ngsjealloc", 25, count(func(g gpuRow) bool { return g.jobExclusive() && !g.exclusiveProcess() })),
		table.Of("ngpus_excl_avail ngeavail", 17, count(gpuRow.idle)),
		table.Of("ngpus_shared_avail ngsavail", 19, count(gpuRow.open)),
		table.Of("mig_alloc", 30, migAllocation),
	}, tallyFields(8, func(h hostInfo) job.Tally {
		used := h.Used // a job whose devices are being prepared has its slots here
		used.Running, used.Pending = used.Running+used.Pending, 0
		return used
	})...)
}

// migAllocation lists the devices that jobs hold, each as gpu_id:GI/CI, like a job's gpu_alloc.
func migAllocation(h hostInfo) string {
	var items []string
	for _, g := range gpuRows(h) {
		for _, hold := range g.Holds {
			for i := 0; hold.Grant.Place != nil && i < hold.Grant.Count; i++ {
				items = append(items, fmt.Sprintf("%d:%d/%d", g.Index, hold.Grant.Place.Slices, hold.Grant.CI))
			}
		}
	}
	return strings.Join(items, ",")
}

func staticFields(masters []string) table.Registry[hostInfo] {
	return table.Registry[hostInfo]{
		table.Of("host_name hname", 20, hostName),
		table.Of("type", 10, func(h hostInfo) string {
			return cmp.Or(h.Conf.Type, has(func(i *host.Inventory) string { return i.Type })(h), "UNKNOWN")
		}),
		table.Of("model", 10, func(h hostInfo) string {
			return cmp.Or(h.Conf.Model, has(func(i *host.Inventory) string { return i.Model })(h), "UNKNOWN_")
		}),
		table.Of("cpuf", 10, func(h hostInfo) string { return fmt.Sprintf("%.1f", h.Conf.CPUFactor) }),
		table.Of("ncpus", 8, has(func(i *host.Inventory) string { return strconv.Itoa(i.CPUs) })),
		table.Of("maxmem", 10, has(func(i *host.Inventory) string { return host.FormatMiB(i.MemoryMiB) })),
		table.Of("maxswp", 10, has(func(i *host.Inventory) string { return host.FormatMiB(i.SwapMiB) })),
		table.Of("maxtmp", 10, has(func(i *host.Inventory) string { return host.FormatMiB(i.TmpMiB) })),
		table.Of("nprocs", 8, has(func(i *host.Inventory) string { return strconv.Itoa(i.Topology().Sockets) })),
		table.Of("ncores", 8, has(func(i *host.Inventory) string { return strconv.Itoa(i.Topology().CoresPerSocket) })),
		table.Of("nthreads", 8, has(func(i *host.Inventory) string { return strconv.Itoa(i.Topology().ThreadsPerCore) })),
		table.Of("server", 10, func(h hostInfo) string { return either(h.Conf.Server, "Yes", "No") }),
		table.Of("resources res", 20, func(h hostInfo) string {
			names := either(slices.Contains(masters, h.Conf.Name), []string{"mg"}, nil)
			for _, name := range slices.Sorted(maps.Keys(h.Conf.Resources)) {
				names = append(names, strings.TrimSuffix(name+"="+h.Conf.Resources[name], "=1"))
			}
			return "(" + strings.Join(names, " ") + ")"
		}),
	}
}

func loadFields() table.Registry[hostInfo] {
	load := func(f func(*host.Load) string) func(hostInfo) string {
		return func(h hostInfo) string { return cmp.Or(ifSet(h.Load, f), table.Blank) }
	}
	tenths := func(x float64) string { return strconv.FormatFloat(x, 'f', 1, 64) }
	count := func(f func(gpuRow) bool) func(hostInfo) string {
		return func(h hostInfo) string { return either(h.Up, strconv.Itoa(countGPUs(h, f)), table.Blank) }
	}
	return table.Registry[hostInfo]{
		table.Of("host_name hname", 20, hostName),
		table.Of("status stat", 15, func(h hostInfo) string { return either(h.Up, "ok", "unavail") }),
		table.Of("r15s", 6, load(func(l *host.Load) string { return tenths(l.Run15s) })),
		table.Of("r1m", 6, load(func(l *host.Load) string { return tenths(l.Run1m) })),
		table.Of("r15m", 6, load(func(l *host.Load) string { return tenths(l.Run15m) })),
		table.Of("ut", 6, load(func(l *host.Load) string { return fmt.Sprintf("%.0f%%", 100*l.Utilization) })),
		table.Of("pg", 6, load(func(l *host.Load) string { return tenths(l.Paging) })),
		table.Of("io", 6, load(func(l *host.Load) string { return fmt.Sprintf("%.0f", l.IO) })),
		table.Of("ls", 6, load(func(l *host.Load) string { return strconv.Itoa(l.Logins) })),
		table.Of("it", 6, load(func(l *host.Load) string { return strconv.Itoa(l.IdleMinutes) })),
		table.Of("tmp", 10, load(func(l *host.Load) string { return shortMiB(l.TmpMiB) })),
		table.Of("swp", 10, load(func(l *host.Load) string { return shortMiB(l.SwapMiB) })),
		table.Of("mem", 10, load(func(l *host.Load) string { return shortMiB(l.MemoryMiB) })),
		table.Of("ngpus", 6, count(func(gpuRow) bool { return true })),
		table.Of("ngpus_physical", 15, count(func(g gpuRow) bool { return g.Fault == "" })),
		table.Of("gpu_shared_avg_mut", 19, sharedAverage(func(l host.GPULoad) int64 { return l.MemoryPercent })),
		table.Of("gpu_shared_avg_ut", 18, sharedAverage(func(l host.GPULoad) int64 { return l.Percent })),
	}
}

// shortMiB fits five columns by dropping the tenths.
func shortMiB(mib int64) string {
	s := host.FormatMiB(mib)
	if whole, _, tenths := strings.Cut(s, "."); tenths && len(s) > 5 {
		return whole + s[len(s)-1:]
	}
	return s
}

// sharedAverage covers the GPUs that are in shared mode and give the reading.
func sharedAverage(reading func(host.GPULoad) int64) func(hostInfo) string {
	return func(h hostInfo) string {
		var sum, count int64
		for _, g := range gpuRows(h) {
			if value := reading(g.load); value != host.Unknown && g.load.ComputeMode <= 0 {
				sum, count = sum+value, count+1
			}
		}
		return either(count == 0, either(h.Up, "", table.Blank), fmt.Sprint(sum/max(count, 1), "%"))
	}
}
