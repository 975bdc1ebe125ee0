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

	"basalt/pkg/resreq"
)

// Config is the whole configuration, as the masters replicate it.
type Config struct {
	Cluster    string            `cbor:"1,keyasint,omitempty"`
	Policy     Policy            `cbor:"2,keyasint,omitempty"`
	Params     Params            `cbor:"3,keyasint,omitempty"`
	Admins     []string          `cbor:"4,keyasint,omitempty"`
	Hosts      []Host            `cbor:"5,keyasint,omitempty"` // by name
	Queues     []Queue           `cbor:"6,keyasint,omitempty"` // highest priority first
	Apps       []App             `cbor:"7,keyasint,omitempty"`
	Resources  []resreq.Resource `cbor:"8,keyasint,omitempty"` // the site's own
	Pools      []Pool            `cbor:"9,keyasint,omitempty"`
	HostGroups []Group           `cbor:"10,keyasint,omitempty"`
	UserGroups []Group           `cbor:"11,keyasint,omitempty"`
	Types      []string          `cbor:"12,keyasint,omitempty"`
	Models     []Model           `cbor:"13,keyasint,omitempty"`
	Limits     []Limit           `cbor:"14,keyasint,omitempty"`
	UserWords  []string          `cbor:"15,keyasint,omitempty"` // all that could name a UNIX group in a limit or a share, sorted
}

func find[T any](items []T, is func(*T) bool) *T {
	for i := range items {
		if is(&items[i]) {
			return &items[i]
		}
	}
	return nil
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
	return find(c.Queues, func(q *Queue) bool { return q.Name == name })
}

// App returns the application profile of that name, or nil.
func (c *Config) App(name string) *App {
	return find(c.Apps, func(a *App) bool { return a.Name == name })
}

// Resource returns one of the site's own resources, or nil.
func (c *Config) Resource(name string) *resreq.Resource {
	return find(c.Resources, func(r *resreq.Resource) bool { return r.Name == name })
}

// AdminHost reports whether administrators may act from the host.
func (c *Config) AdminHost(name string) bool {
	return slices.Contains(c.Policy.Masters, name) || slices.Contains(c.Policy.AdminHosts, name)
}

// Site returns what resource requirements mean in this cluster.
func (c *Config) Site() resreq.Site {
	return resreq.Site{
		Unit: c.Policy.Unit, Syntax: c.Policy.GPUSyntax, PerTask: c.Params.ReservePerTask, MergeGPU: c.Params.MergeGPU,
		Own: func(name string) (resreq.Resource, bool) {
			if r := c.Resource(name); r != nil {
				return *r, true
			}
			return resreq.Resource{Name: name, Kind: resreq.HostName}, c.Host(name) != nil && !resreq.IsReserved(name)
		},
	}
}

type loader struct {
	*Config
	read     ReadFile
	problems Problems
	later    []func() // checks that need files which are read afterwards

	queueDefaults Profile // from lsb.params
}

// Load reads and checks every configuration file. The Config is nil if a problem is fatal.
func Load(read ReadFile, envDir string) (*Config, Problems) { return loadAll(read, envDir, false) }

// LoadToStart is Load for starting daemons, which go by the configuration that the masters already have.
// A restriction that is not implemented is only a warning here, since a patch may have made an error of it.
func LoadToStart(read ReadFile, envDir string) (*Config, Problems) {
	return loadAll(read, envDir, true)
}

func loadAll(read ReadFile, envDir string, toStart bool) (*Config, Problems) {
	settings, problems, err := readSettings(read, envDir)
	if err != nil {
		return nil, Problems{unreadable(path.Join(envDir, "lsf.conf"), err)}
	}
	l := &loader{Config: &Config{Policy: settings.Policy, Params: defaultParams()}, read: read, problems: problems}
	if l.loadShared(path.Join(settings.ConfDir, "lsf.shared")); l.Cluster != "" {
		l.loadCluster(path.Join(settings.ConfDir, "lsf.cluster."+l.Cluster))
		l.loadBatch(settings)
	}
	if _, err := l.Site().Resolve(l.Policy.GPUReq); err != nil {
		l.source("").errorf(settings.gpuReqAt, "LSB_GPU_REQ %q: %v", l.Policy.GPUReq, errors.Unwrap(err))
	}
	slices.SortStableFunc(l.problems, func(a, b Problem) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	if toStart {
		l.problems.excuseGuards()
	}
	if l.problems.Fatal() {
		return nil, l.problems
	}
	return l.Config, l.problems
}

func (l *loader) loadBatch(settings *Settings) {
	dir := path.Join(settings.BatchConfDir, l.Cluster, "configdir")
	if _, err := l.read(path.Join(dir, "lsb.queues")); errors.Is(err, fs.ErrNotExist) {
		if _, err := l.read(path.Join(settings.BatchConfDir, "lsb.queues")); err == nil {
			dir = settings.BatchConfDir // LSF's descendants keep every file in one directory
		}
	}
	l.loadParams(path.Join(dir, "lsb.params"))
	l.loadBatchHosts(path.Join(dir, "lsb.hosts"))
	l.loadUsers(path.Join(dir, "lsb.users"))
	l.loadQueues(path.Join(dir, "lsb.queues"))
	l.loadApps(path.Join(dir, "lsb.applications"))
	l.loadResources(path.Join(dir, "lsb.resources"))
	l.collectUserWords()
	for _, name := range []string{"lsb.modules", "lsb.serviceclasses"} {
		for _, s := range l.sections(path.Join(dir, name), false) {
			s.skip(false)
		}
	}
	for _, check := range l.later {
		check()
	}
	// LSF makes up a queue called default. A site's own is the better guess.
	if len(l.Params.DefaultQueues) == 0 && len(l.Queues) > 0 {
		l.Params.DefaultQueues = []string{cmp.Or(l.Queue("normal"), &l.Queues[len(l.Queues)-1]).Name}
	}
}

func unreadable(file string, err error) Problem {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return Problem{File: file, Fatal: true, Message: "cannot be read: " + err.Error()}
}

func (l *loader) source(file string) source { return source{file, &l.problems, l.read, 0} }

func (l *loader) sections(file string, required bool) []section {
	content, err := l.read(file)
	if err != nil && (required || !errors.Is(err, fs.ErrNotExist)) {
		l.problems = append(l.problems, unreadable(file, err))
	}
	return l.source(file).sections(content)
}
