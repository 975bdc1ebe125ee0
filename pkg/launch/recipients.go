package launch

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalSet has bit n-1 for signal n, as /proc shows it.
type signalSet uint64

func (set signalSet) has(signal syscall.Signal) bool { return set>>(signal-1)&1 == 1 }

// recipient is a process of the job, with what decides how it takes a signal.
type recipient struct {
	pid, parent, group int
	name               string
	caught, ignored    signalSet
	blocked            signalSet // it will fetch these itself
	pipes              [3]string // that are its standard streams; empty for other files
}

// isOwnShell recognizes a shell that Shell has started, until it becomes another program.
func (r recipient) isOwnShell() bool { return r.name == "sh" && r.caught.has(finishSignal) }

func (r recipient) handles(signal syscall.Signal) bool {
	if r.isOwnShell() && signal == syscall.SIGINT {
		// A shell always catches this one. A file that it has read may have set true traps, and then for SIGTERM too.
		return r.caught.has(syscall.SIGTERM)
	}
	return (r.caught | r.blocked&^r.ignored).has(signal)
}

func (r recipient) diesOf(signal syscall.Signal) bool {
	return !r.handles(signal) && !r.ignored.has(signal) && !slices.Contains(harmless, signal)
}

// ignoresOnPurpose leaves out the two signals that a shell has each background command ignore.
func (r recipient) ignoresOnPurpose(signal syscall.Signal) bool {
	return r.ignored.has(signal) && signal != syscall.SIGINT && signal != syscall.SIGQUIT
}

func (p *Plan) recipients() (all []recipient) {
	pids := p.members()
	if len(pids) == 0 {
		pids = ownFamily()
	}
	for _, pid := range pids {
		if stat, alive := readProcess(pid); alive {
			all = append(all, readRecipient(pid, stat))
		}
	}
	return all
}

func readRecipient(pid int, stat processStat) recipient {
	r := recipient{pid: pid, parent: stat.parent, group: stat.group}
	sets := map[string]*signalSet{"SigCgt": &r.caught, "SigIgn": &r.ignored, "SigBlk": &r.blocked}
	status, _ := os.ReadFile(procFile(pid, "status")) // it may have just ended
	for line := range strings.Lines(string(status)) {
		label, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if label == "Name" {
			r.name = value
		} else if set := sets[label]; set != nil {
			bits, _ := strconv.ParseUint(value, 16, 64)
			*set = signalSet(bits)
		}
	}
	// While a process sleeps in sigwait, the signals that it waits for show as not blocked.
	if sleep, _ := os.ReadFile(procFile(pid, "wchan")); strings.Contains(string(sleep), "sigtimedwait") {
		r.blocked = ^signalSet(1 << (syscall.SIGKILL - 1))
	}
	for fd := range r.pipes {
		switch target, _ := os.Readlink(descriptor(pid, fd)); {
		case strings.HasPrefix(target, pipePrefix):
			r.pipes[fd] = target
		case strings.HasPrefix(target, "socket:"):
			r.pipes[fd] = "socket" // ksh joins a pipeline by sockets, and /proc does not tell which are a pair
		}
	}
	return r
}

const pipePrefix = "pipe:"

func descriptor(pid, fd int) string { return procFile(pid, "fd/"+strconv.Itoa(fd)) }

// openPipe opens a process's pipe for reading. It opens nothing else that the process may have put in its place.
func openPipe(pid, fd int) (int, error) {
	handle, err := syscall.Open(descriptor(pid, fd), unix.O_PATH|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer syscall.Close(handle)
	own := descriptor(os.Getpid(), handle)
	if target, _ := os.Readlink(own); !strings.HasPrefix(target, pipePrefix) {
		return 0, syscall.EINVAL
	}
	return syscall.Open(own, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
}

// runsScript reports whether a process is the interpreter of the job's script, or a subshell of that.
func (p *Plan) runsScript(pid int) bool {
	line, _ := os.ReadFile(procFile(pid, "cmdline"))
	argv := strings.Split(string(line), "\x00")
	return slices.ContainsFunc(p.Scripts, func(script []string) bool {
		return len(argv) >= len(script) && slices.Equal(argv[:len(script)], script)
	})
}
