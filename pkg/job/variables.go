package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/resreq"
)

// IsDialectVariable reports whether an item of an environment describes a job of Slurm's or Torque's, which makes it wrong
// for any other job. Those that a user sets to steer the commands, such as SLURM_TIME_FORMAT or PBS_ACCOUNT, do not.
func IsDialectVariable(item string) bool {
	const (
		slurm  = "JOB ARRAY_ STEP SUBMIT_ NODE NNODES NTASKS NPROCS PROCID LOCALID GTIDS TASK CPUS_ MEM_PER_ GPUS CLUSTER_NAME RESTART_COUNT"
		torque = "O_ JOB ARRAY NODE NUM_ NP= GPUFILE QUEUE ENVIRONMENT WALLTIME TASKNUM VNODENUM"
	)
	begins := func(system, names string) bool {
		rest, found := strings.CutPrefix(item, system)
		return found && slices.ContainsFunc(strings.Fields(names), func(name string) bool { return strings.HasPrefix(rest, name) })
	}
	return begins("SLURM_", slurm) || begins("PBS_", torque) || strings.HasPrefix(item, "SLURMD_NODENAME=")
}

// Variables of Basalt's own that differ between a job's hosts.
const (
	ExecHost     = "BASALT_EXEC_HOST"
	GivenDevices = "BASALT_GIVEN_DEVICES" // CUDA_VISIBLE_DEVICES, before the job could change it
)

// RankArgument asks lsfcmd to start a rank of Intel MPI with its own host's variables.
const RankArgument = "rank"

// IsHostVariable reports whether an item of a job's environment is right on one of its hosts only.
func IsHostVariable(item string) bool {
	starts := []string{
		"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER=", "CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY", "LSB_BIND_CPU_LIST=",
		"LSB_DJOB_HOSTFILE=", "LSB_DJOB_RANKFILE=", "LSB_AFFINITY_HOSTFILE=",
		"BASALT_RUN=", ExecHost + "=", GivenDevices + "=", StepFile + "=",
	}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(item, start) })
}

// Placed is a run as one of its hosts sees it.
type Placed struct {
	Spec  *Spec
	Key   Key
	Hosts []string
	Slots []int // on each host
	Here  int   // which of the hosts
	GPUs  int   // here
}

// Tasks returns the job's tasks on each host. A job from bsub has one for each slot that it was given.
func (p Placed) Tasks() []int {
	d, room := p.Spec.Dialect(), make([]int, len(p.Slots))
	if d.System == "" {
		return p.Slots
	}
	for i, slots := range p.Slots {
		room[i] = max(slots/d.CPUs, 1)
	}
	each, _ := Spread(d.Tasks, room)
	return each
}

// repeats writes 4, 4 and 2 as 4(x2),2.
func repeats(counts []int) string {
	var items []string
	for len(counts) > 0 {
		same := 1
		for same < len(counts) && counts[same] == counts[0] {
			same++
		}
		if items = append(items, strconv.Itoa(counts[0])); same > 1 {
			items[len(items)-1] += fmt.Sprintf("(x%d)", same)
		}
		counts = counts[same:]
	}
	return strings.Join(items, ",")
}

// variables is items of an environment.
type variables []string

func (v *variables) set(value any, names ...string) {
	for _, name := range names {
		*v = append(*v, name+"="+fmt.Sprint(value))
	}
}

// SlurmVariables returns those that describe the job.
func (p Placed) SlurmVariables() []string {
	var v variables
	spec, d := p.Spec, p.Spec.Dialect()
	v.set(d.SlurmID(p.Key), "SLURM_JOB_ID", "SLURM_JOBID")
	v.set(spec.BareName(), "SLURM_JOB_NAME")
	v.set(spec.Queue, "SLURM_JOB_PARTITION")
	v.set(spec.Project, "SLURM_JOB_ACCOUNT")
	v.set(spec.User, "SLURM_JOB_USER")
	v.set(spec.UID, "SLURM_JOB_UID")
	v.set(spec.Dir, "SLURM_SUBMIT_DIR")
	v.set(spec.FromHost, "SLURM_SUBMIT_HOST")
	v.set(FoldHosts(p.Hosts), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	v.set(len(p.Hosts), "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	v.set(repeats(p.Slots), "SLURM_JOB_CPUS_PER_NODE")
	v.set(repeats(p.Tasks()), "SLURM_TASKS_PER_NODE")
	v.set(p.Slots[p.Here], "SLURM_CPUS_ON_NODE")
	v.set(p.Hosts[p.Here], "SLURMD_NODENAME")
	v.set(0, "SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS")
	if p.GPUs > 0 {
		v.set(p.GPUs, "SLURM_GPUS_ON_NODE")
	}
	if memory := spec.Memory(); memory.Per == resreq.PerTask {
		v.set(memory.Amount, "SLURM_MEM_PER_CPU")
	} else if memory.Amount > 0 {
		v.set(memory.Amount, "SLURM_MEM_PER_NODE")
	}
	if spec.Array != nil {
		indices := spec.Array.Indices.Shifted(-d.Shift)
		v.set(p.Key.ID, "SLURM_ARRAY_JOB_ID")
		v.set(p.Key.Index-d.Shift, "SLURM_ARRAY_TASK_ID")
		v.set(indices.Len(), "SLURM_ARRAY_TASK_COUNT")
		v.set(indices[0].From, "SLURM_ARRAY_TASK_MIN")
		v.set(indices.Max(), "SLURM_ARRAY_TASK_MAX")
		v.set(indices[0].Step, "SLURM_ARRAY_TASK_STEP")
	}
	return v
}

// Step is the tasks of one srun, which are numbered host by host.
type Step struct {
	ID    int
	Hosts []string
	Tasks []int // on each host
}

// Variables returns those of one task, which replace the job's.
func (s Step) Variables(host, local int) []string {
	var v variables
	first, total := sum(s.Tasks[:host]), sum(s.Tasks)
	neighbours := make([]string, s.Tasks[host])
	for i := range neighbours {
		neighbours[i] = strconv.Itoa(first + i)
	}
	v.set(s.ID, "SLURM_STEP_ID", "SLURM_STEPID")
	v.set(FoldHosts(s.Hosts), "SLURM_STEP_NODELIST")
	v.set(len(s.Hosts), "SLURM_STEP_NUM_NODES", "SLURM_NNODES")
	v.set(total, "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS")
	v.set(repeats(s.Tasks), "SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE")
	v.set(host, "SLURM_NODEID")
	v.set(first+local, "SLURM_PROCID")
	v.set(local, "SLURM_LOCALID")
	v.set(strings.Join(neighbours, ","), "SLURM_GTIDS")
	return v
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// TorqueVariables returns those that describe the job.
func (p Placed) TorqueVariables(cluster string) []string {
	var v variables
	spec, d, name := p.Spec, p.Spec.Dialect(), p.Spec.Name
	if spec.Array != nil {
		name += fmt.Sprint("-", p.Key.Index-d.Shift)
		v.set(p.Key.Index-d.Shift, "PBS_ARRAYID", "PBS_ARRAY_INDEX")
	}
	v.set(d.TorqueID(p.Key, cluster), "PBS_JOBID")
	v.set(name, "PBS_JOBNAME")
	v.set(spec.Queue, "PBS_QUEUE")
	v.set(cmp.Or(spec.Written("q"), spec.Queue), "PBS_O_QUEUE")
	v.set(spec.FromHost, "PBS_O_HOST")
	v.set(cluster, "PBS_O_SERVER")
	v.set(len(p.Hosts), "PBS_NUM_NODES")
	v.set(p.Slots[0], "PBS_NUM_PPN")
	v.set(sum(p.Slots), "PBS_NP")
	v.set(p.Here, "PBS_NODENUM")
	v.set(0, "PBS_VNODENUM")
	v.set(1, "PBS_TASKNUM")
	if limit, set := spec.Limits[RunLimit]; set {
		v.set((limit+500)/1000, "PBS_WALLTIME")
	}
	if spec.Extras().Terminal != "" {
		v.set("PBS_INTERACTIVE", "PBS_ENVIRONMENT")
	} else {
		v.set("PBS_BATCH", "PBS_ENVIRONMENT")
	}
	return v
}

// StepFile is the variable that names a job's file in which its steps count themselves, and lock the slots and GPUs that they use.
const StepFile = "BASALT_STEP_FILE"
