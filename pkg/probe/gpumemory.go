package probe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// gpuNodes lists the directories of the NUMA nodes that are GPUs' memory, as on a GH200 or GB200.
// They have no CPU, and firmware calls them generic initiators or the driver names them. That tells them from CXL memory.
func gpuNodes(root string) (dirs []string) {
	read := func(path string) string {
		content, _ := os.ReadFile(path) // what is missing names no node
		return strings.TrimSpace(string(content))
	}
	top := filepath.Join(root, "/sys/devices/system/node")
	candidates := map[int]bool{}
	for item := range strings.SplitSeq(read(top+"/has_generic_initiator"), ",") {
		var first, last int
		if parsed, _ := fmt.Sscanf(item, "%d-%d", &first, &last); parsed > 0 {
			for node := first; node <= max(first, last); node++ {
				candidates[node] = true
			}
		}
	}
	statuses, _ := filepath.Glob(filepath.Join(root, "/proc/driver/nvidia/gpus/*/numa_status"))
	for _, path := range statuses {
		var node int
		if _, err := fmt.Sscanf(read(path), "Node: %d", &node); err == nil && node >= 0 {
			candidates[node] = true
		}
	}
	for node := range candidates {
		if dir := fmt.Sprint(top, "/node", node); read(dir+"/cpulist") == "" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// gpuMemory is the part of the kernel's memory figures that is on GPUs, which rusage[mem=] must not book.
type gpuMemory struct{ totalKiB, availableKiB int64 }

func readGPUMemory(root string) (sum gpuMemory) {
	for _, dir := range gpuNodes(root) {
		table, _ := os.ReadFile(dir + "/meminfo")
		for line := range strings.Lines(string(table)) {
			var node int
			var label string
			var kib int64
			_, _ = fmt.Sscanf(line, "Node %d %s %d", &node, &label, &kib)
			switch label {
			case "MemTotal:":
				sum.totalKiB += kib
			case "MemFree:", "Active(file):", "Inactive(file):":
				sum.availableKiB += kib
			}
		}
	}
	return sum
}
