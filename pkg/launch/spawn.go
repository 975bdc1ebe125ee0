package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"basalt/pkg/job"
	"basalt/pkg/rlimit"
)

// process is a program to run inside the job. What it leaves empty is the job's own.
type process struct {
	argv        []string
	env         []string
	extraEnv    []string
	dir         string
	cpus        []int
	streams     []*os.File
	controlling bool // its stdin becomes its controlling terminal
}

// spawn starts a process as the job's owner, inside its cgroup, and has ended called when it has.
func (s *supervisor) spawn(p process, ended func(syscall.WaitStatus)) (pid int, err error) {
	if p.env == nil {
		p.env = s.plan.Env
	}
	if p.cpus == nil {
		p.cpus = s.plan.CPUs
	}
	p.dir, p.argv = cmp.Or(p.dir, s.files.dir), withLimits(s.steering.Limits, s.plan.OpenFiles, p.argv)
	s.holdStill(false) // the thread would freeze with the job
	err = s.thread.do(func() (err error) {
		if !s.hasKeyring {
			if err := s.plan.Account.joinNewKeyring(); err != nil {
				s.spoiled = true
				return err
			}
			s.hasKeyring = true
		}
		pid, err = s.plan.fork(p, s.files.dir)
		return err
	})
	s.spoiled = s.spoiled || errors.Is(err, errSpoiled) || s.plan.Nice != 0 || len(p.cpus)+len(s.plan.Nodes) > 0
	if pid == 0 {
		return 0, err
	}
	s.waiters[pid], s.anyChild = ended, true
	return pid, nil
}

// fork runs on the job's thread. In cgroup v1 that is inside the job's cgroup
// for a moment, which is why the supervisor sends no signal meanwhile.
func (plan *Plan) fork(p process, jobDir string) (pid int, err error) {
	who, err := plan.Account.credential()
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{
		Dir: p.dir, Env: Override(p.env, append(p.extraEnv, "PWD="+p.dir, "LS_EXECCWD="+jobDir)),
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: p.controlling, Credential: who},
	}
	for _, stream := range p.streams {
		attr.Files = append(attr.Files, stream.Fd())
	}
	if g := plan.Cgroup; g != nil {
		leave, failure := g.Receive(attr.Sys)
		defer func() {
			if leave() != nil {
				err = errors.Join(err, errSpoiled)
			}
		}()
		if failure != nil {
			return 0, fmt.Errorf("joining its cgroup: %w", failure)
		}
	}
	// Joining a cpuset may have undone an earlier binding.
	if err := plan.placeThread(p.cpus); err != nil {
		return 0, err
	}
	// The child sets its groups, group and user, and then its directory. It runs nothing if one fails.
	syscall.Umask(int(plan.Umask))
	setTimerSlack(usualSlack)
	if pid, err = syscall.ForkExec(p.argv[0], p.argv, attr); err != nil {
		return 0, fmt.Errorf("running %s in %s: %w", p.argv[0], p.dir, err)
	}
	return pid, nil
}

// placeThread gives this thread the priority, CPUs and memory policy that its children should have.
func (plan *Plan) placeThread(cpus []int) error {
	if plan.Nice != 0 {
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), plan.Nice) // only root may raise a priority
	}
	if len(cpus) > 0 {
		var set unix.CPUSet
		for _, cpu := range cpus {
			set.Set(cpu)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			return fmt.Errorf("binding it to the CPUs %v: %w", cpus, err)
		}
	}
	if len(plan.Nodes) > 0 {
		var nodes unix.CPUSet // a set of nodes has the same form
		for _, node := range plan.Nodes {
			nodes.Set(node)
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_SET_MEMPOLICY, unix.MPOL_BIND, uintptr(unsafe.Pointer(&nodes)), 8*unsafe.Sizeof(nodes)); errno != 0 {
			return fmt.Errorf("binding its memory to the nodes %v: %w", plan.Nodes, errno)
		}
	}
	return nil
}

// IsDeviceVariable reports whether an item of an environment names GPUs, which makes it wrong for any other job or host.
func IsDeviceVariable(item string) bool {
	name, value, _ := strings.Cut(item, "=")
	return strings.HasPrefix(name, "CUDA_VISIBLE_DEVICES") || strings.HasPrefix(name, "CUDA_MPS_") && strings.Contains(value, "/services/mps-")
}

// Override returns an environment with some items in place of those of the same names.
func Override(env, items []string) []string {
	names := make(map[string]bool, len(items))
	for _, item := range items {
		name, _, _ := strings.Cut(item, "=")
		names[name] = true
	}
	return append(slices.DeleteFunc(slices.Clone(env), func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return names[name]
	}), items...)
}

const limitsArg = "limits"

// withLimits puts this program before a job's, to set the limits that the kernel
// keeps for each process. Nothing can be run between Go's fork and exec.
func withLimits(limits job.Limits, openFiles uint64, argv []string) []string {
	var settings []string
	for _, l := range []struct {
		limit    job.Limit
		resource int
	}{{job.StackLimit, unix.RLIMIT_STACK}, {job.CoreLimit, unix.RLIMIT_CORE}, {job.FileLimit, unix.RLIMIT_FSIZE}, {job.DataLimit, unix.RLIMIT_DATA}} {
		if kib, set := limits[l.limit]; set {
			settings = append(settings, fmt.Sprint(l.resource, "=", kib<<10))
		}
	}
	if openFiles != 0 && openFiles != rlimit.OpenFiles() {
		settings = append(settings, fmt.Sprint(unix.RLIMIT_NOFILE, "=", openFiles))
	}
	if settings == nil {
		return argv
	}
	return append([]string{"/proc/self/exe", limitsArg, strings.Join(settings, ",")}, argv...)
}

// execWithLimits runs as the job's owner. It returns only if it fails.
func execWithLimits(settings string, argv []string) error {
	env := os.Environ()
	for setting := range strings.SplitSeq(settings, ",") {
		name, value, _ := strings.Cut(setting, "=")
		resource, _ := strconv.Atoi(name)
		size, _ := strconv.ParseUint(value, 10, 64)
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return err
		}
		limit.Cur = min(size, limit.Max)
		if resource != unix.RLIMIT_NOFILE { // that one is inherited, and the job may raise it
			limit.Max = limit.Cur
		}
		if err := unix.Setrlimit(resource, &limit); err != nil {
			return err
		}
	}
	return fmt.Errorf("running %s: %w", argv[0], syscall.Exec(argv[0], argv, env))
}
