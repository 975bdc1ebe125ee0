package replay

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// WriteSummary writes the waits by size of job, and how much of the cluster was in use from the first submission to the last end.
func WriteSummary(to io.Writer, c Cluster, outcomes []Outcome) error {
	waits := map[string][]time.Duration{}
	var slotTime, sliceTime, sliceWait, slicesStarted float64
	var first, last job.Time
	for _, o := range outcomes {
		if o.Shares == nil {
			continue
		}
		wait, held := o.Start.Sub(o.Submit), float64(state.SlicesOf(o.Shares))
		waits[sizeOf(o.Shares)], waits[everyJob] = append(waits[sizeOf(o.Shares)], wait), append(waits[everyJob], wait)
		ran := min(o.Run, o.End.Sub(o.Start)).Seconds() // its run limit may have ended it
		for _, share := range o.Shares {
			slotTime += float64(share.Tasks) * ran
		}
		sliceTime, sliceWait, slicesStarted = sliceTime+held*ran, sliceWait+held*wait.Seconds(), slicesStarted+held
		if last = max(last, o.End); first == 0 || o.Submit < first {
			first = o.Submit
		}
	}
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "SIZE\tJOBS\tMEAN_WAIT\tMEDIAN\tP99\tLONGEST\t")
	for _, size := range slices.Sorted(maps.Keys(waits)) {
		all, total := slices.Sorted(slices.Values(waits[size])), 0.0
		for _, wait := range all {
			total += wait.Seconds()
		}
		n := len(all)
		fmt.Fprintf(w, "%s\t%d\t%.1f\t%.1f\t%.1f\t%.1f\t\n", size, n, total/float64(n), all[n/2].Seconds(), all[n*99/100].Seconds(), all[n-1].Seconds())
	}
	if slicesStarted > 0 {
		fmt.Fprintf(w, "Mean wait by slice: %.1f seconds\n", sliceWait/slicesStarted)
	}
	slots, gpuSlices := capacity(c)
	if span := last.Sub(first).Seconds(); span > 0 {
		fmt.Fprintf(w, "In use over %v: %.1f%% of %d slots", last.Sub(first).Round(time.Second), 100*slotTime/span/float64(max(slots, 1)), slots)
		if gpuSlices > 0 {
			fmt.Fprintf(w, ", %.1f%% of %d GPU slices", 100*sliceTime/span/float64(gpuSlices), gpuSlices)
		}
		fmt.Fprintln(w)
	}
	return w.Flush()
}

const everyJob = "total"

func sizeOf(shares []job.Share) string {
	for _, share := range shares {
		if share.GPU != nil && share.GPU.MIG.Whole() {
			return "gpu"
		} else if share.GPU != nil {
			return fmt.Sprintf("%dg", share.GPU.MIG.GI)
		}
	}
	return "cpu"
}

func capacity(c Cluster) (slots, gpuSlices int) {
	for h := range NewState(c).Hosts() {
		if slots += h.Slots(); h.Slots() == 0 || h.Inventory == nil {
			continue
		}
		for _, g := range h.Inventory.GPUs {
			largest := 0
			for _, p := range g.Profiles {
				largest = max(largest, p.Slices)
			}
			gpuSlices += cmp.Or(largest, state.SlicesPerGPU)
		}
	}
	return slots, gpuSlices
}
