package slurm

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/stream"
)

type sbatch struct {
	allocation
	wrap                  string
	parsable, wait, noPBS bool
}

var marking = compat.Marking{Prefix: "#SBATCH"}

func newSbatch(s *compat.Session) compat.Action { return &sbatch{allocation: newAllocation(s)} }

func (b *sbatch) Options() []compat.Option {
	rerun := func(names string, again bool, help string) compat.Option {
		return compat.Option{Names: names, Help: help, Set: func(string) error {
			b.PassRerun(again)
			return nil
		}}
	}
	all := append(b.options("SBATCH_"),
		compat.Option{Names: "a array", Value: "indices", Help: "an array, such as 0-99%10, of which 10 run at once", Variable: "SBATCH_ARRAY_INX", Set: func(value string) error {
			return plainFailure(b.SetArray(value))
		}},
		compat.Text("wrap", "line", &b.wrap, "run this shell line in place of a script"),
		compat.Flag("parsable", &b.parsable, "print only the job's ID"),
		compat.Flag("W wait", &b.wait, "wait for the job, and exit with its code"),
		rerun("requeue", true, "run the job again if its host fails"), rerun("no-requeue", false, "do not, whatever the queue says"),
		compat.Option{Names: "get-user-env", Help: "add to the environment by a login", Set: func(string) error {
			b.Pass("L", cmp.Or(os.Getenv("SHELL"), "/bin/sh"))
			return nil
		}},
		compat.Flag("ignore-pbs", &b.noPBS, "say nothing of #PBS lines, which are never read"),
		compat.Always("wait-all-nodes", "0", "1"),
	)
	for i, o := range all {
		all[i].Variable = cmp.Or(o.Variable, map[string]string{
			"J job-name": "SBATCH_JOB_NAME", "o output": "SBATCH_OUTPUT", "e error": "SBATCH_ERROR", "export": "SBATCH_EXPORT", "C constraint": "SBATCH_CONSTRAINT",
			"G gpus": "SBATCH_GPUS", "mem": "SBATCH_MEM_PER_NODE", "mem-per-cpu": "SBATCH_MEM_PER_CPU", "mem-per-gpu": "SBATCH_MEM_PER_GPU",
			"gpus-per-node": "SBATCH_GPUS_PER_NODE", "gpus-per-task": "SBATCH_GPUS_PER_TASK", "cpus-per-gpu": "SBATCH_CPUS_PER_GPU", "exclusive": "SBATCH_EXCLUSIVE",
			"i input": "SBATCH_INPUT", "open-mode": "SBATCH_OPEN_MODE", "signal": "SBATCH_SIGNAL", "W wait": "SBATCH_WAIT",
			"requeue": "SBATCH_REQUEUE", "no-requeue": "SBATCH_NO_REQUEUE", "ignore-pbs": "SBATCH_IGNORE_PBS",
		}[o.Names])
	}
	return all
}

func (b *sbatch) Run(words []string) error {
	name, warnings, err := b.readCommand(words)
	if err != nil {
		return err
	}
	b.JobName = cmp.Or(b.JobName, name)
	b.CountByGPUs()
	b.passFiles()
	submitted, err := b.submit("Batch job submission failed")
	if err != nil {
		return err
	}
	b.Warn(warnings...)
	if b.parsable {
		b.Printf("%d\n", submitted.Job)
	} else if !b.quiet {
		b.Printf("Submitted batch job %d\n", submitted.Job)
	}
	if err := b.Out().Flush(); err != nil {
		b.Notef("Submitted batch job %d", submitted.Job)
		return err
	} else if !b.wait {
		return nil
	}
	return b.await(submitted.Job)
}

// readCommand takes the job from --wrap, a file or stdin, and returns its default name.
func (b *sbatch) readCommand(words []string) (name string, warnings []string, err error) {
	if b.Submission.Command = b.wrap; b.wrap != "" && len(words) > 0 {
		return "", nil, errors.New("Script arguments not permitted with --wrap option") //nolint:staticcheck // Slurm's sentence
	} else if b.wrap != "" {
		return "wrap", nil, nil
	}
	file := append(words, "")[0]
	script, err := compat.ReadScript(file)
	if err != nil {
		return "", nil, err
	} else if !strings.HasPrefix(script, "#!") {
		return "", nil, errors.New("This does not look like a batch script; its very first line must name an interpreter, as #!/bin/sh does") //nolint:staticcheck // Slurm's sentence
	}
	*b = sbatch{allocation: newAllocation(b.Session)}
	if warnings, err = b.Obey(script, marking); err == nil && b.wrap != "" {
		err = errors.New("--wrap is no option of a script; remove it")
	}
	if theirs, _, _ := (compat.Marking{Prefix: "#PBS"}).Directives(script); len(theirs) > 0 && !b.noPBS {
		warnings = append(warnings, "the script's #PBS lines are not read; qsub reads them")
	}
	if b.Script = []byte(script); file == "" {
		return "sbatch", warnings, err
	}
	b.Submission.Command, b.Arguments = lsf.ShellWords(words), lsf.ShellWords(words[1:])
	return filepath.Base(file), warnings, err
}

func (b *sbatch) passFiles() {
	overwrite := either(b.appends, "", "o")
	file := func(name string) string { return either(strings.EqualFold(name, "none"), os.DevNull, name) }
	b.Imply("o"+overwrite, cmp.Or(file(b.stdout), either(b.Dialect.Array, "slurm-%A_%a.out", "slurm-%j.out")))
	for name, value := range map[string]string{"e" + overwrite: file(b.stderr), "i": file(b.stdin), "cwd": b.dir} {
		if value != "" {
			b.Imply(name, value)
		}
	}
}

// await exits with the highest code of an array's elements, and as in Slurm with 1 for one that a signal ended.
func (b *sbatch) await(id job.ID) error {
	records, err := b.AwaitEnd(id)
	worst := 0
	for _, record := range records {
		switch end := record.Job.End; {
		case end == nil: // it has just been requeued
			return b.await(id)
		case end.Signal != 0 || end.Reason != "" && end.Code <= 0:
			if worst = max(worst, 1); end.Code == job.NoCode && len(records) == 1 {
				b.Complain(errors.New(string(end.Reason)))
			}
		default:
			worst = max(worst, lsf.ExitCode(stream.Exit{Code: end.Code}))
		}
	}
	if err != nil || worst == 0 {
		return err
	}
	return compat.Failure{Code: worst}
}
