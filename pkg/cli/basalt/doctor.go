package basalt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"basalt/pkg/agent"
	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/host"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check a host from its PCI bus to its cgroups, and name the first broken step", ArgsUsage: "[HOST]", Action: doctor,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "bundle", Usage: "also write what a support request needs, without secrets, to `FILE`.tar.gz"},
			gpuFlag("self-test", "once the `GPU` is idle, create a device on it, use that and destroy it"),
			gpuFlag("certify", "once the `GPU` is idle, try every MIG device on it, and exit 1 if any fails"),
			&cli.StringFlag{Name: "capture", Usage: "write what NVML says of the host to `FILE`, for basalt up --gpus FILE"},
		},
	}
}

// gpuIndex is the value of an option that names one GPU.
type gpuIndex struct {
	index int
	given bool
}

func gpuFlag(name, usage string) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage, Value: &gpuIndex{}, DefaultText: "none"}
}

func gpuOf(c *cli.Context, option string) int { return c.Generic(option).(*gpuIndex).index }

// Set refuses a second GPU, since a pass would seem to hold for both.
func (g *gpuIndex) Set(value string) error {
	index, err := strconv.Atoi(value)
	if err != nil || g.given {
		return errors.New("want the gpu_id of one GPU and then its host, such as 0 gpu01")
	}
	g.index, g.given = index, true
	return nil
}

func (g *gpuIndex) String() string { return strconv.Itoa(g.index) }

// patience is short, since a cluster that is away is one of the things to find out.
const doctorPatience = 10 * time.Second

func doctor(c *cli.Context) error {
	if c.NArg() > 1 {
		return fmt.Errorf("%q: want basalt doctor [options] [HOST]", c.Args().Slice())
	}
	given := slices.DeleteFunc([]string{"self-test", "certify", "capture", "bundle"}, func(name string) bool { return !c.IsSet(name) })
	if len(given) > 1 {
		return fmt.Errorf("--%s and --%s cannot be combined; run one after the other", given[0], given[1])
	}
	cluster, clusterErr := client.New()
	switch {
	case c.IsSet("capture"):
		return captureHost(c, cluster, clusterErr)
	case (c.IsSet("self-test") || c.IsSet("certify")) && clusterErr != nil:
		return clusterErr
	case c.IsSet("self-test"):
		return selfTest(c, cluster, cmp.Or(c.Args().First(), cluster.Settings.Host))
	case c.IsSet("certify"):
		return certify(c, cluster, cmp.Or(c.Args().First(), cluster.Settings.Host))
	}
	checks, err := examine(c, cluster, clusterErr)
	if err != nil {
		return err
	}
	report := host.Report(checks)
	fmt.Print(report)
	if path := c.String("bundle"); path != "" {
		if err := writeBundle(c.Context, path, cluster, report); err != nil {
			return fmt.Errorf("--bundle: %w", err)
		}
		fmt.Println("Wrote", path)
	}
	if host.FirstBroken(checks) != nil {
		return cli.Exit("", 1)
	}
	return nil
}

// examine asks the host's lim. For this host, if that cannot be done, it looks by itself.
func examine(c *cli.Context, cluster *client.Client, cause error) ([]host.Check, error) {
	name, settings := c.Args().First(), &conf.Settings{}
	if cause == nil {
		var pass api.Pass
		cluster.Patience, settings = min(cluster.Patience, doctorPatience), cluster.Settings
		if pass, cause = client.Call(c.Context, cluster, api.Attach, api.Attachment{Purpose: api.ToHost, Host: name, Errand: &api.Errand{}}); cause == nil {
			return pass.Checks, nil
		}
	}
	if name != "" && name != settings.Host {
		return nil, fmt.Errorf("%s cannot be asked (%w); run basalt doctor there", name, cause)
	}
	lim := host.Check{Step: "lim", Verdict: host.Doubt, Finding: "it was not asked, so cgroups and past XIDs are not checked: " + cause.Error(), Remedy: "ask as an administrator"}
	if _, outage := errors.AsType[*client.OutageError](cause); outage {
		lim.Verdict, lim.Finding, lim.Remedy = host.Broken, cause.Error(), "start lim and the masters; their logs say why they do not run"
	}
	checks, err := agent.Discover(settings)
	return append(checks, lim), err
}

func selfTest(c *cli.Context, cluster *client.Client, name string) error {
	var failure error
	change := api.GPUChange{Host: name, GPUs: []int{gpuOf(c, "self-test")}, Task: host.SelfTest}
	err := cluster.ChangeGPUs(c.Context, change, func(p client.GPUProgress) {
		if !p.Done {
			showObstacle(p.Obstacle)
		} else if p.Failure != "" {
			failure = errors.New("the self-test failed: " + p.Failure)
		}
	})
	if err = cmp.Or(err, failure); err == nil {
		fmt.Printf("GPU %d of %s passed: a device was taken as for a job, nvidia-smi found it as that job would, and it was given back.\n", change.GPUs[0], name)
	}
	return err
}

func showObstacle(obstacle string) {
	fmt.Fprintln(os.Stderr, "The GPU takes no new job, and waits for", obstacle)
}
