package conf

import (
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/text"
)

// MaxRetry is the longest that a command may retry. The masters remember a
// request for longer than this, so a retry applies once.
const MaxRetry = 10 * time.Minute

// DefaultCertificateLife is how long a certificate lasts. It is renewed halfway.
const DefaultCertificateLife = 365 * 24 * time.Hour

// Settings is lsf.conf, which each program reads for itself when it starts.
type Settings struct {
	Policy Policy
	Web    Web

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
	ShareDir        string // holds lsb.acct
	ServerDir       string // holds esub and elim programs; empty for the installation's own
	LimPort         int    // for streams between hosts; 0 takes a free one
	UnknownAfter    time.Duration
	LogDir          string
	DriverRoot      string // under which NVIDIA's files are, if not /
	CertificateLife time.Duration
	NVMLPatience    time.Duration
	XIDs            map[int]host.XIDClass // those whose class the site has changed
	// ForCommands is the settings that only commands read. A variable of the same name overrides each.
	ForCommands map[string]string

	gpuReqAt place
}

// ReadFile is how this package reaches files; os.ReadFile is one.
type ReadFile func(path string) ([]byte, error)

// ReadSettings reads envDir's lsf.conf. A bad line leaves its default in place.
// As in LoadToStart, a restriction that is not implemented is only a warning.
func ReadSettings(read ReadFile, envDir string) (*Settings, Problems, error) {
	settings, problems, err := readSettings(read, envDir)
	problems.excuseGuards()
	return settings, problems, err
}

func readSettings(read ReadFile, envDir string) (*Settings, Problems, error) {
	var problems Problems
	src := source{path.Join(envDir, "lsf.conf"), &problems, read, 0}
	file, err := read(src.path)
	if err != nil {
		return nil, nil, err
	}
	s := &Settings{
		Policy: Policy{GPUAutoConfig: true, GPUResourceIgnore: true},
		EnvDir: envDir, ConfDir: envDir, LocalDir: "/var/lib/basalt", RunDir: "/run/basalt", Port: 6881,
		Retry: 2 * time.Minute, ElectionTimeout: 500 * time.Millisecond, SnapshotEntries: 8192,
		LimPort: 7869, UnknownAfter: time.Minute, CertificateLife: DefaultCertificateLife,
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
		if item.value = strings.Join(words, " "); item.key == "LSB_GPU_REQ" {
			s.gpuReqAt = item.line
		}
		src.apply([]setting{item}, s.Set)
	}
	if s.BatchConfDir == "" {
		s.BatchConfDir = path.Join(s.ConfDir, "lsbatch")
	}
	if n := len(s.Policy.Masters); n == 0 {
		src.warnf(place{}, `LSF_MASTER_LIST is not set, so no master can start; name 1, 3 or 5 hosts, such as LSF_MASTER_LIST="m1 m2 m3"`)
	} else if n == 2 {
		src.warnf(place{}, "LSF_MASTER_LIST names two masters, which survive no failure: if either stops, so does the cluster; name a third")
	} else if n%2 == 0 {
		src.warnf(place{}, "LSF_MASTER_LIST names %d masters, which survive no more failures than %d; name 1, 3 or 5", n, n-1)
	}
	return s, problems, nil
}

// Set applies one line of lsf.conf.
func (s *Settings) Set(key, value string) error {
	switch key {
	case "LSF_TOP", "LSF_ENVDIR", "LSF_VERSION", "LSF_BINDIR", "LSF_LIBDIR", "LSF_MANDIR":
		return nil // facts about the installation, for other programs to read
	case "LSB_SUBK_SHOW_EXEC_HOST", "LSB_SHORT_HOSTLIST", "LSB_BJOBS_CONSISTENT_EXIT_CODE", "LSB_DISPLAY_YEAR", "LSB_PACK_SKIP_ERROR":
		if err := setBool(new(bool), value); err != nil {
			return err
		}
		fallthrough
	case "LSB_ESUB_METHOD", "LSB_BJOBS_FORMAT", "LSF_RSH":
		if s.ForCommands == nil {
			s.ForCommands = map[string]string{}
		}
		s.ForCommands[key] = value
		return nil
	case "LSF_LOGDIR":
		s.LogDir = value
		return nil
	case "BASALT_DRIVER_ROOT":
		return setPath(&s.DriverRoot, value)
	case "BASALT_NVML_SECONDS":
		return setDuration(&s.NVMLPatience, value, time.Second, 1, 3600)
	case "BASALT_CERTIFICATE_SECONDS":
		return setDuration(&s.CertificateLife, value, time.Second, 10, 10*int(DefaultCertificateLife/time.Second))
	case "BASALT_HARMLESS_XIDS":
		return s.setXIDs(value, host.XIDNotice)
	case "BASALT_FATAL_XIDS":
		return s.setXIDs(value, host.XIDHardware)
	case "LSB_SHAREDIR":
		return setPath(&s.ShareDir, value)
	case "LSF_SERVERDIR":
		return setPath(&s.ServerDir, value)
	case "LSF_LIM_PORT":
		return setInt(&s.LimPort, value, 0, 65535)
	case "BASALT_UNKNOWN_SECONDS":
		return setDuration(&s.UnknownAfter, value, time.Second, 1, 86400)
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
	return s.Web.set(s, key, value)
}

func (s *Settings) setXIDs(value string, class host.XIDClass) error {
	for _, word := range list(value) {
		var xid int
		if setInt(&xid, word, 1, 9999) != nil {
			return errors.New(`want the numbers of XIDs, such as "109 110"`)
		} else if s.XIDs == nil {
			s.XIDs = map[int]host.XIDClass{}
		}
		s.XIDs[xid] = class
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

// Founder returns a file that lets a master of a new cluster begin the raft log, once.
func (d Dirs) Founder() string { return path.Join(d.Local, "found") }

// Simulator returns the file that is the host's simulated hardware.
func (d Dirs) Simulator() string { return path.Join(d.Local, "simulated-gpus.json") }

// PIDFile returns the file that a running daemon holds locked.
func (d Dirs) PIDFile(daemon string) string { return path.Join(d.Run, daemon+".pid") }
