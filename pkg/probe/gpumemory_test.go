package probe

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestGPUMemoryIsNotTheHosts(t *testing.T) {
	p, err := New()
	if err != nil {
		t.Fatal(err)
	}
	p.root = t.TempDir()
	kernels := p.Inventory().MemoryMiB

	const nodes = "sys/devices/system/node/"
	files := map[string]string{
		nodes + "has_generic_initiator":                    "0,2-3\n",
		nodes + "node0/cpulist":                            "0-71\n",
		"proc/driver/nvidia/gpus/0009:01:00.0/numa_status": "Node:      4\nStatus:    online\n",
	}
	// Node 0 is the CPU's, 1 is CXL memory, and the rest are GPUs'.
	for node, mib := range []int{1, 2, 4, 8, 16} {
		table := fmt.Sprintf("Node %d MemTotal: %d kB\nNode %[1]d MemFree: %[3]d kB\n", node, mib<<10, 1<<40)
		files[fmt.Sprint(nodes, "node", node, "/meminfo")] = table
	}
	p, _ = New()
	p.root = t.TempDir()
	for name, content := range files {
		path := filepath.Join(p.root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if less := kernels - p.Inventory().MemoryMiB; less != 4+8+16 {
		t.Errorf("the host has %d MiB less than the kernel counts", less)
	}
	if free := p.Load().MemoryMiB; free != 0 {
		t.Errorf("all free memory is on GPUs, and the host has %d MiB", free)
	}
}
