package admit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/resreq"
)

// warnOfHostsOutside names a host of -m that the queue does not use. A group may well reach beyond a queue.
func (d *draft) warnOfHostsOutside(q *conf.Queue) {
	if len(d.Spec.Hosts) == 0 {
		return
	}
	for word := range strings.FieldsSeq(d.Spec.Written("m")) {
		name, _, _ := strings.Cut(strings.Trim(word, `!,"'`), "+")
		if d.config.Host(name) != nil && !q.UsesHost(name) {
			d.warn("-m names %s, which the queue %s does not use", name, q.Name)
			return
		}
	}
}

// spreadOverNodes joins -nnodes with -n and span[]. By itself it gives a task for each slot of its hosts.
// With -n the job has just those tasks, on so many hosts that no other job shares.
func (d *draft) spreadOverNodes() error {
	spec, nodes := d.Spec, d.Spec.WholeHosts
	if nodes == 0 {
		return nil
	}
	choices := spec.Needs.Alternatives()
	if slices.ContainsFunc(choices, func(c resreq.Choice) bool { return len(c.Parts) > 1 || c.Parts[0].Tasks > 0 }) {
		return d.blame("nnodes", refuse("-nnodes cannot go with a compound requirement; leave one out", ""))
	}
	own, _ := d.config.Site().Resolve("", resreq.Level{ResReqs: d.level.ResReqs}) // mergeNeeds has checked it
	for _, choice := range own.Choices {
		if err := d.checkSpanOnNodes(choice.Parts[0].Span); err != nil {
			return err
		}
	}
	// Slurm and Torque give a job all the CPUs of its exclusive nodes, which must not multiply its GPUs.
	gpusPerTask := slices.ContainsFunc(choices, func(c resreq.Choice) bool { return c.FirstGPU() != nil && c.FirstGPU().PerTask })
	if spec.Tasks == 0 || spec.Dialect().System != "" && !gpusPerTask {
		return nil
	}
	if len(spec.Needs.Choices) == 0 {
		spec.Needs.Choices = []resreq.Choice{{Parts: []resreq.Part{{}}}}
	}
	for _, choice := range spec.Needs.Choices {
		if span := &choice.Parts[0].Span; span.Tile <= 0 || !d.tilesMake(*span, nodes) {
			*span = resreq.Span{Hosts: nodes}
		}
	}
	spec.WholeHosts = 0
	return nil
}

// tilesMake reports whether the job's tasks fill just so many hosts under a ptile.
func (d *draft) tilesMake(span resreq.Span, hosts int) bool {
	return span.FewestHosts(d.Spec.Tasks) == hosts && span.FewestHosts(cmp.Or(d.Spec.MaxTasks, d.Spec.Tasks)) == hosts
}

// checkSpanOnNodes compares the job's own span[] with its -nnodes.
func (d *draft) checkSpanOnNodes(span resreq.Span) error {
	nodes, counted := d.Spec.WholeHosts, d.Spec.Tasks > 0
	switch {
	case span.Hosts > 0 && span.Hosts != nodes, span.Tile > 0 && counted && !d.tilesMake(span, nodes):
		message := fmt.Sprintf("-nnodes %d and %v give different numbers of hosts; change one of them", nodes, span)
		return d.blame("nnodes", refuse(message, ""))
	case span.Block > 1, span.Stripe > 0, span.Tile == resreq.Even && counted:
		d.warn("%v has no effect with -nnodes; leave one out", span)
	}
	return nil
}

// checkHostLimit refuses a job that is sure to need more hosts than HOSTLIMIT_PER_JOB allows, as LSF does.
// The scheduler keeps any other within the limit.
func (d *draft) checkHostLimit(q *conf.Queue) error {
	if q.HostsPerJob == 0 || d.keepsItsHosts(q) {
		return nil
	}
	spec := d.Spec
	fewest := slices.MinFunc(spec.Needs.Alternatives(), func(a, b resreq.Choice) int {
		return a.FewestHosts(spec.Tasks) - b.FewestHosts(spec.Tasks)
	})
	hosts := cmp.Or(spec.WholeHosts, fewest.FewestHosts(spec.Tasks))
	if d.Before != nil && d.Before.Booked() {
		hosts = len(d.Before.Allocation.Shares)
	}
	if hosts <= q.HostsPerJob {
		return nil
	}
	advice := fmt.Sprintf("The job needs %d hosts, and HOSTLIMIT_PER_JOB of the queue %s is %d.", hosts, q.Name, q.HostsPerJob)
	return d.blame("n", refuse("Too many hosts requested", advice))
}

// keepsItsHosts reports whether a job is being changed in nothing that bears on the number of its hosts.
func (d *draft) keepsItsHosts(q *conf.Queue) bool {
	changed := func(option string) bool { return d.Before.Spec.Written(option) != d.Spec.Written(option) }
	return d.Before != nil && d.Before.Spec.Queue == q.Name && !slices.ContainsFunc([]string{"n", "R", "nnodes"}, changed)
}
