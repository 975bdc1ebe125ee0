package basalt

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"basalt/pkg/agent"
	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/cuda"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/text"
)

func certify(c *cli.Context, cluster *client.Client, name string) error {
	ctx, restoreSignals := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		restoreSignals()
		fmt.Fprintln(os.Stderr, "Stopping, and putting the GPU back as it was. lim does that even if you interrupt again.")
	})
	report := &certifyReport{host: name, gpu: gpuOf(c, "certify")}
	certifier := client.Certifier{Client: cluster, Host: name, GPU: report.gpu, Waiting: showObstacle, Step: report.show}
	end, err := certifier.Run(ctx)
	if err != nil {
		return err
	}
	verdict, passed := report.verdict(end)
	fmt.Println(text.Printable(verdict))
	if !passed {
		return cli.Exit("", 1)
	}
	return nil
}

// certifyReport shows each step as it ends, and sums them up.
type certifyReport struct {
	host      string
	gpu       int
	trials    int
	broken    []host.Check
	unchecked []string
}

func (r *certifyReport) show(step api.CertifyStep) {
	check, count := step.Check, ""
	switch check.Verdict {
	case host.Broken:
		r.broken = append(r.broken, check)
	case host.Doubt:
		r.unchecked = append(r.unchecked, check.Step)
	}
	if step.Number > 0 {
		r.trials++
		count = fmt.Sprintf("%d/%d", step.Number, step.Of)
	}
	finding := check.Finding
	if step.Number > 0 && check.Verdict == host.Fine {
		times := fmt.Sprintf("create %s, use %s, destroy %s", millis(step.Create), millis(step.Use), millis(step.Destroy))
		finding = strings.TrimSuffix(times+"; "+strings.TrimPrefix(finding, "; "), "; ")
	}
	if check.Remedy != "" {
		finding += "; " + check.Remedy
	}
	fmt.Printf("%-8s %7s  %-24s %s\n", check.Verdict, count, text.Printable(check.Step), text.Printable(finding))
}

func millis(d time.Duration) string { return fmt.Sprint(d.Milliseconds(), " ms") }

func (r *certifyReport) verdict(end api.CertifyEnd) (verdict string, passed bool) {
	verdict = fmt.Sprintf("GPU %d of %s ", r.gpu, r.host)
	switch {
	case len(r.broken) > 0:
		verdict += fmt.Sprintf("failed. The first broken step is %s: %s.", r.broken[0].Step, r.broken[0].Finding)
	case end.Stopped != "":
		verdict += "is not certified: " + end.Stopped + "."
	case r.trials == 1:
		verdict, passed = verdict+"passed its one trial.", true
	default:
		verdict, passed = verdict+fmt.Sprintf("passed all %d trials.", r.trials), true
	}
	if len(r.unchecked) > 0 {
		verdict += " Not checked: " + strings.Join(r.unchecked, ", ") + "."
	}
	if end.Unrestored {
		verdict += " It stays closed while lim tries to put its instances back;"
		verdict += fmt.Sprintf(" badmin gpu open %s:%d gives that up.", r.host, r.gpu)
	}
	return verdict, passed
}

// probeCommand is what lim runs inside a job's fence to certify a GPU.
func probeCommand() *cli.Command {
	simulator := &cli.StringFlag{Name: "simulator", Usage: "ask the simulated machine in `FILE`, and not libcuda"}
	open := &cli.StringFlag{Name: "open", Usage: "open a context, if CUDA shows just the device with this `UUID`"}
	return &cli.Command{
		Name: agent.ProbeCommand, Hidden: true, Usage: "say which devices this process reaches", ArgsUsage: "[DEVICE_FILE...]",
		Flags: []cli.Flag{simulator, open},
		Action: func(c *cli.Context) error {
			driver := cuda.Library()
			if path := simulator.Get(c); path != "" {
				driver = (&sim.File{Path: path}).CUDA()
			}
			return cuda.Probe(driver, open.Get(c), c.Args().Slice()).Write(os.Stdout)
		},
	}
}
