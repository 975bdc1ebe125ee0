package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/conf"
	"basalt/pkg/resreq"
)

type blimits struct {
	all, configured, wide                 bool
	name, user, queue, host, project, app string
}

func (b *blimits) options() []option.Option {
	return []option.Option{
		option.Flag("a", &b.all, "also the limits of which nothing is used"),
		option.Flag("c", &b.configured, "the limits of lsb.resources as they are configured"),
		option.Flag("w", &b.wide, "cut nothing short"),
		option.Text("n", "name", &b.name, "only the limits of these names"),
		option.Text("u", "user", &b.user, "only the limits on these users"),
		option.Text("q", "queue", &b.queue, "only the limits on these queues"),
		option.Text("m", "host", &b.host, "only the limits on these hosts"),
		option.Text("P", "project", &b.project, "only the limits on these projects"),
		option.Text("app", "application", &b.app, "only the limits on these applications"),
	}
}

// limitRow is one meter of a limit, or with no Used the limit itself.
type limitRow struct {
	*conf.Limit
	api.LimitUse
	unit resreq.Unit
}

// name makes one up for a limit that is a setting of another file than lsb.resources.
func (r limitRow) name() string { return cmp.Or(string(r.Key), r.Name) }

func consumerText(c conf.Consumers, own string) string {
	return cmp.Or(own, strings.Join(c.Words, " "))
}

// amount writes one of a limit's amounts: memory in the cluster's unit.
func (r limitRow) amount(resource string, n int64) string {
	scale := 1000.0
	switch resource {
	case conf.Slots, conf.Jobs, "tmp":
		scale = 1
	case "mem", "swp":
		scale = r.unit.MiB()
	}
	return strconv.FormatFloat(float64(n)/scale, 'f', -1, 64)
}

func (r limitRow) bound(c conf.Cap) string {
	switch {
	case !c.Relative:
		return r.amount(c.Resource, c.Most)
	case c.Resource == conf.Slots:
		return capText(&c) + "/cpu"
	}
	return fmt.Sprint(c.Most/10, "%")
}

func (r limitRow) use(resource string) string {
	switch i := slices.IndexFunc(r.Caps, func(c conf.Cap) bool { return c.Resource == resource }); {
	case i < 0:
		return ""
	case r.Used == nil:
		return "0/" + r.bound(r.Caps[i])
	default:
		return r.amount(resource, r.Used[i]) + "/" + r.amount(resource, r.Most[i])
	}
}

// capText writes a limit on slots as the tables of queues, hosts and users do.
func capText(c *conf.Cap) string {
	return ifSet(c, func(c *conf.Cap) string {
		return either(c.Relative, strconv.FormatFloat(float64(c.Most)/1000, 'f', -1, 64), fmt.Sprint(c.Most))
	})
}

// concernsUser reports whether the row counts the jobs of a user, or of a group or one of its members.
func (r limitRow) concernsUser(p people, name string) bool {
	if r.Meter.User != "" {
		return p.has(name, r.Meter.User)
	}
	return slices.Contains(r.Users.Words, name) || p.Among(p.person(name), r.Users.Words)
}

func (b *blimits) wants(p people, r limitRow) bool {
	asked := func(list string, concerns func(name string) bool) bool {
		return list == "" || slices.ContainsFunc(strings.Fields(list), concerns)
	}
	among := func(c conf.Consumers, own string, has func(string) bool) func(string) bool {
		return func(name string) bool { return own == name || own == "" && len(c.Words) > 0 && has(name) }
	}
	return asked(b.name, func(name string) bool { return name == r.name() }) &&
		asked(b.user, func(name string) bool { return r.concernsUser(p, name) }) &&
		asked(b.host, among(r.Hosts, r.Meter.Host, r.NamesHost)) &&
		asked(b.queue, among(r.Queues, r.Meter.Queue, r.Queues.Has)) && asked(b.project, among(r.Projects, r.Meter.Project, r.Projects.Has)) &&
		asked(b.app, among(r.Apps, r.Meter.App, r.Apps.Has))
}

func (b *blimits) run(c *console, names []string) error {
	if len(names) > 0 {
		return fmt.Errorf("%s: blimits takes only options; -n names a limit", names[0])
	}
	list, err := call(c, api.Limits, api.None{})
	if err != nil {
		return err
	}
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	users := strings.Fields(b.user)
	for i := 0; b.user != "" && i < len(list.Uses); i++ {
		users = append(users, list.Uses[i].Meter.User)
	}
	p, err := lookUpPeople(&d.Config, users)
	if err != nil {
		return err
	}
	var rows []limitRow
	for i := range list.Limits {
		before := len(rows)
		for ; len(list.Uses) > 0 && list.Uses[0].Meter.Limit == i && !b.configured; list.Uses = list.Uses[1:] {
			rows = append(rows, limitRow{&list.Limits[i], list.Uses[0], list.Unit})
		}
		if b.configured && list.Limits[i].Key == "" || !b.configured && b.all && len(rows) == before {
			rows = append(rows, limitRow{Limit: &list.Limits[i], unit: list.Unit})
		}
	}
	switch rows = slices.DeleteFunc(rows, func(r limitRow) bool { return !b.wants(p, r) }); {
	case len(rows) == 0:
		c.printf("%s\n", either(b.configured, "No limit is configured in lsb.resources.", "No resource usage found."))
	case b.configured:
		for _, r := range rows {
			r.writeSection(c)
		}
	default:
		b.writeTables(c, rows)
	}
	return nil
}

var internalResources = []string{conf.Slots, "mem", "tmp", "swp", conf.Jobs}

func (b *blimits) writeTables(c *console, rows []limitRow) {
	var external []string
	for _, r := range rows {
		for _, bound := range r.Caps {
			if !slices.Contains(internalResources, bound.Resource) && !slices.Contains(external, bound.Resource) {
				external = append(external, bound.Resource)
			}
		}
	}
	for i, resources := range [][]string{internalResources, external} {
		fields := table.Registry[limitRow]{
			table.Of("name", 0, limitRow.name),
			table.Of("users", 0, func(r limitRow) string { return consumerText(r.Users, r.Meter.User) }),
			table.Of("queues", 0, func(r limitRow) string { return consumerText(r.Queues, r.Meter.Queue) }),
			table.Of("hosts", 0, func(r limitRow) string { return consumerText(r.Hosts, r.Meter.Host) }),
			table.Of("projects", 0, func(r limitRow) string { return consumerText(r.Projects, r.Meter.Project) }),
			table.Of("apps", 0, func(r limitRow) string { return consumerText(r.Apps, r.Meter.App) }),
		}
		format := "name:-12| users:-12| queues:-12| hosts:-10| projects:-10|"
		if slices.ContainsFunc(rows, func(r limitRow) bool { return len(r.Apps.Words) > 0 }) {
			format += " apps:-10|"
		}
		format = either(b.wide, strings.ReplaceAll(format, "|", ""), format)
		for k, resource := range resources {
			fields = append(fields, table.Of(fmt.Sprint("cap", k), 0, func(r limitRow) string { return r.use(resource) }))
			format += fmt.Sprintf(" cap%d=%s:-%d", k, either(i == 0, strings.ToUpper(resource), resource), max(len(resource), 8))
		}
		bounded := slices.DeleteFunc(slices.Clone(rows), func(r limitRow) bool {
			return !slices.ContainsFunc(resources, func(resource string) bool { return r.use(resource) != "" })
		})
		if len(bounded) > 0 {
			c.printf("\n%s RESOURCE LIMITS:\n\n", either(i == 0, "INTERNAL", "EXTERNAL"))
			fields.Fixed(format).Write(c.out, bounded, true)
		}
	}
}

func (r limitRow) writeSection(c *console) {
	line := func(key, value string) { c.printf("%-13s = %s\n", key, printable(value)) }
	c.printf("Begin Limit\n")
	line("NAME", r.Name)
	for i, consumers := range []conf.Consumers{r.Users, r.Queues, r.Hosts, r.Projects, r.Apps} {
		if kind := []string{"USER", "QUEUE", "HOST", "PROJECT", "APP"}[i]; len(consumers.Words) > 0 {
			line(either(consumers.Each, "PER_"+kind, kind+"S"), strings.Join(consumers.Words, " "))
		}
	}
	var external []string
	for _, bound := range r.Caps {
		switch {
		case bound.Resource == conf.Slots && bound.Relative:
			line("SLOTS_PER_PROCESSOR", capText(&bound))
		case slices.Contains(internalResources, bound.Resource):
			line(strings.ToUpper(bound.Resource), r.bound(bound))
		default:
			external = append(external, "["+bound.Resource+","+r.bound(bound)+"]")
		}
	}
	if len(external) > 0 {
		line("RESOURCE", strings.Join(external, " "))
	}
	c.printf("End Limit\n\n")
}
