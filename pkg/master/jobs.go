package master

import (
	"cmp"
	"iter"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

// jobsPerPart keeps the memory for a long listing small.
const jobsPerPart = 512

func listJobs(c *call, q api.JobQuery, send func(api.JobList) error) (list api.JobList, err error) {
	if err := c.checkFilter(q.Filter); err != nil {
		return list, err
	}
	var found []*job.Job
	for _, id := range q.Filter.IDs {
		if j := c.view.Job(id); j == nil {
			list.Missing = append(list.Missing, id)
		} else {
			found = append(found, j)
		}
	}
	if len(q.Filter.IDs) == 0 {
		found = c.inOrder(q)
	}
	explainer := sched.NewExplainer(sched.Input{State: c.view, Up: c.hosts.up})
	for _, j := range found {
		info := api.JobInfo{Job: c.shown(j), Status: j.Status()}
		if !c.selects(q.Filter, info.Job) || len(q.Statuses) > 0 && !slices.Contains(q.Statuses, info.Status) {
			continue
		}
		if info.Status == job.Running && c.hosts.silent(j.Allocation.Host) {
			info.Status = job.Unknown
		}
		if q.Explain {
			info.Reasons = explainer.Reasons(j)
		}
		if q.Detail {
			info.Requirement, info.GPUs = j.Spec.Needs.Format(c.policy().Unit), grantedGPUs(c.view, j)
		}
		if list.Jobs = append(list.Jobs, info); len(list.Jobs) == jobsPerPart {
			if err := send(list); err != nil {
				return list, err
			}
			list = api.JobList{}
		}
	}
	return list, nil
}

// inOrder returns started jobs, then pending ones in dispatch order, then any ended ones that are wanted.
func (c *call) inOrder(q api.JobQuery) []*job.Job {
	var started, waiting []*job.Job
	for j := range c.selected(q.Filter, c.view.Unfinished()) {
		if j.Booked() {
			started = append(started, j)
		} else {
			waiting = append(waiting, j)
		}
	}
	priority := map[string]int{}
	for _, queue := range c.view.Config.Queues {
		priority[queue.Name] = queue.Priority
	}
	slices.SortStableFunc(waiting, func(a, b *job.Job) int { return cmp.Compare(priority[b.Spec.Queue], priority[a.Spec.Queue]) })
	all := slices.Concat(started, waiting)
	if slices.Contains(q.Statuses, job.Done) || slices.Contains(q.Statuses, job.Exited) {
		all = slices.AppendSeq(all, c.selected(q.Filter, c.view.Ended()))
	}
	return all
}

func (c *call) checkFilter(f api.Filter) error {
	switch {
	case f.Queue != "" && c.view.Config.Queue(f.Queue) == nil:
		return errNoQueue(f.Queue)
	case f.Host != "" && c.view.Host(f.Host) == nil:
		return errNoHost(f.Host)
	case len(f.Name) > api.MaxText:
		return api.Errorf("The job's name has %d bytes, and the limit is %d; shorten it", len(f.Name), api.MaxText)
	}
	return nil
}

func (c *call) selected(f api.Filter, jobs iter.Seq[*job.Job]) iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		for j := range jobs {
			if c.selects(f, j) && !yield(j) {
				return
			}
		}
	}
}

func (c *call) selects(f api.Filter, j *job.Job) bool {
	if f.User == "" && len(f.IDs) == 0 {
		f.User = c.Caller.User
	}
	return (f.User == "" || f.User == api.AllUsers || f.User == j.Spec.User) &&
		(f.Queue == "" || f.Queue == j.Spec.Queue) &&
		(f.Host == "" || j.Allocation != nil && f.Host == j.Allocation.Host) &&
		(f.Name == "" || text.Match(f.Name, c.shown(j).Name()))
}

// shown returns a job as the caller may see it. Scripts and environments are
// for the owner and administrators, and a digest would confirm a guess at one.
func (c *call) shown(j *job.Job) *job.Job {
	if j.Spec.User == c.Caller.User || c.admin() {
		return j
	}
	public, spec := *j, *j.Spec
	if spec.Script != "" {
		spec.Command = "(script)"
	}
	spec.Script, spec.Env, public.Spec = "", "", &spec
	return &public
}

func grantedGPUs(s *state.State, j *job.Job) (gpus []api.GPUInfo) {
	if j.Allocation == nil {
		return nil
	}
	for _, grant := range j.Allocation.Grants {
		var info api.GPUInfo
		if h := s.Host(j.Allocation.Host); h != nil && h.Inventory != nil {
			if g := h.Inventory.GPU(grant.GPU); g != nil {
				info = api.GPUInfo{Model: g.Model, MemoryMiB: g.MemoryMiB, Capability: g.Capability, NUMANode: g.NUMANode, Links: g.Links}
			}
		}
		gpus = append(gpus, info)
	}
	return gpus
}
