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
	"strings"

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
	return changeMachine(c, func(m *sim.Machine) error {
		index, err := strconv.Atoi(c.Args().Get(1))
		if err != nil || index < 0 || index >= len(m.GPUs) {
			return fmt.Errorf("%s has no GPU %q; want 0 to %d", c.Args().First(), c.Args().Get(1), len(m.GPUs)-1)
		}
		return change(m.GPUs[index], c.Args().Get(2))
	})
}

// simUse goes through lim unless the user may change the hardware, since lim can tell which devices are a job's.
func simUse(c *cli.Context) error {
	memory, memoryErr := strconv.ParseUint(c.Args().Get(1), 10, 30)
	percent, percentErr := strconv.ParseUint(c.Args().Get(2), 10, 7)
	if memoryErr != nil || percentErr != nil || percent > 100 {
		return fmt.Errorf("%q: want a number of MiB, and a percentage", c.Args().Tail())
	}
	use := sim.Use{
		Devices: strings.Split(os.Getenv("CUDA_VISIBLE_DEVICES_ORIG"), ","),
		Process: sim.Process{PID: os.Getppid(), MemoryMiB: int64(memory), Percent: uint32(percent)},
	}
	if err := changeMachine(c, use.Apply); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	cluster, err := openCluster(c)
	if err != nil {
		return err
	}
	return use.Send(cluster.settings.Dirs(c.Args().First()).Run)
}

func changeMachine(c *cli.Context, change func(*sim.Machine) error) error {
	cluster, err := openCluster(c)
	if err != nil {
		return err
	}
	host := c.Args().First()
	file := cluster.simulator(host)
	if _, err := file.Read(); !slices.Contains(cluster.hosts, host) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no host %q has simulated GPUs; lshosts -gpu -w lists those that have", host)
	}
	err = file.Update(change)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("only the user who started the cluster may change its simulated GPUs: %w", err)
	} else if err != nil {
		return err
	}
	return file.Publish()
}
