// Package probe reads this machine's size and load from the kernel.
package probe

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"basalt/pkg/host"
	"basalt/pkg/resreq"
)

// Probe takes readings. Rates cover the time since the reading before.
type Probe struct {
	proc    procfs.FS
	model   string
	threads []host.Thread
	root    string // stands for / in a test

	mu        sync.Mutex
	kernelKiB int64 // the kernel's total when hostKiB was worked out
	hostKiB   int64

	last   counters
	run15s float64
}

type counters struct {
	at          time.Time
	busy, total float64 // CPU seconds
	pages, kib  float64
}

// New returns a Probe of this machine.
func New() (*Probe, error) {
	proc, err := procfs.NewDefaultFS()
	p := &Probe{proc: proc, model: "UNKNOWN", threads: readTopology()}
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
		name, _, _ := strings.Cut(cpus[0].ModelName, "@")
		name = strings.NewReplacer("(R)", "", "(TM)", "", " CPU", "", " Processor", "").Replace(name)
		p.model = resreq.ModelName(strings.Join(strings.Fields(name), "_"))
	}
	return p, err
}

// readTopology lists the CPUs that this process may use. What the kernel does not tell is 0, or the CPU itself.
func readTopology() (threads []host.Thread) {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // failing that, no job gets an affinity
	for cpu := 0; len(threads) < allowed.Count(); cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		t, dir := host.Thread{CPU: cpu, Core: cpu}, fmt.Sprint("/sys/devices/system/cpu/cpu", cpu)
		for file, to := range map[string]*int{"thread_siblings_list": &t.Core, "physical_package_id": &t.Socket} {
			content, _ := os.ReadFile(dir + "/topology/" + file)
			_, _ = fmt.Sscanf(string(content), "%d", to)
		}
		if nodes, _ := filepath.Glob(dir + "/node[0-9]*"); len(nodes) > 0 {
			_, _ = fmt.Sscanf(filepath.Base(nodes[0]), "node%d", &t.Node)
		}
		threads = append(threads, t)
	}
	return threads
}

// Inventory returns all but the GPUs.
func (p *Probe) Inventory() host.Inventory {
	var system unix.Utsname
	var info unix.Sysinfo_t
	_, _ = unix.Uname(&system), unix.Sysinfo(&info) // they fail only on a bad pointer
	var tmp unix.Statfs_t
	_ = unix.Statfs("/tmp", &tmp) // a host without one has no room there
	return host.Inventory{
		Threads: p.threads, TmpMiB: int64(tmp.Blocks) * tmp.Bsize >> 20 &^ 0xff, // rounded, as some file systems' sizes drift
		Type: strings.ToUpper(unix.ByteSliceToString(system.Machine[:])), Model: p.model, CPUs: runtime.NumCPU(),
		MemoryMiB: p.hostMemory(int64(info.Totalram*uint64(info.Unit)>>10)) >> 10, SwapMiB: int64(info.Totalswap * uint64(info.Unit) >> 20),
	}
}

// hostMemory takes the GPUs' memory off the kernel's total. It looks again only when that changes, since each report asks.
func (p *Probe) hostMemory(kernelKiB int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if kernelKiB != p.kernelKiB {
		p.kernelKiB, p.hostKiB = kernelKiB, max(kernelKiB-readGPUMemory(p.root).totalKiB, 0)
	}
	return p.hostKiB
}

// Load returns all but the GPUs' load. What cannot be read is zero.
func (p *Probe) Load() host.Load {
	var load host.Load
	if average, err := p.proc.LoadAvg(); err == nil {
		load.Run1m, load.Run15m = average.Load1, average.Load15
	}
	if memory, err := p.proc.Meminfo(); err == nil && memory.MemAvailable != nil && memory.SwapFree != nil {
		availableKiB := max(int64(*memory.MemAvailable)-readGPUMemory(p.root).availableKiB, 0)
		load.MemoryMiB, load.SwapMiB = availableKiB>>10, int64(*memory.SwapFree>>10)
	}
	var tmp unix.Statfs_t
	if unix.Statfs("/tmp", &tmp) == nil {
		load.TmpMiB = int64(tmp.Bavail) * tmp.Bsize >> 20
	}
	if stat, err := p.proc.Stat(); err == nil {
		boot := time.Unix(int64(stat.BootTime), 0)
		p.addRates(&load, stat, boot)
		load.Logins, load.IdleMinutes = terminals(boot)
	}
	return load
}

func (p *Probe) addRates(load *host.Load, stat procfs.Stat, boot time.Time) {
	cpu := stat.CPUTotal
	now := counters{at: time.Now(), busy: cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ}
	now.total = now.busy + cpu.Idle + cpu.Iowait + cpu.Steal
	table, _ := os.ReadFile("/proc/vmstat")
	for line := range strings.Lines(string(table)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		n, _ := strconv.ParseFloat(value, 64)
		switch name {
		case "pswpin", "pswpout":
			now.pages += n
		case "pgpgin", "pgpgout":
			now.kib += n
		}
	}
	if p.last.at.IsZero() {
		p.last.at = boot
	}
	seconds := now.at.Sub(p.last.at).Seconds()
	if now.total > p.last.total {
		load.Utilization = min((now.busy-p.last.busy)/(now.total-p.last.total), 1)
	}
	load.Paging, load.IO = (now.pages-p.last.pages)/seconds, (now.kib-p.last.kib)/seconds
	// The kernel keeps no 15-second average. The process that asks is always running.
	keep := math.Exp(-seconds / 15)
	p.run15s = keep*p.run15s + (1-keep)*max(float64(stat.ProcessesRunning)-1, 0)
	load.Run15s, p.last = p.run15s, now
}

// terminals counts the users who have one, and the minutes since any was typed on.
func terminals(boot time.Time) (users, idleMinutes int) {
	owners, typed := map[uint32]bool{}, boot
	entries, _ := os.ReadDir("/dev/pts")
	for _, entry := range entries {
		var stat syscall.Stat_t
		if entry.Name() != "ptmx" && syscall.Stat("/dev/pts/"+entry.Name(), &stat) == nil {
			owners[stat.Uid] = true
			if at := time.Unix(stat.Atim.Unix()); at.After(typed) {
				typed = at
			}
		}
	}
	return len(owners), int(time.Since(typed).Minutes())
}
