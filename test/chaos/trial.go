package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// top is the directory of one trial.
type top string

func (t top) path(names ...string) string {
	return filepath.Join(append([]string{string(t)}, names...)...)
}

// trial is one cluster's life, in namespaces that end with it.
type trial struct {
	role    string
	patches []patch
	args    []string  // override this program's
	out     io.Writer // in place of stdout
}

func (t trial) passes() bool {
	dir, err := t.run()
	if err != nil {
		fmt.Fprintf(os.Stderr, "chaos: failed (%v)\n", err)
	}
	dir.discard(err == nil)
	return err == nil
}

func (t top) discard(passed bool) {
	if passed && !*keep {
		check(os.RemoveAll(string(t)))
	} else {
		fmt.Fprintln(os.Stderr, "chaos: the logs are in", t)
	}
}

func (t trial) run() (top, error) {
	dir := top(must(os.MkdirTemp("", "basalt-chaos-")))
	if err := build(dir, t.patches); err != nil {
		check(errors.Join(err, os.RemoveAll(string(dir))))
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", slices.Concat(os.Args[1:], t.args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), roleVariable+"="+t.role+":"+string(dir)), os.Stdout, os.Stderr
	if t.out != nil {
		cmd.Stdout = t.out
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error {
		dir.thawAll(fmt.Sprintf("/proc/%d/root", cmd.Process.Pid))
		return cmd.Process.Kill()
	}
	err := cmd.Run()
	// Cgroups are all that the namespaces do not take with them.
	err = errors.Join(err, removeCgroups(dir.cgroups("*")), os.RemoveAll(dir.path("bin")))
	if ctx.Err() != nil {
		fatalf("interrupted; the logs are in %s", dir)
	}
	return dir, err
}

const namespaces = syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET

// enter furnishes the trial's namespaces. Its mounts reach the hosts' namespaces, and never the machine's.
func enter() {
	for _, propagation := range []uintptr{syscall.MS_PRIVATE, syscall.MS_SHARED} {
		check(syscall.Mount("", "/", "", syscall.MS_REC|propagation, ""))
	}
	check(syscall.Mount("proc", "/proc", "proc", 0, ""))
	check(syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
	check(os.WriteFile(clockFile, make([]byte, 8), 0o644))
	becomeRouter()
}

// cgroups returns the cgroups of the hosts that match a pattern, in every hierarchy.
func (t top) cgroups(host string) (dirs []string) {
	files, _ := filepath.Glob(t.path("cluster", "conf", "lsf.cluster.*"))
	if len(files) == 0 {
		return nil
	}
	pattern := "basalt" + filepath.Ext(files[0]) + "." + host
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !strings.HasPrefix(entry.Name(), "basalt.") {
			return nil // others' cgroups come and go
		}
		if ours, _ := filepath.Match(pattern, entry.Name()); ours {
			dirs = append(dirs, path)
		}
		return fs.SkipDir
	})
	return dirs
}

func subdirectories(dir string) (dirs []string) {
	entries, _ := os.ReadDir(dir) // one that has gone has none
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}

func removeCgroups(dirs []string) (err error) {
	for _, dir := range dirs {
		err = errors.Join(err, removeCgroups(subdirectories(dir)), eventually(10*time.Second, func() error { return os.Remove(dir) }))
	}
	return err
}
