package rolling

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
)

// controllers returns those for masters and for lims.
func (r *rollout) controllers(m move) (masters, lims *client.Controller) {
	lims = &client.Controller{Client: r.cluster, DaemonControl: api.DaemonControl{Verb: api.RestartDaemon, Service: api.LimService, Package: m.to.ID(), Back: m.back}}
	lims.Load = sync.OnceValues(func() ([]byte, error) {
		var packed bytes.Buffer
		err := m.to.Write(&packed, gzip.BestSpeed)
		return packed.Bytes(), err
	})
	masters = new(*lims)
	masters.Service = api.MasterService
	// A host that has died is to be started again before its jobs show as UNKWN, be it this one.
	lims.Comeback = daemon.Probation(r.cluster.Settings, daemon.Lim) + settling
	lims.Client = connect(r.cluster.Settings, lims.Comeback)
	return masters, lims
}

// advance stops at the first step that leaves the cluster less healthy than it was.
func (r *rollout) advance(m move) error {
	ofMasters, ofLims := r.controllers(m)
	masters := behind(r.before.Masters, m.to)
	lims := slices.DeleteFunc(behind(r.before.Lims, m.to), func(d api.Daemon) bool { return !d.Up })
	bar, health := newProgress(len(masters)+len(lims)), newHealth(r, m.to.Build)
	defer bar.close()
	for _, d := range masters {
		r.touched[process{api.MasterService, d.Host}] = true
	}
	if err := ofMasters.Masters(r.ctx, masters, func(d api.Daemon) error {
		if !d.Leads {
			health.watch(process{api.MasterService, d.Host})
		}
		if err := health.check(); err != nil {
			return err
		} else if !d.Leads {
			bar.step(1, "mbatchd on "+d.Host+" runs build "+m.to.Build)
		} else if leader := health.leader(); leader != "" && leader != d.Host {
			bar.step(0, d.Host+" has handed over to "+leader)
		}
		return nil
	}); err != nil {
		return err
	}
	// The first batch is one host, so that a bad build reaches no more.
	for size := 1; len(lims) > 0; size = min(2*size, max(len(r.before.Lims)/10, 1)) {
		batch := lims[:min(size, len(lims))]
		lims = lims[len(batch):]
		restarted, err := r.restartLims(ofLims, health.stillUp(batch))
		for _, host := range restarted {
			health.watch(process{api.LimService, host})
		}
		if err == nil {
			err = health.check()
		}
		if err != nil {
			return err
		}
		bar.hosts(len(batch), restarted, m.to.Build)
	}
	return nil
}

func (r *rollout) restartLims(c *client.Controller, lims []api.Daemon) (restarted []string, _ error) {
	var failures []error
	for i, err := range c.Lims(r.ctx, api.DaemonList{Here: r.before.Here, Lims: lims}) {
		p := process{api.LimService, lims[i].Host}
		if r.touched[p] = true; err == nil {
			restarted = append(restarted, p.host)
		} else {
			failures = append(failures, fmt.Errorf("%v: %w", p, err))
		}
	}
	const shown = 5
	if len(failures) > shown {
		failures = append(failures[:shown], fmt.Errorf("%d more have failed", len(failures)-shown))
	}
	return restarted, errors.Join(failures...)
}

// undo goes on past a failure, so that as little as may be is left of the build.
func (r *rollout) undo(m move) error {
	if err := r.begin(m); err != nil {
		return err
	}
	list, revival := r.revive()
	if list == nil {
		return revival
	}
	// One that has fallen back by itself may still have the build on its own disk.
	due := func(service api.Service, all []api.Daemon) []api.Daemon {
		return slices.DeleteFunc(all, func(d api.Daemon) bool {
			return !find(list.Lims, d.Host).Up || d.Up && d.Build == m.to.Build && !r.touched[process{service, d.Host}]
		})
	}
	masters, lims := due(api.MasterService, list.Masters), due(api.LimService, slices.Clone(list.Lims))
	ofMasters, ofLims := r.controllers(m)
	bar := newProgress(len(masters) + len(lims))
	defer bar.close()
	restarted, limsErr := r.restartLims(ofLims, lims)
	bar.hosts(len(lims), restarted, m.to.Build)
	for i, d := range masters {
		masters[i].Leads = d.Leads && d.Build != m.to.Build // it need not hand over
	}
	mastersErr := ofMasters.Masters(r.ctx, masters, func(d api.Daemon) error {
		if !d.Leads {
			bar.step(1, "mbatchd on "+d.Host+" runs build "+m.to.Build)
		}
		_, err := r.cluster.Survey(r.ctx, api.AllNames) // until the hosts have found the leader
		return err
	})
	if err := errors.Join(revival, limsErr, mastersErr); err != nil {
		return err
	}
	return markFinished(r.installation)
}

// revive starts the daemons that have died with no guardian left, and no supervisor. The list is nil if the cluster stays away.
func (r *rollout) revive() (_ *api.DaemonList, failure error) {
	start := func(hosts []string) {
		cmd := exec.CommandContext(r.ctx, filepath.Join(r.installation.BinDir(), "lsadmin"), append([]string{"limstartup"}, hosts...)...)
		cmd.Env = append(cmd.Environ(), "LSF_ENVDIR="+r.cluster.Settings.EnvDir)
		if out, err := cmd.CombinedOutput(); err != nil {
			failure = fmt.Errorf("lsadmin limstartup: %w: %s", err, bytes.TrimSpace(out))
		}
	}
	if _, err := client.Call(r.ctx, connect(r.cluster.Settings, settling), api.Identify, api.None{}); err != nil {
		start(append(slices.Clone(r.cluster.Settings.Policy.Masters), r.before.Here))
	}
	list, err := r.cluster.Survey(r.ctx, api.AllNames)
	var dead []string
	for _, d := range list.Lims {
		if !d.Up && r.touched[process{api.LimService, d.Host}] {
			dead = append(dead, d.Host)
		}
	}
	if len(dead) > 0 {
		start(dead)
		list, err = r.cluster.Survey(r.ctx, api.AllNames)
	}
	if err != nil {
		return nil, errors.Join(failure, err)
	}
	return &list, failure
}
