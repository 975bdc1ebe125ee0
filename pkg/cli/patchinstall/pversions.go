package patchinstall

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/option"
	"basalt/pkg/patch"
)

const dateFormat = "Jan 02 2006"

type versions struct {
	envFile, product, build, pkg, file string
	history                            bool
}

func (v *versions) command() command {
	return command{lsf.Reference{
		Name: "pversions", Summary: "show the installed build and its patches",
		Options: []option.Option{
			envFileOption(&v.envFile),
			option.Text("p", "product", &v.product, "show only this product: LSF or Basalt, which are the same"),
			option.Text("b", "build", &v.build, "list the files of a build that is or was installed"),
			option.Text("c", "package", &v.pkg, "check a package, and list its files"),
			option.Text("q", "name", &v.file, "show which version of a file each build in effect has"),
			option.Flag("-history", &v.history, "list every installation and rollback"),
		},
	}, v.run}
}

func (v *versions) run(operands []string) error {
	switch {
	case len(operands) > 0:
		return fmt.Errorf("%q: want only options; pversions -h lists them", operands)
	case !slices.Contains([]string{"", "lsf", "basalt"}, strings.ToLower(v.product)):
		return fmt.Errorf("-p %q: no such product is installed; want LSF or Basalt", v.product)
	case v.pkg != "":
		checked, err := checkPackage(v.pkg)
		if err == nil {
			listFiles(checked)
		}
		return err
	}
	top, err := locate(v.envFile)
	if err != nil {
		return err
	}
	history, err := top.History()
	switch {
	case err != nil:
		return err
	case v.build != "":
		return v.showBuild(top, history)
	case v.file != "":
		return v.showFile(top, patch.InEffect(history))
	case v.history:
		showHistory(history)
	default:
		showPatches(patch.InEffect(history))
	}
	return nil
}

func showPatches(stack []patch.Record) {
	const title = "Basalt, for LSF 10.1"
	first, label := stack[0], "patched:"
	fmt.Printf("%s\n%s\n  binary type: %s, %s, Build %s\n  installed: %s\n", title, strings.Repeat("-", len(title)),
		patch.Platform(), first.Built.Format(dateFormat), first.Build, first.At.Local().Format(dateFormat))
	for _, r := range stack[1:] {
		fmt.Printf("  %-9s Fix , build %s, installed %s\n", label, r.Build, r.At.Local().Format(dateFormat))
		label = ""
	}
}

func showHistory(history []patch.Record) {
	for _, r := range history {
		action := "installed"
		if r.Rollback {
			action = "rolled back to"
		}
		fmt.Printf("%s  %s build %s, in patch/%s\n", r.At.Local().Format(time.DateTime), action, r.Build, r.ID)
	}
}

func (v *versions) showBuild(top patch.Top, history []patch.Record) error {
	for _, r := range slices.Backward(history) {
		if r.Build == v.build {
			tree, err := patch.OpenTree(top.Path("patch", r.ID))
			if err == nil {
				listFiles(&tree.Package)
			}
			return err
		}
	}
	return fmt.Errorf("-b %q: no such build was ever installed; pversions --history lists them", v.build)
}

func (v *versions) showFile(top patch.Top, stack []patch.Record) error {
	failure := fmt.Errorf("-q %q: no build in effect has such a file; pversions -b BUILD lists a build's", v.file)
	for _, r := range stack {
		tree, err := patch.OpenTree(top.Path("patch", r.ID))
		if err != nil {
			continue // old backups may be deleted
		}
		for _, f := range tree.Files {
			if path.Base(f.Path) == path.Base(v.file) {
				fmt.Printf("build %s:%s\n", r.Build, fileLine(f))
				failure = nil
			}
		}
	}
	return failure
}

func listFiles(p *patch.Package) {
	fmt.Printf("Basalt, %s.\n", describe(p))
	for _, f := range p.Files {
		fmt.Println(fileLine(f))
	}
}

func fileLine(f patch.File) string {
	if f.Link != "" {
		return fmt.Sprintf("  %s -> %s", f.Path, f.Link)
	}
	return fmt.Sprintf("  %-40s %9d  %s", f.Path, f.Size, f.SHA256)
}
