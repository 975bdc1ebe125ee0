package lsf

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
	"basalt/pkg/stream"
	"basalt/pkg/text"
)

type blaunch struct {
	noInput, noShell bool
	hosts, hostFile  string
}

func (b *blaunch) options() []option.Option {
	all := []option.Option{
		option.Flag("n", &b.noInput, "give the task no input"),
		option.Flag("no-shell", &b.noShell, "run the words as they are, and not through sh"),
		option.Text("z", "hosts", &b.hosts, "a task for each host in this list"),
		option.Text("u", option.File, &b.hostFile, "a task for each line of this file"),
	}
	// Programs pass ssh's options to whatever stands in for it.
	for name := range strings.FieldsSeq("4 6 A T X Y a q t x") {
		all = append(all, option.Flag(name, new(bool), ""))
	}
	for name := range strings.FieldsSeq("i l o p") {
		all = append(all, option.Text(name, "value", new(string), ""))
	}
	return all
}

func (*blaunch) moreHelp() string {
	return "With no host there is a task for each of the job's slots. The options of ssh are taken and ignored."
}

func (b *blaunch) run(c *console, words []string) (err error) {
	target, err := job.ParseTarget(os.Getenv("LSB_JOBID"))
	if err != nil {
		return errors.New("blaunch works only inside a job; start one with bsub")
	}
	key := job.Key{ID: target.ID}
	key.Index, _ = strconv.Atoi(os.Getenv("LSB_JOBINDEX"))
	if _, err := c.connect(); err != nil {
		return err
	}
	c.cluster.OnWait = nil
	hosts, words, err := b.chooseHosts(c, words)
	if err != nil {
		return err
	} else if len(words) == 0 || len(hosts) == 0 {
		return errors.New("no command or no host is given; write blaunch [host] command")
	}
	if !b.noShell {
		words = []string{"/bin/sh", "-c", strings.Join(words, " ")}
	} else {
		words = append([]string{"/usr/bin/env", "--"}, words...) // which searches PATH
	}
	return b.launch(c, key, hosts, words)
}

// chooseHosts returns a host for each task, and the words that are left.
func (b *blaunch) chooseHosts(c *console, words []string) (hosts, command []string, err error) {
	if b.hostFile != "" {
		file, err := os.ReadFile(b.hostFile)
		for line := range strings.Lines(text.Decode(file)) {
			line, _, _ = strings.Cut(line, "#")
			hosts = append(hosts, strings.Fields(line)...)
		}
		return hosts, words, err
	} else if b.hosts != "" {
		return strings.Fields(b.hosts), words, nil
	}
	for pair := range slices.Chunk(strings.Fields(os.Getenv("LSB_MCPU_HOSTS")), 2) {
		slots, _ := strconv.ParseUint(pair[len(pair)-1], 10, 20)
		hosts = append(hosts, slices.Repeat(pair[:1], int(slots))...)
	}
	if len(words) < 2 {
		return hosts, words, nil
	}
	if name := hostNamed(words[0], hosts); slices.Contains(hosts, name) || isHost(c, name) {
		command, err = c.table(b).Scan(words[1:]) // rsh takes options after the host too
		return []string{name}, command, err
	}
	return hosts, words, nil
}

// hostNamed reads what ssh would take for a host: user@host, a name with its domain, or localhost.
func hostNamed(word string, hosts []string) string {
	name := word[strings.LastIndexByte(word, '@')+1:]
	short, _, _ := strings.Cut(name, ".")
	switch {
	case name == "localhost":
		return os.Getenv("BASALT_EXEC_HOST")
	case !slices.Contains(hosts, name) && slices.Contains(hosts, short):
		return short
	}
	return name
}

func isHost(c *console, word string) bool {
	if _, err := exec.LookPath(word); err == nil {
		return false
	}
	list, err := call(c, api.Hosts, api.HostQuery{Names: []string{word}})
	return err == nil && len(list.Hosts) == 1 && list.Hosts[0].Conf.Name == word
}

// launch exits with the highest code of its tasks. A host's only task has all of the job's devices there.
func (b *blaunch) launch(c *console, key job.Key, hosts, argv []string) error {
	dir, _ := os.Getwd() // without one, a task starts where the job did
	tasksOn, ranks := map[string]int{}, map[string]int{}
	for _, name := range hosts {
		tasksOn[name]++
	}
	tasks := make([]Task, len(hosts))
	for i, name := range hosts {
		tasks[i] = Task{Task: api.Task{Argv: argv, Dir: dir}, Host: name, Stdout: os.Stdout, Stderr: c.errs, Reads: !b.noInput && len(hosts) == 1}
		tasks[i].Env, _ = chooseVariables(os.Environ(), fmt.Sprint("all,LSF_PM_TASKID=", i+1), false)
		if ranks[name]++; tasksOn[name] > 1 {
			tasks[i].Rank = ranks[name]
		}
	}
	signals := CatchSignals(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR2, syscall.SIGXCPU) // all that a limit sends
	var worst exitCode
	c.runTasks(key, tasks, c.in, signals, func(i int, exit stream.Exit, err error) {
		if err != nil {
			fmt.Fprintf(c.errs, "blaunch: %s\n", printable(hosts[i]+": "+err.Error()))
			exit.Code = failure
		}
		worst = max(worst, codeOf(exit.Code, exit.Failure))
	})
	return worst
}
