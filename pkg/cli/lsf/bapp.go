package lsf

import (
	"cmp"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/conf"
)

type bapp struct {
	listing
	long bool
}

func (b *bapp) options() []option.Option {
	return append([]option.Option{option.Flag("l", &b.long, "the long form")}, b.listing.options()...)
}

func (b *bapp) run(c *console, names []string) error {
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	counts, err := call(c, api.Count, api.ByApp)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		for _, app := range d.Config.Apps {
			names = append(names, app.Name)
		}
	}
	var rows []api.Counted
	for _, name := range names {
		if d.Config.App(name) == nil {
			return &api.Error{Message: name + ": No such application profile", Advice: "bapp lists them."}
		}
		rows = append(rows, sumOf(name, counts, func(app string) bool { return app == name }))
	}
	if len(rows) == 0 && !b.json {
		c.notef("No application profiles found.")
		return nil
	} else if !b.long {
		return show(c, &b.listing, countedFields(&conf.Config{}), "name=APPLICATION_NAME:17| njobs:-8 pend:-8 run:-8 susp:-8", "", "APPLICATIONS", rows)
	}
	for i, row := range rows {
		app := d.Config.App(row.Name)
		c.printf("%s\nAPPLICATION NAME: %s\n -- %s\n\nSTATISTICS:\n", either(i == 0, "", separator), app.Name, printable(cmp.Or(app.Profile.Description, "No description provided.")))
		countedFields(&conf.Config{}).Fixed("njobs:-8 pend:-8 run:-8 ssusp:-8 ususp:-8 rsv:-8").Write(c.out, rows[i:i+1], true)
		c.printf("\nPARAMETERS:\n")
		describeProfile(c, &app.Profile)
		writeSettings(c, "JOB_CWD", app.Cwd, "ENV_VARS", strings.Join(app.Env, ","))
		describeLimits(c, &app.Profile, 0)
	}
	return nil
}
