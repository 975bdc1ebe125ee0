// Package rolling moves a running cluster from one build to another, a few daemons at a time.
//
// It switches this LSF_TOP first, and then restarts each daemon that runs another build. So what is left to
// do can always be read off the cluster, and going on after an interruption is the same work as beginning.
package rolling

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

// rollout is one run of patchinstall --rolling.
type rollout struct {
	ctx          context.Context
	cluster      *client.Client
	installation *patch.Installation
	before       api.DaemonList
	touched      map[process]bool
}

// process is one daemon of one host.
type process struct {
	service api.Service
	host    string
}

func (p process) String() string { return fmt.Sprintf("%s on %s", p.service, p.host) }

// move is a change from one build to another.
type move struct {
	from, to *patch.Tree
	back     bool // it removes a patch
}

func connect(settings *conf.Settings, patience time.Duration) *client.Client {
	return &client.Client{RunDir: settings.Dirs(settings.Host).Run, Patience: patience, Settings: settings}
}

// Install brings the cluster to a staged build.
func Install(ctx context.Context, settings *conf.Settings, installation *patch.Installation, staged *patch.Tree) error {
	current, err := installation.Current()
	if err == nil && current.ID() == staged.ID() {
		if current, err = installation.Previous(); err != nil { // it is the first, so there is no way back
			current, err = nil, nil
		}
	}
	if err != nil {
		return err
	}
	return run(ctx, settings, installation, move{from: current, to: staged})
}

// Remove takes the cluster from the newest patch to the build before it. This LSF_TOP may have either.
func Remove(ctx context.Context, settings *conf.Settings, installation *patch.Installation, from, to *patch.Tree) error {
	return run(ctx, settings, installation, move{from: from, to: to, back: true})
}

func run(ctx context.Context, settings *conf.Settings, installation *patch.Installation, m move) error {
	r := &rollout{ctx: ctx, cluster: connect(settings, settings.Retry), installation: installation, touched: map[process]bool{}}
	if err := r.precheck(m); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	current, err := installation.Current()
	if err != nil {
		return err
	}
	// A host that was away during a rollout which went well is no reason to undo that.
	undoes := m.from != nil && (current.ID() != m.to.ID() || unfinished(installation, m.to) || len(behind(r.before.Masters, m.to)) > 0)
	if undoes {
		if err := r.begin(m); err != nil {
			return err
		}
	}
	failure := r.advance(m)
	switch {
	case failure == nil:
		return r.finish(m.to)
	case !undoes:
		return failure
	}
	fmt.Printf("Build %s has failed: %s\nGoing back to build %s.\n", m.to.Build, text.Printable(failure.Error()), m.from.Build)
	if err := r.undo(move{from: m.to, to: m.from, back: !m.back}); err != nil {
		return fmt.Errorf("%w\nGoing back to build %s has failed too: %w\nbadmin showstatus shows each daemon's build", failure, m.from.Build, err)
	}
	return fmt.Errorf("%w\nThe cluster was rolled back to build %s", failure, m.from.Build)
}

// settling is for a master that an interrupted run had just told to restart.
const settling = 5 * time.Second

func (r *rollout) precheck(m move) (err error) {
	if _, err := client.Call(r.ctx, connect(r.cluster.Settings, min(settling, r.cluster.Patience)), api.Identify, api.None{}); err != nil {
		return fmt.Errorf("%w; start the cluster, or leave --rolling out", err)
	} else if _, err := client.Call(r.ctx, r.cluster, api.HandOver, ""); err != nil { // which asks nothing, but only an administrator may
		return err
	}
	_ = r.cluster.AwaitDaemons(r.ctx, api.DaemonQuery{Masters: true}, settling, mastersLack) // the rollout starts one that stays down
	if r.before, err = r.cluster.Survey(r.ctx, api.AllNames); err != nil {
		return err
	}
	for _, master := range r.before.Masters {
		if !find(r.before.Lims, master.Host).Up {
			return fmt.Errorf("the master %s cannot be restarted: %w", master.Host, client.ErrLimDown)
		}
	}
	if m.from != nil && m.from.Build == m.to.Build {
		return fmt.Errorf("both builds have the number %s, so their daemons cannot be told apart; give the patch another", m.to.Build)
	}
	return cmp.Or(m.to.CheckReads(r.before.Format), r.tryPrograms(m.to))
}

// tryPrograms matters most for the commands, which all users get at the moment of the switch.
func (r *rollout) tryPrograms(tree *patch.Tree) error {
	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	for _, words := range [][]string{{daemon.Master, "-V"}, {daemon.Lim, "-V"}, {"res", "-V"}, {"lsid"}} {
		cmd := exec.CommandContext(ctx, filepath.Join(tree.Dir, "bin", words[0]), words[1:]...)
		cmd.Env, cmd.WaitDelay = append(cmd.Environ(), "LSF_ENVDIR="+r.cluster.Settings.EnvDir), time.Second
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("the %s of build %s has failed (%w): %s", words[0], tree.Build, err, text.Shorten(string(out)))
		}
	}
	return nil
}

// begin switches this LSF_TOP, unless that has been done.
func (r *rollout) begin(m move) error {
	current, err := r.installation.Current()
	if err == nil {
		err = markUnfinished(r.installation, m.to)
	}
	switch {
	case err != nil, current.ID() == m.to.ID():
	case m.back:
		_, err = r.installation.Rollback(r.before.Format)
	default:
		err = r.installation.Install(m.to, r.before.Format)
	}
	return err
}

func (r *rollout) finish(to *patch.Tree) error {
	list, err := r.cluster.Survey(r.ctx, api.AllNames)
	if err != nil {
		return err
	}
	var away []string
	for _, d := range behind(list.Lims, to) {
		away = append(away, d.Host)
	}
	if len(away) == 0 {
		fmt.Printf("Every daemon runs build %s.\n", to.Build)
	} else {
		fmt.Printf("Build %s runs on every host that was up. Run the same command again once these are back: %s.\n", to.Build, text.Some(away))
	}
	if to.Formats.Newest > list.Format {
		fmt.Printf("The cluster still writes format %d. patchinstall --finalize lets it write %d, and ends rollback.\n", list.Format, to.Formats.Newest)
	}
	return markFinished(r.installation)
}

func behind(daemons []api.Daemon, tree *patch.Tree) []api.Daemon {
	return slices.DeleteFunc(slices.Clone(daemons), func(d api.Daemon) bool { return d.Up && d.Build == tree.Build })
}

// find returns one that is down for a host that has left the cluster.
func find(byHost []api.Daemon, host string) api.Daemon {
	if i, found := slices.BinarySearchFunc(byHost, host, func(d api.Daemon, host string) int { return cmp.Compare(d.Host, host) }); found {
		return byHost[i]
	}
	return api.Daemon{Host: host}
}
