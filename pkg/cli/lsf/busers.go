package lsf

import (
	"slices"
	"strconv"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/names"
)

type busers struct{ listing }

func (b *busers) options() []option.Option { return b.listing.options() }

// countedFields are those of users or applications. The configuration is for users' limits.
func countedFields(config *conf.Config) table.Registry[api.Counted] {
	return people{Config: config}.fields()
}

// people is the configuration, with the UNIX groups of some users.
type people struct {
	*conf.Config
	groups map[string][]string
}

// lookUpPeople asks this host's name service, unless the configuration names nobody.
func lookUpPeople(config *conf.Config, users []string) (p people, err error) {
	p.Config = config
	if len(config.UserWords) > 0 {
		p.groups, err = names.Groups(users)
	}
	return p, err
}

func (p people) person(name string) conf.Person {
	return conf.Person{Name: name, Groups: p.groups[name]}
}

// has reports whether a user is, or is in, what a name stands for. A user's name does not stand for the UNIX group that is called so.
func (p people) has(name, user string) bool {
	if _, isUser := p.groups[name]; isUser && p.UserGroup(name) == nil {
		return name == user
	}
	return p.Among(p.person(user), []string{name})
}

func (p people) fields() table.Registry[api.Counted] {
	limit := func(key conf.LimitKey) func(api.Counted) string {
		return func(n api.Counted) string { return capText(p.SlotLimit(key, p.person(n.Name))) }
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

func (b *busers) run(c *console, asked []string) error {
	counts, err := call(c, api.Count, api.ByUser)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(slices.Clone(counts), func(n api.Counted) bool {
		return !slices.Contains(asked, api.AllUsers) && (len(asked) > 0 || !n.Caller)
	})
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	if slices.Contains(asked, api.AllUsers) {
		asked = nil
		for _, g := range d.Config.UserGroups {
			asked = append(asked, g.Name)
		}
	}
	users := slices.Clone(asked)
	for _, n := range counts {
		if n.Caller || len(asked) > 0 || len(rows) > 1 {
			users = append(users, n.Name)
		}
	}
	p, err := lookUpPeople(&d.Config, users)
	if err != nil {
		return err
	}
	for _, name := range asked {
		rows = append(rows, sumOf(name, counts, func(user string) bool { return p.has(name, user) }))
	}
	if len(asked) > 0 && slices.ContainsFunc(counts, func(n api.Counted) bool { return n.Name == api.Hidden }) {
		c.warn("Jobs that the cluster hides from you are not counted")
	}
	return show(c, &b.listing, p.fields(), "name=USER/GROUP:18| jl_p=JL/P:-5 max:-6 njobs:-6 pend:-6 run:-6 ssusp:-6 ususp:-6 rsv:-6"+
		either(b.wide, " mpend:-6 pjobs:-6 mpjobs:-6", ""), " ", "USERS", rows)
}
