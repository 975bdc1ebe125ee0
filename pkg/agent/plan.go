package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/launch"
)

// plan turns an order into all that res needs.
func (a *agent) plan(order api.Start, account launch.Account, devices []job.Device) (*launch.Plan, error) {
	spec := order.Spec
	p := &launch.Plan{
		Account: account, Dir: spec.Dir, Umask: spec.Umask, Devices: devices,
		Stdout: spec.Stdout.For(order.Run.Job, ".out"), Stderr: spec.Stderr.For(order.Run.Job, ".err"),
		Marker: fmt.Sprintf("BASALT_RUN=%s/%s/%v", a.keys.Cluster, a.settings.Host, order.Run),
	}
	if a.cgroups != nil {
		p.Cgroup = new(a.cgroups.Child("job." + order.Run.String()))
	}
	if p.Script = order.Script; p.Script == nil {
		p.Command = spec.Command
	}
	if p.Script != nil || p.Stdout.Path == "" {
		dir, err := a.spool.UserDir(account)
		if err != nil {
			return nil, err
		}
		if p.Script != nil {
			p.JobFile = filepath.Join(dir, order.Run.String()+".job")
		}
		if p.KeptOutput = p.Stdout.Path == ""; p.KeptOutput {
			p.Stdout.Path = filepath.Join(dir, fmt.Sprintf("%d.out", order.Run.Job))
		}
	}
	p.Env = a.environment(order, p)
	return p, nil
}

// environment is the submitter's, with the job's own variables in place of any that it inherited.
func (a *agent) environment(order api.Start, p *launch.Plan) []string {
	spec, name, tasks := order.Spec, a.settings.Host, order.Spec.Tasks
	own := []string{
		p.Marker,
		fmt.Sprint("LSB_JOBID=", order.Run.Job), fmt.Sprint("LSB_BATCH_JID=", order.Run.Job), "LSB_JOBINDEX=0",
		"LSB_JOBNAME=" + (&job.Job{Spec: spec}).Name(), "LSB_QUEUE=" + spec.Queue, "LSB_JOB_EXECUSER=" + spec.User,
		"LSB_SUB_HOST=" + spec.FromHost, "LS_SUBCWD=" + spec.Dir,
		fmt.Sprintf("LSB_MCPU_HOSTS=%s %d ", name, tasks),
		fmt.Sprint("LSB_DJOB_NUMPROC=", tasks), fmt.Sprint("LSB_MAX_NUM_PROCESSORS=", tasks),
		"LSF_ENVDIR=" + a.settings.EnvDir,
	}
	// An empty value here only drops what was inherited.
	optional := []string{
		"LSB_OUTPUTFILE=" + spec.Stdout.For(order.Run.Job, ".out").Path, "LSB_ERRORFILE=" + p.Stderr.Path, "LSB_JOBFILENAME=" + p.JobFile,
		"LSB_HOSTS=" + hostList(name, tasks), "PWD=", "LS_EXECCWD=",
	}
	own = append(own, gpuVariables(spec, p.Devices)...)

	replaced := map[string]bool{}
	for _, item := range slices.Concat(own, optional) {
		key, _, _ := strings.Cut(item, "=")
		replaced[key] = true
	}
	var env []string
	for item := range strings.SplitSeq(string(order.Env), "\x00") {
		if key, _, _ := strings.Cut(item, "="); key != "" && !replaced[key] && !strings.HasPrefix(key, visibleDevices) {
			env = append(env, item)
		}
	}
	return slices.Concat(env, own, slices.DeleteFunc(optional, func(item string) bool { return strings.IndexByte(item, '=') == len(item)-1 }))
}

// maxHostList keeps LSB_HOSTS short. Past it, as in LSF, only LSB_MCPU_HOSTS is set.
const maxHostList = 4096

func hostList(name string, tasks int) string {
	if (len(name)+1)*tasks > maxHostList {
		return ""
	}
	return strings.TrimSpace(strings.Repeat(name+" ", tasks))
}

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// maxTaskVariables bounds the variables that are set once for each task.
const maxTaskVariables = 1024

// gpuVariables hides every GPU from a job that has none.
func gpuVariables(spec *job.Spec, devices []job.Device) []string {
	var names []string
	for _, d := range devices {
		names = append(names, d.Visible)
	}
	all := strings.Join(names, ",")
	variables := []string{visibleDevices + "=" + all}
	if len(devices) == 0 {
		return variables
	}
	variables = append(variables, visibleDevices+"_ORIG="+all, "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	for task := range min(spec.Tasks, maxTaskVariables) {
		from, to := spec.Needs.GPU.Share(task, spec.Tasks)
		variables = append(variables, visibleDevices+strconv.Itoa(task+1)+"="+strings.Join(names[from:to], ","))
	}
	return variables
}
