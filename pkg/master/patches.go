package master

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/daemon"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

func listDaemons(c *call, q api.DaemonQuery) (api.DaemonList, error) {
	list := api.DaemonList{Here: c.from, Format: c.view.Format()}
	names, err := c.hostsNamed(q.Hosts)
	for _, name := range names {
		list.Lims = append(list.Lims, c.describeLim(c.view.Host(name)))
	}
	if q.Masters {
		list.Masters = c.describeMasters()
	}
	return list, err
}

// reconnection is ample for a lim that is running to find a new leader, or to restart.
const reconnection = 3 * time.Second

func (c *call) describeLim(h *state.Host) api.Daemon {
	latest := c.hosts.of(h.Name)
	d := api.Daemon{Host: h.Name, Server: h.Conf.Server, Up: latest.load != nil, Life: latest.life}
	d.Due = !d.Up && min(time.Since(c.hosts.began), time.Since(latest.lostAt)) < reconnection
	if inventory := cmp.Or(latest.inventory, h.Inventory); inventory != nil {
		d.Build, d.Format, d.GPUs = inventory.Build, inventory.Format, len(inventory.GPUs)
	}
	if h.Inventory != nil { // it is the state's that the scheduler heeds
		d.Fault = h.Inventory.Fault
	}
	return d
}

func (c *call) describeMasters() (list []api.Daemon) {
	var all census
	// One that is still replaying its log would keep commands waiting if it were to lead.
	committed, recent := c.raft.CommitIndex(), c.view.Now.Add(-time.Second)
	c.aside(func() { all = c.takeCensus(c.policy().Masters) })
	for _, name := range slices.Sorted(maps.Keys(all.status)) {
		d, s := api.Daemon{Host: name, Leads: name == c.settings.Host}, all.status[name]
		if d.Up = s.err == nil; d.Up {
			d.Build, d.Format, d.Life = s.Build, s.Format, s.Life
			d.CaughtUp = d.Leads || s.Follows && s.fit() && s.LastIndex >= committed && s.Applied >= recent && slices.Contains(all.voters, name)
		}
		list = append(list, d)
	}
	return list
}

// handOver keeps entries back meanwhile, since raft would refuse them. The caller's next try reaches the heir.
func handOver(c *call, from string) (none api.None, err error) {
	if from != c.settings.Host {
		return none, nil
	}
	masters := c.describeMasters()
	i := slices.IndexFunc(masters, func(d api.Daemon) bool { return d.CaughtUp && !d.Leads })
	if i < 0 { // commands will wait for its restart, which then has no log to replay
		c.aside(func() { _ = c.raft.Snapshot().Error() }) // raft logs a failure
		return none, nil
	}
	heir := masters[i].Host
	if err := c.audit(c.deed(state.OfMaster, "was told to hand over to <"+heir+">", "", from)); err != nil {
		return none, err
	}
	var endLull func()
	c.aside(func() { endLull = daemon.AwaitLull() })
	defer endLull()
	if err := c.exclusively(func() error {
		return c.raft.LeadershipTransferToServer(raft.ServerID(heir), raft.ServerAddress(heir)).Error()
	}); err != nil {
		return none, &api.Error{Message: fmt.Sprintf("%s cannot hand over to %s: %v", from, heir, err), Retry: true}
	}
	return none, errNoLeader
}

func finalize(c *call, format int) (absent []string, err error) {
	var behind []string
	for _, d := range c.describeMasters() {
		if !d.Up {
			return nil, api.Errorf("The master %s does not answer, so its build is not known; start it, or take it out of LSF_MASTER_LIST", d.Host)
		} else if d.Format < format {
			behind = append(behind, fmt.Sprintf("mbatchd on %s (build %s)", d.Host, d.Build))
		}
	}
	for h := range c.view.Hosts() {
		if d := c.describeLim(h); d.Format < format && (d.Up || d.Due) {
			behind = append(behind, fmt.Sprintf("lim on %s (build %s)", d.Host, d.Build))
		} else if d.Format < format && h.Inventory != nil {
			absent = append(absent, d.Host)
		}
	}
	if len(behind) > 0 {
		return nil, api.Errorf("Format %d cannot be read by %s; patch and restart them first", format, text.Some(behind))
	} else if _, err := c.commit(state.Command{Finalize: &state.Finalize{Format: format}}); err != nil {
		return nil, err
	}
	// This entry has the new format, so an earlier build refuses the log before it writes to it.
	err = c.audit(c.deed(state.OfMaster, fmt.Sprint("was finalized to format ", format), "", c.settings.Host))
	c.hosts.mu.RLock()
	defer c.hosts.mu.RUnlock()
	for _, l := range c.hosts.links {
		go l.work(l.sendFormat) //nolint:errcheck // serve returns a failure
	}
	return absent, err
}

// sendFormat leaves a host that has yet to report to its first orders, which name the format as all do.
func (l *link) sendFormat() error {
	if l.ledger.Inventory() == nil {
		return nil
	}
	if err := l.send(l.blankOrders()); err != nil {
		return err
	}
	return l.reconcile() // the state can now hold more of its inventory
}

// auditControl enters the trail before the ticket is given, since the errand may stop the masters.
func (c *call) auditControl(host string, control *api.DaemonControl) error {
	done, known := map[api.DaemonVerb]string{api.StartDaemon: "started", api.StopDaemon: "shut down", api.RestartDaemon: "restarted"}[control.Verb]
	deed := c.deed(state.OfHost, fmt.Sprintf("had its %s %s", control.Service, done), control.Comment, host)
	switch {
	case control.Service == api.MasterService && control.Verb == api.RestartDaemon:
		deed.Subject, deed.Action = state.OfMaster, "was restarted"
	case !known || !slices.Contains([]api.Service{api.LimService, api.TaskService, api.BatchService}, control.Service):
		return api.Errorf("This cluster cannot %q %q; use the commands of its own installation", text.Shorten(string(control.Verb)), text.Shorten(string(control.Service)))
	}
	if control.Package != "" {
		deed.Action += " with the package " + control.Package
	}
	if err := checkSize("comment", "", len(control.Comment)+len(control.Package), admit.MaxText); err != nil {
		return err
	}
	return c.audit(deed)
}

// audit records an action that takes place outside the state. It has no request ID:
// the action is carried out even if its ID was used before, so each try gets a line.
func (c *call) audit(deed *state.Deed) error {
	_, err := c.commitFairly(state.Command{Deed: deed})
	return err
}
