package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// rankTool ends the value of I_MPI_GTOOL by which Intel MPI starts each rank through lsfcmd.
const rankTool = "/lsfcmd " + job.RankArgument + ":all"

// spreadsGPUs reports whether the job has several hosts and asks for GPUs, even if none is on this host.
func (p planner) spreadsGPUs() bool {
	asks := func(choice resreq.Choice) bool { return choice.FirstGPU() != nil }
	return len(p.Hosts) > 1 && (len(p.Devices) > 0 || slices.ContainsFunc(p.Spec.Needs.Alternatives(), asks))
}

// mpiDefaults keeps mpirun from giving the first host's devices to the ranks on the others. The submitter's own values replace them.
func (p planner) mpiDefaults() []string {
	if !p.spreadsGPUs() {
		return nil
	}
	defaults := []string{"HYDRA_ENV=none"} // MPICH then copies nothing, and blaunch carries the rest
	// Intel MPI has no such variable. It cannot read the name of a tool that has one of these characters.
	if dir := filepath.Join(p.programDir, "../bin"); !strings.ContainsAny(dir, " \t:;=@") {
		defaults = append(defaults, "I_MPI_GTOOL="+dir+rankTool)
	}
	return defaults
}

// isRankTool reports whether an item of the submitter's environment is a parent job's I_MPI_GTOOL, which names that job's build.
func isRankTool(item string) bool {
	return strings.HasPrefix(item, "I_MPI_GTOOL=") && strings.HasSuffix(item, rankTool)
}

// givenDevices repeats the host's devices under a name by which a rank can tell whether the user has chosen others.
func (p planner) givenDevices() []string {
	if !p.spreadsGPUs() {
		return nil
	}
	for _, item := range p.HostEnv {
		if devices, found := strings.CutPrefix(item, visibleDevices+"="); found {
			return []string{job.GivenDevices + "=" + devices}
		}
	}
	return nil
}
