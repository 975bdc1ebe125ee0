package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/cgroup"
	"basalt/pkg/job"
	"basalt/pkg/launch"
)

// benchCell is a job's cgroup with the controllers that every job has.
type benchCell struct {
	cgroup.Group
	spares *cgroup.Spares
}

func (c benchCell) Vacate() error { return c.spares.Retire(c.Group, "") }

func (c benchCell) Build() error {
	if c.spares.Revive(c.Group, "") {
		return nil
	}
	return c.Create()
}

// BenchmarkAJobOnItsHost times trivial jobs, one at a time and with no master: through a res, and in only the steps that no design could leave out.
func BenchmarkAJobOnItsHost(b *testing.B) {
	must := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	if os.Geteuid() != 0 {
		b.Skip("needs root, to make cgroups")
	}
	parent, err := cgroup.Default()
	must(err)
	host, _, err := cgroup.Open(parent, fmt.Sprint("basalt-bench-", os.Getpid()))
	must(err)
	defer func() { must(host.Remove()) }()
	dir, argv := b.TempDir(), []string{"/bin/sh", "-c", ":"}
	cell := benchCell{host.Child("job", cgroup.CPU, cgroup.Devices), &cgroup.Spares{}}

	spawn := func(attr *syscall.SysProcAttr, forked func() error) {
		pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Sys: attr})
		must(errors.Join(err, forked()))
		_, err = syscall.Wait4(pid, nil, 0, nil)
		must(err)
	}
	b.Run("shell", func(b *testing.B) {
		for b.Loop() {
			spawn(nil, func() error { return nil })
		}
	})
	b.Run("shell, cgroup and syncs", func(b *testing.B) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		journal, err := os.Create(filepath.Join(dir, "journal"))
		must(err)
		defer journal.Close()
		record := func() error {
			_, err := journal.WriteAt([]byte{1}, 0)
			return errors.Join(err, syscall.Fdatasync(int(journal.Fd())))
		}
		for b.Loop() {
			must(errors.Join(cell.Build(), record()))
			attr := &syscall.SysProcAttr{}
			leave, err := cell.Receive(attr)
			must(err)
			spawn(attr, leave)
			must(errors.Join(record(), cell.Vacate()))
		}
	})
	b.Run("res", func(b *testing.B) {
		spool, err := launch.OpenSpool(dir, filepath.Join(bin, "res"))
		must(err)
		files := []launch.File{{Path: filepath.Join(dir, "hosts"), Content: []byte("host1\n")}}
		for b.Loop() {
			run, err := spool.Accept(launch.Order{})
			must(err)
			must(run.Launch(&launch.Plan{Dir: "/", Argv: argv, Env: os.Environ(), Files: files, Cgroup: &cell.Group}, cell))
			end := run.Follow(launch.Follower{
				Steering: func() (*api.Steering, *launch.GPUNews) { return nil, nil }, Started: func(*job.Start) {}, Used: func(job.Usage) {},
			})
			if run.Forget(); end == nil || !end.Succeeded() {
				b.Fatalf("the job ended as %+v", end)
			}
		}
	})
}
