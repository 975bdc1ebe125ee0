// Package fence lets a cgroup open only some of the character devices of a few
// drivers, and leaves all other devices alone. The kernel keeps a fence for as
// long as the cgroup exists, whatever becomes of the process that raised it.
package fence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"basalt/pkg/cgroup"
)

// Fence raises fences on the children of one cgroup. It is safe for concurrent use.
type Fence struct {
	inherited []string // in version 1, the rules that a new child has

	mu       sync.Mutex
	programs map[string]*ebpf.Program // in version 2, since loading one costs more than all else here
}

// Open prepares a cgroup, and fails if this process could not fence its children.
func Open(parent cgroup.Group) (*Fence, error) {
	f := &Fence{programs: map[string]*ebpf.Program{}}
	if !parent.Unified {
		if err := f.listEveryDriver(parent); err != nil {
			return nil, err
		}
	}
	trial := parent.Child("trial", cgroup.Devices)
	err := trial.Create()
	if err == nil {
		err = f.Raise(trial, []uint32{1}, nil)
	}
	return f, errors.Join(err, trial.Remove())
}

// maxMajor is the kernel's CHRDEV_MAJOR_MAX.
const maxMajor = 512

// listEveryDriver turns "allow all" into a rule for each major number. Version 1
// can make no exception to a denial, but a child can drop a rule that it inherits.
func (f *Fence) listEveryDriver(parent cgroup.Group) error {
	if parent.Read(cgroup.Devices, "devices.list") == "a *:* rwm" {
		if err := parent.Write(cgroup.Devices, "devices.deny", "a"); err != nil {
			return err
		}
	}
	rules := []string{"b *:* rwm"}
	for major := 1; major < maxMajor; major++ {
		rules = append(rules, fmt.Sprintf("c %d:* rwm", major))
	}
	_ = parent.Write(cgroup.Devices, "devices.allow", rules...) // inside a container, only its own devices can be had
	f.inherited = strings.Split(parent.Read(cgroup.Devices, "devices.list"), "\n")
	if slices.ContainsFunc(f.inherited, func(rule string) bool { return strings.HasPrefix(rule, "c *:") && !strings.HasSuffix(rule, " m") }) {
		return errors.New("the cgroup above allows every character device by one rule, to which there can be no exception")
	}
	return nil
}

// Raise denies a new cgroup the devices with those major numbers, but for the allowed ones.
func (f *Fence) Raise(g cgroup.Group, majors []uint32, allowed []uint64) error {
	if g.Unified {
		return f.attach(g, majors, allowed)
	}
	var denials, grants []string
	for _, major := range majors {
		prefix := fmt.Sprintf("c %d:", major)
		for _, rule := range f.inherited {
			if strings.HasPrefix(rule, prefix) {
				denials = append(denials, rule)
			}
		}
	}
	for _, device := range allowed {
		grants = append(grants, fmt.Sprintf("c %d:%d rwm", unix.Major(device), unix.Minor(device)))
	}
	if err := g.Write(cgroup.Devices, "devices.deny", denials...); err != nil || len(grants) == 0 {
		return err
	}
	if err := g.Write(cgroup.Devices, "devices.allow", grants...); !errors.Is(err, fs.ErrPermission) { // a container may lack one
		return err
	}
	return nil
}

const maxPrograms = 256

func (f *Fence) attach(g cgroup.Group, majors []uint32, allowed []uint64) (err error) {
	dir, err := os.Open(g.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	key := fmt.Sprint(majors, allowed)
	program := f.programs[key]
	if program == nil {
		if program, err = ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.CGroupDevice, Instructions: filter(majors, allowed), License: "Apache-2.0"}); err != nil {
			return err
		}
		if len(f.programs) == maxPrograms {
			for _, old := range f.programs {
				old.Close() // the cgroups that have it keep it
			}
			clear(f.programs)
		}
		f.programs[key] = program
	}
	// A link would come off when this process ends. With this flag, the programs above still apply.
	return link.RawAttachProgram(link.RawAttachProgramOptions{Target: int(dir.Fd()), Program: program, Attach: ebpf.AttachCGroupDevice, Flags: unix.BPF_F_ALLOW_MULTI})
}

// filter reads a struct bpf_cgroup_dev_ctx, and returns 1 to allow.
func filter(majors []uint32, allowed []uint64) asm.Instructions {
	const kind, major, minor = asm.R2, asm.R3, asm.R4
	code := asm.Instructions{
		asm.LoadMem(kind, asm.R1, 0, asm.Word), asm.LoadMem(major, asm.R1, 4, asm.Word), asm.LoadMem(minor, asm.R1, 8, asm.Word),
		asm.And.Imm(kind, 0xffff), asm.JNE.Imm(kind, unix.BPF_DEVCG_DEV_CHAR, "allow"),
	}
	for i, device := range allowed {
		next := fmt.Sprint("after ", i)
		code = append(code, asm.JNE.Imm(major, int32(unix.Major(device)), next), asm.JEq.Imm(minor, int32(unix.Minor(device)), "allow"),
			asm.Mov.Imm(asm.R0, 0).WithSymbol(next))
	}
	for _, fenced := range majors {
		code = append(code, asm.JEq.Imm(major, int32(fenced), "deny"))
	}
	return append(code, asm.Mov.Imm(asm.R0, 1).WithSymbol("allow"), asm.Return(), asm.Mov.Imm(asm.R0, 0).WithSymbol("deny"), asm.Return())
}
