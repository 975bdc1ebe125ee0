package basalt

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"basalt/lsfconf"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
	"basalt/pkg/trust"
)

const siteUnits = "/etc/systemd/system"

func hostSetup(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	envDir, err := filepath.Abs(client.EnvDir())
	if err != nil {
		return err
	}
	settings, _, err := client.ReadSettings(envDir)
	if err != nil {
		return err
	} else if own, err := hostName(); err != nil || own != settings.Host {
		return cmp.Or(err, fmt.Errorf("lsf.conf calls this machine %s, as a local cluster's does; basalt up starts that", settings.Host))
	} else if _, err := trust.Load(settings.Dirs(own).Keys(), trust.Host); err != nil {
		return err
	} else if _, err := exec.LookPath("systemctl"); err != nil {
		return fmt.Errorf("%w; without systemd, have the host run $LSF_SERVERDIR/lim --start at boot", err)
	}
	units := []string{"basalt-" + daemon.Lim + ".service"}
	if slices.Contains(localMasters(settings), settings.Host) {
		units = append(units, "basalt-"+daemon.Master+".service")
	}
	syscall.Umask(0o022)
	for _, unit := range units {
		if err := writeUnit(unit, envDir); err != nil {
			return err
		}
	}
	if out, err := exec.Command("systemctl", append([]string{"enable"}, units...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("systemctl enable: %w\n%s", err, bytes.TrimSpace(out))
	}
	fmt.Printf("%s starts %s at boot.\n", settings.Host, strings.Join(units, " and "))
	return nil
}

// writeUnit makes a copy, since LSF_TOP may not be mounted when systemd reads it, and a deb or rpm may be removed.
func writeUnit(unit, envDir string) error {
	content, err := lsfconf.Units.ReadFile("systemd/" + unit)
	if err == nil {
		err = writeFile(filepath.Join(siteUnits, unit), string(content))
	}
	value := strings.ReplaceAll(strconv.Quote("LSF_ENVDIR="+envDir), "%", "%%")
	return cmp.Or(err, writeFile(filepath.Join(siteUnits, unit+".d", "cluster.conf"), "[Service]\nEnvironment="+value+"\n"))
}
