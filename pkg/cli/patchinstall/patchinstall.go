package patchinstall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

type installer struct {
	check, rollback, rolling, finalize, silent bool
	envFile                                    string

	top      patch.Top
	settings *conf.Settings
}

func (p *installer) command() command {
	return command{lsf.Reference{
		Name: "patchinstall", Operands: "package ...", Summary: "install a build of Basalt, or roll the newest one back",
		Options: []option.Option{
			option.Flag("c", &p.check, "only check, and list the files that would change"),
			option.Flag("r", &p.rollback, "roll back the newest patch, named by its package or build number"),
			envFileOption(&p.envFile),
			option.Flag("-silent", &p.silent, "ask no question"),
			option.Flag("-rolling", &p.rolling, "also restart the daemons, a few at a time, and go back if one fails"),
			option.Flag("-finalize", &p.finalize, "let the cluster write this build's formats, which ends rollback to builds that cannot read them"),
		},
		Notes: []string{"Every program is switched at once, and the build before is kept. The configuration is never touched."},
	}, p.run}
}

func (p *installer) run(operands []string) (err error) {
	switch {
	case p.finalize && (p.check || p.rollback || p.rolling || len(operands) > 0):
		return errors.New("--finalize takes no package, and none of -c, -r and --rolling")
	case p.check && p.rollback:
		return errors.New("-c and -r cannot be combined; pversions shows what -r would roll back")
	case p.rollback && len(operands) != 1:
		return errors.New("-r takes the package or build number of the newest patch; pversions shows it")
	case p.rolling && len(operands) > 1:
		return errors.New("--rolling takes one package; each is a whole build, so name the last")
	case !p.finalize && len(operands) == 0:
		return errors.New("no package is named; patchinstall -h lists the options")
	}
	if p.top, err = locate(p.envFile); err != nil {
		return err
	} else if p.settings, _, err = client.ReadSettings(p.top.EnvDir()); err != nil {
		return err
	}
	// Other hosts and systemd know it only by the path in lsf.conf, which here may lead through a link.
	written := patch.TopOf(p.settings.ConfDir)
	if resolved, _ := filepath.EvalSymlinks(written.Path()); resolved == p.top.Path() {
		p.top, p.settings.EnvDir = written, written.EnvDir()
	}
	if err := os.Setenv("LSF_ENVDIR", p.top.EnvDir()); err != nil {
		return err
	}
	switch ctx := context.Background(); {
	case p.finalize:
		return p.finalizeFormats(ctx)
	case p.rollback:
		return p.rollBack(ctx, operands[0])
	default:
		return p.install(ctx, operands)
	}
}

func (p *installer) confirm(format string, args ...any) error {
	if p.silent {
		return nil
	}
	return confirm(fmt.Sprintf(format, args...))
}

// install writes nothing until every package is known to be good.
func (p *installer) install(ctx context.Context, paths []string) error {
	var packages []*patch.Package
	for _, path := range paths {
		checked, err := checkPackage(path)
		if err != nil {
			return err
		}
		fmt.Printf("%s is %s.\n", path, describe(checked))
		packages = append(packages, checked)
	}
	format, err := p.storedFormat(ctx)
	if errors.Is(err, patch.ErrNoBuild) {
		format, err = patch.LastPlainFormat, nil
	}
	for _, checked := range packages {
		if err == nil {
			err = checked.CheckReads(format)
		}
	}
	if _, historyErr := p.top.History(); err == nil && !errors.Is(historyErr, patch.ErrNoBuild) {
		err = historyErr
	}
	if err != nil {
		return err
	} else if err := p.top.CheckWritable(); err != nil {
		return err
	}
	last := packages[len(packages)-1]
	current, err := p.top.Current()
	first := errors.Is(err, patch.ErrNoBuild) || err == nil && current.Adopted()
	if first && p.rolling {
		return errors.New("the installed build is from before patches, so its daemons cannot restart themselves; leave --rolling out this once")
	} else if first {
		fmt.Println("The installed build is from before patches, and cannot read what the new one stores. So this patch cannot be rolled back; run basalt backup first.")
	}
	if p.warnOfSiteFiles(last); p.check {
		p.listChanges(last)
		return nil
	} else if err := p.confirm("Install build %s in %s?", last.Build, p.top); err != nil {
		return err
	}
	installation, err := p.top.Lock()
	if err != nil {
		return err
	}
	defer installation.Close()
	if err := installation.Adopt(); err != nil {
		return err
	}
	if pids := p.runningDaemons(); first && len(pids) > 0 {
		fmt.Printf("The daemons that run cannot restart themselves. Right after the patch, end and start them; jobs go on:\n  for pid in %s; do kill $pid; tail -f --pid $pid /dev/null; done; basalt up --dir %s\n",
			strings.Join(pids, " "), text.Quote(string(p.top)))
	}
	for i, path := range paths {
		if err := p.installOne(ctx, installation, path, packages[i]); err != nil {
			return err
		}
	}
	return nil
}

// runningDaemons asks the kernel, since the process ID file of one that has died may name another process.
func (p *installer) runningDaemons() (pids []string) {
	hosts, _ := os.ReadDir(p.settings.RunDir) // there is none until a daemon has run
	for _, host := range hosts {
		for _, name := range []string{daemon.Lim, daemon.Master} {
			if pid, _ := daemon.PID(p.settings.Dirs(host.Name()), name); pid != 0 {
				pids = append(pids, strconv.Itoa(pid))
			}
		}
	}
	return pids
}

// warnOfSiteFiles names what a switch to next would set aside, such as a wrapper in place of bsub.
func (p *installer) warnOfSiteFiles(next *patch.Package) {
	if _, err := p.top.History(); err != nil { // until Adopt, the build's own files stand in those places
		return
	}
	for _, f := range next.Files {
		if p.top.Displaces(f) {
			fmt.Fprintf(os.Stderr, "patchinstall: the site's own %s gives way to build %s's, and is kept as %[1]s%[3]s\n", p.top.Place(f.Path), next.Build, patch.SiteSuffix)
		}
	}
}

func (p *installer) installOne(ctx context.Context, installation *patch.Installation, path string, checked *patch.Package) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	tree, err := installation.Stage(file, func(read *patch.Package) error {
		if read.ID() != checked.ID() {
			return errors.New("it has changed since it was checked; try again")
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	} else if p.rolling {
		return p.rollOut(ctx, installation, tree)
	}
	// The formats may have been finalized while the question stood.
	format, err := p.storedFormat(ctx)
	if err != nil {
		return err
	}
	if err = installation.Install(tree, format); errors.Is(err, patch.ErrInstalled) {
		fmt.Printf("Build %s is installed already.\n", tree.Build)
		return nil
	} else if err == nil {
		fmt.Printf("Build %s is installed in %s. Each daemon takes it up when it is restarted.\n", tree.Build, p.top)
	}
	return err
}

func (p *installer) listChanges(next *patch.Package) {
	var present []patch.File
	if current, err := p.top.Current(); err == nil {
		present = current.Files
	}
	for _, f := range next.Files {
		if _, err := os.Lstat(p.top.Place(f.Path)); err != nil {
			fmt.Println("  add    ", p.top.Place(f.Path))
		} else if !slices.Contains(present, f) {
			fmt.Println("  replace", p.top.Place(f.Path))
		}
	}
	for _, f := range present {
		if !slices.ContainsFunc(next.Files, func(kept patch.File) bool { return kept.Path == f.Path }) {
			fmt.Println("  remove ", p.top.Place(f.Path))
		}
	}
	fmt.Printf("Build %s can be installed in %s. Nothing was changed.\n", next.Build, p.top)
}

func (p *installer) rollBack(ctx context.Context, name string) error {
	number := name
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		checked, err := checkPackage(name)
		if err != nil {
			return err
		}
		number = checked.Build
	}
	if _, err := p.top.History(); err != nil {
		return err
	}
	installation, err := p.top.Lock()
	if err != nil {
		return err
	}
	defer installation.Close()
	if previous, err := p.top.Previous(); err == nil {
		p.warnOfSiteFiles(&previous.Package)
	}
	if p.rolling {
		return p.rollBackLive(ctx, installation, number)
	}
	previous, err := p.checkNewest(number)
	if err != nil {
		return err
	} else if err := p.confirm("Roll %s back from build %s to build %s?", p.top, number, previous.Build); err != nil {
		return err
	}
	format, err := p.storedFormat(ctx)
	if err != nil {
		return err
	} else if _, err := installation.Rollback(format); err != nil {
		return err
	}
	fmt.Printf("Build %s is rolled back, and %s has build %s again. Each daemon takes it up when it is restarted.\n", number, p.top, previous.Build)
	return nil
}

// checkNewest returns the build before the numbered one, if that is the newest patch.
func (p *installer) checkNewest(number string) (*patch.Tree, error) {
	previous, err := p.top.Previous()
	if err != nil {
		return nil, err
	}
	// The history is asked, since the build that is to go may be too damaged to say.
	history, err := p.top.History()
	if err != nil {
		return nil, err
	} else if newest := history[len(history)-1].Build; newest != number {
		return nil, fmt.Errorf("%q is neither the package nor the number of the newest patch, which is build %s; only that can be rolled back", number, newest)
	}
	return previous, nil
}
