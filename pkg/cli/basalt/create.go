package basalt

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/trust"
)

// binaryType is LSF's name for a platform.
func binaryType() string {
	if runtime.GOARCH == "amd64" {
		return "linux3.10-glibc2.17-x86_64"
	}
	return "linux-" + runtime.GOARCH
}

// create writes nothing until the whole configuration is known to be good.
func (t top) create(r *recipe) error {
	if strings.ContainsAny(string(t), ":\r\n") {
		return fmt.Errorf("--dir %s: a colon or a line end cannot stand in PATH; choose another directory", t)
	}
	f, err := r.configure(t)
	if err != nil {
		return err
	}
	config, problems := conf.Load(f.read, t.envDir())
	for i, p := range problems {
		if from := f.origin[p.File]; from != "" {
			problems[i].File = from
		}
	}
	if err := report(problems); err != nil {
		return err
	}
	settings, _, err := conf.ReadSettings(f.read, t.envDir())
	if err != nil {
		return err
	}
	if err := errors.Join(t.installPrograms(), os.MkdirAll(t.path("log"), 0o755), r.equipHosts(config.Cluster, settings)); err != nil {
		return err
	}
	// lsf.conf is what makes D a cluster, so it comes last.
	last := t.path("conf", "lsf.conf")
	for path, content := range f.content {
		if path != last {
			err = errors.Join(err, writeFile(path, content))
		}
	}
	if err != nil {
		return err
	}
	return os.WriteFile(last, []byte(f.content[last]), 0o644)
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
	if err != nil {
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
		} else if len(r.gpus) > 0 {
			machine, machineErr := r.machine()
			err = errors.Join(err, machineErr, (&sim.File{Path: dirs.Simulator()}).Write(machine))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// installPrograms copies the programs that stand beside this one, so the cluster outlives the build directory.
func (t top) installPrograms() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	from := top(filepath.Dir(self))
	for _, p := range [][2]string{
		{"basalt", t.binDir()}, {"lsfcmd", t.binDir()}, {daemon.Master, t.serverDir()}, {daemon.Lim, t.serverDir()}, {"res", t.serverDir()},
	} {
		source := from.path(p[0])
		if filepath.Base(filepath.Dir(string(from))) == binaryType() { // it is another cluster's
			source = from.path("..", filepath.Base(p[1]), p[0])
		}
		if err := copyProgram(source, filepath.Join(p[1], p[0])); err != nil {
			return fmt.Errorf("installing %s: %w", p[0], err)
		}
	}
	for _, name := range lsf.Names() {
		if err := os.Symlink("lsfcmd", filepath.Join(t.binDir(), name)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return t.installManual()
}

func (t top) installManual() (err error) {
	pages := map[string]string{t.path("10.1", "misc", "completion.bash"): lsf.Completion()}
	for _, command := range lsf.References() {
		pages[t.path("10.1", "man", "man1", command.Name+".1")] = command.ManPage()
	}
	for path, content := range pages {
		err = errors.Join(err, writeFile(path, content))
	}
	return err
}

func writeFile(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
