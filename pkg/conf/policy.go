package conf

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"basalt/pkg/resreq"
)

// Policy is the part of lsf.conf that `badmin reconfig` commits for the whole cluster.
type Policy struct {
	Masters           []string      `cbor:"1,keyasint,omitempty"`
	AdminHosts        []string      `cbor:"2,keyasint,omitempty"`
	RootJobs          bool          `cbor:"3,keyasint,omitempty"`
	Unit              resreq.Unit   `cbor:"4,keyasint,omitempty"`
	ManageMIG         bool          `cbor:"5,keyasint,omitempty"`
	GPUSyntax         resreq.Syntax `cbor:"6,keyasint,omitempty"`
	GPUAutoConfig     bool          `cbor:"7,keyasint,omitempty"`
	GPUResourceIgnore bool          `cbor:"8,keyasint,omitempty"`
	GPUReq            string        `cbor:"9,keyasint,omitempty"`
	JobMemoryLimit    bool          `cbor:"10,keyasint,omitempty"` // -M bounds a job's processes together, and not each
	MailProgram       string        `cbor:"11,keyasint,omitempty"` // empty if no mail is set up
	MailTo            string        `cbor:"12,keyasint,omitempty"` // !U stands for the user
	NoReport          bool          `cbor:"13,keyasint,omitempty"`
	Unenforced        Unenforced    `cbor:"14,keyasint,omitempty"`
	RebootProgram     string        `cbor:"15,keyasint,omitempty"`
	RebootPatience    time.Duration `cbor:"16,keyasint,omitempty"` // 0 for the default
}

// RebootLimit is how long a host may take from the start of its reboot program until it is whole again.
func (p *Policy) RebootLimit() time.Duration { return cmp.Or(p.RebootPatience, time.Hour) }

// Unenforced is what LSB_RESOURCE_ENFORCE leaves out. Without that line, nothing is.
type Unenforced struct {
	CPU    bool `cbor:"1,keyasint,omitempty"`
	GPU    bool `cbor:"2,keyasint,omitempty"`
	Memory bool `cbor:"3,keyasint,omitempty"`
}

func (u *Unenforced) set(enforced []string) error {
	if slices.ContainsFunc(enforced, func(word string) bool { return word != "cpu" && word != "gpu" && word != "memory" }) {
		return errors.New(`want some of "cpu gpu memory"`)
	}
	*u = Unenforced{!slices.Contains(enforced, "cpu"), !slices.Contains(enforced, "gpu"), !slices.Contains(enforced, "memory")}
	if u.GPU {
		return warning("LSB_RESOURCE_ENFORCE leaves out gpu, so any job can open any GPU; add it, or remove the line")
	}
	return nil
}

func (p *Policy) set(key, value string) error {
	switch key {
	case "LSF_MASTER_LIST":
		if names := list(value); len(names) > 5 || len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
			return errors.New("want 1, 3 or 5 different hosts")
		}
		return setNames(&p.Masters, value)
	case "BASALT_ADMIN_HOSTS":
		return setNames(&p.AdminHosts, value)
	case "LSF_ROOT_USER":
		return setBool(&p.RootJobs, value)
	case "LSF_UNIT_FOR_LIMITS":
		unit, err := resreq.ParseUnit(value)
		if err == nil {
			p.Unit = unit
		}
		return err
	case "LSF_MANAGE_MIG":
		return setBool(&p.ManageMIG, value)
	case "LSF_GPU_AUTOCONFIG":
		return setBool(&p.GPUAutoConfig, value)
	case "LSF_GPU_RESOURCE_IGNORE":
		return setBool(&p.GPUResourceIgnore, value)
	case "LSB_GPU_NEW_SYNTAX":
		return p.setGPUSyntax(value)
	case "LSB_GPU_REQ":
		p.GPUReq = value
		return nil
	case "LSB_JOB_MEMLIMIT":
		return setBool(&p.JobMemoryLimit, value)
	case "LSB_MAILPROG":
		return setPath(&p.MailProgram, value)
	case "BASALT_REBOOT_PROGRAM":
		return setPath(&p.RebootProgram, value)
	case "BASALT_REBOOT_SECONDS":
		return setDuration(&p.RebootPatience, value, time.Second, 1, 86400)
	case "LSB_MAILTO":
		p.MailTo = value
		return nil
	case "LSB_JOB_REPORT_MAIL":
		report := !p.NoReport
		err := setBool(&report, value)
		p.NoReport = !report
		return err
	case "LSB_STDOUT_DIRECT", "LSF_STRICT_RESREQ", "LSB_ENABLE_HPC_ALLOCATION", "LSF_PROCESS_TRACKING",
		"LSB_BSUB_PARSE_SCRIPT", "LSB_MEMLIMIT_ENFORCE", "LSF_DISABLE_LSRUN", "LSF_GPU_HARDWARE_CHANGE":
		return alwaysSo(value, true)
	case "LSF_ENABLE_EGO", "LSF_ENABLE_TMP_UNIT":
		return alwaysSo(value, false)
	case "LSF_AUTH", "LSF_EAUTH_KEY":
		return warning(key + " has no effect: Basalt asks the kernel who a user is, and its daemons use the cluster's own keys; remove it")
	case "LSB_RESOURCE_ENFORCE":
		return p.Unenforced.set(list(strings.ToLower(value)))
	}
	return guardSetting(key, value)
}

func (p *Policy) setGPUSyntax(value string) error {
	var on bool
	switch {
	case strings.EqualFold(value, "extend"):
		p.GPUSyntax = resreq.SyntaxExtended
	case setBool(&on, value) != nil:
		return errors.New("want extend, Y or N")
	case on:
		p.GPUSyntax = resreq.SyntaxBasic
	default:
		p.GPUSyntax = resreq.SyntaxOff
	}
	return nil
}

// Shown returns lsf.conf as it is in force: the cluster's policy, and one master's own directories.
func (s *Settings) Shown(p Policy) []Setting {
	return slices.DeleteFunc([]Setting{
		{"BASALT_ADMIN_HOSTS", strings.Join(p.AdminHosts, " ")}, {"BASALT_REBOOT_PROGRAM", p.RebootProgram}, {"LSB_CONFDIR", s.BatchConfDir},
		{"LSB_GPU_NEW_SYNTAX", []string{"extend", "Y", "N"}[p.GPUSyntax]}, {"LSB_GPU_REQ", p.GPUReq},
		{"LSB_JOB_MEMLIMIT", yesNo(p.JobMemoryLimit)}, {"LSB_JOB_REPORT_MAIL", yesNo(!p.NoReport)}, {"LSB_MAILPROG", p.MailProgram},
		{"LSB_MAILTO", p.MailTo}, {"LSB_SHAREDIR", cmp.Or(s.ShareDir, s.LocalDir)}, {"LSF_CONFDIR", s.ConfDir}, {"LSF_ENVDIR", s.EnvDir},
		{"LSF_GPU_AUTOCONFIG", yesNo(p.GPUAutoConfig)}, {"LSF_GPU_RESOURCE_IGNORE", yesNo(p.GPUResourceIgnore)},
		{"LSF_MANAGE_MIG", yesNo(p.ManageMIG)}, {"LSF_MASTER_LIST", strings.Join(p.Masters, " ")}, {"LSF_ROOT_USER", yesNo(p.RootJobs)},
		{"LSF_UNIT_FOR_LIMITS", p.Unit.String()},
	}, func(s Setting) bool { return s.Value == "" })
}
