package conf

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/job"
)

// Params is lsb.params.
type Params struct {
	DefaultQueues     []string      `cbor:"1,keyasint,omitempty"`
	DefaultApp        string        `cbor:"2,keyasint,omitempty"`
	DefaultProject    string        `cbor:"3,keyasint,omitempty"`
	CleanPeriod       time.Duration `cbor:"4,keyasint,omitempty"`
	TerminateInterval time.Duration `cbor:"5,keyasint,omitempty"`
	MaxArraySize      int           `cbor:"6,keyasint,omitempty"`
	MaxPriority       int           `cbor:"7,keyasint,omitempty"`
	MaxRequeues       int           `cbor:"8,keyasint,omitempty"`
	MaxPreExec        int           `cbor:"9,keyasint,omitempty"`
	ReservePerTask    bool          `cbor:"10,keyasint,omitempty"`
	MergeGPU          bool          `cbor:"11,keyasint,omitempty"`
	DependOnLast      bool          `cbor:"12,keyasint,omitempty"`
	Shares            ShareFactors  `cbor:"13,keyasint,omitempty"`
	SpareGPUJobs      bool          `cbor:"14,keyasint,omitempty"` // from preemption
	MIGPatience       int           `cbor:"15,keyasint,omitempty"` // the longest wait for a better fit, in percent of a typical run time
	MaxPending        int           `cbor:"16,keyasint,omitempty"` // in the whole cluster; 0 is no limit
	UserPending       int           `cbor:"17,keyasint,omitempty"` // 0 is the default
	UserMiB           int           `cbor:"18,keyasint,omitempty"` // likewise

	JobInfoLevel  int    `cbor:"19,keyasint,omitempty" format:"4,SECURE_JOB_INFO_LEVEL"`
	HistoryAccess string `cbor:"20,keyasint,omitempty" format:"4,SECURE_INFODIR_USER_ACCESS"` // Y, G or empty
	InformedRoles []Role `cbor:"21,keyasint,omitempty" format:"4"`                            // administrators who see details at any level
}

func defaultParams() Params {
	return Params{
		DefaultProject: "default", CleanPeriod: time.Hour, TerminateInterval: 10 * time.Second,
		MaxArraySize: 1000, MaxPriority: 100, MaxRequeues: 1000, MaxPreExec: 5, Shares: defaultShareFactors(), MIGPatience: 300,
	}
}

// UserLimits returns how many jobs one user may have pending, and how much of the masters' memory.
func (p Params) UserLimits() (pending, mib int) {
	return cmp.Or(p.UserPending, 2_000_000), cmp.Or(p.UserMiB, 4096)
}

// Setting is a key and its value in force.
type Setting struct {
	Key   string `cbor:"1,keyasint,omitempty"`
	Value string `cbor:"2,keyasint,omitempty"`
}

func yesNo(b bool) string {
	if b {
		return "Y"
	}
	return "N"
}

// Settings returns the parameters in force, as bparams shows them.
func (p Params) Settings() []Setting {
	seconds := func(d time.Duration) string { return strconv.Itoa(int(d / time.Second)) }
	pending, mib := p.UserLimits()
	settings := append(p.Shares.settings(), []Setting{
		{"BASALT_USER_PEND_JOBS", strconv.Itoa(pending)}, {"BASALT_USER_STORE_MB", strconv.Itoa(mib)}, {"MAX_PEND_JOBS", strconv.Itoa(cmp.Or(p.MaxPending, maxInt))},
		{"BASALT_MIG_PATIENCE", strconv.Itoa(p.MIGPatience)}, {"PREEMPTABLE_RESOURCES", map[bool]string{false: GPUs}[p.SpareGPUJobs]},
		{"ABS_RUNLIMIT", "Y"}, {"CLEAN_PERIOD", seconds(p.CleanPeriod)}, {"DEFAULT_APPLICATION", p.DefaultApp},
		{"DEFAULT_PROJECT", p.DefaultProject}, {"DEFAULT_QUEUE", strings.Join(p.DefaultQueues, " ")}, {"GPU_REQ_MERGE", yesNo(p.MergeGPU)},
		{"JOB_ACCEPT_INTERVAL", "0"}, {"JOB_DEP_LAST_SUB", map[bool]string{true: "1", false: "0"}[p.DependOnLast]},
		{"JOB_TERMINATE_INTERVAL", seconds(p.TerminateInterval)}, {"MAX_JOB_ARRAY_SIZE", strconv.Itoa(p.MaxArraySize)},
		{"MAX_JOB_REQUEUE", strconv.Itoa(p.MaxRequeues)}, {"MAX_PREEXEC_RETRY", strconv.Itoa(p.MaxPreExec)},
		{"MAX_USER_PRIORITY", strconv.Itoa(p.MaxPriority)}, {"RESOURCE_RESERVE_PER_TASK", yesNo(p.ReservePerTask)},
	}...)
	settings = append(settings, p.secrecySettings()...)
	slices.SortFunc(settings, func(a, b Setting) int { return strings.Compare(a.Key, b.Key) })
	return slices.DeleteFunc(settings, func(s Setting) bool { return s.Value == "" })
}

func (l *loader) loadParams(file string) {
	for _, s := range l.sections(file, false) {
		if s.name != "parameters" {
			s.skip(false)
			continue
		}
		settings := s.settings()
		s.apply(settings, l.setParam)
		l.later = append(l.later, func() { s.apply(settings, l.checkParam) })
	}
}

func (l *loader) setParam(key, value string) error {
	if key == "PREEMPT_DELAY" { // the default of every queue
		return l.setProfile(&l.queueDefaults, key, value)
	}
	return guard(l.Params.set(key, value), paramsGuards, key, value)
}

func (p *Params) set(key, value string) error {
	switch key {
	case "DEFAULT_QUEUE":
		p.DefaultQueues = list(value)
		return nil
	case "DEFAULT_APPLICATION":
		return setName(&p.DefaultApp, value)
	case "DEFAULT_PROJECT":
		return setName(&p.DefaultProject, value)
	case "CLEAN_PERIOD":
		return setDuration(&p.CleanPeriod, value, time.Second, 1, 1<<30)
	case "JOB_TERMINATE_INTERVAL":
		return setDuration(&p.TerminateInterval, value, time.Second, 0, 86400)
	case "MAX_JOB_ARRAY_SIZE":
		return setInt(&p.MaxArraySize, value, 1, job.MaxIndex)
	case "MAX_USER_PRIORITY":
		return setInt(&p.MaxPriority, value, 1, maxInt)
	case "MAX_JOB_REQUEUE":
		return setInt(&p.MaxRequeues, value, 1, maxInt)
	case "MAX_PREEXEC_RETRY", "LOCAL_MAX_PREEXEC_RETRY":
		return setInt(&p.MaxPreExec, value, 1, maxInt)
	case "RESOURCE_RESERVE_PER_TASK", "RESOURCE_RESERVE_PER_SLOT":
		return setBool(&p.ReservePerTask, value)
	case "GPU_REQ_MERGE":
		return setBool(&p.MergeGPU, value)
	case "JOB_DEP_LAST_SUB":
		return setBool(&p.DependOnLast, value)
	case "ABS_RUNLIMIT", "NEWJOB_REFRESH", "PARALLEL_SCHED_BY_SLOT", "JOB_INCLUDE_POSTPROC":
		return alwaysSo(value, true)
	case "JOB_ACCEPT_INTERVAL", "ENABLE_USER_RESUME":
		return alwaysSo(value, false)
	case "MAX_PEND_JOBS":
		return setInt(&p.MaxPending, value, 1, maxInt)
	case "BASALT_USER_PEND_JOBS":
		return setInt(&p.UserPending, value, 1, maxInt)
	case "BASALT_USER_STORE_MB":
		return setInt(&p.UserMiB, value, 1, maxInt)
	case "SECURE_JOB_INFO_LEVEL", "SECURE_INFODIR_USER_ACCESS", "ENABLE_JOB_INFO_BY_ADMIN_ROLE":
		return p.setSecrecy(key, value)
	case "PREEMPTABLE_RESOURCES":
		return p.setPreemptable(value)
	case "BASALT_MIG_PATIENCE":
		return setInt(&p.MIGPatience, value, 0, 10000)
	}
	return p.Shares.set(key, value)
}

func (l *loader) checkParam(key, value string) error {
	for _, name := range list(value) {
		if key == "DEFAULT_QUEUE" && l.Queue(name) == nil {
			return errors.New("lsb.queues has no queue " + name + "; name one that it defines")
		}
		if key == "DEFAULT_APPLICATION" && l.App(name) == nil {
			return errors.New("lsb.applications has no application " + name + "; name one that it defines")
		}
	}
	return nil
}
