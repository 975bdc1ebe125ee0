package conf

import (
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/resreq"
	"basalt/pkg/text"
)

// MaxRetry is the longest that a command may retry. The masters remember a
// request for longer than this, so a retry applies once.
const MaxRetry = 10 * time.Minute

// Settings is lsf.conf, which each program reads for itself when it starts.
type Settings struct {
	Policy Policy

	EnvDir          string // holds lsf.conf
	ConfDir         string
	BatchConfDir    string
	LocalDir        string
	RunDir          string
	Host            string // this host's name, if the kernel's is not wanted
	Port            int
	Addresses       map[string]string // of masters, by name
	SimulatedGPUs   bool
	GPUHosts        []string // empty means all
	CgroupRoot      string
	Retry           time.Duration
	ElectionTimeout time.Duration
	SnapshotEntries int
}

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
}

// ReadFile is how this package reaches files; os.ReadFile is one.
type ReadFile func(path string) ([]byte, error)

// ReadSettings reads envDir's lsf.conf. A bad line leaves its default in place.
func ReadSettings(read ReadFile, envDir string) (*Settings, Problems, error) {
	var problems Problems
	src := source{path.Join(envDir, "lsf.conf"), &problems}
	file, err := read(src.path)
	if err != nil {
		return nil, nil, err
	}
	s := &Settings{
		Policy: Policy{GPUAutoConfig: true, GPUResourceIgnore: true},
		EnvDir: envDir, ConfDir: envDir, LocalDir: "/var/lib/basalt", RunDir: "/run/basalt", Port: 6881,
		Retry: 2 * time.Minute, ElectionTimeout: 500 * time.Millisecond, SnapshotEntries: 8192,
	}
	for l := range src.lines(file) {
		l.text = strings.TrimPrefix(l.text, "export ")
		item, ok := src.setting(l)
		if !ok {
			continue
		}
		words, err := text.Words(item.value)
		if err != nil {
			src.errorf(item.line, "%s %s: %v", item.key, item.value, err)
			continue
		}
		item.value = strings.Join(words, " ")
		src.apply([]setting{item}, s.Set)
	}
	if s.BatchConfDir == "" {
		s.BatchConfDir = path.Join(s.ConfDir, "lsbatch")
	}
	if n := len(s.Policy.Masters); n == 0 {
		src.errorf(0, `LSF_MASTER_LIST is not set; name 1, 3 or 5 hosts, such as LSF_MASTER_LIST="m1 m2 m3"`)
	} else if n%2 == 0 {
		src.warnf(0, "LSF_MASTER_LIST names %d masters, which survive no more failures than %d; name 1, 3 or 5", n, n-1)
	}
	return s, problems, nil
}

// Set applies one line of lsf.conf.
func (s *Settings) Set(key, value string) error {
	switch key {
	case "LSF_TOP", "LSF_ENVDIR", "LSF_LOGDIR", "LSB_SHAREDIR", "LSF_VERSION":
		return nil // facts about the installation, for other programs to read
	case "LSF_CONFDIR":
		return setPath(&s.ConfDir, value)
	case "LSB_CONFDIR":
		return setPath(&s.BatchConfDir, value)
	case "LSB_MBD_PORT":
		return setInt(&s.Port, value, 1, 65535)
	case "BASALT_LOCALDIR":
		return setPath(&s.LocalDir, value)
	case "BASALT_RUNDIR":
		return setPath(&s.RunDir, value)
	case "BASALT_HOST":
		return setName(&s.Host, value)
	case "BASALT_MASTER_ADDRESSES":
		return s.setAddresses(value)
	case "BASALT_SIMULATED_GPUS":
		return setBool(&s.SimulatedGPUs, value)
	case "BASALT_GPU_HOSTS":
		return setNames(&s.GPUHosts, value)
	case "BASALT_CGROUP_ROOT":
		return setPath(&s.CgroupRoot, value)
	case "BASALT_RETRY_SECONDS":
		return setDuration(&s.Retry, value, time.Second, 1, int(MaxRetry/time.Second))
	case "BASALT_ELECTION_MS":
		return setDuration(&s.ElectionTimeout, value, time.Millisecond, 50, 60000)
	case "BASALT_SNAPSHOT_ENTRIES":
		return setInt(&s.SnapshotEntries, value, 4, 1<<24)
	}
	return s.Policy.set(key, value)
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
	case "LSB_RESOURCE_ENFORCE", "LSB_ESUB_METHOD":
		if value != "" {
			return errGuard
		}
	}
	return ErrUnimplemented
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

func (s *Settings) setAddresses(value string) error {
	addresses := map[string]string{}
	for _, item := range list(value) {
		name, address, _ := strings.Cut(item, "=")
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("%q: want NAME=ADDRESS:PORT", item)
		}
		addresses[name] = address
	}
	s.Addresses = addresses
	return nil
}

// MasterAddress returns where a master is reached.
func (s *Settings) MasterAddress(name string) string {
	if address, ok := s.Addresses[name]; ok {
		return address
	}
	return net.JoinHostPort(name, strconv.Itoa(s.Port))
}

// Dirs is where one host keeps its files.
type Dirs struct {
	Run   string // the socket and process IDs; gone at reboot
	Local string // all that lasts
}

// Dirs returns the directories of the named host.
func (s *Settings) Dirs(host string) Dirs {
	return Dirs{Run: path.Join(s.RunDir, host), Local: path.Join(s.LocalDir, host)}
}

// Keys returns the directory of the host's certificates and private keys.
func (d Dirs) Keys() string { return path.Join(d.Local, "keys") }

// Simulator returns the file that is the host's simulated hardware.
func (d Dirs) Simulator() string { return path.Join(d.Local, "simulated-gpus.json") }

// PIDFile returns the file that a running daemon holds locked.
func (d Dirs) PIDFile(daemon string) string { return path.Join(d.Run, daemon+".pid") }
