package launch

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// members lists the job's processes, for res. One may be outside the cgroup, but
// res is a subreaper, so none can leave its family.
func (p *Plan) members() []int {
	if p.Cgroup != nil {
		return p.Cgroup.PIDs()
	}
	return ownFamily()
}

func ownFamily() []int {
	self := os.Getpid()
	return families(func(_, parent int) bool { return parent == self })
}

// offspring sends a signal to every process of the job, from res.
func (p *Plan) offspring(signal syscall.Signal) {
	if p.MPS != nil && !slices.Contains(harmless, signal) {
		p.withdrawMPSClients(p.members())
	}
	if p.Cgroup == nil || p.Cgroup.Signal(signal) == 0 {
		signalEach(ownFamily(), signal)
	}
}

// killStrays ends a job whose res is gone, however long the kernel keeps one of its processes.
func (p *Plan) killStrays() {
	marked := func(pid, _ int) bool {
		env, _ := os.ReadFile(procFile(pid, "environ"))
		return slices.ContainsFunc(bytes.Split(env, []byte{0}), func(item []byte) bool { return string(item) == p.Marker })
	}
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		if p.Cgroup != nil && p.Cgroup.Signal(syscall.SIGKILL) == 0 || p.Cgroup == nil && signalEach(families(marked), syscall.SIGKILL) == 0 {
			return
		}
		time.Sleep(pause)
	}
}

func signalEach(pids []int, signal syscall.Signal) (count int) {
	for _, pid := range pids {
		if syscall.Kill(pid, signal) == nil {
			count++
		}
	}
	return count
}

// families lists the live processes that isHead picks, and their descendants.
func families(isHead func(pid, parent int) bool) (family []int) {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if p, alive := readProcess(pid); !alive {
			continue
		} else if isHead(pid, p.parent) {
			family = append(family, pid)
		} else {
			children[p.parent] = append(children[p.parent], pid)
		}
	}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
	}
	return family
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

type processStat struct {
	parent, group, threads int
	cpuMillis, residentKiB int64 // the time includes that of the children that it has waited for
}

func readProcess(pid int) (p processStat, alive bool) {
	stat, err := os.ReadFile(procFile(pid, "stat"))
	// The program's name comes first, in parentheses, and may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, group, userTime, threads, resident, millisATick = 0, 1, 2, 11, 17, 21, 10
	if err != nil || len(fields) <= resident {
		return p, false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(string(fields[i]), 10, 64)
		return n
	}
	p = processStat{parent: int(number(parent)), group: int(number(group)), threads: int(number(threads))}
	p.residentKiB = number(resident) * pageKiB
	p.cpuMillis = millisATick * (number(userTime) + number(userTime+1) + number(userTime+2) + number(userTime+3))
	// A process whose first thread has ended looks like a zombie while the others run.
	return p, string(fields[state]) != "Z" || p.threads != 1
}

// statusKiB reads a line such as "VmSwap: 12 kB".
func statusKiB(pid int, file, label string) int64 {
	content, _ := os.ReadFile(procFile(pid, file))
	_, rest, _ := bytes.Cut(content, []byte("\n"+label))
	value, _, _ := bytes.Cut(rest, []byte("kB"))
	n, _ := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
	return n
}
