package basalt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
	"basalt/pkg/launch"
	"basalt/pkg/text"
	"basalt/pkg/trust"
)

const startTimeout = 2 * time.Minute

func up(c *cli.Context) error {
	t, err := topOf(c)
	if err != nil {
		return err
	}
	r, err := localRecipe(c, t)
	if err != nil {
		return err
	}
	if err := errors.Join(launch.SealDescriptors(), t.make()); err != nil {
		return err
	}
	unlock, err := t.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if !t.exists() {
		err = t.create(r, r.equipHosts)
	} else if err = t.makePatchable(); len(c.LocalFlagNames()) > 1 {
		fmt.Fprintf(os.Stderr, "basalt: %s holds a cluster already, which keeps its settings\n", t)
	}
	if err != nil {
		return err
	}
	cluster, err := t.open()
	if err != nil {
		return err
	} else if err := cluster.checkLocal(); err != nil {
		return err
	} else if err := cluster.renewExpired(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, startTimeout)
	defer cancel()
	identity, err := cluster.start(ctx)
	if err == nil {
		fmt.Printf("The cluster %s is up, led by %s. To use it:\n  . %s\n", identity.Cluster, identity.Leader, text.Quote(t.Path("conf", "profile.lsf")))
	}
	return err
}

// make leaves a directory that is the caller's alone to change.
func (t top) make() error {
	syscall.Umask(0o022)
	if err := os.MkdirAll(t.String(), 0o755); err != nil {
		return err
	} else if err := t.checkOwn(); err != nil {
		return err
	}
	// mktemp -d makes a directory that no other user could enter.
	if entries, _ := os.ReadDir(t.String()); len(entries) == 0 && os.Geteuid() == 0 {
		return os.Chmod(t.String(), 0o755)
	}
	return nil
}

// checkOwn refuses another user's directory, whose programs the caller would run.
func (t top) checkOwn() error {
	var stat syscall.Stat_t
	err := syscall.Stat(t.String(), &stat)
	if err == nil && (int(stat.Uid) != os.Geteuid() || stat.Mode&0o002 != 0 || stat.Uid == 0 && stat.Mode&0o020 != 0) {
		return fmt.Errorf("%s: another user owns it or can write to it; use a directory of your own", t)
	}
	return err
}

// lock keeps up and down apart.
func (t top) lock() (unlock func(), err error) {
	dir, err := os.Open(t.String())
	if err != nil {
		return nil, err
	}
	if err = t.checkOwn(); err == nil {
		err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return func() { dir.Close() }, nil
}

func (c *cluster) checkLocal() error {
	if c.settings.Host == "" {
		return fmt.Errorf("the cluster in %s is installed on hosts of its own; lsfstartup and lsfshutdown start and stop it", c.top)
	}
	return nil
}

// renewExpired revives the hosts of a cluster that has been down for longer than their certificates last.
func (c *cluster) renewExpired() error {
	for _, name := range c.hosts {
		keys, err := trust.Load(c.settings.Dirs(name).Keys(), trust.Host)
		if masters := localMasters(c.settings); err == nil && time.Until(keys.Identity().Expires) < startTimeout && len(masters) > 0 {
			if authority, err := trust.LoadAuthority(c.settings.Dirs(masters[0]).Keys()); err != nil {
				return err
			} else if err := authority.Renew(keys, c.settings.CertificateLife); err != nil {
				return err
			}
		}
	}
	return nil
}

// process is one daemon of one host.
type process struct{ daemon, host string }

func (c *cluster) masters() (all []process) {
	for _, name := range c.settings.Policy.Masters {
		all = append(all, process{daemon.Master, name})
	}
	return all
}

func (c *cluster) everywhere(name string) (all []process) {
	for _, host := range c.hosts {
		all = append(all, process{name, host})
	}
	return all
}

// start goes round until all is well, since a daemon that has just been killed may still seem to run.
func (c *cluster) start(ctx context.Context) (identity api.Identity, err error) {
	all := slices.Concat(c.masters(), c.everywhere(daemon.Lim))
	started, failed := map[process]bool{}, make(chan error, len(all))
	for waiting := slices.Clone(all); len(waiting) > 0; {
		for _, p := range all {
			if pid, err := daemon.PID(c.settings.Dirs(p.host), p.daemon); err != nil {
				return identity, err
			} else if pid == 0 && !started[p] {
				started[p] = true
				if err := c.spawn(p, failed); err != nil {
					return identity, err
				}
			}
		}
		for len(waiting) > 0 && err == nil {
			var found api.Identity
			if found, err = c.probe(ctx, waiting[0]); err == nil {
				waiting, identity = waiting[1:], cmp.Or(found, identity)
			}
		}
		if err == nil {
			break
		}
		select {
		case err := <-failed:
			return identity, err
		case <-ctx.Done():
			p := waiting[0]
			return identity, fmt.Errorf("%s on %s is not ready (%w); see %s", p.daemon, p.host, err, c.logFile(p.daemon, p.host))
		case <-time.After(5 * time.Millisecond):
			err = nil
		}
	}
	return identity, nil
}

// probe asks a master for a handshake, and a lim for the leader's name, which it gets only once its host is up.
func (c *cluster) probe(ctx context.Context, p process) (identity api.Identity, err error) {
	dirs := c.settings.Dirs(p.host)
	if p.daemon == daemon.Lim {
		identity, err = client.Call(ctx, &client.Client{RunDir: dirs.Run, Patience: 100 * time.Millisecond}, api.Identify, api.None{})
		if outage, ok := errors.AsType[*client.OutageError](err); ok {
			if refusal, ok := errors.AsType[*api.Error](outage.Cause); ok && refusal.ShutOut {
				fmt.Fprintln(os.Stderr, "basalt:", refusal)
				return identity, nil
			}
		}
		return identity, err
	}
	keys, err := trust.Load(dirs.Keys(), trust.Host)
	if err != nil {
		return identity, err
	}
	conn, err := keys.Dial(ctx, p.host, c.settings.MasterAddress(p.host), trust.Link)
	if err != nil {
		return identity, err
	}
	return identity, conn.Close()
}

// command runs a daemon with its log as output, and none of the caller's environment but the loader's path.
func (c *cluster) command(p process, args ...string) (cmd *exec.Cmd, log *os.File, err error) {
	log, err = os.OpenFile(c.logFile(p.daemon, p.host), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o640)
	cmd = exec.Command(filepath.Join(c.ServerDir(), p.daemon), append([]string{"--host", p.host}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{"LSF_ENVDIR=" + c.EnvDir()}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "TZ", "GOCOVERDIR", "GORACE"} {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd, log, err
}

func (c *cluster) spawn(p process, failed chan<- error) error {
	cmd, log, err := c.command(p)
	if err != nil {
		return err
	}
	defer log.Close()
	logged, _ := log.Stat()
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { failed <- c.ended(p, cmd.Wait(), logged.Size()) }()
	return nil
}

// ended explains a daemon's failure with the last lines that it logged after offset.
func (c *cluster) ended(p process, cause error, offset int64) error {
	log, _ := os.ReadFile(c.logFile(p.daemon, p.host))
	lines := strings.Split(strings.TrimSpace(string(log[min(offset, int64(len(log))):])), "\n")
	return fmt.Errorf("%s on %s ended (%v); %s says:\n%s", p.daemon, p.host, cause, //nolint:errorlint // cause may be nil
		c.logFile(p.daemon, p.host), strings.Join(lines[max(len(lines)-10, 0):], "\n"))
}
