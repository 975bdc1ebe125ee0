package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/host"
)

type lsload struct {
	listing
	hostChoice
	indices            string
	most               int
	gpu, gpuLoad, long bool
}

func (l *lsload) options() []option.Option {
	return slices.Concat([]option.Option{
		option.Flag("gpu", &l.gpu, "each host's GPU totals"),
		option.Flag("gpuload", &l.gpuLoad, "each GPU's readings"),
		option.Flag("l", &l.long, "every load index"),
		option.Text("I", "index:...", &l.indices, "only these indices"),
		{Name: "n", Value: "count", Help: "only so many hosts, the least loaded first", Set: func(value string) (err error) {
			if l.most, err = strconv.Atoi(value); err != nil || l.most < 1 {
				return errors.New("want a whole number from 1")
			}
			return nil
		}},
	}, l.hostChoice.options(), l.listing.options())
}

func (*lsload) moreManual() string { return fieldsHelp(loadFields()) }

func (l *lsload) run(c *console, names []string) error {
	if err := conflict(map[string]bool{"gpu": l.gpu, "gpuload": l.gpuLoad, "l": l.long}, "gpu", "gpuload", "l"); err != nil {
		return err
	}
	if l.shared {
		return showShared(c, names, false)
	}
	found, list, err := hosts(c, l.query(names), false)
	if err != nil {
		return err
	}
	if l.gpuLoad {
		return showGPUs(c, &l.listing, ".host_name:14 gpu_id=gpuid:-6 gpu_model=gpu_model:-11| "+asNamed(
			"gpu_mode:-10 gpu_temp:-9 gpu_ecc:-9 gpu_ut:-7 gpu_mut:-8 gpu_mtotal:-10 gpu_mused:-9 gpu_pstate:-12 gpu_status:-12 gpu_error:-11"),
			"", found, gpuRows(found...), len(names) > 0)
	}
	slices.SortStableFunc(found, func(a, b hostInfo) int { return cmp.Compare(runQueue(a), runQueue(b)) })
	found = found[:min(cmp.Or(l.most, len(found)), len(found))]
	fields, indices := append(loadFields(), siteFields(found)...), "r15s:-5 r1m:-5 r15m:-5 ut:-4 pg:-5 ls:-3 it:-5 tmp:-5 swp:-5 mem:-5"
	if !list.Policy.GPUResourceIgnore {
		fields = append(fields, perGPUFields(found)...)
	}
	switch {
	case l.indices != "":
		indices = ""
		for name := range strings.SplitSeq(l.indices, ":") {
			if !slices.Contains(fields.Names(), name) {
				return fmt.Errorf("-I: %q is no load index; the indices are %s", name, strings.Join(fields.Names()[2:], ", "))
			}
			indices += fmt.Sprintf(" %s:-%d", name, max(len(name), 6))
		}
	case l.gpu:
		indices = "ngpus:-6 gpu_shared_avg_mut:-19 gpu_shared_avg_ut:-18 ngpus_physical:-15"
		defer explainNoGPUs(c, found, len(names) > 0)
	case l.long:
		indices = strings.Replace(indices, "ls:", "io:-5 ls:", 1) + " ngpus:-6 ngpus_physical:-15"
		for _, f := range fields[len(loadFields()):] {
			indices += fmt.Sprintf(" %s:-%d", f.Names, f.Width)
		}
	}
	return show(c, &l.listing, fields, "host_name:14| "+asNamed("status:-7 "+indices), "", "HOSTS", found)
}

// asNamed heads columns with their fields' names, which here LSF does not put in capitals.
func asNamed(format string) string {
	items := strings.Fields(format)
	for i, item := range items {
		name, _, _ := strings.Cut(item, ":")
		items[i] = name + "=" + item
	}
	return strings.Join(items, " ")
}

func runQueue(h hostInfo) float64 {
	if h.Load == nil {
		return math.Inf(1)
	}
	return math.Round(h.Load.Run15s * 10)
}

// siteFields are the indices that elim programs report.
func siteFields(of []hostInfo) (fields table.Registry[hostInfo]) {
	names := map[string]string{}
	for _, h := range of {
		maps.Copy(names, cmp.Or(h.Load, &host.Load{}).Site)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !strings.ContainsAny(name, " \t:=|.") { // as no resource's name does
			fields = append(fields, table.Of(name, len(name)+1, func(h hostInfo) string { return cmp.Or(h.Load, &host.Load{}).Site[name] }))
		}
	}
	return fields
}

// perGPUFields are the indices such as gpu_temp0, which LSF_GPU_RESOURCE_IGNORE=Y drops.
func perGPUFields(of []hostInfo) (fields table.Registry[hostInfo]) {
	count := 0
	for _, g := range gpuRows(of...) {
		count = max(count, g.Index+1)
	}
	for index := range count {
		for _, f := range gpuFields(false) {
			if !slices.Contains(strings.Fields("gpu_mode gpu_temp gpu_ecc gpu_ut gpu_mut gpu_mtotal gpu_mused gpu_pstate gpu_status"), f.Names) {
				continue
			}
			name := fmt.Sprint(f.Names, index)
			fields = append(fields, table.Field[hostInfo]{Names: name, Width: len(name) + 1, Value: func(h hostInfo) string {
				rows := gpuRows(h)
				if i := slices.IndexFunc(rows, func(g gpuRow) bool { return g.Index == index }); i >= 0 {
					return f.Value(rows[i])
				}
				return ""
			}})
		}
	}
	return fields
}
