package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/launch"
)

// setEnvironment gives the job its submitter's, with its own variables in place of any that it inherited.
func (p planner) setEnvironment() {
	p.HostEnv = append(p.gpuVariables(), p.Marker, job.ExecHost+"="+p.settings.Host)
	p.HostEnv = append(p.HostEnv, p.givenDevices()...)
	p.addStepFile()
	optional := p.optionalVariables()
	for _, name := range slices.Sorted(maps.Keys(optional)) {
		item := name + "=" + optional[name]
		switch {
		case optional[name] == "":
		case job.IsHostVariable(item):
			p.HostEnv = append(p.HostEnv, item)
		default:
			p.Plan.Env = append(p.Plan.Env, item)
		}
	}
	var inherited []string
	// sbatch and qsub have replaced a parent job's variables by this one's. With no parent, they are the user's own.
	_, inSlurm := p.submitted("SLURM_JOB_ID")
	_, inTorque := p.submitted("PBS_JOBID")
	keepsAll := p.dialect.System != "" || !inSlurm && !inTorque
	for item := range strings.SplitSeq(string(p.Start.Env), "\x00") {
		name, _, _ := strings.Cut(item, "=")
		_, own := optional[name]
		ofParentJob := own || launch.IsDeviceVariable(item) || isRankTool(item) || !keepsAll && job.IsDialectVariable(item)
		if name != "" && !ofParentJob {
			inherited = append(inherited, item)
		}
	}
	path := "/usr/local/bin:/usr/bin:/bin:" + filepath.Join(p.programDir, "../bin")
	if p.dialect.System != "" {
		path = p.compatDir() + ":" + path
	}
	basics := []string{
		"HOME=" + p.Account.Home, "USER=" + p.Spec.User, "LOGNAME=" + p.Spec.User, "SHELL=" + cmp.Or(p.Spec.Extras().LoginShell, "/bin/sh"),
		"PATH=" + path,
	}
	basics = append(basics, p.mpiDefaults()...)
	inherited = launch.Override(launch.Override(basics, inherited), p.Spec.Extras().Env)
	p.Plan.Env = launch.Override(inherited, slices.Concat(p.jobVariables(), p.dialectVariables(), p.Plan.Env, p.HostEnv))
}

// submitted looks a variable up in the submitter's environment.
func (p planner) submitted(name string) (value string, set bool) {
	prefix := []byte(name + "=")
	for item := range bytes.SplitSeq(p.Start.Env, []byte{0}) {
		if rest, found := bytes.CutPrefix(item, prefix); found {
			value, set = string(rest), true
		}
	}
	return value, set
}

func (p planner) jobVariables() []string {
	spec, key, tasks, hosts := p.Spec, p.Run.Key, 0, ""
	for _, h := range p.Hosts {
		tasks, hosts = tasks+h.Tasks, hosts+h.Host+" "+strconv.Itoa(h.Tasks)+" "
	}
	return []string{
		fmt.Sprint("LSB_JOBID=", key.ID), fmt.Sprint("LSB_JOBINDEX=", key.Index), fmt.Sprint("LSB_BATCH_JID=", key),
		"LSB_JOBNAME=" + (&job.Job{Index: key.Index, Spec: spec}).Name(), "LSB_QUEUE=" + spec.Queue, "LSB_PROJECT_NAME=" + spec.Project,
		"LSB_JOB_EXECUSER=" + spec.User, "LSB_SUB_HOST=" + spec.FromHost, "LS_SUBCWD=" + spec.Dir, "LSB_MCPU_HOSTS=" + hosts,
		fmt.Sprint("LSB_DJOB_NUMPROC=", tasks), fmt.Sprint("LSB_MAX_NUM_PROCESSORS=", tasks), "LSB_EFFECTIVE_RSRCREQ=" + p.Requirement,
		fmt.Sprint("LSB_EXIT_PRE_ABORT=", launch.AbortCode), "LSF_ENVDIR=" + p.settings.EnvDir, "LSF_SERVERDIR=" + p.serverDir,
		"LSF_BINDIR=" + filepath.Join(p.programDir, "../bin"), "LSF_LIBDIR=" + filepath.Join(p.programDir, "../lib"),
	}
}

// maxHostList keeps LSB_HOSTS short. Past it, as in LSF, only LSB_MCPU_HOSTS is set.
const maxHostList = 4096

// optionalVariables returns those that only some jobs have. An empty one is still not inherited.
func (p planner) optionalVariables() map[string]string {
	spec, key := p.Spec, p.Run.Key
	stdout, _ := spec.Outputs(key, p.Hosts[0].Host)
	variables := map[string]string{
		"LSB_OUTPUTFILE": stdout.Path, "LSB_ERRORFILE": p.Stderr.Path, "LSB_JOBFILENAME": "", "LSB_AFFINITY_HOSTFILE": "",
		"LSB_BIND_CPU_LIST": commas(slices.Concat(p.Share.CPUs...)), "LSB_HOSTS": "", "LSB_JOBINDEX_END": "", "LSB_JOBINDEX_STEP": "",
		"LSB_INTERACTIVE": "", "LSB_RESTART": "", "LSB_EXIT_REQUEUE": spec.Written("Q"), "LSB_JOBGROUP": spec.Group,
		"LSB_APPLICATION_NAME": spec.App, "LSB_OUTDIR": p.OutDir, job.GivenDevices: "",
	}
	maps.Copy(variables, p.named)
	if list := p.Files[slices.IndexFunc(p.Files, func(f launch.File) bool { return f.Path == p.named["LSB_DJOB_HOSTFILE"] })].Content; len(list) <= maxHostList {
		variables["LSB_HOSTS"] = strings.Join(strings.Fields(string(list)), " ")
	}
	for i := 0; spec.Array != nil && i < len(spec.Array.Indices); i++ {
		if r := spec.Array.Indices[i]; (job.Ranges{r}).Position(key.Index) >= 0 {
			variables["LSB_JOBINDEX_END"], variables["LSB_JOBINDEX_STEP"] = strconv.Itoa(r.To), strconv.Itoa(r.Step)
		}
	}
	if p.Terminal != "" {
		variables["LSB_INTERACTIVE"] = "Y"
	}
	if p.Again {
		variables["LSB_RESTART"] = "Y"
	}
	return variables
}
