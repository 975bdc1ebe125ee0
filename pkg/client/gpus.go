package client

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/host"
)

// GPUProgress is how a task stands on one GPU.
type GPUProgress struct {
	Index    int
	Done     bool
	Failure  string // if it is done
	Obstacle string // what it waits for, if it is not
}

// ChangeGPUs has a task done on some of a host's GPUs, and tells how it goes on
// each until it is done on all. The task goes ahead even if the caller does not wait.
func (c *Client) ChangeGPUs(ctx context.Context, change api.GPUChange, tell func(GPUProgress)) error {
	pending, err := Call(ctx, c, api.ChangeGPUs, change)
	if err != nil {
		return err
	}
	return c.awaitGPUs(ctx, change.Host, pending, tell)
}

func (c *Client) awaitGPUs(ctx context.Context, name string, pending []host.GPUIntent, tell func(GPUProgress)) (err error) {
	told := map[string]GPUProgress{}
	for pause := time.Millisecond; ctx.Err() == nil && len(pending) > 0; pause = min(2*pause, time.Second) {
		time.Sleep(pause)
		var list api.HostList
		if list, err = Call(ctx, c, api.Hosts, api.HostQuery{Names: []string{name}}); err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(wanted host.GPUIntent) bool {
			p := progressOf(&list.Hosts[0], wanted)
			if p.Done || p.Obstacle != "" && p != told[wanted.GPU] {
				tell(p)
			}
			told[wanted.GPU] = p
			return p.Done
		})
	}
	return ctx.Err()
}

func progressOf(h *api.HostInfo, wanted host.GPUIntent) (p GPUProgress) {
	g, now := cmp.Or(h.Inventory, &host.Inventory{}).GPU(wanted.GPU), host.FindMode(h.Modes, wanted.GPU)
	switch {
	case g == nil:
		return GPUProgress{Index: -1, Done: true, Failure: "the host no longer has the GPU " + wanted.GPU}
	case wanted.Task == host.Close:
		return GPUProgress{Index: g.Index, Done: true}
	case now.Task != wanted.Task && now.Pending && now.Task != host.SwitchMIG, wanted.Task == host.SwitchMIG && (now.Task != wanted.Task || now.On != wanted.On) && now.Failure == "":
		return GPUProgress{Index: g.Index, Done: true, Failure: "another command has taken its place"}
	case !now.Pending && wanted.Task == host.SwitchMIG:
		return GPUProgress{Index: g.Index, Done: true, Failure: now.Failure}
	case !now.Pending && wanted.Task == host.Open:
		return GPUProgress{Index: g.Index, Done: true, Failure: g.Fault}
	case !now.Pending:
		return GPUProgress{Index: g.Index, Done: true, Failure: now.Trouble}
	case !h.Up:
		return GPUProgress{Index: g.Index, Obstacle: "the host"}
	}
	var jobs []string
	for _, hold := range h.Holds {
		if hold.Grant.GPU == g.UUID && wanted.Task != host.Open {
			jobs = append(jobs, "job "+api.JobText(hold.Job))
		}
	}
	if slices.Contains(h.LeftoverGPUs, g.UUID) && wanted.Task != host.Open {
		jobs = append(jobs, "the processes of a removed job, which have been killed")
	}
	return GPUProgress{Index: g.Index, Obstacle: strings.Join(slices.Compact(jobs), ", ")}
}
