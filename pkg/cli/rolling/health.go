package rolling

import (
	"cmp"
	"fmt"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
	"basalt/pkg/text"
)

// health compares the cluster with what it was before the rollout.
type health struct {
	*rollout
	build     string
	restarted []process
	lives     map[process]uint64 // as first seen after the restart
	latest    api.DaemonList
}

func newHealth(r *rollout, build string) *health {
	return &health{rollout: r, build: build, lives: map[process]uint64{}, latest: r.before}
}

// watch includes a daemon in every later check, since a build may fail some time after it has started.
func (h *health) watch(p process) { h.restarted = append(h.restarted, p) }

// check waits for what may mend by itself, and fails at once on what will not.
func (h *health) check() error {
	var fatal error
	everything := api.DaemonQuery{Hosts: []string{api.AllNames}, Masters: true}
	err := h.cluster.AwaitDaemons(h.ctx, everything, daemon.Probation(h.cluster.Settings, daemon.Lim), func(list api.DaemonList) (lack error) {
		h.latest = list
		for _, p := range h.restarted {
			now := h.daemon(p)
			if fatal = h.relapse(p, now); fatal != nil {
				return nil
			}
			lack = cmp.Or(lack, h.shortfall(p, now))
		}
		return cmp.Or(lack, h.strays(), h.quorum())
	})
	return cmp.Or(fatal, err)
}

func (h *health) daemon(p process) api.Daemon {
	if p.service == api.MasterService {
		return find(h.latest.Masters, p.host)
	}
	return find(h.latest.Lims, p.host)
}

func (h *health) relapse(p process, now api.Daemon) error {
	switch life, seen := h.lives[p]; {
	case !now.Up:
	case now.Build != h.build:
		return fmt.Errorf("%v has ended, and build %s runs again; the daemon's log says why", p, now.Build)
	case seen && now.Life != life:
		return fmt.Errorf("%v has ended, and been started again; the daemon's log says why", p)
	default:
		h.lives[p] = now.Life
	}
	return nil
}

func (h *health) shortfall(p process, now api.Daemon) error {
	switch was := find(h.before.Lims, p.host); {
	case !now.Up:
		return fmt.Errorf("%v is down; its log says why", p)
	case p.service == api.MasterService:
	case now.GPUs < was.GPUs:
		return fmt.Errorf("%v finds %d of its %d GPUs", p, now.GPUs, was.GPUs)
	case now.Fault != "" && was.Fault == "":
		return fmt.Errorf("%v starts no job: %s", p, now.Fault)
	}
	return nil
}

// strays allows for the hosts that a large cluster loses in any hour.
func (h *health) strays() error {
	var lost []string
	due := false
	for _, was := range h.before.Lims {
		if now := find(h.latest.Lims, was.Host); was.Up && !now.Up {
			lost, due = append(lost, was.Host), due || now.Due
		}
	}
	if due || len(lost) > len(h.before.Lims)/100 {
		return fmt.Errorf("these hosts have lost the leader: %s", text.Some(lost))
	}
	return nil
}

// quorum leaves out a master that was down before, until its own turn.
func (h *health) quorum() error {
	return mastersLack(api.DaemonList{Masters: slices.DeleteFunc(slices.Clone(h.latest.Masters), func(d api.Daemon) bool {
		return !d.Up && !find(h.before.Masters, d.Host).Up
	})})
}

func mastersLack(list api.DaemonList) error {
	for _, d := range list.Masters {
		if !d.CaughtUp {
			return fmt.Errorf("the master %s does not keep up with the leader; see badmin masters", d.Host)
		}
	}
	return nil
}

// leader is empty if the master that leads has been taken out of LSF_MASTER_LIST.
func (h *health) leader() string {
	if i := slices.IndexFunc(h.latest.Masters, func(d api.Daemon) bool { return d.Leads }); i >= 0 {
		return h.latest.Masters[i].Host
	}
	return ""
}

// stillUp returns those of a batch that can be restarted, as they are now.
func (h *health) stillUp(batch []api.Daemon) (up []api.Daemon) {
	for _, d := range batch {
		if now := find(h.latest.Lims, d.Host); now.Up {
			up = append(up, now)
		}
	}
	return up
}
