package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/patch"
	"basalt/pkg/trust"
)

// How long a daemon may take.
const (
	StartTimeout = 2 * time.Minute
	StopTimeout  = time.Minute
	stopGrace    = 10 * time.Second
)

// installed is the daemon of the build that is current, which need not be this program's.
func installed(settings *conf.Settings, name string) string {
	return filepath.Join(patch.TopOf(settings.EnvDir).ServerDir(), name)
}

// LogFile returns where a daemon writes that Launch has started.
func LogFile(settings *conf.Settings, name, host string) string {
	return filepath.Join(cmp.Or(settings.LogDir, patch.TopOf(settings.EnvDir).Path("log")), name+".log."+host)
}

// Launch starts a daemon with its log as output, and none of the caller's environment but the loader's path.
// ended explains an end with the last lines that it has logged.
func Launch(settings *conf.Settings, name, host string, args ...string) (cmd *exec.Cmd, ended func(cause error) error, err error) {
	file := LogFile(settings, name, host)
	_ = os.MkdirAll(filepath.Dir(file), 0o755) // opening the log reports a failure
	log, err := os.OpenFile(file, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o640)
	if err != nil {
		return nil, nil, err
	}
	defer log.Close()
	cmd = exec.Command(installed(settings, name), append([]string{"--host", host}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{"LSF_ENVDIR=" + settings.EnvDir}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "TZ", "GOCOVERDIR", "GORACE"} {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	logged, _ := log.Stat()
	return cmd, func(cause error) error { return Ended(settings, name, host, cause, logged.Size()) }, cmd.Start()
}

// Spawn starts a daemon, and sends to failed if that ends.
func Spawn(settings *conf.Settings, name, host string, failed chan<- error) error {
	cmd, ended, err := Launch(settings, name, host)
	if err == nil {
		go func() { failed <- ended(cmd.Wait()) }()
	}
	return err
}

// Ended explains a daemon's failure with the last lines that it logged after offset.
func Ended(settings *conf.Settings, name, host string, cause error, offset int64) error {
	file := LogFile(settings, name, host)
	lines := strings.Split(strings.TrimSpace(logTail(file, offset)), "\n")
	return fmt.Errorf("%s on %s ended (%v); %s says:\n%s", name, host, cause, file, strings.Join(lines[max(len(lines)-10, 0):], "\n")) //nolint:errorlint // cause may be nil
}

// logTail returns the end of what follows offset, since a log may be larger than memory.
func logTail(path string, offset int64) string {
	const most = 64 << 10
	log, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer log.Close()
	size, _ := log.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(offset, size-most), most))
	return string(tail)
}

// Probe asks a master for a handshake, and a lim for the leader's name, which it gets only once its host is up.
func Probe(ctx context.Context, settings *conf.Settings, name, host string) (identity api.Identity, err error) {
	dirs := settings.Dirs(host)
	if name == Lim {
		return client.Call(ctx, &client.Client{RunDir: dirs.Run, Patience: 100 * time.Millisecond}, api.Identify, api.None{})
	}
	keys, err := trust.Load(dirs.Keys(), trust.Host)
	if err != nil {
		return identity, err
	}
	conn, err := keys.Dial(ctx, host, settings.MasterAddress(host), trust.Link)
	if err != nil {
		return identity, err
	}
	return identity, conn.Close()
}

// listens is less than Probe for a lim, which may be started before any master leads.
func listens(ctx context.Context, settings *conf.Settings, name string) error {
	if name == Master {
		_, err := Probe(ctx, settings, name, settings.Host)
		return err
	}
	dir, err := os.Open(settings.Dirs(settings.Host).Run)
	if err != nil {
		return err
	}
	defer dir.Close()
	conn, err := net.Dial("unix", api.SocketPath(dir, api.LimSocket))
	if err != nil {
		return err
	}
	return conn.Close()
}

// poll returns nil once check does, and else its last error.
func poll(ctx context.Context, check func() error) error {
	for {
		if err := check(); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Start returns once one of this host's daemons listens. If systemd has its unit, systemd starts it.
func Start(ctx context.Context, settings *conf.Settings, name string) error {
	pid, err := PID(settings.Dirs(settings.Host), name)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; only the daemons' own user, which is usually root, can start them", err)
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	outcome, unit := make(chan error, 2), "basalt-"+name
	switch {
	case pid != 0:
	case servesCluster(ctx, unit, settings):
		if out, err := exec.CommandContext(ctx, "systemctl", "start", unit).CombinedOutput(); err != nil {
			return fmt.Errorf("systemctl start %s: %w: %s", unit, err, out)
		}
	default:
		if err := Spawn(settings, name, settings.Host, outcome); err != nil {
			return err
		}
	}
	go func() {
		if err := poll(ctx, func() error { return listens(ctx, settings, name) }); err != nil {
			outcome <- fmt.Errorf("%s on %s is not ready (%w); see its log", name, settings.Host, err)
		} else {
			outcome <- nil
		}
	}()
	return <-outcome
}

// servesCluster tells a unit of this cluster's from none, and from another's on the same machine.
func servesCluster(ctx context.Context, unit string, settings *conf.Settings) bool {
	out, _ := exec.CommandContext(ctx, "systemctl", "show", "--property=Environment", unit).Output()
	_, rest, found := strings.Cut(string(out), "LSF_ENVDIR="+filepath.Clean(settings.EnvDir))
	return found && strings.IndexAny(rest, " \"\n") == 0
}

// Stop returns once a daemon has ended. Its jobs go on.
func Stop(dirs conf.Dirs, name string) error {
	for began, sent := time.Now(), syscall.Signal(0); time.Since(began) < StopTimeout; time.Sleep(2 * time.Millisecond) {
		pid, err := PID(dirs, name)
		if err != nil {
			return err
		} else if pid == 0 {
			_ = os.Remove(dirs.PIDFile(name)) // a daemon that never ran has none
			return nil
		}
		signal := syscall.SIGTERM
		if time.Since(began) > stopGrace {
			signal = syscall.SIGKILL
		}
		if signal != sent {
			sent = signal
			_ = syscall.Kill(pid, signal)
			_ = syscall.Kill(pid, syscall.SIGCONT) // either fails only if it has just ended
		}
	}
	return fmt.Errorf("%s on %s does not stop", name, filepath.Base(dirs.Run))
}
