package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/stream"
)

// enclosingJob returns the job that this process is in, whichever command has submitted it.
func enclosingJob() (key job.Key, inside bool) {
	target, err := job.ParseTarget(os.Getenv("LSB_JOBID"))
	index, _ := strconv.Atoi(os.Getenv("LSB_JOBINDEX")) // without one it is no element
	return job.Key{ID: target.ID, Index: index}, err == nil && target.ID != 0
}

// stepTargets returns what --jobid or SLURM_JOB_ID names, or else the enclosing job.
func (r *srun) stepTargets() ([]job.Target, error) {
	if r.jobID == "" {
		key, _ := enclosingJob()
		return []job.Target{job.TargetOf(key)}, nil
	}
	refs, err := parseRefs(r.jobID)
	if err != nil {
		return nil, err
	}
	return r.Resolve(refs)
}

// findJob returns the running job of which this srun is a step.
func (r *srun) findJob() (*job.Job, error) {
	targets, err := r.stepTargets()
	if err != nil {
		return nil, err
	}
	records, _, err := r.Records(api.JobQuery{Filter: api.Filter{Targets: targets}})
	if err != nil {
		return nil, err
	}
	if len(targets) != 1 || len(records) != 1 || !records[0].Job.Booked() {
		//nolint:staticcheck // Slurm's sentence
		return nil, fmt.Errorf("Unable to confirm allocation for job %s: it is not one job that runs; "+
			"unset SLURM_JOB_ID and LSB_JOBID, and leave out --jobid, to start a new one", cmp.Or(r.jobID, os.Getenv("LSB_JOBID")))
	}
	return records[0].Job, nil
}

// demandOn fills in from the job what the options leave open.
func (r *srun) demandOn(j *job.Job) (demand, error) {
	d := demand{nodes: r.Nodes, tasks: r.Tasks, onNode: r.TasksPerNode, cpus: cmp.Or(r.CPUs, j.Spec.Dialect().CPUs), gpus: r.GPUs}
	if inherited, _ := strconv.ParseInt(os.Getenv("SLURM_GPUS_PER_TASK"), 10, 16); d.gpus.Per == "" && inherited > 0 {
		d.gpus = compat.Amount{Of: inherited, Per: compat.PerTask}
	}
	hosts, slots := compat.Hosts(j)
	for _, name := range r.nodeList {
		if !slices.Contains(hosts, name) && cmp.Or(r.Nodes, len(r.nodeList)) >= len(r.nodeList) {
			return d, fmt.Errorf("%s is not among its nodes, %s", name, job.FoldHosts(hosts))
		}
	}
	own, nodes, tasks, room := job.Placed{Spec: j.Spec, Slots: slots}.Tasks(), 0, 0, 0
	for i, share := range j.Allocation.Shares {
		n := node{name: share.Host, slots: share.Tasks}
		for _, grant := range share.Grants {
			n.gpus += grant.Count
		}
		n.allowed = (r.nodeList == nil || slices.Contains(r.nodeList, n.name)) && !slices.Contains(r.excluded, n.name)
		if d.all = append(d.all, n); n.allowed && (r.Nodes == 0 || nodes < r.Nodes) {
			nodes, tasks, room = nodes+1, tasks+cmp.Or(r.TasksPerNode, max(min(own[i], n.slots/d.cpus), 1)), room+n.slots/d.cpus
		}
	}
	if d.tasks = cmp.Or(d.tasks, tasks); d.tasks > room && r.CPUs == 0 {
		d.cpus = 1 // more tasks than the job has share its tasks' CPUs
	}
	if d.nodes = min(d.nodes, d.tasks); d.gpus.Per == compat.PerJob {
		d.nodes = cmp.Or(d.nodes, min(nodes, d.tasks, int(d.gpus.Of)))
		d.gpus = compat.Amount{Of: compat.DivideUp(d.gpus.Of, int64(max(d.nodes, 1))), Per: compat.PerNode}
	}
	return d, nil
}

func (r *srun) runStep(words []string) error {
	j, err := r.findJob()
	if err != nil {
		return err
	}
	id := j.Spec.Dialect().SlurmID(j.Key())
	d, err := r.demandOn(j)
	var step claim
	if err == nil {
		enclosing, _ := enclosingJob()
		ledger := either(enclosing == j.Key(), os.Getenv(job.StepFile), "")
		// A step within a step shares what that has.
		step, err = d.claim(ledger, r.overlap || os.Getenv("SLURM_STEP_ID") != "", func() {
			if !r.quiet {
				r.Notef("srun: Job %s step creation temporarily disabled, retrying", id)
			}
		})
	}
	if err != nil {
		return fmt.Errorf("Unable to create step for job %s: %w", id, err) //nolint:staticcheck // Slurm's sentence
	}
	defer step.release()
	files := &streams{srun: r, opened: map[string]*sink{}}
	tasks, err := r.tasksOf(j, step, words, files)
	if err != nil {
		return err
	}
	input, err := files.input()
	if err != nil {
		return err
	}
	code := r.runTasks(j.Key(), tasks, input)
	if err := files.flush(); err != nil || code == 0 {
		return err
	}
	return compat.Failure{Code: code}
}

func (r *srun) tasksOf(j *job.Job, step claim, words []string, files *streams) (tasks []lsf.Task, err error) {
	dir, _ := filepath.Abs(r.dir) // without one, a task starts where the job did
	if info, err := os.Stat(dir); r.dir != "" && (err != nil || !info.IsDir()) {
		return nil, fmt.Errorf("--chdir %q: that is no directory here", r.dir)
	}
	env, err := r.exported(os.Environ())
	if err != nil {
		return nil, err
	} else if r.export != "" { // which never takes away the job's own, or the means to find a program
		env = append(slices.DeleteFunc(os.Environ(), func(item string) bool { return !isKeptInSteps(item) }), env...)
	}
	if r.CPUs > 0 {
		env = append(env, fmt.Sprint("SLURM_CPUS_PER_TASK=", r.CPUs))
	}
	placed := job.Placed{Spec: j.Spec, Key: j.Key()}
	placed.Hosts, placed.Slots = compat.Hosts(j)
	for n, host := range step.Hosts {
		placed.Here, placed.GPUs = slices.Index(placed.Hosts, host), step.gpusOn[n]
		onNode := slices.Concat(env, placed.SlurmVariables())
		for local := range step.Tasks[n] {
			naming := job.Naming{Spec: j.Spec, Key: j.Key(), Host: host, Step: strconv.Itoa(step.ID), NodeRank: n, TaskID: len(tasks)}
			task := lsf.Task{Host: host, Reads: files.isReadBy(len(tasks)), Task: api.Task{
				// The shell searches PATH, and unlike env takes no word for an assignment.
				Argv: append([]string{"/bin/sh", "-c", `exec "$@"`, "srun"}, words...), Dir: dir, Pty: r.pty && len(tasks) == 0,
				Env: lastOfEach(slices.Concat(onNode, step.Variables(n, local))), Devices: step.devices[len(tasks)],
			}}
			if task.Stdout, task.Stderr, err = files.outputs(naming, step.size()); err != nil {
				return nil, err
			}
			tasks = append(tasks, task)
		}
	}
	return tasks, nil
}

func isKeptInSteps(item string) bool {
	return slices.ContainsFunc([]string{"SLURM", "LSB_", "LSF_", "BASALT_", "PATH=", "HOME=", "USER="}, func(start string) bool { return strings.HasPrefix(item, start) })
}

// lastOfEach keeps the last value of each variable.
func lastOfEach(env []string) []string {
	seen := make(map[string]bool, len(env))
	slices.Reverse(env)
	env = slices.DeleteFunc(env, func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
	slices.Reverse(env)
	return env
}

// killWait is how long a task has between SIGTERM and SIGKILL.
const killWait = 30 * time.Second

// runTasks returns the highest exit code.
func (r *srun) runTasks(key job.Key, tasks []lsf.Task, input *os.File) (worst int) {
	signals := lsf.CatchSignals(syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGWINCH)
	endAfter := func(wait time.Duration) {
		time.AfterFunc(wait, func() { signals <- syscall.SIGTERM })
		time.AfterFunc(wait+killWait, func() { signals <- syscall.SIGKILL })
	}
	if r.limit > 0 {
		endAfter(r.limit)
	}
	var faults []string
	ranks := map[string]job.Ranges{}
	r.RunTasks(key, tasks, input, signals, func(i int, exit stream.Exit, err error) {
		if err != nil {
			exit = stream.Exit{Code: 1, Failure: err.Error()}
		} else if exit.Code == 0 {
			return
		}
		if worst == 0 && (r.killOnFault || err != nil) {
			endAfter(0)
		}
		fault := tasks[i].Host + "\x00" + describeExit(exit)
		if worst = max(worst, exit.Code); ranks[fault] == nil {
			faults = append(faults, fault)
		}
		ranks[fault] = append(ranks[fault], job.Range{From: i, To: i, Step: 1})
	})
	for _, fault := range faults {
		host, what, _ := strings.Cut(fault, "\x00")
		r.Complain(errors.New(host + either(len(ranks[fault]) > 1, ": tasks ", ": task ") + joined(ranks[fault]).String() + ": " + what))
	}
	return worst
}

// joined makes ranges of single numbers that follow each other.
func joined(singles job.Ranges) (ranges job.Ranges) {
	slices.SortFunc(singles, func(a, b job.Range) int { return a.From - b.From })
	for _, single := range singles {
		if last := len(ranges) - 1; last >= 0 && ranges[last].To+1 == single.From {
			ranges[last].To++
		} else {
			ranges = append(ranges, single)
		}
	}
	return ranges
}

func describeExit(exit stream.Exit) string {
	if exit.Failure != "" {
		return strings.ToUpper(exit.Failure[:1]) + exit.Failure[1:]
	}
	return fmt.Sprint("Exited with exit code ", exit.Code)
}
