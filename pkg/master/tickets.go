package master

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// ticketLife allows for clocks that differ.
const ticketLife = 5 * time.Minute

// issuePass signs a ticket to one of a job's hosts. Only the owner may run anything there.
func issuePass(c *call, a api.Attachment) (pass api.Pass, err error) {
	if a.Purpose == api.ToHost {
		return passToHost(c, a)
	}
	j := c.view.Job(a.Job)
	if j == nil && a.Purpose == api.ToPeek {
		past, _, err := c.latestRuns(history.Query{ID: a.Job.ID})
		if i := slices.IndexFunc(past, func(j *job.Job) bool { return j.Key() == a.Job }); err != nil {
			return pass, err
		} else if i >= 0 {
			j = past[i]
		}
	}
	ticket := api.Ticket{To: a.Host, Purpose: a.Purpose}
	switch {
	case j == nil, j.Spec.User != c.Caller.User && c.viewer().conceals(j, c.actor()):
		return pass, api.Errorf("Job <%v> is not found", a.Job)
	case j.Spec.User != c.Caller.User && (a.Purpose != api.ToPeek || !c.actor().May(j)), j.Spec.Root && !c.admin():
		return pass, api.Errorf("Job <%v>: User permission denied", a.Job)
	case j.Allocation == nil || j.End != nil && (a.Purpose != api.ToPeek || j.Start == nil):
		return pass, &api.Error{Message: "Job <" + a.Job.String() + "> is not running", NotRunning: true}
	case a.Purpose == api.ToPeek && j.Start == nil:
		return pass, &api.Error{Message: "the job is still starting", Retry: true}
	case a.Purpose == api.ToPeek && a.Peek != nil:
		if ticket.Path, ticket.Owner, ticket.Root, ticket.To = j.Start.Stdout, j.Spec.User, j.Spec.Root, ""; a.Peek.Stderr {
			ticket.Path = j.Start.Stderr
		}
	}
	if ticket.Run = j.RunID(); ticket.To == "" {
		ticket.To = j.Allocation.Shares[0].Host
	} else if j.Allocation.On(ticket.To) < 0 {
		return pass, api.Errorf("%s is not one of the hosts of job <%v>; LSB_MCPU_HOSTS lists them", ticket.To, a.Job)
	}
	if a.Purpose == api.ToPeek && j.Spec.User != c.Caller.User && (a.Peek == nil || a.Peek.From <= 0) {
		c.note(*c.deed(state.OfJob, "had its output read", "", a.Job.String()))
	}
	return c.sign(ticket, a)
}

func passToHost(c *call, a api.Attachment) (api.Pass, error) {
	name := cmp.Or(a.Host, c.from)
	if !c.admin() {
		return api.Pass{}, c.notAdmin()
	} else if c.view.Host(name) == nil {
		return api.Pass{}, errNoHost(name)
	}
	pass, err := c.sign(api.Ticket{To: name, Purpose: api.ToHost}, a)
	if err == nil && a.Errand != nil && a.Errand.Control != nil {
		err = c.auditControl(name, a.Errand.Control)
	}
	return pass, err
}

func (c *call) sign(ticket api.Ticket, a api.Attachment) (pass api.Pass, err error) {
	to := c.hosts.of(ticket.To)
	ticket.Life, ticket.Nonce, ticket.Request = to.life, rand.Uint64(), trust.Sum(a)
	ticket.User, ticket.From, ticket.Expires = c.Caller.User, c.from, job.At(time.Now().Add(ticketLife))
	if pass.Host, pass.Address = ticket.To, to.address; pass.Address == "" {
		return pass, &api.Error{Message: ticket.To + " is out of touch", Retry: true}
	}
	pass.Ticket, err = c.keys.Sign(ticket)
	return pass, err
}
