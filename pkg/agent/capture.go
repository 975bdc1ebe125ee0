package agent

import (
	"fmt"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/gpu"
)

// Capture returns the file that records what NVML says of this host. It needs no lim, and changes nothing.
func Capture(settings *conf.Settings) ([]byte, error) {
	gpus, inTime, err := lookWithoutLim(settings)
	if err != nil {
		return nil, err
	}
	if !inTime {
		return nil, fmt.Errorf("NVML has not answered in %v; basalt doctor says more", gpus.Patience)
	}
	return captureFile(gpus, settings.Host)
}

// lookWithoutLim finds this host's GPUs as lim would, and leaves behind an NVML that hangs.
func lookWithoutLim(settings *conf.Settings) (gpus *gpu.Manager, inTime bool, err error) {
	gpus, err = openGPUs(settings, gpu.Options{OnlyLooks: true})
	if err != nil {
		return nil, false, err
	}
	found := make(chan struct{})
	go func() {
		gpus.Refresh()
		close(found)
	}()
	select {
	case <-found:
		return gpus, true, nil
	case <-time.After(gpus.Patience):
		return gpus, false, nil
	}
}

func captureFile(gpus *gpu.Manager, hostName string) ([]byte, error) {
	captured, err := gpus.Capture(hostName)
	if err != nil {
		return nil, err
	}
	return captured.Encode()
}
