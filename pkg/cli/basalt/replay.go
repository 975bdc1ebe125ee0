package basalt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/replay"
	"basalt/pkg/text"
)

func replayCommand() *cli.Command {
	return &cli.Command{
		Name: "replay", Usage: "run the scheduler on a virtual clock, with a trace or with this cluster's history", ArgsUsage: "[TRACE.csv]", Action: runReplay,
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "hosts", Value: 1, Usage: "`N` hosts that run jobs"},
			&cli.IntFlag{Name: "slots", Value: 256, Usage: "`N` job slots on each host"},
			&cli.IntFlag{Name: "memory", Value: 2048, Usage: "`GIB` of memory on each host"},
			&cli.StringSliceFlag{Name: "gpus", Usage: "GPUs on each host: `MODEL:COUNT[:whole]`"},
			&cli.StringFlag{Name: "conf", Usage: "take the lsb.* files from `DIR`"},
			&cli.BoolFlag{Name: "summary", Usage: "print waits and utilisation in place of the schedule"},
			&cli.IntFlag{Name: "history", Usage: "replay the jobs that ended in this cluster in the last `DAYS`, on its own hosts unless --hosts is given"},
		},
	}
}

func runReplay(c *cli.Context) error {
	hardware, err := readHardware(c)
	switch {
	case err != nil:
		return err
	case c.IsSet("history") && c.NArg() == 0:
		return replayHistory(c, hardware)
	case c.IsSet("history") || c.NArg() != 1:
		return errors.New("want one TRACE.csv after the options, or --history DAYS")
	}
	config, err := loadPolicy(hardware.Files, "/", c.String("conf"))
	if err != nil {
		return err
	}
	file, err := os.Open(c.Args().First())
	if err != nil {
		return err
	}
	defer file.Close()
	cluster := hardware.Under(config)
	jobs, err := replay.ReadTrace(cluster, file.Name(), file)
	if err != nil {
		return err
	}
	outcomes, err := play(cluster, jobs)
	if err != nil {
		return err
	} else if c.Bool("summary") {
		return replay.WriteSummary(os.Stdout, cluster, outcomes)
	}
	return replay.WriteSchedule(os.Stdout, cluster, outcomes)
}

func readHardware(c *cli.Context) (replay.Hardware, error) {
	hardware := replay.Hardware{Hosts: c.Int("hosts"), Slots: c.Int("slots"), MemoryMiB: int64(c.Int("memory")) << 10}
	for _, bound := range []struct {
		flag string
		most int
	}{{"hosts", 10 * maxHosts}, {"slots", 1 << 20}, {"memory", 1 << 20}, {"history", 36500}} {
		if n := c.Int(bound.flag); c.IsSet(bound.flag) && (n < 1 || n > bound.most) {
			return hardware, fmt.Errorf("--%s %d: want 1 to %d", bound.flag, n, bound.most)
		}
	}
	var r recipe
	for _, value := range c.StringSlice("gpus") {
		if err := r.addGPUs(value); err != nil {
			return hardware, fmt.Errorf("--gpus %s: %w", value, err)
		}
	}
	for _, kind := range r.gpus {
		whole := strings.EqualFold(kind.layout, "whole")
		if !whole && !strings.EqualFold(kind.layout, "mig") {
			return hardware, fmt.Errorf("--gpus: a replay shapes its GPUs itself; leave out the layout %s, or write whole", kind.layout)
		}
		hardware.GPUs = append(hardware.GPUs, replay.GPU{Model: kind.model, Whole: whole})
	}
	return hardware, nil
}

// loadPolicy reads a configuration, with the lsb.* files of siteDir in place of its own.
func loadPolicy(read conf.ReadFile, envDir, siteDir string) (*conf.Config, error) {
	site := files{map[string]string{}, map[string]string{}}
	if siteDir != "" {
		if err := site.takeSite(siteDir, "/"); err != nil {
			return nil, err
		}
	}
	config, problems := conf.Load(func(path string) ([]byte, error) {
		if content, err := site.read("/" + filepath.Base(path)); err == nil {
			return content, nil
		}
		return read(path)
	}, envDir)
	for _, problem := range problems {
		if origin := site.origin["/"+filepath.Base(problem.File)]; origin != "" {
			problem.File = origin
		}
		fmt.Fprintln(os.Stderr, text.Printable(problem.String()))
	}
	if config == nil {
		return nil, errors.New("the configuration has errors")
	}
	return config, nil
}

func play(cluster replay.Cluster, jobs []replay.Job) ([]replay.Outcome, error) {
	outcomes, err := replay.Play(cluster, jobs)
	var stranded []replay.Outcome
	for _, o := range outcomes {
		if o.Shares == nil {
			stranded = append(stranded, o)
		}
	}
	if len(stranded) > 0 {
		fmt.Fprintln(os.Stderr, text.Printable(fmt.Sprintf("basalt: %d of %d jobs never started. The first is job %s: %s",
			len(stranded), len(outcomes), stranded[0].Label, strings.Join(stranded[0].Reasons, "; "))))
	}
	return outcomes, err
}

func replayHistory(c *cli.Context, hardware replay.Hardware) error {
	if !c.IsSet("hosts") && (c.IsSet("gpus") || c.IsSet("slots") || c.IsSet("memory")) {
		return errors.New("--gpus, --slots and --memory describe other hosts than the cluster's own; add --hosts N")
	}
	lsf, err := client.New()
	if err != nil {
		return err
	}
	config, err := loadPolicy(os.ReadFile, client.EnvDir(), c.String("conf"))
	if err != nil {
		return err
	}
	hosts, err := client.Call(c.Context, lsf, api.Hosts, api.HostQuery{})
	if err != nil {
		return err
	}
	since := job.At(time.Now().AddDate(0, 0, -c.Int("history")))
	list, err := lsf.Jobs(c.Context, api.JobQuery{Filter: api.Filter{User: api.AllUsers, Ended: api.Period{From: since}}, History: true, EveryRun: true})
	if err != nil {
		return err
	} else if list.Warning != "" {
		fmt.Fprintln(os.Stderr, "basalt:", list.Warning)
	}
	own := replay.Cluster{Config: config, Inventories: map[string]*host.Inventory{}}
	for _, h := range hosts.Hosts {
		if h.Inventory != nil {
			own.Inventories[h.Conf.Name] = h.Inventory
		}
	}
	cluster := own
	if c.IsSet("hosts") {
		cluster = hardware.Under(config)
	}
	var records []*job.Job
	for _, info := range list.Jobs {
		records = append(records, info.Job)
	}
	jobs, actual := replay.FromHistory(cluster, records)
	if len(jobs) == 0 {
		return fmt.Errorf("no job has run and ended in the last %d days; give --history more days", c.Int("history"))
	}
	outcomes, err := play(cluster, jobs)
	if err != nil {
		return err
	}
	fmt.Println("As it ran, in seconds:")
	if err := replay.WriteSummary(os.Stdout, own, actual); err != nil {
		return err
	}
	fmt.Println("\nReplayed:")
	return replay.WriteSummary(os.Stdout, cluster, outcomes)
}
