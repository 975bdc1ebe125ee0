package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
	"basalt/pkg/zone"
)

const bsubAbsent = "IS ISp ISs IX Lp U XF Zs alloc_flags ar clusters cn_cu cn_mem core_isolation csm data datachk datagrp eptl ext extsched " +
	"f freq hl hostfile is jobaff jsdl jsm json k ln_mem ln_slots mig network notify ptl rcacct rnc s sla smt stage step_cgroup tty ul yaml"

// jobOption is an option that the cluster reads. variable is what esub calls it, after LSB_SUB.
type jobOption struct{ name, value, variable, help string }

const minutesValue, momentValue = "[hour:]minute", "time"

var knownJobOptions = []jobOption{
	{"gpu", "request", "4_GPU_REQ", `GPUs or MIG devices, such as "num=2:mig=4/4", or - for the defaults`},
	{"R", "requirement", "_RES_REQ", `resources, such as "rusage[mem=4GB] span[hosts=1]"; may be repeated`},
	{"n", "min[,max]", "_NUM_PROCESSORS", "the number of tasks, each of which has a job slot"},
	{"nnodes", "count", "4_NNODES", "that many whole hosts"},
	{"m", "hosts", "_HOSTS", "the hosts or groups to choose from; name+N is preferred, and name! comes first"},
	{"x", "", "_EXCLUSIVE", "have the hosts to itself"},
	{"q", "queues", "_QUEUE", "the queue; of several, the first that takes the job"},
	{"app", "name", "3_APP", "the application profile"},
	{"J", "name", "_JOB_NAME", `the job's name; "name[1-100]%10" is an array, of which 10 run at once`},
	{"Jd", "text", "3_JOB_DESCRIPTION", "a description"},
	{"P", "project", "_PROJECT_NAME", "the project to charge"},
	{"G", "group", "_USER_GROUP", "the user group to charge"},
	{"g", "/path", "2_JOB_GROUP", "the job group"},
	{"sp", "priority", "2_JOB_PRIORITY", "its priority, from 1 to MAX_USER_PRIORITY"},
	{"H", "", "_HOLD", "hold the job until bresume"},
	{"w", "condition", "_DEPEND_COND", `start only once this holds, such as "done(12) && ended(prep)"`},
	{"ti", "", "4_ORPHAN_TERM_NO_WAIT", "with -w, end the job once the condition can never hold"},
	{"b", momentValue, "_BEGIN_TIME", "start no sooner than [[[year:]month:]day:]hour:minute"},
	{"t", momentValue, "_TERM_TIME", "end no later than that time"},
	{"W", minutesValue, "_RLIMIT_RUN", "the run limit"},
	{"We", minutesValue, "3_RUNTIME_ESTIMATION", "an estimate of the run time, which never ends the job"},
	{"wa", "signal", "2_WARNING_ACTION", "with -wt, send this signal ahead of the run limit"},
	{"wt", minutesValue, "2_WARNING_TIME_PERIOD", "how far ahead"},
	{"c", minutesValue, "_RLIMIT_CPU", "the limit on CPU time"},
	{"M", "size", "_RLIMIT_RSS", "the limit on memory, such as 4GB"},
	{"v", "size", "_RLIMIT_SWAP", "the limit on memory and swap"},
	{"S", "size", "_RLIMIT_STACK", "the limit on each process's stack"},
	{"C", "size", "_RLIMIT_CORE", "the limit on a core file"},
	{"F", "KB", "_RLIMIT_FSIZE", "the limit on any file"},
	{"D", "KB", "_RLIMIT_DATA", "the limit on each process's data"},
	{"p", "count", "_RLIMIT_PROCESS", "the limit on processes"},
	{"T", "count", "_RLIMIT_THREAD", "the limit on threads"},
	{"o", option.File, "_OUT_FILE", "append the output to this file; %J is the job's ID, and %I its index"},
	{"oo", option.File, "_OUT_FILE", "as -o, but overwrite"},
	{"e", option.File, "_ERR_FILE", "append the error output to this file, and not to the output"},
	{"eo", option.File, "_ERR_FILE", "as -e, but overwrite"},
	{"i", option.File, "_IN_FILE", "read the input from this file"},
	{"cwd", "directory", "3_CWD", "run there"},
	{"outdir", "directory", "4_OUTDIR", "make this directory, for relative -o and -e"},
	{"L", "shell", "_LOGIN_SHELL", "build the environment by a login with this shell"},
	{"E", "command", "_PRE_EXEC", "run this first; if it fails, the job waits and tries again"},
	{"Ep", "command", "3_POST_EXEC", "run this after the job, however that ends"},
	{"r", "", "_RERUNNABLE", "run the job again if its host fails"},
	{"rn", "", "3_NOT_RERUNNABLE", "do not, whatever the queue says"},
	{"Q", "codes", "3_JOB_REQUEUE", `run it again on these exit codes, such as "99" or "all ~1"`},
	{"I", "", "_INTERACTIVE", "run interactively, through pipes"},
	{"Ip", "", "_PTY", "run interactively, on a pseudo-terminal"},
	{"Is", "", "_PTY_SHELL", "as -Ip, for a shell"},
	{"u", "addresses", "_MAIL_USER", "where mail goes"},
	{"B", "", "_NOTIFY_BEGIN", "send mail when the job starts"},
	{"N", "", "_NOTIFY_END", "send the job's report by mail"},
	{"Ne", "", "4_NOTIFY_EXIT", "as -N, but only if the job fails"},
	{"a", "filters", "_ADDITIONAL", `run the site's esub.NAME filters, such as "openmpi site(x)"`},
}

// jobOptions gathers what bsub or bmod passes on.
type jobOptions struct {
	given []job.Option
	line  int                // of the script that is being read
	lines map[job.Option]int // where each came from

	repeats []string // warnings of the options that were given twice
}

func (o *jobOptions) options() []option.Option {
	all := make([]option.Option, 0, 128) // with room for the command's others
	for i := range knownJobOptions {
		known := &knownJobOptions[i]
		all = append(all, option.Option{Name: known.name, Value: known.value, Help: known.help, Set: func(value string) error {
			if known.value == momentValue {
				return o.addMoment(known.name, value)
			}
			o.addTyped(known.name, value)
			return nil
		}})
	}
	return all
}

// addMoment reads the time here, since only the command knows the user's zone.
func (o *jobOptions) addMoment(name, value string) error {
	now, err := zone.Now()
	if err != nil {
		return err
	}
	at, err := parseFuture(value, now)
	if err != nil {
		return err
	}
	o.addTyped(name, fmt.Sprint("@", at.Unix()))
	return nil
}

// addTyped is add with a warning if it drops another value from the same place, since a second -w or -gpu looks as though it added up.
// The command line overrides a script on purpose.
func (o *jobOptions) addTyped(name, value string) {
	for _, old := range o.given {
		samePlace := (o.line == 0) == (o.lines[old] == 0)
		if old.Name == name && name != "R" && old.Value != value && samePlace {
			o.repeats = append(o.repeats, fmt.Sprintf("-%s is given twice, and only the later counts", name))
		}
	}
	o.add(name, value)
}

// add replaces an earlier option of that name. -R adds up, except that the command line's replace the script's.
func (o *jobOptions) add(name, value string) {
	o.given = slices.DeleteFunc(o.given, func(old job.Option) bool {
		return old.Name == name && (name != "R" || o.line == 0 && o.lines[old] > 0)
	})
	added := job.Option{Name: name, Value: value}
	if o.given = append(o.given, added); o.lines != nil {
		o.lines[added] = o.line
	}
}

func (o *jobOptions) remove(name string) {
	o.given = slices.DeleteFunc(o.given, func(old job.Option) bool { return old.Name == name })
}

func (o *jobOptions) has(names ...string) bool {
	return slices.ContainsFunc(o.given, func(old job.Option) bool { return slices.Contains(names, old.Name) })
}

func (o *jobOptions) written(name string) string { return (&job.Spec{Options: o.given}).Written(name) }

// placed adds the script's line to a refusal of one of its options.
func (o *jobOptions) placed(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && o.lines[refusal.Option] > 0 {
		refusal.Advice = strings.TrimSpace(fmt.Sprintf("The option is on line %d of the script. %s", o.lines[refusal.Option], refusal.Advice))
	}
	return err
}
