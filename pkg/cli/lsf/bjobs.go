package lsf

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/job"
)

const bjobsAbsent = "A G Jd Lp N P U W WF WL WP X aff app aps cname data fwd g hms hostfile p0 p1 p2 p3 pe pei pi plan prio psum " +
	"rusage s script sla ss sum x"

type bjobs struct {
	listing
	filter                       api.Filter
	all, ended, pending, running bool
	long, unfolded, gpu          bool
}

func (b *bjobs) options() []option.Option {
	return slices.Concat([]option.Option{
		option.Flag("a", &b.all, "also jobs that ended within CLEAN_PERIOD"),
		option.Flag("d", &b.ended, "jobs that have ended"),
		option.Flag("p", &b.pending, "pending jobs, with the reasons"),
		option.Flag("r", &b.running, "running jobs"),
		option.Flag("l", &b.long, "the long form"),
		option.Flag("UF", &b.unfolded, "the long form, with no line folded"),
		option.Flag("gpu", &b.gpu, "with -l or -UF, the GPUs and MIG devices"),
	}, filterOptions(&b.filter), b.listing.options())
}

// statuses returns those asked for, and what LSF calls such jobs when there are none.
func (b *bjobs) statuses() (statuses []job.Status, kind string) {
	for _, s := range []struct {
		asked    bool
		kind     string
		statuses []job.Status
	}{
		{b.ended || b.all, "DONE/EXIT ", []job.Status{job.Done, job.Exited}},
		{b.running || b.all, "running ", []job.Status{job.Running}},
		{b.pending || b.all, "pending ", []job.Status{job.Pending, job.Held}},
	} {
		if s.asked {
			statuses, kind = append(statuses, s.statuses...), either(statuses == nil, s.kind, "")
		}
	}
	return statuses, either(statuses == nil, "unfinished ", kind)
}

func (b *bjobs) run(c *console, operands []string) (err error) {
	long := b.long || b.unfolded
	if b.gpu && !long {
		return fmt.Errorf("-gpu goes with -l or -UF; add one, or use -o gpu_alloc")
	}
	if err := conflict(map[string]bool{"l": long, "o": b.format != ""}, "l", "o"); err != nil {
		return err
	}
	if !long && !b.wide {
		b.format = cmp.Or(b.format, os.Getenv("LSB_BJOBS_FORMAT"))
	}
	layout, err := choose(&b.listing, jobFields(b.format == ""),
		"jobid:7 user:7| stat:5| queue:10| from_host:11| exec_host:11| job_name:10| submit_time", "")
	if err != nil {
		return err
	}
	if b.filter.IDs, err = parseIDs(operands); err != nil {
		return err
	}
	b.filter.IDs = slices.DeleteFunc(b.filter.IDs, func(id job.ID) bool { return id == 0 })
	cluster, err := c.connect()
	if err != nil {
		return err
	}
	asks := func(word string) bool {
		format := strings.ToLower(b.format)
		return long || strings.Contains(format, word) || strings.Contains(" "+format, " all")
	}
	statuses, kind := b.statuses()
	list, err := cluster.Jobs(c.ctx, api.JobQuery{Filter: b.filter, Statuses: statuses, Explain: b.pending || asks("pend_reason"), Detail: asks("resreq")})
	switch {
	case err != nil:
		return err
	case b.json:
		writeJobsJSON(c, layout, list)
	case long:
		for i, info := range list.Jobs {
			c.printf("%s", either(i == 0, "", strings.Repeat("-", 78)+"\n"))
			longForm{console: c, JobInfo: info, fold: !b.unfolded}.bjobs(b.gpu)
		}
	default:
		b.writeTable(c, layout, list.Jobs)
	}
	return b.sayWhatIsMissing(c, list, kind)
}

func (b *bjobs) writeTable(c *console, layout *table.Layout[*api.JobInfo], jobs []api.JobInfo) {
	if len(jobs) > 0 && !b.noHeader {
		layout.Header(c.out)
	}
	for i := range jobs {
		layout.Row(c.out, &jobs[i])
		for j := 0; b.pending && b.format == "" && j < len(jobs[i].Reasons); j++ {
			c.printf(" %s;\n", printable(jobs[i].Reasons[j]))
		}
	}
}

func notFound(id job.ID) string { return fmt.Sprintf("Job <%d> is not found", id) }

func writeJobsJSON(c *console, layout *table.Layout[*api.JobInfo], list api.JobList) {
	var records [][]table.Member
	for i := range list.Jobs {
		records = append(records, layout.Record(&list.Jobs[i]))
	}
	for _, id := range list.Missing {
		records = append(records, []table.Member{{Key: "JOBID", Value: fmt.Sprint(id)}, {Key: "ERROR", Value: notFound(id)}})
	}
	table.WriteJSON(c.out, "bjobs", "JOBS", records)
}

func (b *bjobs) sayWhatIsMissing(c *console, list api.JobList, kind string) error {
	switch f := b.filter; {
	case b.json:
	case len(list.Missing) > 0:
		for _, id := range list.Missing {
			c.notef("%s", notFound(id))
		}
	case len(list.Jobs) > 0:
	case f.Name != "":
		c.notef("Job <%s> is not found", f.Name)
	default:
		c.notef("No %sjob found%s%s", kind, either(f.Queue == "", "", " in queue <"+f.Queue+">"), either(f.Host == "", "", " on host/group <"+f.Host+">"))
	}
	none, unknown := len(list.Jobs) == 0, len(list.Missing) > 0
	if none && unknown || (none || unknown) && strings.EqualFold(os.Getenv("LSB_BJOBS_CONSISTENT_EXIT_CODE"), "y") {
		return exitCode(failure)
	}
	return nil
}
