// Package lsf is LSF's commands, a file for each. They reach the cluster only through package client.
package lsf

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"basalt/pkg/build"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

// action is one run of a command: options fills it in, and then it runs.
type action interface {
	options() []option.Option
	run(c *console, operands []string) error
}

type command struct {
	name, operands, summary string
	absent                  string // LSF's options that are refused by name
	create                  func() action
}

func empty[T any, P interface {
	*T
	action
}]() action {
	return P(new(T))
}

func commands() []command {
	const jobs, hosts = "[job_ID ... | 0]", "[host ...]"
	return []command{
		{"bacct", "[job_ID ...]", "sum up the jobs that have ended", "E Lp M N U f sla x", empty[bacct]},
		{"badmin", "subcommand [name ...]", "administer the cluster", "i", empty[badmin]},
		{"bapp", "[application ...]", "show the application profiles", "alloc", empty[bapp]},
		{"bbot", "job_ID [position]", "move a pending job to the end of its owner's", "", newBbot},
		{"bctrld", "start|stop|restart lim|res|sbd [name ... | all]", "start, stop or restart daemons", "", empty[bctrld]},
		{"bhist", "[job_ID ...]", "show what has happened to jobs", "Jd Lp N T aff cname data f hostfile sla t", empty[bhist]},
		{"bhosts", hosts, "show the hosts' job slots and GPUs", "a aff alloc attr cname e loc rc rconly x", empty[bhosts]},
		{"bjobs", "[job_ID ...]", "show jobs", bjobsAbsent, empty[bjobs]},
		{"bkill", jobs, "kill or signal jobs", "sla", newBkill},
		{"blaunch", "[host] command ...", "run tasks on a job's hosts, from inside the job", "use-login-shell", empty[blaunch]},
		{"blimits", "", "show the limits on resources, and what is used of them", "fwd gl Lp", empty[blimits]},
		{"bmgroup", "[group ...]", "show the host groups", "cu l", newBmgroup},
		{"bmod", "job_ID ...", "change the options of jobs", bsubAbsent + " H I Ip Is K env exec pack", empty[bmod]},
		{"bparams", "", "show the parameters of the batch system", "json", empty[bparams]},
		{"bpeek", "[job_ID]", "show a job's output so far", "", empty[bpeek]},
		{"bpost", "job_ID", "post a message to a job", "N a i", newBpost},
		{"bqueues", "[queue ...]", "show the queues", "alloc", empty[bqueues]},
		{"bread", "job_ID", "show the message that was posted to a job", "N a i", empty[bread]},
		{"brequeue", jobs, "kill jobs and run them again", "p", newBrequeue},
		{"bresume", jobs, "resume stopped jobs, and release held ones", "C sla", newBresume},
		{"bstop", jobs, "stop running jobs, and hold pending ones", "C a d sla", newBstop},
		{"bsub", "[command [argument ...]]", "submit a job; with no command, a script is read from stdin", bsubAbsent, empty[bsub]},
		{"bswitch", "queue " + jobs, "move jobs to another queue", "a", empty[bswitch]},
		{"btop", "job_ID [position]", "move a pending job to the front of its owner's", "", newBtop},
		{"bugroup", "[group ...]", "show the user groups", "l", newBugroup},
		{"busers", "[user ... | all]", "show the job slots that users have", "alloc", empty[busers]},
		{"bwait", "", "wait until a condition on jobs holds", "", empty[bwait]},
		{"lsadmin", "subcommand", "check, load and show the configuration, and control lim", "", empty[lsadmin]},
		{"lsclusters", "", "show the cluster", "l", empty[lsclusters]},
		{"lsfrestart", "", "restart every daemon with the installed build; jobs go on", "", newLsfrestart},
		{"lsfshutdown", "", "stop every daemon; jobs go on", "", newLsfshutdown},
		{"lsfstartup", "", "start every daemon that is not running", "", newLsfstartup},
		{"lshosts", hosts, "show what the hosts have", "T a cname", empty[lshosts]},
		{"lsid", "", "name the cluster and its leader", "", empty[lsid]},
		{"lsinfo", "[resource ...]", "show the resources, host types and host models", "", empty[lsinfo]},
		{"lsload", hosts, "show the hosts' load", "E N a cname", empty[lsload]},
	}
}

// Names returns the commands, each of which is a link to one program.
func Names() (names []string) {
	for _, c := range commands() {
		names = append(names, c.name)
	}
	return names
}

// product has LSF's full name, by which tools recognize a cluster, and its version, which they take from the first dotted number.
func product() string {
	return "Basalt, compatible with IBM Spectrum LSF 10.1.0.15, build " + build.Number
}

// Main runs the command that the program is called as, and returns its exit code.
// It leaves out urfave/cli, which could only pass the words on, and whose templates would add half to the program.
func Main(args []string) int {
	name := filepath.Base(args[0])
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd.main(context.Background(), args[1:])
		}
	}
	if name == "lsfcmd" && len(args) > 2 && args[1] == job.RankArgument {
		fmt.Fprintln(os.Stderr, "lsfcmd:", execRank(args[2:]))
		return failure
	}
	if name != "lsfcmd" || len(args) > 1 {
		fmt.Fprintln(os.Stderr, "call this program through a link named", strings.Join(Names(), ", "))
		return failure
	}
	// Under its own name it lists the links that it needs.
	if _, err := fmt.Println(strings.Join(Names(), "\n")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return failure
	}
	return 0
}
