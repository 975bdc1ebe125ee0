package lsf

import (
	"slices"
	"strconv"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/conf"
	"basalt/pkg/job"
)

type busers struct{ listing }

func (b *busers) options() []option.Option { return b.listing.options() }

// countedFields are those of users or applications. The configuration is for users' limits.
func countedFields(config *conf.Config) table.Registry[api.Counted] {
	limit := func(key conf.LimitKey) func(api.Counted) string {
		return func(n api.Counted) string { return capText(config.SlotLimit(key, conf.Person{Name: n.Name})) }
	}
	return append(tallyFields(8, func(n api.Counted) job.Tally { return n.Slots }),
		table.Of("name user", 20, func(n api.Counted) string { return n.Name }),
		table.Of("jl_p jlp", 8, limit(conf.UserSlotsPerCPU)),
		table.Of("max", 8, limit(conf.UserSlots)),
		table.Of("pjobs", 8, func(n api.Counted) string { return strconv.Itoa(n.Jobs.Pending + n.Jobs.Held) }),
		table.Of("mpend", 8, always[api.Counted]("")),
		table.Of("mpjobs", 8, always[api.Counted]("")))
}

// sumOf counts the jobs of those that are meant under one name.
func sumOf(name string, counts []api.Counted, meant func(string) bool) api.Counted {
	sum := api.Counted{Name: name}
	for _, n := range counts {
		if meant(n.Name) {
			sum.Slots, sum.Jobs = sum.Slots.Plus(n.Slots), sum.Jobs.Plus(n.Jobs)
		}
	}
	return sum
}

func (b *busers) run(c *console, names []string) error {
	counts, err := call(c, api.Count, api.ByUser)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(slices.Clone(counts), func(n api.Counted) bool {
		return !slices.Contains(names, api.AllUsers) && (len(names) > 0 || !n.Caller)
	})
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	if slices.Contains(names, api.AllUsers) {
		names = nil
		for _, g := range d.Config.UserGroups {
			names = append(names, g.Name)
		}
	}
	for _, name := range names {
		rows = append(rows, sumOf(name, counts, func(user string) bool { return d.Config.Among(conf.Person{Name: user}, []string{name}) }))
	}
	return show(c, &b.listing, countedFields(&d.Config), "name=USER/GROUP:18| jl_p=JL/P:-5 max:-6 njobs:-6 pend:-6 run:-6 ssusp:-6 ususp:-6 rsv:-6"+
		either(b.wide, " mpend:-6 pjobs:-6 mpjobs:-6", ""), " ", "USERS", rows)
}
