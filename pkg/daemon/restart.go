package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/build"
	"basalt/pkg/conf"
	"basalt/pkg/launch"
)

// A daemon that is asked to restart ends its work, and executes itself anew as a guardian. That starts the
// installed build as its child. If the child fails, the guardian is the daemon again, so a bad build never
// costs a host, with or without a supervisor. Otherwise it names the child to systemd, and exits.

// RestartSignal asks a daemon to give way to the installed build.
const RestartSignal = syscall.SIGUSR2

const guardianFlag = "guardian"

// becomeGuardian returns only if it fails. Nothing less than an exec ends all that the daemon was doing.
func becomeGuardian(host string) error {
	if err := launch.SealDescriptors(); err != nil {
		return err
	}
	return syscall.Exec("/proc/self/exe", []string{os.Args[0], "--host", host, "--" + guardianFlag}, os.Environ())
}

// guard reports whether this process must be the daemon after all.
func guard(ctx context.Context, settings *conf.Settings, name string, restarts <-chan os.Signal) (takeOver bool) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // ps would say exe
	reapChildren()
	child := exec.Command(installed(settings, name), "--host", settings.Host)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	err := child.Start()
	if err == nil {
		err = watch(ctx, settings, name, child, restarts)
	}
	if err != nil {
		slog.Error("the installed build has failed, so the one before goes on", "build", build.Number, "cause", err)
	}
	return err != nil
}

// Probation is how long a child has to get ready, and how long its guardian stays after that.
// A lim's leaves the time to bring another back before jobs show as UNKWN.
func Probation(settings *conf.Settings, name string) time.Duration {
	if name == Lim {
		return min(max(settings.UnknownAfter/2, 10*time.Second), time.Minute)
	}
	return time.Minute
}

func watch(ctx context.Context, settings *conf.Settings, name string, child *exec.Cmd, restarts <-chan os.Signal) error {
	ended, ready := make(chan error, 1), make(chan error, 1)
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), Probation(settings, name))
	defer cancel()
	go func() { ended <- child.Wait() }()
	go func() {
		ready <- poll(starting, func() error {
			_, err := Probe(starting, settings, name, settings.Host)
			return err
		})
	}()
	end := func(signal syscall.Signal) {
		_ = child.Process.Signal(signal) // it may have just ended
		slog.Info("ended the installed build", "status", <-ended)
	}
	for passed := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			end(syscall.SIGTERM)
			return nil
		case signal := <-restarts:
			_ = child.Process.Signal(signal) // it may have just ended
		case err := <-ready:
			if passed = time.After(Probation(settings, name)); err != nil {
				end(syscall.SIGKILL)
				return fmt.Errorf("it was not ready in %v: %w", Probation(settings, name), err)
			}
		case <-passed:
			nameMainProcess(child.Process.Pid)
			return nil
		case err := <-ended:
			return judge(err, settings.Dirs(settings.Host), name)
		}
	}
}

// judge returns a child's end if that is the build's fault, and not somebody's wish.
func judge(end error, dirs conf.Dirs, name string) error {
	if exit, failed := errors.AsType[*exec.ExitError](end); failed {
		switch exit.Sys().(syscall.WaitStatus).Signal() {
		case syscall.SIGKILL:
			return syscall.Kill(os.Getpid(), syscall.SIGKILL) // a supervisor must see the same
		case syscall.SIGTERM:
			return nil
		}
	} else if heir, _ := PID(dirs, name); heir != 0 { // it has been a guardian in its turn
		nameMainProcess(heir)
	} else if last, _ := os.ReadFile(dirs.PIDFile(name)); string(last) == fmt.Sprintln(os.Getpid()) {
		return errors.New("it has ended without starting")
	}
	return end
}

// nameMainProcess tells systemd, if that is listening, which process its unit now is. See sd_notify(3).
func nameMainProcess(pid int) {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return
	}
	conn, err := net.Dial("unixgram", address)
	if err == nil {
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "MAINPID=%d\n", pid)
	}
	if err != nil {
		slog.Warn("cannot tell systemd of the new process", "error", err)
	}
}

// reapChildren waits for those from before the exec, which would stay as zombies.
func reapChildren() {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		content, _ := os.ReadFile(list) // a thread may end
		for word := range strings.FieldsSeq(string(content)) {
			pid, _ := strconv.Atoi(word)
			if child, err := os.FindProcess(pid); err == nil {
				go child.Wait() //nolint:errcheck // a job's journal tells how it went
			}
		}
	}
}
