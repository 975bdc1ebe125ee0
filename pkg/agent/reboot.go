package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
)

// bootID tells the boots of simulated hosts apart too, though they share a kernel.
func bootID(settings *conf.Settings, kernels string) string {
	if !settings.SimulatedGPUs {
		return kernels
	}
	machine, err := (&sim.File{Path: settings.Dirs(settings.Host).Simulator()}).Read()
	if err != nil || machine.Boots() == 0 { // a host without a file has no GPUs
		return kernels
	}
	return fmt.Sprint(kernels, "+", machine.Boots())
}

// reboot runs the site's program, which may update the driver first and so take long.
func (a *agent) reboot(order api.RebootOrder) {
	if order.Boot != a.boot {
		return
	}
	err := a.runRebootProgram(order)
	if err == nil || killedByShutdown(err) {
		return
	}
	slog.Error("cannot reboot", "error", err)
	a.rebootFailure.Store(&host.RebootFailure{Attempt: order.Attempt, Cause: err.Error()})
	a.news.Ring()
}

func killedByShutdown(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && slices.Contains([]syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL}, exit.Sys().(syscall.WaitStatus).Signal())
}

// rebooting is held while the program runs.
var rebooting sync.Mutex

func (a *agent) runRebootProgram(order api.RebootOrder) error {
	if err := a.checkTrusted(order.Program); err != nil {
		return fmt.Errorf("BASALT_REBOOT_PROGRAM: %w", err)
	}
	// A new leader repeats the order, perhaps to a new lim. The log's being there says that it has been carried out.
	log, err := os.OpenFile(filepath.Join(a.dirs.Local, fmt.Sprintf("reboot.%d.log", order.Attempt)), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer log.Close()
	if !rebooting.TryLock() {
		return errors.New("the program of an earlier try is still running; end it, or wait for it")
	}
	defer rebooting.Unlock()
	slog.Info("rebooting", "program", order.Program, "output", log.Name())
	cmd := exec.Command(order.Program)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = a.siteEnvironment("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "BASALT_REBOOT_REASON="+order.Reason)
	resume := a.gpus.LetGo(a.refreshDue.Ring)
	defer resume()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w; its output is in %s", order.Program, err, log.Name())
	}
	return nil
}
