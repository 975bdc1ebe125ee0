// Package conf reads configuration in LSF's own files and syntax. It is pure:
// the caller supplies the means to read a file. Nothing is skipped in silence.
package conf

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// Config is the whole configuration, as the masters replicate it.
type Config struct {
	Cluster           string        `cbor:"1,keyasint,omitempty"`
	Policy            Policy        `cbor:"2,keyasint,omitempty"`
	Admins            []string      `cbor:"3,keyasint,omitempty"`
	Hosts             []Host        `cbor:"4,keyasint,omitempty"` // by name
	Queues            []Queue       `cbor:"5,keyasint,omitempty"` // highest priority first
	DefaultQueues     []string      `cbor:"6,keyasint,omitempty"`
	CleanPeriod       time.Duration `cbor:"7,keyasint,omitempty"`
	TerminateInterval time.Duration `cbor:"8,keyasint,omitempty"`
}

// Host returns the host of that name, or nil.
func (c *Config) Host(name string) *Host {
	if i, ok := slices.BinarySearchFunc(c.Hosts, name, func(h Host, name string) int { return strings.Compare(h.Name, name) }); ok {
		return &c.Hosts[i]
	}
	return nil
}

// Queue returns the queue of that name, or nil.
func (c *Config) Queue(name string) *Queue {
	if i := slices.IndexFunc(c.Queues, func(q Queue) bool { return q.Name == name }); i >= 0 {
		return &c.Queues[i]
	}
	return nil
}

// AdminHost reports whether administrators may act from the host.
func (c *Config) AdminHost(name string) bool {
	return slices.Contains(c.Policy.Masters, name) || slices.Contains(c.Policy.AdminHosts, name)
}

type loader struct {
	*Config
	read     ReadFile
	problems Problems
}

// Load reads and checks every configuration file. The Config is nil if a problem is fatal.
func Load(read ReadFile, envDir string) (*Config, Problems) {
	settings, problems, err := ReadSettings(read, envDir)
	if err != nil {
		return nil, Problems{unreadable(path.Join(envDir, "lsf.conf"), err)}
	}
	l := &loader{
		Config: &Config{Policy: settings.Policy, CleanPeriod: time.Hour, TerminateInterval: 10 * time.Second},
		read:   read, problems: problems,
	}
	if l.loadShared(path.Join(settings.ConfDir, "lsf.shared")); l.Cluster != "" {
		l.loadCluster(path.Join(settings.ConfDir, "lsf.cluster."+l.Cluster))
		batch := path.Join(settings.BatchConfDir, l.Cluster, "configdir")
		l.loadSlots(path.Join(batch, "lsb.hosts"))
		l.loadQueues(path.Join(batch, "lsb.queues"))
		l.loadParams(path.Join(batch, "lsb.params"))
		for _, name := range []string{"lsb.users", "lsb.resources", "lsb.applications", "lsb.modules", "lsb.serviceclasses"} {
			for _, s := range l.sections(path.Join(batch, name), false) {
				s.skip(s.name == "user" || s.name == "limit")
			}
		}
	}
	slices.SortStableFunc(l.problems, func(a, b Problem) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	if l.problems.Fatal() {
		return nil, l.problems
	}
	return l.Config, l.problems
}

func unreadable(file string, err error) Problem {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return Problem{File: file, Fatal: true, Message: "cannot be read: " + err.Error()}
}

func (l *loader) source(file string) source { return source{file, &l.problems} }

func (l *loader) sections(file string, required bool) []section {
	content, err := l.read(file)
	if err != nil && (required || !errors.Is(err, fs.ErrNotExist)) {
		l.problems = append(l.problems, unreadable(file, err))
	}
	return l.source(file).sections(content)
}

func (l *loader) loadParams(file string) {
	for _, s := range l.sections(file, false) {
		if s.name == "parameters" {
			s.apply(s.settings(), l.setParam)
		} else {
			s.skip(false)
		}
	}
	// LSF makes up a queue called default. A site's own is the better guess.
	if len(l.DefaultQueues) == 0 && len(l.Queues) > 0 {
		queue := cmp.Or(l.Queue("normal"), &l.Queues[len(l.Queues)-1])
		l.DefaultQueues = []string{queue.Name}
	}
}

func (l *loader) setParam(key, value string) error {
	switch key {
	case "DEFAULT_QUEUE":
		l.DefaultQueues = list(value)
		for _, name := range l.DefaultQueues {
			if l.Queue(name) == nil {
				return errors.New("lsb.queues has no queue " + name + "; name one that it defines")
			}
		}
		return nil
	case "CLEAN_PERIOD":
		return setDuration(&l.CleanPeriod, value, time.Second, 1, 1<<30)
	case "JOB_TERMINATE_INTERVAL":
		return setDuration(&l.TerminateInterval, value, time.Second, 0, 86400)
	case "MAX_PEND_JOBS", "MAX_PEND_SLOTS":
		return errGuard
	}
	return ErrUnimplemented
}
