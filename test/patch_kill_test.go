package test

import (
	"cmp"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"basalt/pkg/patch"
	"basalt/pkg/state"
)

var everyKill = flag.Bool("every-kill", false, "also kill the first patch of an old directory at each step, which is slow")

// changesFiles reports whether a stopped thread is about to make a system call that changes a file or a directory.
func changesFiles(thread int) bool {
	var info struct {
		op     uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	changers := []uint64{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_SYMLINKAT, unix.SYS_LINKAT, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_FCHMOD, unix.SYS_FCHMODAT}
	written, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, info.args[0]))
	return info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && (slices.Contains(changers, info.number) ||
		info.number == unix.SYS_OPENAT && info.args[2]&unix.O_CREAT != 0 || info.number == unix.SYS_WRITE && strings.Contains(written, "/patch/"))
}

// killAtChange kills a command just before its nth change to a file, and reports whether it came that far.
func killAtChange(t *testing.T, cmd *exec.Cmd, n int) (killed bool) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	if err := cmd.Start(); errors.Is(err, syscall.EPERM) {
		t.Skip("needs root, or leave to use ptrace")
	} else if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Process.Release() }()
	for pid, begun := cmd.Process.Pid, false; ; begun = true {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if err == nil && !begun {
			err = unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL)
		}
		signal := status.StopSignal()
		switch {
		case err != nil:
			t.Fatal(err)
		case !status.Stopped() && thread == pid && !killed && status.ExitStatus() != 0:
			t.Fatalf("%v ended with %#x", cmd, status)
		case !status.Stopped() && thread == pid:
			return killed
		case signal == unix.SIGTRAP|0x80 && changesFiles(thread):
			if n--; n == 0 {
				killed = unix.Kill(pid, unix.SIGKILL) == nil
			}
		}
		if signal&^0x80 == unix.SIGTRAP || signal == unix.SIGSTOP {
			signal = 0
		}
		_ = unix.PtraceSyscall(thread, int(signal)) // it may have ended
	}
}

// tinyFiles is a build whose programs only say which they are.
func tinyFiles(number string, more ...string) map[string]string {
	files := map[string]string{}
	for _, name := range slices.Concat(patch.Programs, more) {
		files["bin/"+name] = "#!/bin/sh\necho " + name + " version " + number + "\n"
	}
	return files
}

func (c *cluster) tinyPackage(number string, more ...string) string {
	c.t.Helper()
	dir, path := filepath.Join(c.work, "tiny"+number), filepath.Join(c.work, number+".tar.gz")
	for name, content := range tinyFiles(number, more...) {
		c.succeeds(os.MkdirAll(filepath.Join(dir, name, ".."), 0o755))
		c.write(filepath.Join(dir, name), content, 0o755)
	}
	c.succeeds(os.Symlink("lsfcmd", filepath.Join(dir, "bin/bsub")))
	tree, err := patch.Seal(dir, number, time.Now(), patch.Formats{Oldest: 1, Newest: state.FormatVersion})
	c.succeeds(err)
	file, err := os.Create(path)
	c.succeeds(cmp.Or(err, tree.Write(file, gzip.BestSpeed), file.Close()))
	return path
}

// programs returns each file that can be read through 10.1, but for the installer's own.
func (c *cluster) programs() (list string) {
	c.t.Helper()
	c.succeeds(filepath.WalkDir(c.path("10.1"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "install" && entry.IsDir() {
			return cmp.Or(err, fs.SkipDir)
		} else if content, err := os.ReadFile(path); err == nil && entry.Name()[0] != '.' {
			list += fmt.Sprintf("%s %q\n", strings.TrimPrefix(path, c.top), content)
		}
		return nil
	}))
	return list
}

// layOutPlain puts files in 10.1 itself, as basalt up did before there were patches.
func (c *cluster) layOutPlain(files map[string]string, commands ...string) {
	c.t.Helper()
	top := patch.Top(c.top)
	c.succeeds(errors.Join(os.RemoveAll(c.path("10.1")), os.RemoveAll(c.path("patch"))))
	for name, content := range files {
		c.succeeds(os.MkdirAll(filepath.Dir(top.Place(name)), 0o755))
		c.write(top.Place(name), content, 0o755)
	}
	for _, name := range commands {
		c.succeeds(os.Symlink("lsfcmd", top.Place("bin/"+name)))
	}
}

func TestPatchinstallKilledAtAnyStepLeavesOneWholeBuild(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"install", "rollback", "first patch of an old directory"} {
		t.Run(step, func(t *testing.T) {
			c := startCluster(t)
			c.sh("mkdir real; mv cluster/10.1 cluster/patch real/")
			defer c.sh("rm -rf cluster/10.1 cluster/patch; mv real/* cluster/")
			c.layOutPlain(tinyFiles("0"))
			installer := filepath.Join(bin, "patchinstall")
			first, second := c.tinyPackage("1", "bold"), c.tinyPackage("2", "bnew", "compat/compat")
			c.must(installer, first)
			args, builds := []string{second}, []string{"1", "2"}
			reset := func() {
				c.must(installer, "-r", "2")
				c.sh("rm -r cluster/patch/2-*; rmdir cluster/10.1/*/bin/compat")
			}
			stride := 1
			if step == "rollback" {
				c.must(installer, second)
				args, builds, reset = []string{"-r", "2"}, []string{"2", "1"}, func() { c.must(installer, second) }
			} else if step != "install" {
				reset = func() { c.layOutPlain(tinyFiles("1", "sitetool"), "bsub") }
				if reset(); !*everyKill {
					stride = 17
				}
			}
			whole, outcomes := []string{c.programs()}, [2]int{}
			c.must(installer, args...)
			whole = append(whole, c.programs())

			for n := 1; ; n += stride {
				if reset(); !killAtChange(t, c.command(installer, args...), n) {
					break
				}
				found := slices.Index(whole, c.programs())
				if found < 0 {
					t.Fatalf("killed before change %d, it leaves\n%s\nwant one of\n%s", n, c.programs(), strings.Join(whole, "\n"))
				}
				outcomes[found]++
				if history, err := patch.Top(c.top).History(); !errors.Is(err, patch.ErrNoBuild) {
					c.succeeds(err)
					c.expect(fmt.Sprint("the history's build after change ", n), history[len(history)-1].Build, builds[found])
				}
				if found == 0 || step != "rollback" {
					c.must(installer, args...)
				}
				c.expect(fmt.Sprint("the programs once it is run again after change ", n), c.programs(), whole[1])
			}
			if t.Logf("%d kills left the old build, and %d the new", outcomes[0], outcomes[1]); outcomes[0] == 0 || outcomes[1] == 0 && stride == 1 {
				t.Error("the kills did not fall on both sides of the switch")
			}
		})
	}
}
