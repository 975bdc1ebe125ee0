package agent

import (
	"fmt"
	"path/filepath"

	"basalt/pkg/job"
	"basalt/pkg/launch"
)

// compatDir holds the commands of Slurm and Torque, which their jobs find first.
func (p planner) compatDir() string { return filepath.Join(p.programDir, "../bin/compat") }

// addStepFile names the file in which the steps that start from this host divide the job. Any job may run srun, which makes it.
func (p planner) addStepFile() {
	p.addFile(".steps", nil, job.StepFile)
	p.Files[len(p.Files)-1].OnDemand = true
}

// followDialect makes a job from sbatch, srun or qsub start and end as it would in its own system.
func (p planner) followDialect() {
	p.Gentle, p.WarnWhom = true, p.dialect.Warns
	if p.dialect.System == job.Slurm {
		p.Stdin = job.Naming{Spec: p.Spec, Key: p.Run.Key, Host: p.settings.Host}.Expand(p.Spec.Extras().Stdin)
		return
	}
	if !p.NeedsDir {
		p.Dir = p.Account.Home
	}
	p.named["PBS_NODEFILE"] = p.named["LSB_DJOB_HOSTFILE"]
	var gpus []byte
	for _, h := range p.Hosts {
		for i, device := range p.Devices {
			name := fmt.Sprint(i) // each host has as many, and only it knows its own names
			if h.Host == p.settings.Host && p.Share.Grants[device.Grant].Place == nil {
				name = p.deviceName(device, true)
			}
			gpus = fmt.Appendf(gpus, "%s-gpu%s\n", h.Host, name)
		}
	}
	p.addFile(".gpus", gpus, "PBS_GPUFILE")
}

// dialectVariables serves the first host alone, as srun gives each task its own.
func (p planner) dialectVariables() []string {
	if p.dialect.System == "" {
		return nil
	}
	placed := job.Placed{Spec: p.Spec, Key: p.Run.Key, GPUs: len(p.Devices)}
	for _, h := range p.Hosts {
		placed.Hosts, placed.Slots = append(placed.Hosts, h.Host), append(placed.Slots, h.Tasks)
	}
	if p.dialect.System == job.Torque {
		return placed.TorqueVariables(p.keys.Cluster)
	}
	variables := append(placed.SlurmVariables(), "SLURM_CLUSTER_NAME="+p.keys.Cluster)
	if p.Again {
		variables = append(variables, fmt.Sprint("SLURM_RESTART_COUNT=", p.Run.Run-1))
	}
	if p.dialect.IsTask {
		return launch.Override(variables, job.Step{Hosts: placed.Hosts[:1], Tasks: []int{1}}.Variables(0, 0))
	}
	return variables
}
