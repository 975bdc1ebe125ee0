package basalt

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"basalt/pkg/conf"
	"basalt/pkg/gpu/capture"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/mig"
	"basalt/pkg/text"
)

const (
	maxHosts = 1000
	maxGPUs  = capture.MaxGPUs
)

// recipe is the cluster that the flags of up or install ask for.
type recipe struct {
	name                    string
	admins                  []string
	masters, hosts, logins  []string
	addresses, gpuHosts     []string
	commandHost             string // whose lim the commands use, if not each machine's own
	workDir, runDir, logDir string
	slots                   *int
	gpus                    []gpuKind
	captured                *capture.Host // in place of those
	settings                [][2]string   // lines of lsf.conf; a later one wins
	siteDir                 string
}

type gpuKind struct {
	model  mig.Model
	layout string
}

// members returns each host once.
func (r *recipe) members() []string {
	others := slices.DeleteFunc(slices.Concat(r.hosts, r.logins), func(name string) bool { return slices.Contains(r.masters, name) })
	return slices.Concat(r.masters, others)
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, prefix+strconv.Itoa(i+1))
	}
	return names
}

func localRecipe(c *cli.Context, t top) (r *recipe, err error) {
	masters, hosts, slots := c.Int("masters"), c.Int("hosts"), c.Int("slots")
	switch {
	case masters != 1 && masters != 3 && masters != 5:
		return nil, fmt.Errorf("--masters %d: want 1, 3 or 5", masters)
	case hosts < 1 || hosts > maxHosts:
		return nil, fmt.Errorf("--hosts %d: want 1 to %d", hosts, maxHosts)
	case c.IsSet("slots") && (slots < 1 || slots > 1<<20):
		return nil, fmt.Errorf("--slots %d: want 1 to %d", slots, 1<<20)
	}
	r = &recipe{
		name:   fmt.Sprintf("local-%08x", rand.Uint32()), // clusters side by side share the cgroup tree
		admins: []string{userName()}, masters: numbered("master", masters), hosts: numbered("host", hosts), commandHost: "host1",
		workDir: t.Path("work"), runDir: t.Path("run"), logDir: t.Path("log"), siteDir: c.String("conf"),
	}
	if r.addresses, err = freeAddresses(r.masters); err != nil {
		return nil, err
	}
	if c.IsSet("slots") {
		r.slots = &slots
	}
	for _, value := range c.StringSlice("gpus") {
		if err := r.addGPUs(value); err != nil {
			return nil, fmt.Errorf("--gpus %s: %w", value, err)
		}
	}
	if r.captured != nil && len(c.StringSlice("gpus")) > 1 {
		return nil, errors.New("--gpus FILE is a whole host; give no other --gpus")
	}
	r.gpuHosts = r.hosts[:1] // the machine's real GPUs cannot be on two hosts
	if r.simulates() {
		r.gpuHosts = r.hosts
		r.settings = append(r.settings, [2]string{"LSF_MANAGE_MIG", "Y"}, [2]string{"BASALT_SIMULATED_GPUS", "Y"})
	}
	if os.Geteuid() == 0 {
		r.settings = append(r.settings, [2]string{"LSF_ROOT_USER", "Y"})
	}
	return r, r.setAll(c.StringSlice("set"))
}

func (r *recipe) setAll(lines []string) error {
	for _, line := range lines {
		if err := r.set(line); err != nil {
			return fmt.Errorf("--set %s: %w", line, err)
		}
	}
	return nil
}

func (r *recipe) simulates() bool { return len(r.gpus) > 0 || r.captured != nil }

func (r *recipe) addGPUs(value string) (err error) {
	if _, missing := os.Stat(value); missing == nil || strings.Contains(value, "/") {
		r.captured, err = capture.Read(value)
		return err
	}
	parts := append(strings.Split(value, ":"), "mig")
	if len(parts) < 3 || len(parts) > 4 {
		return errors.New("no such file; want MODEL:COUNT[:LAYOUT], such as A100-80GB:2, or a file that basalt doctor --capture wrote")
	}
	model, err := mig.FindModel(parts[0])
	if err != nil {
		return err
	}
	count, err := strconv.Atoi(parts[1])
	if err != nil || count < 1 || len(r.gpus)+count > maxGPUs {
		return fmt.Errorf("want a count that gives each host 1 to %d GPUs", maxGPUs)
	}
	for range count {
		r.gpus = append(r.gpus, gpuKind{model, parts[2]})
	}
	_, err = sim.NewGPU(model, parts[2])
	return err
}

func (r *recipe) set(line string) error {
	key, value, ok := strings.Cut(line, "=")
	key = strings.ToUpper(strings.TrimSpace(key))
	if !ok || key == "" || strings.Trim(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "" || strings.ContainsAny(value, "\r\n") {
		return errors.New("want KEY=VALUE, on one line")
	}
	value = text.Unquote(value)
	r.settings = append(r.settings, [2]string{key, value})
	if err := new(conf.Settings).Set(key, value); !errors.Is(err, conf.ErrUnimplemented) && !conf.IsWarning(err) {
		return err
	}
	return nil // the check of the whole configuration names it
}

// machine returns new simulated hardware for one host.
func (r *recipe) machine(host string) (*sim.Machine, error) {
	if r.captured != nil {
		return sim.FromCapture(r.captured, host != r.hosts[0]), nil
	}
	m := &sim.Machine{}
	for _, kind := range r.gpus {
		g, err := sim.NewGPU(kind.model, kind.layout)
		if err != nil {
			return nil, err
		}
		m.GPUs = append(m.GPUs, g)
	}
	return m, nil
}
