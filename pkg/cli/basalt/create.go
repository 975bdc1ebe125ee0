package basalt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/trust"
)

// create writes nothing until the whole configuration is known to be good.
func (t top) create(r *recipe) error {
	if strings.ContainsAny(t.String(), ":\r\n") {
		return fmt.Errorf("%s: a colon or a line end cannot stand in PATH; choose another directory", t)
	}
	f, err := r.configure(t)
	if err != nil {
		return err
	}
	config, problems := conf.Load(f.read, t.EnvDir())
	for i, p := range problems {
		if from := f.origin[p.File]; from != "" {
			problems[i].File = from
		}
	}
	if err := report(problems); err != nil {
		return err
	}
	settings, _, err := conf.ReadSettings(f.read, t.EnvDir())
	if err != nil {
		return err
	}
	if err = t.installPrograms(); err == nil && r.commandHost != "" { // real hosts get their keys by joining
		err = r.equipHosts(config.Cluster, settings)
	}
	if err != nil {
		return err
	}
	return t.writeConfiguration(f.content)
}

// writeConfiguration ends with lsf.conf, since that is what makes a directory a cluster.
func (t top) writeConfiguration(files map[string]string) (err error) {
	last := t.Path("conf", "lsf.conf")
	for path, content := range files {
		if path != last {
			err = errors.Join(err, writeFile(path, content))
		}
	}
	if err != nil {
		return err
	}
	return writeFile(last, files[last])
}

func report(problems conf.Problems) error {
	for _, p := range problems {
		fmt.Fprintln(os.Stderr, p)
	}
	if problems.Fatal() {
		return errors.New("the configuration has errors; mend those above")
	}
	return nil
}

func (r *recipe) equipHosts(cluster string, settings *conf.Settings) error {
	authority, err := trust.NewAuthority(cluster)
	if err = errors.Join(err, os.MkdirAll(r.logDir, 0o755)); err != nil {
		return err
	}
	for _, name := range slices.Concat(r.masters, r.hosts) {
		dirs := settings.Dirs(name)
		// Jobs' owners pass through to their own directories. What is secret lies deeper.
		if err := os.MkdirAll(dirs.Local, 0o755); err != nil {
			return err
		}
		err := authority.Enrol(dirs.Keys(), name, trust.Host)
		if slices.Contains(r.masters, name) {
			err = errors.Join(err, authority.Enrol(dirs.Keys(), name, trust.Master), os.WriteFile(dirs.Founder(), nil, 0o600))
		} else if r.simulates() {
			machine, machineErr := r.machine(name)
			err = errors.Join(err, machineErr, (&sim.File{Path: dirs.Simulator()}).Write(machine))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
}
