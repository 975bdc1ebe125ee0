package basalt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"basalt/pkg/gpu/sim"
)

// computeInstance is one item of `sim show --json`, which outside scripts read.
type computeInstance struct {
	Host  string `json:"host"`
	GPU   int    `json:"gpu"`
	Start int    `json:"start"`
	GI    int    `json:"gi"`
	CI    int    `json:"ci"`
	UUID  string `json:"uuid"`
}

// simShow reads the simulated hardware itself, and no daemon's records.
func simShow(c *cli.Context) error {
	cluster, err := openCluster(c)
	if err != nil {
		return err
	}
	found := []computeInstance{}
	for _, host := range cluster.hosts {
		machine, err := cluster.simulator(host).Read()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		from := len(found)
		for index, g := range machine.GPUs {
			for _, in := range g.Instances {
				for _, compute := range in.Computes {
					found = append(found, computeInstance{host, index, in.Place.Start, in.Place.Slices, compute.Slices, compute.UUID})
				}
			}
		}
		slices.SortStableFunc(found[from:], func(a, b computeInstance) int { return cmp.Or(a.GPU-b.GPU, a.Start-b.Start) })
	}
	if c.Bool("json") {
		return json.NewEncoder(os.Stdout).Encode(found)
	}
	const row = "%-10v %3v %5v %2v %2v %v\n"
	fmt.Printf(row, "HOST", "GPU", "START", "GI", "CI", "UUID")
	for _, i := range found {
		fmt.Printf(row, i.Host, i.GPU, i.Start, i.GI, i.CI, i.UUID)
	}
	return nil
}

func (c *cluster) simulator(host string) *sim.File {
	return &sim.File{Path: c.settings.Dirs(host).Simulator()}
}

func simFault(c *cli.Context) error  { return changeGPU(c, (*sim.GPU).Inject) }
func simLayout(c *cli.Context) error { return changeGPU(c, (*sim.GPU).Reshape) }

func changeGPU(c *cli.Context, change func(*sim.GPU, string) error) error {
	cluster, err := openCluster(c)
	if err != nil {
		return err
	}
	host, number := c.Args().Get(0), c.Args().Get(1)
	if _, err := cluster.simulator(host).Read(); !slices.Contains(cluster.hosts, host) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no host %q has simulated GPUs; lshosts -gpu -w lists those that have", host)
	}
	return cluster.simulator(host).Update(func(m *sim.Machine) error {
		index, err := strconv.Atoi(number)
		if err != nil || index < 0 || index >= len(m.GPUs) {
			return fmt.Errorf("%s has no GPU %q; want 0 to %d", host, number, len(m.GPUs)-1)
		}
		return change(m.GPUs[index], c.Args().Get(2))
	})
}
