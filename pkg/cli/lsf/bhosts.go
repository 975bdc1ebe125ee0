package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/cli/option"
)

type bhosts struct {
	listing
	hostChoice
	gpu, long, drawing bool
}

func (b *bhosts) options() []option.Option {
	return slices.Concat([]option.Option{
		option.Flag("gpu", &b.gpu, "a row for each GPU"),
		option.Flag("l", &b.long, "the long form"),
		option.Flag("map", &b.drawing, "with -gpu, draw each GPU's slices and the jobs on them"),
		option.Flag("X", new(bool), "for LSF's scripts; hosts are never shown as their groups"),
	}, b.hostChoice.options(), b.listing.options())
}

func (*bhosts) moreManual() string {
	return fieldsHelp(batchFields(true)) + "\n\nWith -gpu: " + fieldsHelp(gpuFields(true))
}

func (b *bhosts) run(c *console, names []string) error {
	if b.drawing && !b.gpu {
		return errors.New("-map goes with -gpu; write bhosts -gpu -map")
	}
	if err := conflict(map[string]bool{"l": b.long, "map": b.drawing, "o": b.format != ""}, "l", "map", "o"); err != nil {
		return err
	}
	if b.shared {
		return showShared(c, names, true)
	}
	found, _, err := hosts(c, b.query(names), false)
	switch {
	case err != nil:
		return err
	case b.drawing:
		drawGPUs(c, gpuRows(found...))
		explainNoGPUs(c, found, len(names) > 0)
	case b.gpu && b.long:
		for _, h := range found {
			describeGPUs(c, h)
		}
		explainNoGPUs(c, found, len(names) > 0)
	case b.gpu:
		format := ".host_name:20 gpu_id:-6 gpu_model=MODEL:" + either(b.wide, "-20", "-15|") + " gpu_mused=MUSED:-9 mrsv:-9 njobs:-6 run:-6 susp:-6 rsv:-6"
		return showGPUs(c, &b.listing, format, " ", found, gpuRows(found...), len(names) > 0)
	case b.long:
		for _, h := range found {
			describeHost(c, h)
		}
	default:
		return show(c, &b.listing, batchFields(b.wide), "host_name:18| .status:12 jl_u=JL/U:-4 "+slotColumns, " ", "HOSTS", found)
	}
	return nil
}

const slotColumns = "max:-6 njobs:-6 run:-6 ssusp:-6 ususp:-6 rsv:-6"

func describeHost(c *console, h hostInfo) {
	c.printf("HOST  %s\n", h.Conf.Name)
	batchFields(true).Fixed("status:15 cpuf:-5 jl_u=JL/U:-5 "+slotColumns+" .window=DISPATCH_WINDOW").Write(c.out, []hostInfo{h}, true)
	if h.Load != nil {
		c.printf("\n CURRENT LOAD USED FOR SCHEDULING:\n")
		const row = " %-13s %5s %5s %5s %5s %5s %5s %4s %5s %5s %5s %5s %6s\n"
		names := strings.Fields("r15s r1m r15m ut pg io ls it tmp swp mem")
		header, total := []any{""}, []any{"Total"}
		free := *h.Load
		free.MemoryMiB = max(min(free.MemoryMiB, h.Inventory.MemoryMiB-h.ReservedMiB), 0)
		unreserved := *h
		unreserved.Load = &free
		for i, member := range loadFields().Fixed(strings.Join(names, " ")).Record(&unreserved) {
			header, total = append(header, names[i]), append(total, member.Value)
		}
		c.printf(row, append(header, "slots")...)
		c.printf(row, append(total, fmt.Sprint(max(h.Slots-h.Used.Total, 0)))...)
		c.printf(row, "Reserved", "0.0", "0.0", "0.0", "0%", "0.0", "0", "0", "0", "0M", "0M", shortMiB(h.ReservedMiB), "-")
	}
	c.printf("\n LOAD THRESHOLD USED FOR SCHEDULING:\n%s\n", indented(noThresholds))
	if h.Comment != "" {
		c.printf(" ADMIN ACTION COMMENT: \"%s\"\n\n", printable(h.Comment))
	}
	if r := h.Reboot; r.Stage != "" {
		c.printf(" REBOOT: %s\n\n", printable(string(r.Stage)+either(r.Reason != "", ` for "`+r.Reason+`"`, "")+either(r.Trouble != "", ": "+r.Trouble, "")))
	}
	if inv := h.Inventory; inv != nil && cmp.Or(inv.Fault, inv.WhyNoGPUs) != "" {
		c.printf(" %s: %s\n\n", either(inv.Fault != "", "CANNOT START JOBS", "NO GPUS"), printable(cmp.Or(inv.Fault, inv.WhyNoGPUs)))
	}
	if h.Inventory != nil {
		for _, r := range h.Inventory.Refusals {
			c.printf(" CANNOT START JOBS OF %s: %s\n\n", printable(r.User), printable(r.Why))
		}
	}
}

func describeGPUs(c *console, h hostInfo) {
	rows := gpuRows(h)
	if len(rows) == 0 {
		return
	}
	c.printf("HOST: %s\n", h.Conf.Name)
	batchFields(true).Fixed("ngpus:5 ngpus_shared_avail:18 ngpus_excl_avail=NGPUS_EXCLUSIVE_AVAIL").Write(c.out, []hostInfo{h}, true)
	for _, part := range [][2]string{
		{"STATIC ATTRIBUTES", "gpu_model=MODEL:22 gpu_mtotal=MTOTAL:9 gpu_factor=FACTOR:8 numa_id=SOCKET:8 vendor:8 mig:5 nvlink=NVLINK/XGMI"},
		{"DYNAMIC ATTRIBUTES", ".mode:18 gpu_mused=MUSED:9 mrsv:9 gpu_temp=TEMP:6 .ecc:6 gpu_ut=UT:6 gpu_mut=MUT:6 " +
			"gpu_pstate=PSTATE:6 gpu_status=STATUS:8 gpu_error=ERROR"},
		{"GPU JOB INFORMATION", "jexcl:6 runjobids:18 suspjobids:18 rsvjobids:18 .gi=GI_ID/SIZE:12 .ci=CI_ID/SIZE"},
	} {
		c.printf("\n%s\n", part[0])
		gpuFields(false).Fixed("gpu_id:8 "+part[1]).Write(c.out, rows, true)
	}
	c.printf("\n")
}
