package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

type bqueues struct {
	listing
	query           api.QueueQuery
	long, recursive bool
}

func (b *bqueues) options() []option.Option {
	return append([]option.Option{
		option.Flag("l", &b.long, "the long form"),
		option.Flag("r", &b.recursive, "the long form, with the shares within groups"),
		option.Text("m", "host", &b.query.Host, "only queues that use this host or group"),
		option.Text("u", "user", &b.query.User, "only queues that this user may submit to"),
	}, b.listing.options()...)
}

func (*bqueues) moreManual() string { return fieldsHelp(queueFields()) }

// tallyFields are the counts of slots that hosts, queues, users and applications all have.
func tallyFields[T any](width int, tally func(T) job.Tally) table.Registry[T] {
	count := func(name string, f func(job.Tally) int) table.Field[T] {
		return table.Of(name, width, func(record T) string { return strconv.Itoa(f(tally(record))) })
	}
	return table.Registry[T]{
		count("njobs", func(t job.Tally) int { return t.Total }),
		count("pend", func(t job.Tally) int { return t.Pending + t.Held }),
		count("run", func(t job.Tally) int { return t.Running }),
		count("susp", func(t job.Tally) int { return t.SystemSuspended + t.UserSuspended }),
		count("ssusp", func(t job.Tally) int { return t.SystemSuspended }),
		count("ususp", func(t job.Tally) int { return t.UserSuspended }),
		count("rsv", func(t job.Tally) int { return t.Reserved }),
	}
}

func queueFields() table.Registry[api.QueueInfo] {
	type queue = api.QueueInfo
	nice := func(q queue) int { return *cmp.Or(q.Conf.Profile.Nice, new(0)) }
	limit := func(key conf.LimitKey) func(queue) string {
		return func(q queue) string { return capText(q.Limits[key]) }
	}
	fields := append(table.Registry[queue]{
		table.Of("queue_name qname", 15, func(q queue) string { return q.Conf.Name }),
		table.Of("description desc", 50, func(q queue) string { return q.Conf.Profile.Description }),
		table.Of("priority prio", 10, func(q queue) string { return strconv.Itoa(q.Conf.Priority) }),
		table.Of(".prio", 0, func(q queue) string { return fmt.Sprintf("%3d", q.Conf.Priority) }),
		table.Of("status stat", 12, func(q queue) string {
			return either(q.Closed, "Closed:", "Open:") + either(q.Inactive || q.OutsideWindow, "Inact", "Active")
		}),
		table.Of("max", 10, limit(conf.QueueSlots)),
		table.Of("jl_u jlu", 10, limit(conf.QueueUserSlots)),
		table.Of("jl_p jlp", 10, limit(conf.QueueSlotsPerCPU)),
		table.Of("jl_h jlh", 10, limit(conf.QueueHostSlots)),
		table.Of("nice", 6, func(q queue) string { return strconv.Itoa(nice(q)) }),
		table.Of(".nice", 0, func(q queue) string { return fmt.Sprintf("%3d ", nice(q)) }),
		table.Of("pjobs", 10, func(q queue) string { return strconv.Itoa(q.PendingJobs) }),
		table.Of("users", 50, func(q queue) string { return cmp.Or(strings.Join(q.Conf.Users, " "), "all") }),
		table.Of("hosts", 50, func(q queue) string { return cmp.Or(q.Conf.HostsText, "all") }),
		table.Of("res_req resreq", 20, func(q queue) string { return q.Conf.Profile.ResReq }),
		table.Of("gpu_req", 20, func(q queue) string { return q.Conf.Profile.GPUReq }),
	}, tallyFields(10, func(q queue) job.Tally { return q.Slots })...)
	for _, kind := range job.LimitOptions() {
		value := func(limits job.Limits) string {
			n, set := limits[kind.Limit]
			return either(set, strings.TrimSuffix(kind.Limit.Format(n), " min"), "")
		}
		name := strings.ToLower(string(kind.Limit))
		fields = append(fields, table.Of("max_"+name, 12, func(q queue) string { return value(q.Conf.Profile.Maxima) }),
			table.Of("default_"+name, 12, func(q queue) string { return value(q.Conf.Profile.Defaults) }))
	}
	return fields
}

func (b *bqueues) run(c *console, names []string) error {
	b.long = b.long || b.recursive
	if err := conflict(map[string]bool{"l": b.long, "o": b.format != ""}, "l", "o"); err != nil {
		return err
	}
	b.query.Names, b.query.Shares = names, b.long
	queues, err := call(c, api.Queues, b.query)
	if err != nil {
		return err
	}
	const counters = " status:14 max:-4 jl_u=JL/U:-4 jl_p=JL/P:-4 jl_h=JL/H:-4 njobs:-5 pend:-5 run:-5 "
	fields := queueFields()
	if !b.long {
		return show(c, &b.listing, fields, "queue_name:15| .prio:4"+counters+"susp:-5"+either(b.wide, " rsv:-5 pjobs:-5", ""), " ", "QUEUES", queues)
	}
	d, err := call(c, api.Describe, api.None{})
	if err != nil {
		return err
	}
	layout := fields.Fixed(".prio:4 .nice:4" + counters + "ssusp:-5 ususp:-5 rsv:-4 pjobs:-5")
	layout.HeaderEnd = " "
	for i, q := range queues {
		c.printf("%s\nQUEUE: %s\n  -- %s%s\n\nPARAMETERS/STATISTICS\n", either(i == 0, "", "-"+separator), q.Conf.Name,
			printable(cmp.Or(q.Conf.Profile.Description, "No description provided.")), either(q.Default, "  This is the default queue.", ""))
		layout.Write(c.out, []api.QueueInfo{q}, true)
		describeQueue(c, &d.Config, q, b.recursive)
	}
	return nil
}

func describeQueue(c *console, config *conf.Config, info api.QueueInfo, recursive bool) {
	q := &info.Conf
	c.printf("Interval for a host to accept two jobs is 0 seconds\n")
	describeLimits(c, &q.Profile, q.HostsPerJob)
	c.printf("\nSCHEDULING PARAMETERS\n%s\n", indented(noThresholds))
	if policies := strings.TrimSpace(either(len(q.Shares) > 0, "FAIRSHARE  ", "") + either(len(info.Preempts) > 0, "PREEMPTIVE  ", "") +
		either(q.Preemption.Preemptable, "PREEMPTABLE  ", "") + either(q.Exclusive, "EXCLUSIVE  ", "") + string(q.Interactive)); policies != "" {
		c.printf("SCHEDULING POLICIES:  %s\n%s", policies, either(len(q.Shares) > 0, "", "\n"))
	}
	describeShares(c, info, recursive)
	c.printf("USERS: %s  \n", markGroups(q.Users, config.UserGroups))
	c.printf("HOSTS:  %s \n", markGroups(strings.Fields(q.HostsText), config.HostGroups))
	var reservable []string
	for _, r := range q.Reservable {
		scale := either(resreq.IsMemory(r.Resource), 1.0, 1000)
		reservable = append(reservable, fmt.Sprintf("[%s=%g,%g]", r.Resource, float64(r.Least)/scale, float64(r.Most)/scale))
	}
	writeSettings(c, "ADMINISTRATORS", strings.Join(q.Admins, " "), "DISPATCH_WINDOW", q.DispatchWindow.Text, "RUN_WINDOW", q.RunWindow.Text,
		"RESRSV_LIMIT", strings.Join(reservable, " "), "PREEMPTION", q.Preemption.Written)
	describeProfile(c, &q.Profile)
}

// markGroups ends each group's name in a slash, as LSF does. A word may have ~ before its name, and a preference after it.
func markGroups(words []string, groups []conf.Group) string {
	marked := slices.Clone(words)
	for i, word := range words {
		name, _, _ := strings.Cut(strings.TrimPrefix(word, "~"), "+")
		if findGroup(groups, name) >= 0 {
			marked[i] = strings.Replace(word, name, name+"/", 1)
		}
	}
	return printable(cmp.Or(strings.Join(marked, " "), "all"))
}

func describeProfile(c *console, p *conf.Profile) {
	writeSettings(c, "RES_REQ", p.ResReq, "GPU_REQ", p.GPUReq, "PRE_EXEC", p.PreExec, "POST_EXEC", p.PostExec, "JOB_STARTER", p.Starter,
		"REQUEUE_EXIT_VALUES", p.Requeue, "RERUNNABLE", ifSet(p.Rerunnable, func(r *bool) string { return either(*r, "yes", "no") }),
		"MAX_JOB_REQUEUE", positive(p.MaxRequeues), "MAX_PREEXEC_RETRY", positive(p.MaxPreExec),
		"PREEMPT_DELAY", ifSet(p.PreemptDelay, func(d *time.Duration) string { return fmt.Sprint(seconds(*d), " seconds") }),
		"JOB_WARNING_ACTION", either(p.WarnSignal == 0, "", job.SignalName(p.WarnSignal)),
		"JOB_ACTION_WARNING_TIME", either(p.WarnBefore == 0, "", job.RunLimit.Format(p.WarnBefore.Milliseconds())))
}

// writeSettings takes names and values by turns, and leaves out those that are empty.
func writeSettings(c *console, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			c.printf("%s:  %s\n", pair[0], printable(pair[1]))
		}
	}
}
