package basalt

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"basalt/pkg/agent"
	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/gpu/capture"
	"basalt/pkg/text"
)

func captureHost(c *cli.Context, cluster *client.Client, clusterErr error) error {
	path := c.String("capture")
	if path == "" {
		return errors.New("--capture needs the name of a file, such as host.json")
	}
	content, err := takeCapture(c, cluster, clusterErr)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return fmt.Errorf("--capture: %w", err)
	}
	// What cannot be simulated is still worth having in a report.
	captured, err := capture.Decode(content)
	if err != nil {
		return fmt.Errorf("%s is written, and cannot be simulated: %w", path, err)
	}
	if captured.Missing != "" {
		fmt.Fprintln(os.Stderr, "Not every GPU is in it:", text.Printable(captured.Missing))
	}
	fmt.Printf("Wrote %s, a capture of %s. ", path, text.Printable(captured.Name))
	fmt.Println("To simulate that host: basalt up --dir D --gpus", text.Quote(path))
	return nil
}

// takeCapture asks the host's lim. For this host, if that cannot be done, it looks by itself.
func takeCapture(c *cli.Context, cluster *client.Client, cause error) ([]byte, error) {
	settings := &conf.Settings{}
	if cause == nil {
		cluster.Patience, settings = min(cluster.Patience, doctorPatience), cluster.Settings
	} else {
		settings.Host, _ = os.Hostname() // the name is only for the reader
	}
	name := cmp.Or(c.Args().First(), settings.Host)
	if cause == nil {
		var content []byte
		content, cause = cluster.Capture(c.Context, name)
		if cause == nil {
			return content, nil
		}
	}
	if name == settings.Host {
		return agent.Capture(settings)
	}
	if refusal, answered := errors.AsType[*api.Error](cause); answered && !refusal.Retry {
		return nil, fmt.Errorf("%s is not captured: %w", name, cause)
	}
	return nil, fmt.Errorf("%s cannot be asked (%w); run basalt doctor --capture there", name, cause)
}
