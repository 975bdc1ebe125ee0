package basalt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"basalt/pkg/conf"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

func installCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "install", Usage: "lay out the LSF_TOP of a cluster of real hosts, on a shared or a local disk", Action: install,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "top", Usage: "the `DIR`, which has this path on every host"},
				&cli.StringFlag{Name: "cluster", Value: "cluster1", Usage: "the cluster's `NAME`, which cannot be changed later"},
				&cli.StringSliceFlag{Name: "masters", Usage: "1, 3 or 5 `HOSTS`", DefaultText: "this host"},
				&cli.StringSliceFlag{Name: "hosts", Usage: "the `HOSTS` that run jobs", DefaultText: "the masters"},
				&cli.StringSliceFlag{Name: "login", Usage: "`HOSTS` that only submit jobs"},
				&cli.StringSliceFlag{Name: "admins", Usage: "the `USERS` who administer it", DefaultText: "you"},
				&cli.StringFlag{Name: "local-dir", Usage: "keep each host's keys, state, socket and logs below `DIR`", DefaultText: "/var/lib, /run and /var/log"},
				&cli.StringSliceFlag{Name: "set", Usage: "a line of lsf.conf, `KEY=VALUE`"},
				&cli.StringFlag{Name: "conf", Usage: "take the lsb.* files from `DIR`"},
			},
		},
		{Name: "hostsetup", Usage: "have systemd start this host's daemons at boot", Action: hostSetup},
	}
}

// install writes only in LSF_TOP, and no key, so it works on a disk that squashes root.
func install(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	} else if c.String("top") == "" {
		return errors.New("no directory is given; add --top DIR")
	}
	dir, err := filepath.Abs(c.String("top"))
	if err != nil {
		return err
	}
	t := top{patch.Top(dir)}
	r, err := siteRecipe(c)
	if err != nil {
		return err
	} else if t.exists() {
		return fmt.Errorf("%s holds a cluster already; 10.1/install/patchinstall changes its programs, and basalt join adds a host", t)
	} else if err := t.make(); err != nil {
		return err
	} else if err := t.create(r); err != nil {
		return err
	} else if err := t.Sync(); err != nil {
		return err
	} else if err := t.checkGuarded(); err != nil {
		fmt.Fprintln(os.Stderr, "basalt:", err)
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			fmt.Fprintf(os.Stderr, "basalt: %s keeps out other users, and root too where it is squashed; run chmod o+x on it\n", dir)
		}
	}
	fmt.Printf("The cluster %s is laid out in %s. Next, as the daemons' user on %s:\n  . %s\n  basalt join --first\n  \"$LSF_SERVERDIR/lim\" --start\n",
		r.name, t, r.masters[0], text.Quote(t.Path("conf", "profile.lsf")))
	return nil
}

func siteRecipe(c *cli.Context) (*recipe, error) {
	own, err := hostName()
	names := func(flag string, otherwise ...string) []string {
		words := strings.FieldsFunc(text.Straighten(strings.Join(c.StringSlice(flag), " ")), func(r rune) bool { return strings.ContainsRune(" \t\r\n,\"'", r) })
		for i, name := range words {
			if bad := new(conf.Settings).Set("BASALT_HOST", name); bad != nil && flag != "admins" {
				err = fmt.Errorf("--%s %q: %w", flag, name, bad)
			} else if strings.Contains(name, ".") && flag != "admins" {
				err = fmt.Errorf("--%s %q: want the name that hostname -s prints; --set BASALT_MASTER_ADDRESSES=NAME=ADDRESS:6881 says how to reach a master", flag, name)
			} else if slices.Contains(words[:i], name) {
				err = fmt.Errorf("--%s names %s twice", flag, name)
			}
		}
		if len(words) == 0 {
			return otherwise
		}
		return words
	}
	r := &recipe{
		name: c.String("cluster"), admins: names("admins", userName()), masters: names("masters", own), logins: names("login"), siteDir: c.String("conf"),
		workDir: "/var/lib/basalt", runDir: "/run/basalt", logDir: "/var/log/basalt", settings: [][2]string{{"LSF_LIM_PORT", "7869"}},
	}
	r.hosts = names("hosts", r.masters...)
	if bad := new(conf.Settings).Set("BASALT_HOST", r.name); bad != nil {
		return nil, fmt.Errorf("--cluster %q: %w", r.name, bad)
	} else if err != nil {
		return nil, err
	} else if n := len(r.masters); n != 1 && n != 3 && n != 5 {
		return nil, fmt.Errorf("--masters names %d hosts; want 1, 3 or 5", n)
	} else if i := slices.IndexFunc(r.logins, func(name string) bool { return slices.Contains(r.hosts, name) }); i >= 0 {
		return nil, fmt.Errorf("--login %s: it also runs jobs, and every such host can submit them; leave it out of --login or --hosts", r.logins[i])
	}
	if c.IsSet("local-dir") {
		dir, err := filepath.Abs(c.String("local-dir"))
		if err != nil {
			return nil, err
		}
		r.workDir, r.runDir, r.logDir = filepath.Join(dir, "work"), filepath.Join(dir, "run"), filepath.Join(dir, "log")
	}
	return r, r.setAll(c.StringSlice("set"))
}

func hostName() (string, error) {
	name, err := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	return name, err
}
