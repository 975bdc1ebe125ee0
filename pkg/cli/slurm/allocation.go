package slurm

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
	"basalt/pkg/zone"
)

// allocation is the options that sbatch and srun share.
type allocation struct {
	compat.Job
	limit                  time.Duration
	nodeList, excluded     []string
	memoryFrom, gpusFrom   compat.Source
	dependency, export     string
	dir                    string
	stdin, stdout, stderr  string
	appends, quiet, orphan bool
}

func newAllocation(s *compat.Session) allocation {
	return allocation{Job: compat.NewJob(s, job.Slurm)}
}

// options has variables that begin with prefix.
func (a *allocation) options(prefix string) []compat.Option {
	return append(a.resourceOptions(prefix),
		compat.Option{Names: "p partition", Value: "queue,...", Help: "the queue; of several, the first that takes the job", Set: a.setPartition, Variable: prefix + "PARTITION"},
		compat.Option{Names: "t time", Value: "limit", Help: "the run limit, such as 90, 1:30:00 or 2-12", Set: a.setLimit, Variable: prefix + "TIMELIMIT"},
		compat.Text("J job-name", "name", &a.JobName, "the job's name"),
		a.Same("A account", "project", "P", "the project to charge").From(prefix+"ACCOUNT"),
		a.Same("comment", "text", "Jd", "a description"),
		compat.Text("o output", "file", &a.stdout, "where the output goes; %j, %A, %a, %x, %u, %N, %n, %s and %t are filled in"),
		compat.Text("e error", "file", &a.stderr, "where the error output goes, if not with the output"),
		compat.Text("i input", "file", &a.stdin, "where the input comes from"),
		choice("open-mode", "append", "truncate", &a.appends, "what becomes of an output file that exists"),
		compat.Text("D chdir", "directory", &a.dir, "run there"),
		compat.Text("export", "variables", &a.export, `which variables go with the job: ALL, NONE, or such as "ALL,X=1"`),
		compat.Option{Names: "d dependency", Value: "list", Help: "after, afterany, afterok, afternotok or aftercorr with :job_ID, or singleton", Set: func(value string) error {
			a.dependency = value
			a.Blame("w")
			return nil
		}},
		choice("kill-on-invalid-dep", "yes", "no", &a.orphan, "end the job once its dependency can never hold"),
		a.moment("b begin", "b", "start no sooner than this, such as 16:00 or now+1hour"),
		a.moment("deadline", "t", "end no later than this"),
		a.Same("H hold", "", "H", "hold the job until scontrol release"),
		compat.Option{Names: "signal", Value: "signal@seconds", Help: "signal the steps, or with B: the script, ahead of the run limit", Set: a.setWarning},
		compat.Option{Names: "mail-type", Value: "types", Help: "when mail is sent: NONE, BEGIN, END, FAIL, TIME_LIMIT or ALL", Set: a.setMail},
		a.Same("mail-user", "addresses", "u", "where mail goes"),
		compat.Flag("Q quiet", &a.quiet, "report only errors"),
		compat.Always("m distribution", "block", "block:block"),
		compat.Always("hint", "multithread"),
		compat.Always("gpu-bind", "none"),
	)
}

func (a *allocation) resourceOptions(prefix string) []compat.Option {
	return []compat.Option{
		a.count("n ntasks", &a.Tasks, "the number of tasks"),
		a.count("c cpus-per-task", &a.CPUs, "job slots for each task, on one node"),
		{Names: "N nodes", Value: "count", Help: "the number of nodes; of a range, the lowest", Set: func(value string) error {
			least, most, ranged := strings.Cut(value, "-")
			if n, _ := compat.ParseCount(least, 1); ranged {
				if _, err := compat.ParseCount(most, n); err != nil {
					return err
				}
			}
			return a.count("", &a.Nodes, "").Set(least)
		}},
		a.count("ntasks-per-node tasks-per-node", &a.TasksPerNode, "the most tasks on a node"),
		a.count("cpus-per-gpu", &a.CPUsPerGPU, "job slots for each GPU"),
		{Names: "gres", Value: "gpu[:type][:count]", Help: "GPUs on each node; a type is a model, or a MIG profile such as 1g.10gb", Set: a.setGres, Variable: prefix + "GRES"},
		a.gpus("G gpus", compat.PerJob), a.gpus("gpus-per-node", compat.PerNode), a.gpus("gpus-per-task", compat.PerTask),
		a.memory("mem", compat.PerNode), a.memory("mem-per-cpu", compat.PerCPU), a.memory("mem-per-gpu", compat.PerGPU),
		{Names: "tmp", Value: "size", Help: "temporary space that each node must have", Set: func(value string) error {
			mib, err := resreq.ParseMemory(value, 0)
			a.Require("tmp", fmt.Sprintf("select[maxtmp>=%.0f]", math.Ceil(mib)))
			return err
		}},
		{Names: "C constraint", Value: "features", Help: "Boolean resources that the nodes must have, with & or | between them", Set: a.setConstraint},
		{Names: "L licenses", Value: "name[:count],...", Help: "the site's shared resources", Set: a.setLicenses},
		a.Exclusive("exclusive"),
		a.hosts("w nodelist", &a.nodeList, "run on these nodes"),
		a.hosts("x exclude", &a.excluded, "run on none of these"),
	}
}

func choice(names, yes, no string, to *bool, help string) compat.Option {
	return compat.Option{Names: names, Value: yes + "|" + no, Help: help, Set: func(value string) error {
		if *to = strings.EqualFold(value, yes); !*to && !strings.EqualFold(value, no) {
			return fmt.Errorf("want %s or %s", yes, no)
		}
		return nil
	}}
}

// plainFailure is for the values at which Slurm exits with 1, and not with 255.
func plainFailure(err error) error {
	if err == nil {
		return nil
	}
	return compat.Failure{Code: 1, Cause: err}
}

func (a *allocation) count(names string, to *int, help string) compat.Option {
	return compat.Option{Names: names, Value: "count", Help: help, Set: func(value string) (err error) {
		*to, err = compat.ParseCount(value, 1)
		return plainFailure(err)
	}}
}

func (a *allocation) moment(names, bsubs, help string) compat.Option {
	return compat.Option{Names: names, Value: "time", Help: help, Set: func(value string) error {
		now, err := zone.Now()
		if err != nil {
			return err
		}
		at, err := parseMoment(value, now)
		a.PassTime(bsubs, at)
		return err
	}}
}

// hosts may be empty, as templates leave it.
func (a *allocation) hosts(names string, to *[]string, help string) compat.Option {
	return compat.Option{Names: names, Value: "nodes", Help: help, Set: func(value string) (err error) {
		a.Blame("m")
		*to, err = job.UnfoldHosts(value)
		return err
	}}
}

func (a *allocation) setPartition(value string) error {
	a.Pass("q", strings.ReplaceAll(value, ",", " "))
	return nil
}

func (a *allocation) setLimit(value string) (err error) {
	a.limit, err = parseLimit(value)
	a.PassLimit("W", a.limit)
	return err
}

func (a *allocation) memory(names string, per compat.Per) compat.Option {
	return compat.Option{Names: names, Value: "size", Help: fmt.Sprintf("memory for each %s, in MB unless it ends in K, G or T", per), Set: func(value string) error {
		if a.memoryFrom == a.Source() && a.MemoryMiB.Per != per {
			return plainFailure(errors.New("--mem, --mem-per-cpu and --mem-per-gpu are mutually exclusive; keep one"))
		}
		mib, err := resreq.ParseMemory(value, 0)
		a.MemoryMiB, a.memoryFrom = compat.Amount{Of: int64(math.Ceil(min(mib, 1<<32))), Per: per}, a.Source()
		a.Blame("M")
		return err
	}}
}

func (a *allocation) gpus(names string, per compat.Per) compat.Option {
	return compat.Option{Names: names, Value: "type:count", Help: fmt.Sprintf("GPUs for each %s; the type may be left out", per), Set: func(value string) error {
		return a.setGPUs(value, per)
	}}
}

// setGPUs reads a type, a count, or both. Of counts that are given together, the one for the smallest part stands.
func (a *allocation) setGPUs(value string, per compat.Per) error {
	if strings.Contains(value, ",") {
		return errors.New("a job has GPUs of one type, and no other generic resource; keep one")
	}
	kind, count, both := strings.Cut(value, ":")
	if !both && kind != "" && strings.Trim(kind, "0123456789") == "" {
		kind, count = "", kind
	} else if !both {
		count = "1"
	}
	n, err := compat.ParseCount(count, 0)
	if a.Blame("gpu"); a.gpusFrom != a.Source() {
		a.GPUs, a.AllGPUs = compat.Amount{}, 0
	}
	if ranks := []compat.Per{compat.PerJob, compat.PerNode, compat.PerTask}; slices.Index(ranks, per) >= slices.Index(ranks, a.GPUs.Per) {
		a.GPUs = compat.Amount{Of: int64(n), Per: per}
	}
	if per == compat.PerJob {
		a.AllGPUs = n
	}
	if kind != "" || a.gpusFrom != a.Source() {
		err = errors.Join(err, a.SetGPUType(kind))
	}
	a.gpusFrom = a.Source()
	return err
}

func (a *allocation) setGres(value string) error {
	switch name, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(value, "gres:"), "gres/"), ":"); strings.ToLower(name) {
	case "none":
		return a.setGPUs("0", compat.PerNode)
	case "gpu":
		return plainFailure(a.setGPUs(rest, compat.PerNode))
	}
	return plainFailure(errors.New("Invalid generic resource (gres) specification; want gpu[:type][:count]")) //nolint:staticcheck // Slurm's sentence
}

func (a *allocation) setConstraint(value string) error {
	if strings.ContainsAny(value, "[]*") {
		return errors.New("counts and brackets have no equivalent; want features with & or | between them")
	}
	a.Require("features", "select["+strings.NewReplacer("&", " && ", ",", " && ", "|", " || ").Replace(value)+"]")
	return nil
}

func (a *allocation) setLicenses(value string) error {
	var usage []string
	for _, item := range text.SplitList(value) {
		name, count, counted := strings.Cut(item, ":")
		n, err := compat.ParseCount(either(counted, count, "1"), 1)
		if usage = append(usage, fmt.Sprintf("%s=%d/job", name, n)); err != nil {
			return err
		}
	}
	a.Require("licenses", "rusage["+strings.Join(usage, ",")+"]")
	return nil
}

func (a *allocation) setWarning(value string) error {
	value, toShell := strings.CutPrefix(value, "B:")
	name, ahead, timed := strings.Cut(value, "@")
	seconds, err := compat.ParseCount(either(timed, ahead, "60"), 0)
	a.Dialect.Warns = either(toShell, job.ToShell, job.ToSteps)
	a.Pass("wa", name)
	a.PassLimit("wt", time.Duration(max(seconds, 1))*time.Second)
	return err
}

func (a *allocation) setMail(value string) error {
	types := text.SplitList(strings.ToUpper(value))
	has := func(names ...string) bool {
		return slices.ContainsFunc(types, func(name string) bool { return slices.Contains(names, name) })
	}
	for _, name := range types {
		if !slices.Contains([]string{"NONE", "BEGIN", "END", "FAIL", "TIME_LIMIT", "ALL"}, name) {
			return fmt.Errorf("%s has no equivalent; want NONE, BEGIN, END, FAIL, TIME_LIMIT or ALL", name)
		}
	}
	a.PassMail(has("BEGIN", "ALL"), has("END", "ALL"), has("FAIL", "TIME_LIMIT"))
	return nil
}

// chooseNodes makes a list of nodes into -m, which only allows hosts. So the job must have as many as there are in it.
func (a *allocation) chooseNodes() error {
	listed, listErr := compat.HostNames(a.nodeList)
	excluded, err := compat.HostNames(a.excluded)
	switch {
	case listErr != nil || err != nil:
		return errors.Join(listErr, err)
	case a.Nodes > len(a.nodeList) && listed != "":
		return fmt.Errorf("--nodelist names %d of the job's %d nodes; name all, or none", len(a.nodeList), a.Nodes)
	case a.Nodes == 0:
		a.Nodes = len(a.nodeList)
	}
	if excluded != "" {
		listed = either(listed == "", "all", listed) + " ~" + strings.ReplaceAll(excluded, " ", " ~")
	}
	if listed != "" {
		a.Imply("m", listed)
	}
	return nil
}

// exported applies --export, in which ALL may stand anywhere.
func (a *allocation) exported(own []string) ([]string, error) {
	items := text.SplitList(a.export)
	if all := slices.IndexFunc(items, func(item string) bool { return strings.EqualFold(item, "all") }); all > 0 {
		items = append([]string{"all"}, slices.Delete(items, all, all+1)...)
	}
	env, err := lsf.ChooseVariables(own, strings.Join(items, ","))
	if err != nil {
		return nil, fmt.Errorf("--export %q: %w", a.export, err)
	}
	return env, nil
}

// environment adds the variables that repeat an option.
func (a *allocation) environment() ([]string, error) {
	env, err := a.exported(compat.Environment())
	tasks := either(a.Tasks == 0, max(a.Nodes, 1)*a.TasksPerNode, a.Tasks)
	gpus := map[compat.Per]string{compat.PerJob: "SLURM_GPUS", compat.PerNode: "SLURM_GPUS_PER_NODE", compat.PerTask: "SLURM_GPUS_PER_TASK"}[a.GPUs.Per]
	for _, v := range []struct {
		name  string
		value int
	}{
		{"SLURM_NTASKS", tasks}, {"SLURM_NPROCS", tasks}, {"SLURM_NTASKS_PER_NODE", a.TasksPerNode}, {"SLURM_CPUS_PER_TASK", a.CPUs},
		{"SLURM_CPUS_PER_GPU", a.CPUsPerGPU}, {gpus, int(a.GPUs.Of)},
	} {
		if v.value > 0 {
			env = append(env, fmt.Sprint(v.name, "=", v.value))
		}
	}
	return env, err
}

// submit begins any refusal with failed.
func (a *allocation) submit(failed string) (submitted api.Submitted, err error) {
	if err = errors.Join(a.chooseNodes(), a.passDependency()); err == nil {
		a.Env, err = a.environment()
	}
	if err == nil {
		submitted, err = a.Send()
	}
	if compat.NoSuchQueue(err) {
		return submitted, fmt.Errorf("%s\n%s: Invalid partition name specified", err.Error(), failed)
	} else if err != nil {
		return submitted, fmt.Errorf("%s: %w", failed, err)
	}
	a.Warn(submitted.Warnings...)
	return submitted, nil
}
