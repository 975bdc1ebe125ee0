package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// gpuMessage is where scripts read a job's whole GPUs. It is empty for other jobs.
func (f longForm) gpuMessage() (message string) {
	for i := 0; dispatched(f.JobInfo) && i < len(f.Job.Allocation.Shares); i++ {
		if share := f.Job.Allocation.Shares[i]; len(share.Grants) > 0 && share.Grants[0].Place == nil {
			message += share.Host + ":gpus=" + joined(gpuIndices(share), ",") + ";"
		}
	}
	return message
}

func gpuIndices(share job.Share) (indices []int) {
	for _, g := range share.Grants {
		indices = append(indices, g.Index)
	}
	return slices.Compact(indices)
}

// gpuUsage follows a job's latest event.
func (f longForm) gpuUsage() {
	u := cmp.Or(usageOf(f.JobInfo), &job.Usage{})
	for _, line := range u.GPULines() {
		f.printf("%21s%s\n", "", printable(line))
	}
	if joules := u.Joules(); joules != host.Unknown {
		f.printf("\nGPU Energy Consumed: %d.000000 Joules\n", joules)
	}
}

// gpuAllocation writes a row for each task and device, if the job has any.
func (f longForm) gpuAllocation(before string) {
	if !dispatched(f.JobInfo) || wantedGPU(f.Job) == nil {
		return
	}
	const row = " %-16.15s %-4v %-7v %-20s %-20s %-12.12s %-7s %-6s %-7s %-6s %s\n"
	f.printf(before+"GPU_ALLOCATION:\n"+row, "HOST", "TASK", "GPU_ID", "GI_PLACEMENT/SIZE", "CI_PLACEMENT/SIZE",
		"MODEL", "MTOTAL", "FACTOR", "MRSV", "SOCKET", "NVLINK/XGMI")
	var visible []string
	for _, share := range f.Job.Allocation.Shares {
		reserved := map[job.Grant]bool{} // gmem counts once for each GPU or GPU instance
		for i, use := range share.Uses() {
			gi, ci, grant := "-", "-", use.Grant
			if at := grant.Place; at != nil {
				gi, ci = fmt.Sprintf("%d/%d", at.Start, at.Slices), fmt.Sprintf("%d/%d", use.Device.Compute.Start, grant.CI)
			}
			g, present := f.Requirements.GPUs[grant.GPU]
			f.printf(row, either(i == 0, share.Host, ""), use.Task, grant.Index, gi, ci, dashed(printable(grant.Model)), host.FormatMiB(grant.MemoryMiB),
				dashed(printable(g.Capability)), host.FormatMiB(either(reserved[grant], 0, share.GPU.MemoryMiB)), dashed(either(present, known(g.NUMANode, ""), "")),
				linkFlags(grant.Index, g.Links, gpuIndices(share)))
			reserved[grant] = true
		}
		for _, device := range share.Devices {
			visible = append(visible, either(len(f.Job.Allocation.Shares) > 1, share.Host+": ", "")+printable(device.Visible))
		}
	}
	if len(visible) > 0 {
		f.printf("\n CUDA_VISIBLE_DEVICES:\n %s\n", strings.Join(visible, "\n "))
	}
}

// linkFlags says of each GPU whether NVLink joins it to own.
func linkFlags(own int, linked, all []int) string {
	var flags []string
	for _, index := range all {
		flags = append(flags, either(index == own, "-", yesNo(slices.Contains(linked, index))))
	}
	return strings.Join(flags, "/")
}
