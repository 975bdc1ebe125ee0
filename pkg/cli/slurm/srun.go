package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
)

type srun struct {
	allocation
	jobID                            string
	pty, label, overlap, killOnFault bool
}

func newSrun(s *compat.Session) compat.Action { return &srun{allocation: newAllocation(s)} }

func (r *srun) Options() []compat.Option {
	all := append(r.options("SLURM_"),
		compat.Flag("pty", &r.pty, "run the first task on a pseudo-terminal"),
		compat.Flag("l label", &r.label, "put the task's number before each line"),
		compat.Option{Names: "jobid", Value: "job_ID", Help: "run as a step of this job", Variable: "SLURM_JOB_ID", Set: func(value string) error {
			r.jobID = value
			return either(value == "", compat.ErrEmpty, nil)
		}},
		compat.Flag("overlap external-launcher", &r.overlap, "share slots and GPUs with the job's other steps"),
		compat.Option{Names: "K kill-on-bad-exit", Value: "[0|1]", Help: "end all tasks once one fails", Set: func(value string) error {
			r.killOnFault = value != "0"
			return nil
		}},
		compat.Always("mpi", "none"), compat.Always("cpu-bind cpu_bind", "none", "no"),
		compat.Always("exact"), compat.Always("u unbuffered"), compat.Always("quit-on-interrupt"), compat.Always("E preserve-env"),
	)
	for i, o := range all {
		if o.Names == "c cpus-per-task" {
			all[i].Variable = "SRUN_CPUS_PER_TASK"
		}
	}
	if _, inside := enclosingJob(); inside && os.Getenv("LSB_RESTART") == "Y" {
		r.appends = true // a job that runs again keeps its earlier output, unless --open-mode says otherwise
	}
	return all
}

func (r *srun) Run(words []string) error {
	if len(words) == 0 {
		return errors.New("No command given to execute; write such as srun -n 2 hostname") //nolint:staticcheck // Slurm's sentence
	}
	r.CountByGPUs()
	if _, inside := enclosingJob(); inside || r.jobID != "" {
		return r.runStep(words)
	}
	// One plain task is the job's command. For any more, that is this srun again, which is then a step and must never submit.
	r.Dialect.IsTask = max(r.Tasks, r.Nodes, r.TasksPerNode, len(r.nodeList)) <= 1 && !r.label && r.stdin+r.stdout+r.stderr == ""
	if r.Submission.Command = `exec "$LSF_BINDIR"/compat/srun --jobid="$SLURM_JOB_ID" ` + lsf.ShellWords(r.Args()); r.Dialect.IsTask {
		if r.Submission.Command, r.Dialect.Warns = "exec "+lsf.ShellWords(words), ""; r.dir != "" {
			r.Imply("cwd", r.dir)
		}
	}
	r.JobName = cmp.Or(r.JobName, filepath.Base(words[0]))
	r.Imply(either(r.pty, "Is", "I"), "")
	submitted, err := r.submit("Unable to allocate resources")
	if err != nil {
		return err
	}
	return r.attend(submitted.Job)
}

// quietWait is how long a job may take to start without a word about it.
const quietWait = 2 * time.Second

func (r *srun) attend(id job.ID) error {
	var host string
	var waiting *time.Timer
	say := func(news string) {
		if !r.quiet {
			fmt.Fprintf(os.Stderr, "srun: job %d %s\n", id, news)
		}
	}
	exit, err := r.Attend(id, r.pty, func() {
		waiting = time.AfterFunc(quietWait, func() { say("queued and waiting for resources") })
	}, func(j *job.Job) {
		if !waiting.Stop() && host == "" {
			say("has been allocated resources")
		}
		host = j.Allocation.Shares[0].Host
	})
	switch {
	case err != nil:
		return err
	case exit.Failure != "":
		return compat.Failure{Code: max(exit.Code, 1), Cause: fmt.Errorf("job %d: %s", id, exit.Failure)}
	case exit.Code != 0 && r.Dialect.IsTask:
		return compat.Failure{Code: exit.Code, Cause: fmt.Errorf("%s: task 0: %s", host, describeExit(exit))}
	case exit.Code != 0:
		return compat.Failure{Code: exit.Code}
	}
	return nil
}
