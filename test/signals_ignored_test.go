package test

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Tests that were themselves started by nohup or & would hand the ignored signals on to every command. A caught one is not handed on.
func init() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

// ignoredBy returns the signals that a process ignores, with bit 0 for signal 1.
func ignoredBy(pid string) (mask uint64, err error) {
	status, err := os.ReadFile(filepath.Join("/proc", pid, "status"))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "SigIgn:")
	_, err = fmt.Sscanf(rest, "%x", &mask)
	return mask, err
}

func TestCommandsKeepIgnoredSignalsIgnored(t *testing.T) {
	c := startCluster(t, "--slots", "8")
	srun := filepath.Join(binDirOf(c.top), "compat/srun")
	// Each command runs as nohup COMMAND & would in a script, and says how it has ended.
	detached := func(name, command string) string {
		task := fmt.Sprintf("'echo >%s.started; %s'", name, untilFinish)
		return fmt.Sprintf(`trap "" HUP; %s %s >/dev/null 2>&1 & echo $! >%s.pid; wait $!; echo $? >%[3]s.code`, command, task, name)
	}
	outside := map[string]string{"interactive": "bsub -I", "waiting": "bsub -K", "srun": srun + " sh -c"}
	inside := map[string]string{"blaunch": "blaunch", "step": srun + " sh -c"}
	var names []string
	for name, command := range outside {
		names = append(names, name)
		c.must("/bin/sh", "-c", "("+detached(name, command)+") >/dev/null 2>&1 &")
	}
	for name, command := range inside {
		names = append(names, name)
		c.submit(detached(name, command))
	}
	for _, name := range names {
		c.awaitLine(name + ".started")
		pid := c.awaitLine(name + ".pid")
		mask, err := ignoredBy(pid)
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT} {
			if mask&(1<<(s-1)) == 0 {
				t.Errorf("%s no longer ignores %v", name, s)
			}
			c.must("/bin/sh", "-c", fmt.Sprintf("kill -%d %s", s, pid))
		}
	}
	c.touch("finish")
	for _, name := range names {
		c.expect("the exit code of "+name, c.awaitLine(name+".code"), "0")
	}
}
