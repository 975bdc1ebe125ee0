package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	slurmcmd "basalt/pkg/cli/slurm"
	"basalt/pkg/cli/torque"
	"basalt/pkg/job"
)

// useCompat puts Basalt's commands of Slurm and Torque first in PATH, unless the cluster is Slurm's.
func useCompat() error {
	if os.Getenv("PEERBENCH_PIDFILE") != "" {
		return nil
	}
	dir := filepath.Join(os.Getenv("LSF_BINDIR"), "compat")
	_, err := os.Stat(dir)
	return errors.Join(err, os.Setenv("PATH", dir+":"+os.Getenv("PATH")))
}

// everyCompatCommand has at least one line for each. RUN, PEND and ARRAY stand for such a job's ID, and SCRIPT for a file with directives.
const everyCompatCommand = `sbatch -H SCRIPT
sbatch -H -a 0-999 SCRIPT
sbatch -d afterok:ARRAY_7 SCRIPT
srun true
srun -N2 true
srun --jobid RUN true
squeue
squeue -t R
squeue -j PEND
squeue -r -j ARRAY
sinfo
sinfo -N -l
scancel -s URG RUN
scontrol hold PEND + scontrol release PEND
qsub -h SCRIPT
qstat
qstat -f PEND
qstat -q
qdel PEND + brequeue -e PEND`

// compatCommands times each with 10,000 jobs on 2 hosts, and then with ten times as many of both. The GPUs are full, and the rest pend.
func (b *bench) compatCommands() error {
	for _, cmd := range append(slurmcmd.Commands(), torque.Commands()...) {
		if !regexp.MustCompile("(?m)^" + cmd.Name).MatchString(everyCompatCommand) {
			return errors.New("no line times " + cmd.Name)
		}
	}
	script := filepath.Join(b.dir, "script")
	content := "#!/bin/sh\n#SBATCH --ignore-pbs -c2 --mem=10 -t 10 -o /dev/null\n#PBS -l nodes=1:ppn=2,mem=10mb,walltime=10:00 -o /dev/null\ntrue\n"
	if err := errors.Join(useCompat(), os.WriteFile(script, []byte(content), 0o644)); err != nil {
		return err
	}
	const sbatch, onAGPU = "sbatch --parsable -o /dev/null ", "--gres=gpu:7g.80gb "
	running, runningErr := run(sbatch+"--wrap", "sleep 3600")
	_, fillErr := fill(scaled(10000)*b.times, job.Option{Name: "gpu", Value: "num=1:mig=7/7"})
	array, arrayErr := run(sbatch+onAGPU+"-a 0-999 --wrap", "true")
	pending, err := run(sbatch+onAGPU+"--wrap", "true")
	id := func(out []byte) string { return strings.TrimSpace(string(out)) }
	_, startErr := run("bwait -w", fmt.Sprintf("started(%s)", id(running)))
	if err = errors.Join(err, runningErr, fillErr, arrayErr, startErr); err != nil {
		return err
	}
	return b.timeLines("", everyCompatCommand, strings.NewReplacer("RUN", id(running), "PEND", id(pending), "ARRAY", id(array), "SCRIPT", script))
}

// slurmCommands times the same lines on Basalt and on Slurm.
func (b *bench) slurmCommands() error {
	if err := useCompat(); err != nil {
		return err
	}
	jobs := scaled(2000)
	row := func(line string) figure { return figure{Row: "`" + line + "` beside Slurm, ms"} }
	err := errors.Join(b.median(row("srun true"), 15, "srun true"), b.median(row("srun -n4 true"), 15, "srun -n4 true"), b.median(row("sinfo"), 101, "sinfo"))
	each, _, holdErr := timed(jobs, 1, b.hold, "true")
	last, lastErr := run(b.hold, "true")
	if err = errors.Join(err, holdErr, lastErr); err != nil {
		return err
	}
	b.record(figure{Row: row("sbatch").Row, Value: median(each)})
	id := strings.TrimSpace(string(last))
	return errors.Join(
		b.median(figure{Row: fmt.Sprintf("`squeue` of %d jobs, ms", jobs)}, 21, b.list),
		b.median(row("squeue -j"), 101, b.query, id),
		b.median(figure{Row: fmt.Sprintf("`scancel` of %d jobs, ms", jobs)}, 1, b.dialect.cancel),
	)
}
