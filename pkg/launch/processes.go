package launch

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// signaller sends a signal to a set of processes, and returns how many there were.
type signaller func(syscall.Signal) int

// killAll returns once the set is empty, however long the kernel keeps one of them.
func killAll(signal signaller) {
	for pause := time.Millisecond; signal(syscall.SIGKILL) > 0; pause = min(2*pause, time.Second) {
		time.Sleep(pause)
	}
}

// offspring signals the job from res. A process may be outside the cgroup, but
// res is a subreaper, so none can leave its family.
func (p *Plan) offspring(signal syscall.Signal) int {
	if p.Cgroup != nil {
		if count := p.Cgroup.Signal(signal); count > 0 {
			return count
		}
	}
	self := os.Getpid()
	return signalFamilies(signal, func(_, parent int) bool { return parent == self })
}

// strays signals a job whose res is gone.
func (p *Plan) strays(signal syscall.Signal) int {
	if p.Cgroup != nil {
		return p.Cgroup.Signal(signal)
	}
	return signalFamilies(signal, func(pid, _ int) bool {
		env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
		return slices.ContainsFunc(bytes.Split(env, []byte{0}), func(item []byte) bool { return string(item) == p.Marker })
	})
}

// signalFamilies signals the live processes that isHead picks, and their descendants.
func signalFamilies(signal syscall.Signal, isHead func(pid, parent int) bool) (count int) {
	var family []int
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if parent, alive := parentOf(pid); !alive {
			continue
		} else if isHead(pid, parent) {
			family = append(family, pid)
		} else {
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(family); i++ {
		if syscall.Kill(family[i], signal) == nil {
			count++
		}
		family = append(family, children[family[i]]...)
	}
	return count
}

func parentOf(pid int) (parent int, alive bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The program's name comes first, in parentheses, and may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const stateField, parentField, threadsField = 0, 1, 17
	if err != nil || len(fields) <= threadsField {
		return 0, false
	}
	parent, _ = strconv.Atoi(string(fields[parentField]))
	// A process whose first thread has ended looks like a zombie while the others run.
	return parent, string(fields[stateField]) != "Z" || string(fields[threadsField]) != "1"
}
