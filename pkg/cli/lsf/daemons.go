package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
)

// controlling starts, stops and restarts daemons, for badmin, lsadmin, bctrld and lsfstartup and its kin.
type controlling struct {
	force   bool
	comment string
}

func (d *controlling) forceOption() option.Option {
	return option.Flag("f", &d.force, "ask no question; none is asked anyway unless stdin is a terminal")
}

// subcommands returns those of one service, whose names begin with prefix.
func (d *controlling) subcommands(prefix string, service api.Service, start, stop string) subcommands {
	const hosts = "[host ... | all]"
	return subcommands{
		{prefix + "startup", hosts, start, d.control(api.StartDaemon, service)},
		{prefix + "shutdown", hosts, stop, d.control(api.StopDaemon, service)},
		{prefix + "restart", hosts, "restart lim with the installed build; jobs go on", d.control(api.RestartDaemon, service)},
	}
}

// serviceName is as LSF's messages have it.
func serviceName(service api.Service) string {
	return either(service == api.BatchService, "server batch daemon", strings.ToUpper(string(service)))
}

// verbName returns the words of LSF's question, and of its report.
func verbName(verb api.DaemonVerb) (asked, told string) {
	switch verb {
	case api.StartDaemon:
		return "Start up", "Starting up"
	case api.StopDaemon:
		return "Shut down", "Shut down"
	}
	return "Restart", "Restart"
}

func (d *controlling) agrees(c *console, question string) error {
	show := func(prompt string) {
		c.printf("%s", prompt)
		_ = c.out.Flush() // the last Flush reports a failure
	}
	if d.force || Agrees(c.in, show, question) {
		return nil
	}
	return errors.New("Nothing was changed") //nolint:staticcheck // it is shown as it is
}

func questionFor(verb api.DaemonVerb, service api.Service) string {
	asked, _ := verbName(verb)
	if service == api.BatchService {
		return asked + " server batch daemon on all the hosts?"
	}
	return fmt.Sprintf("Do you really want to %s %s on all hosts?", strings.ToLower(asked), either(service == api.LimService, "LIMs", "RES"))
}

func (d *controlling) control(verb api.DaemonVerb, service api.Service) func(*console, []string) error {
	return func(c *console, hosts []string) error {
		cluster, err := c.connect()
		if err != nil {
			return err
		}
		if verb == api.RestartDaemon && service == api.LimService {
			_, problems, err := client.ReadSettings(cluster.Settings.EnvDir)
			if err = errors.Join(err, showProblems(c, problems, " Nothing was restarted.")); err != nil {
				return err
			}
		}
		all := slices.Contains(hosts, api.AllNames)
		if len(hosts) == 0 {
			hosts = []string{cluster.Settings.Host}
		} else if all {
			if err := d.agrees(c, questionFor(verb, service)); err != nil {
				return err
			}
		}
		controller := &client.Controller{Client: cluster, DaemonControl: api.DaemonControl{Verb: verb, Service: service, Comment: d.comment}}
		if verb == api.StartDaemon && service == api.LimService {
			return startLims(c, controller, hosts)
		}
		list, err := cluster.Survey(c.ctx, hosts...)
		if err != nil {
			return err
		}
		list.Lims = slices.DeleteFunc(list.Lims, func(lim api.Daemon) bool { return all && service != api.LimService && !lim.Server })
		return reportControl(c, controller, list.Lims, controller.Lims(c.ctx, list))
	}
}

// reportControl gives a refusal of the caller only once.
func reportControl(c *console, controller *client.Controller, lims []api.Daemon, failures []error) (result error) {
	_, told := verbName(controller.Verb)
	for i, err := range failures {
		line := fmt.Sprintf("%s %s on <%s> ......", told, serviceName(controller.Service), lims[i].Host)
		switch {
		case err == nil:
			c.printf("%s done\n", line)
		case strings.HasPrefix(err.Error(), "User permission denied"):
			return err
		default:
			c.notef("%s failed: %s", line, strings.ReplaceAll(err.Error(), "\n", "; "))
			result = exitCode(failure)
		}
	}
	return result
}

// restartMasters reads the files first, as LSF's restart does.
func (d *controlling) restartMasters(c *console, _ []string) error {
	problems, err := call(c, api.Reconfigure, api.None{})
	if err != nil {
		return err
	} else if err := showProblems(c, problems, " Nothing was changed."); err != nil {
		return err
	}
	list, err := c.cluster.Survey(c.ctx, api.AllNames)
	if err != nil {
		return err
	}
	c.printf("MBD restart initiated\n")
	var result error
	masters := slices.DeleteFunc(list.Masters, func(master api.Daemon) bool {
		reached := slices.ContainsFunc(list.Lims, func(lim api.Daemon) bool { return lim.Host == master.Host && lim.Up })
		if !reached {
			c.notef("mbatchd on %s is not restarted: %v", master.Host, client.ErrLimDown)
			result = exitCode(failure)
		}
		return !reached
	})
	controller := client.Controller{Client: c.cluster, DaemonControl: api.DaemonControl{Verb: api.RestartDaemon, Service: api.MasterService, Comment: d.comment}}
	if err := controller.Masters(c.ctx, masters, func(api.Daemon) error {
		_, err := c.cluster.Survey(c.ctx, api.AllNames) // until the hosts have found the leader
		return errors.Join(err, c.out.Flush())
	}); err != nil {
		return err
	}
	return result
}

type bctrld struct{ controlling }

func (b *bctrld) options() []option.Option {
	return []option.Option{b.forceOption(), option.Text("C", "comment", &b.comment, "why, for badmin hist")}
}

func (b *bctrld) subcommands() (all subcommands) {
	for _, verb := range []api.DaemonVerb{api.StartDaemon, api.StopDaemon, api.RestartDaemon} {
		all = append(all, subcommand{string(verb), "lim|res|sbd [host ... | all]", "see lsadmin -h for lim and res, and badmin -h for sbd", func(c *console, words []string) error {
			if len(words) == 0 || !slices.Contains([]api.Service{api.LimService, api.TaskService, api.BatchService}, api.Service(words[0])) {
				return fmt.Errorf("no daemon is named; write bctrld %s lim|res|sbd", verb)
			}
			return b.control(verb, api.Service(words[0]))(c, words[1:])
		}})
	}
	return all
}

func (b *bctrld) moreHelp() string                     { return b.subcommands().help() }
func (b *bctrld) run(c *console, words []string) error { return b.subcommands().run(c, words) }

// wholeCluster is lsfstartup, lsfrestart and lsfshutdown.
type wholeCluster struct {
	controlling
	verb api.DaemonVerb
}

func newLsfstartup() action  { return &wholeCluster{verb: api.StartDaemon} }
func newLsfrestart() action  { return &wholeCluster{verb: api.RestartDaemon} }
func newLsfshutdown() action { return &wholeCluster{verb: api.StopDaemon} }

func (w *wholeCluster) options() []option.Option { return []option.Option{w.forceOption()} }

// run goes on past a host that fails, since one that is down must not keep the rest from stopping or starting.
func (w *wholeCluster) run(c *console, operands []string) (result error) {
	asked, told := verbName(w.verb)
	if err := noOperands(c, operands); err != nil {
		return err
	} else if err := w.agrees(c, fmt.Sprintf("Do you really want to %s the whole cluster?", strings.ToLower(asked))); err != nil {
		return err
	}
	services := []api.Service{api.LimService, api.TaskService, api.BatchService}
	switch w.force = true; w.verb {
	case api.StopDaemon:
		slices.Reverse(services)
		told = "Shutting down"
	case api.RestartDaemon:
		services, told = services[:1], "Restarting" // the others are lim too
	}
	for _, service := range services {
		c.printf("%s all %s%s ...\n", told, serviceName(service), either(service == api.TaskService, "es", "s"))
		err := errors.Join(c.out.Flush(), w.control(w.verb, service)(c, []string{api.AllNames}))
		if _, said := errors.AsType[exitCode](err); said {
			result = err
		} else if err != nil {
			return err
		}
	}
	if w.verb == api.RestartDaemon {
		if err := w.restartMasters(c, nil); err != nil {
			return err
		}
	}
	return result
}
