package web

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/build"
	"basalt/pkg/job"
)

type cluster struct {
	Name    string    `json:"name"`
	Leader  string    `json:"leader"`
	Build   string    `json:"build" doc:"The leader's"`
	Now     time.Time `json:"now" doc:"By the leader's clock"`
	URLs    []string  `json:"urls" doc:"Where the masters serve, with the leader's first"`
	Jobs    tallyJSON `json:"jobs"`
	User    string    `json:"user" doc:"Whose token this is"`
	Scope   api.Scope `json:"scope"`
	Expires time.Time `json:"expires"`
}

func getCluster(r *request, _ api.None) (cluster, error) {
	users, err := call(r, api.Count, api.ByUser)
	var all job.Tally
	for _, u := range users {
		all = all.Plus(u.Jobs)
	}
	return cluster{
		r.master.Cluster(), r.master.Standing().Name, build.Number, time.Now().UTC(), r.master.URLs(), tallyOf(all), valid(r.token.User), r.token.Scope, timeOf(r.token.Expires),
	}, err
}

func survey(r *request, q api.SurveyQuery) (api.GPUSurvey, error) { return call(r, api.Survey, q) }

type masterJSON struct {
	Name    string         `json:"name"`
	Role    api.MasterRole `json:"role"`
	Trouble string         `json:"trouble,omitempty" doc:"Why it does not answer, or what ails its disk"`
	Behind  uint64         `json:"behind" doc:"Raft entries"`
}

type masterList struct {
	Masters []masterJSON `json:"masters"`
}

func listMasters(r *request, _ api.None) (out masterList, err error) {
	masters, err := call(r, api.Masters, api.None{})
	for _, m := range masters {
		out.Masters = append(out.Masters, masterJSON{m.Name, m.Role, valid(cmp.Or(m.Trouble, m.Cause)), m.Behind})
	}
	return out, err
}

type queue struct {
	Name        string    `json:"name"`
	Priority    int       `json:"priority"`
	Default     bool      `json:"default"`
	Open        bool      `json:"open" doc:"It takes jobs"`
	Active      bool      `json:"active" doc:"It starts jobs"`
	PendingJobs int       `json:"pending_jobs" doc:"With those that are held"`
	Slots       tallyJSON `json:"slots"`
}

func queueOf(q api.QueueInfo) queue {
	return queue{q.Conf.Name, q.Conf.Priority, q.Default, !q.Closed, !q.Inactive && !q.OutsideWindow, q.PendingJobs, tallyOf(q.Slots)}
}

type queueList struct {
	Queues []queue `json:"queues"`
}

func listQueues(r *request, _ api.None) (queueList, error) {
	infos, err := call(r, api.Queues, api.QueueQuery{})
	out := queueList{[]queue{}}
	for _, q := range infos {
		out.Queues = append(out.Queues, queueOf(q))
	}
	return out, err
}

type userUsage struct {
	User       string    `json:"user"`
	Jobs       tallyJSON `json:"jobs" doc:"Unfinished now"`
	Slots      tallyJSON `json:"slots" doc:"Of those"`
	EndedJobs  int       `json:"ended_jobs" doc:"In the period, as are the hours"`
	SlotHours  float64   `json:"slot_hours"`
	GPUHours   float64   `json:"gpu_hours" doc:"Of whole GPUs"`
	SliceHours float64   `json:"slice_hours" doc:"Of MIG compute slices"`
}

type usageList struct {
	Users   []userUsage `json:"users"`
	Warning string      `json:"warning,omitempty"`
}

func listUsage(r *request, in period) (usageList, error) {
	counts, countErr := call(r, api.Count, api.ByUser)
	accounts, err := call(r, api.Account, api.JobQuery{Filter: api.Filter{User: api.AllUsers, Ended: in.parse()}})
	users := map[string]userUsage{}
	for _, n := range counts {
		if n.Jobs.Total > 0 {
			users[n.Name] = userUsage{Jobs: tallyOf(n.Jobs), Slots: tallyOf(n.Slots)}
		}
	}
	for _, c := range accounts.Charges {
		u := users[c.User]
		u.EndedJobs, u.SlotHours, u.GPUHours, u.SliceHours = u.EndedJobs+c.Jobs, u.SlotHours+c.SlotHours, u.GPUHours+c.GPUHours, u.SliceHours+c.SliceHours
		users[c.User] = u
	}
	out := usageList{[]userUsage{}, accounts.Warning}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		u := users[name]
		u.User = valid(name)
		out.Users = append(out.Users, u)
	}
	return out, cmp.Or(countErr, err)
}
