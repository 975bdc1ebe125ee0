package basalt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
		err = t.create(r)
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
	ctx, cancel := context.WithTimeout(c.Context, daemon.StartTimeout)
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

// checkGuarded fails if anyone but root and the caller could replace the programs, by way of any directory that leads to them.
func (t top) checkGuarded() error {
	for dir := t.Path(); dir != "/"; dir = filepath.Dir(dir) {
		var stat syscall.Stat_t
		if syscall.Stat(dir, &stat) == nil && (stat.Uid != 0 && int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 && stat.Mode&syscall.S_ISVTX == 0) {
			return fmt.Errorf("another user owns %s or can write to it, and so could choose the programs that the daemons run; close it with chown and chmod go-w", dir)
		}
	}
	return nil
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
		if masters := localMasters(c.settings); err == nil && time.Until(keys.Identity().Expires) < daemon.StartTimeout && len(masters) > 0 {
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
				if err := daemon.Spawn(c.settings, p.daemon, p.host, failed); err != nil {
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
			return identity, fmt.Errorf("%s on %s is not ready (%w); see %s", p.daemon, p.host, err, daemon.LogFile(c.settings, p.daemon, p.host))
		case <-time.After(5 * time.Millisecond):
			err = nil
		}
	}
	return identity, nil
}

// probe does not wait for a host whose keys are revoked.
func (c *cluster) probe(ctx context.Context, p process) (api.Identity, error) {
	identity, err := daemon.Probe(ctx, c.settings, p.daemon, p.host)
	if outage, ok := errors.AsType[*client.OutageError](err); ok {
		if refusal, ok := errors.AsType[*api.Error](outage.Cause); ok && refusal.ShutOut {
			fmt.Fprintln(os.Stderr, "basalt:", refusal)
			return identity, nil
		}
	}
	return identity, err
}
