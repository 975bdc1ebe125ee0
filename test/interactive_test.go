package test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"basalt/pkg/daemon"
)

// terminal is a user's, with a command running on it.
type terminal struct {
	*cluster
	pty    *os.File
	cmd    *exec.Cmd
	mu     sync.Mutex
	screen []byte
}

func (term *terminal) Write(data []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.screen = append(term.screen, data...)
	return len(data), nil
}

func (c *cluster) onTerminal(name string, args ...string) *terminal {
	c.t.Helper()
	term := &terminal{cluster: c, cmd: c.command(name, args...)}
	var err error
	if term.pty, err = pty.StartWithSize(term.cmd, &pty.Winsize{Rows: 30, Cols: 100}); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _, _ = term.cmd.Process.Kill(), term.pty.Close() })
	go func() { _, _ = io.Copy(term, term.pty) }()
	return term
}

// answer types keys, and waits for the screen to show something.
func (term *terminal) answer(keys, want string) {
	term.t.Helper()
	if _, err := term.pty.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
	term.await(want, func() error {
		term.mu.Lock()
		defer term.mu.Unlock()
		if !bytes.Contains(term.screen, []byte(want)) {
			return fmt.Errorf("the screen has %q", term.screen)
		}
		return nil
	})
}

func (term *terminal) expectExit(want string) {
	term.t.Helper()
	defer time.AfterFunc(patience, func() { _ = term.cmd.Process.Kill() }).Stop()
	_ = term.cmd.Wait()
	term.expect("the exit code", fmt.Sprint(term.cmd.ProcessState.ExitCode()), want)
}

func TestAShellOnAPseudoTerminal(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	term := c.onTerminal("bsub", "-Is", "-m", "host2", "-env", "all,PS1=ready>", "/bin/sh")
	term.answer("", "ready>")
	term.answer("stty size\n", "30 100")
	if err := pty.Setsize(term.pty, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
		t.Fatal(err)
	}
	term.answer("until [ \"$(stty size)\" != '30 100' ]; do sleep 0.02; done; stty size\n", "40 120")
	term.answer("sh -c 'trap \"echo caught $((1+1)); exit\" INT; echo sleeping $((1+1)); while :; do sleep 0.02; done'\n", "sleeping 2")
	term.answer("\x03", "caught 2")

	// Nothing that is typed or printed is lost while both lims restart.
	c.signal(syscall.SIGKILL, "host1/lim", "host2/lim")
	term.answer("echo still $((2+2))\n", "")
	c.awaitGone("host1", daemon.Lim)
	c.awaitGone("host2", daemon.Lim)
	c.up()
	term.answer("", "still 4")
	term.answer("exit 7\n", "")
	term.expectExit("7")
	c.awaitJob("1", "stat exit_code", "EXIT 7")
}

func TestCtrlCEndsAnInteractiveJob(t *testing.T) {
	c := startCluster(t)
	running := c.onTerminal("bsub", "-I", "echo started; exec sleep 600")
	running.answer("", "started\r\n")
	running.answer("\x03", "")
	running.expectExit("130")

	pending := c.onTerminal("bsub", "-Is", "-H", "sh")
	pending.answer("", "<<Waiting for dispatch ...>>")
	pending.answer("\x03", "TERM_OWNER")
	pending.expectExit("126")
	c.awaitJob("2", "stat", "EXIT")
}

func TestPipesCarryMuchDataUnchanged(t *testing.T) {
	c := startCluster(t)
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	cmd := c.command("bsub", "-I", "cat")
	cmd.Stdin, cmd.Env = bytes.NewReader(data), append(cmd.Env, "BSUB_QUIET=")
	if out, err := cmd.Output(); err != nil || !bytes.Equal(out, data) {
		t.Fatalf("%d of %d bytes came back: %v", len(out), len(data), err)
	}
}
