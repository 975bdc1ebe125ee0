package basalt

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"basalt/lsfconf"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/patchinstall"
)

// manual returns the man pages, the completion and the systemd units, by their paths in a build.
func manual() map[string]string {
	app := newApp()
	own := references(&cli.Command{Name: app.Name, Usage: app.Usage, Subcommands: app.Commands}, "")
	commands := slices.Concat(lsf.References(), patchinstall.References(), own[:1])
	files := map[string]string{"misc/completion.bash": lsf.Completion(commands)}
	for _, r := range slices.Concat(commands, own[1:]) {
		files["man/man1/"+r.PageName()+".1"] = r.ManPage()
	}
	units, _ := fs.Glob(lsfconf.Units, "systemd/*") // they are embedded
	for _, path := range units {
		content, _ := lsfconf.Units.ReadFile(path)
		files["misc/"+path] = string(content)
	}
	return files
}

// references describes a command, and then all that are below it.
func references(c *cli.Command, parent string) []lsf.Reference {
	r := lsf.Reference{Name: parent + c.Name, Operands: c.ArgsUsage, Summary: c.Usage, Notes: []string{c.Description}}
	for _, flag := range c.Flags {
		usage, help, _ := strings.Cut(flag.String(), "\t")
		name, value, _ := strings.Cut(strings.Split(usage, " [")[0], " ")
		r.Options = append(r.Options, option.Option{Name: name[1:], Value: value, Help: help})
	}
	r.Options = append(r.Options, option.Option{Name: "-help", Help: "show the usage"})
	var below []lsf.Reference
	for _, sub := range c.Subcommands {
		if !sub.Hidden {
			r.Operands, r.Subcommands, r.Notes = "command ...", append(r.Subcommands, sub.Name), append(r.Notes, r.Name+" "+sub.Name+": "+sub.Usage)
			below = append(below, references(sub, r.Name+" ")...)
		}
	}
	return append([]lsf.Reference{r}, below...)
}
