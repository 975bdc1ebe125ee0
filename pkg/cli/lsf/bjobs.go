package lsf

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
)

const bjobsAbsent = "Jd Lp N U WF WL WP aff aps cname data fwd hostfile pe pei pi plan prio rusage script sla ss x"

type bjobs struct {
	listing
	filter                                  api.Filter
	all, ended, pending, running, suspended bool
	long, unfolded, gpu, usage, arrays, hms bool
	sum, reasonSum                          bool
}

func (b *bjobs) options() []option.Option {
	all := []option.Option{
		option.Flag("a", &b.all, "also jobs that ended within CLEAN_PERIOD, or with -J at any time"),
		option.Flag("d", &b.ended, "jobs that have ended"),
		option.Flag("p", &b.pending, "pending jobs, with the reasons; -p0 to -p3 are the same"),
		option.Flag("r", &b.running, "running jobs"),
		option.Flag("s", &b.suspended, "suspended jobs, with the reasons"),
		option.Flag("l", &b.long, "the long form"),
		option.Flag("UF", &b.unfolded, "the long form, with no line folded"),
		option.Flag("gpu", &b.gpu, "with -l or -UF, the GPUs and MIG devices"),
		option.Flag("W", &b.usage, "add the project, the usage and the times"),
		option.Flag("A", &b.arrays, "a line for each array"),
		option.Flag("sum", &b.sum, "count the slots in each state"),
		option.Flag("psum", &b.reasonSum, "count the pending jobs by reason"),
		option.Flag("hms", &b.hms, "with -o, times as hh:mm:ss"),
		option.Flag("X", new(bool), "for LSF's scripts; hosts are never shown as their groups"),
	}
	for _, level := range "0123" {
		all = append(all, option.Flag("p"+string(level), &b.pending, ""))
	}
	return slices.Concat(all, filterOptions(&b.filter, everyFilter), b.listing.options())
}

func (*bjobs) moreManual() string { return fieldsHelp(style{}.jobFields()) }

// statuses returns those asked for, and what LSF calls such jobs when there are none.
func (b *bjobs) statuses() (statuses []job.Status, kind string) {
	for _, s := range []struct {
		asked    bool
		kind     string
		statuses []job.Status
	}{
		{b.ended || b.all, "DONE/EXIT ", []job.Status{job.Done, job.Exited}},
		{b.running || b.all, "running ", []job.Status{job.Running}},
		{b.suspended || b.all, "suspended ", suspended()},
		{b.pending || b.reasonSum || b.all, "pending ", []job.Status{job.Pending, job.Held}},
	} {
		if s.asked {
			statuses, kind = append(statuses, s.statuses...), either(statuses == nil, s.kind, "")
		}
	}
	return statuses, either(statuses == nil, "unfinished ", kind)
}

func (b *bjobs) query() api.JobQuery {
	asks := func(word string) bool {
		format := strings.ToLower(b.format)
		return b.long || strings.Contains(format, word) || strings.Contains(" "+format, " all")
	}
	q := api.JobQuery{Filter: b.filter, Arrays: b.arrays, Counted: b.json, Explain: b.pending || b.suspended || b.reasonSum || asks("pend_reason") || asks("estimated_start") || asks("estart_time")}
	q.Statuses, _ = b.statuses()
	// Some tools learn that a job is over from the plain form forgetting it. The others want its result.
	q.History = len(b.filter.Targets) > 0 && (b.long || b.format != "") || b.filter.Name != "" && (b.all || b.ended)
	switch {
	case b.sum || b.reasonSum:
		q.Detail = api.Summed
	case asks("resreq"):
		q.Detail, q.Summaries = api.Long, !b.long
	case !b.usage && !b.arrays && onlyBrief(b.format):
		q.Detail = api.Brief
	}
	return q
}

// onlyBrief reports whether the plain table has all that -o asks for.
func onlyBrief(format string) bool {
	brief := strings.Fields("jobid id jobindex stat user queue from_host exec_host first_host job_name name submit_time")
	return !slices.ContainsFunc(strings.Fields(format), func(item string) bool {
		name, _, _ := strings.Cut(item, ":")
		return !slices.Contains(brief, name) && !strings.HasPrefix(name, "delimiter=")
	})
}

func (b *bjobs) run(c *console, operands []string) error {
	if b.long = b.long || b.unfolded; b.gpu && !b.long {
		return errors.New("-gpu goes with -l or -UF; add one, or use -o gpu_alloc")
	}
	views := map[string]bool{"l": b.long, "o": b.format != "", "W": b.usage, "A": b.arrays, "sum": b.sum, "psum": b.reasonSum}
	if err := cmp.Or(conflict(views, "l", "o", "W", "A", "sum", "psum"), narrow(&b.filter, operands)); err != nil {
		return err
	}
	if !b.wide && !slices.Contains(slices.Collect(maps.Values(views)), true) {
		b.format = c.setting("LSB_BJOBS_FORMAT")
	}
	s := c.style()
	s.hms = b.hms
	layout, err := b.layout(s)
	if err != nil {
		return err
	}
	form, none := b.form(c, s, layout), true
	var missing []job.Target
	err = c.eachJobs(b.query(), func(part api.JobList) error {
		if none && (!part.Empty() || b.json) && form.begin != nil {
			form.begin(part.Total)
		}
		form.part(part)
		none, missing = none && part.Empty(), append(missing, part.Missing...)
		return nil
	})
	if err != nil {
		return err
	}
	if form.end != nil && (!none || b.json || b.sum) {
		form.end()
	}
	if b.sum {
		return nil
	}
	return b.sayWhatIsMissing(c, none, missing)
}

// jobsForm is one way of writing a listing as it arrives. Only part is needed.
type jobsForm struct {
	begin func(total int)
	part  func(api.JobList)
	end   func()
}

func (b *bjobs) form(c *console, s style, layout *table.Layout[jobInfo]) jobsForm {
	switch {
	case b.json:
		return jsonForm(c, layout)
	case b.long:
		return jobsForm{part: longForms(c, !b.unfolded, func(f longForm) { f.bjobs(b.gpu) })}
	case b.sum:
		return stateSums(c)
	case b.reasonSum:
		return reasonSums(c)
	case b.arrays:
		return arraysForm(c, &b.listing)
	}
	return jobsForm{begin: func(int) { b.writeHeader(c, layout) }, part: func(part api.JobList) { b.writeRows(c, s, layout, part) }}
}

func (b *bjobs) layout(s style) (*table.Layout[jobInfo], error) {
	const start = "jobid:7 user:7| stat:5| queue:10| from_host:11| "
	fixed := start + either(b.wide, "exec_host", ".exec_host") + ":11| job_name:10| submit_time"
	if b.usage {
		b.wide, fixed = true, start+"exec_host:11 job_name:10 .submit_time proj_name:10 .cpu_used .mem:6 .swap:6 pids .start_time .finish_time"
	}
	return choose(&b.listing, s.jobFields(), fixed, "")
}

func (b *bjobs) writeHeader(c *console, layout *table.Layout[jobInfo]) {
	switch {
	case b.noHeader:
	case b.usage: // LSF's header does not line up with its rows
		c.printf("JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME  PROJ_NAME CPU_USED MEM SWAP PIDS START_TIME FINISH_TIME\n")
	default:
		layout.Header(c.out)
	}
}

func (b *bjobs) writeRows(c *console, s style, layout *table.Layout[jobInfo], part api.JobList) {
	for info := range part.Elements() {
		if layout.Row(c.out, info); b.format != "" {
			continue
		}
		if !b.wide && dispatched(info) {
			for _, name := range s.hosts(info.Job.Allocation)[1:] {
				c.printf("%45s%s\n", "", name)
			}
		}
		for _, reason := range info.Reasons {
			c.printf(" %s;\n", printable(reason))
		}
	}
}

func jsonForm(c *console, layout *table.Layout[jobInfo]) jobsForm {
	var out *table.JSON
	return jobsForm{
		begin: func(total int) { out = table.StartJSON(c.out, "bjobs", "JOBS", total) },
		part: func(part api.JobList) {
			for info := range part.Elements() {
				layout.AddTo(out, info)
			}
			for _, target := range part.Missing {
				out.Add([]table.Member{{Key: "JOBID", Value: target.String()}, {Key: "ERROR", Value: notFound(target)}})
			}
		},
		end: func() { out.End() },
	}
}

func (b *bjobs) sayWhatIsMissing(c *console, none bool, missing []job.Target) error {
	_, kind := b.statuses()
	switch f := b.filter; {
	case b.json:
	case len(missing) > 0:
		sayNotFound(c, missing)
	case !none:
	case b.arrays:
		c.notef("No job array found")
	case f.Name != "":
		c.notef("Job <%s> is not found", f.Name)
	default:
		c.notef("No %sjob found%s%s", kind, either(f.Queue == "", "", " in queue <"+f.Queue+">"), either(f.Host == "", "", " on host/group <"+f.Host+">"))
	}
	if unknown := len(missing) > 0; none && unknown || (none || unknown) && c.enabled("LSB_BJOBS_CONSISTENT_EXIT_CODE", false) {
		return exitCode(failure)
	}
	return nil
}
