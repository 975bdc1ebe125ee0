package agent

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
)

const (
	visibleDevices = "CUDA_VISIBLE_DEVICES"
	pipeDirectory  = "CUDA_MPS_PIPE_DIRECTORY"
	logDirectory   = "CUDA_MPS_LOG_DIRECTORY"
	// plainNumbers is the variable by which a job asks for numbers in place of MIG UUIDs.
	plainNumbers = "BASALT_CUDA_NUMBERS"
)

// maxTaskVariables bounds the variables that are set once for each task.
const maxTaskVariables = 1024

// deviceName returns what the job's processes must call a device. CUDA counts only the devices that a process can open.
func (p planner) deviceName(d job.Device, numbers bool) string {
	grants := p.Share.Grants
	switch {
	case p.daemons != nil, !p.fenced && !p.numbersAgree():
		return uuidOf(grants, d)
	case !p.fenced, grants[d.Grant].Place != nil && (!numbers || len(p.Devices) > 1):
		return d.Visible
	}
	below := 0
	for _, other := range grants {
		if other.Index < grants[d.Grant].Index {
			below++
		}
	}
	return strconv.Itoa(below)
}

// numbersAgree reports whether CUDA numbers the host's GPUs as NVML does. It does not count one that is in MIG mode, or lost, as a GPU.
func (p planner) numbersAgree() bool {
	gpus, _ := p.gpus.Survey()
	return !p.gpus.Amiss() && !slices.ContainsFunc(gpus, func(g host.GPU) bool { return g.MIG })
}

// noteSharedMPS tells res which daemons must hear of a client before it is killed.
func (p planner) noteSharedMPS() {
	if p.daemons == nil || !strings.Contains(p.Share.GPU.MPS, "shared") {
		return
	}
	p.MPS = &launch.SharedMPS{Control: p.gpus.System.Program(mpsControl)}
	for _, s := range p.daemons {
		if !slices.Contains(p.MPS.Dirs, s.dir) {
			p.MPS.Dirs = append(p.MPS.Dirs, s.dir)
		}
	}
}

// gpuVariables hides every GPU from a job that has none. It also notes what is each task's own.
func (p planner) gpuVariables() (variables []string) {
	var names, hostNames []string
	numbers := len(p.Devices) > 0 && bytes.Contains(append([]byte{0}, bytes.ToUpper(p.Start.Env)...), []byte("\x00"+plainNumbers+"=Y"))
	for _, d := range p.Devices {
		names, hostNames = append(names, p.deviceName(d, numbers)), append(hostNames, d.Visible)
	}
	share := p.Share
	describe := func(suffix string, from, to int) (items []string) {
		if suffix != "" || p.daemons == nil || !strings.Contains(share.GPU.MPS, "nocvd") {
			items = append(items, visibleDevices+suffix+"="+strings.Join(names[from:to], ","))
		}
		if p.daemons != nil {
			items = append(items, pipeDirectory+suffix+"="+p.daemons[from].dir, logDirectory+suffix+"="+p.daemons[from].dir)
		}
		return items
	}
	if variables = describe("", 0, len(names)); len(names) > 0 {
		variables = append(variables, visibleDevices+"_ORIG="+strings.Join(hostNames, ","), "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	}
	p.noteSharedMPS()
	for i, s := range p.daemons {
		variables = append(variables, fmt.Sprintf("%s_DEVICE%d=%s", pipeDirectory, i, s.dir))
	}
	for task := 0; task < min(share.Tasks, maxTaskVariables) && len(names)+len(share.CPUs) > 0; task++ {
		var own launch.TaskPlan
		if len(names) > 0 {
			from, to := share.GPU.Share(task, share.Tasks)
			own.Env, variables = describe("", from, to), append(variables, describe(strconv.Itoa(task+1), from, to)...)
		}
		if len(share.CPUs) > 0 {
			own.CPUs = share.CPUs[task]
		}
		p.Tasks = append(p.Tasks, own)
	}
	return variables
}
