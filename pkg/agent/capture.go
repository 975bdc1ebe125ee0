package agent

import (
	"fmt"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/gpu"
)

// Capture returns the file that records what NVML says of this host. It needs no lim, and changes nothing.
func Capture(settings *conf.Settings) ([]byte, error) {
	gpus, err := openGPUs(settings, gpu.Options{})
	if err != nil {
		return nil, err
	}
	found := make(chan struct{})
	go func() {
		gpus.Refresh()
		close(found)
	}()
	select {
	case <-found:
		return captureFile(gpus, settings.Host)
	case <-time.After(gpus.Patience):
		return nil, fmt.Errorf("NVML has not answered in %v; basalt doctor says more", gpus.Patience)
	}
}

func captureFile(gpus *gpu.Manager, hostName string) ([]byte, error) {
	captured, err := gpus.Capture(hostName)
	if err != nil {
		return nil, err
	}
	return captured.Encode()
}
