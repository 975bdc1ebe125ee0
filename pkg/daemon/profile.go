package daemon

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
)

// profileOnSignal profiles the CPU from one SIGUSR1 to the next, and then the heap, into files that begin with prefix.
func profileOnSignal(prefix string) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			err := errors.Join(writeProfile(prefix+".cpu.pprof", func(file *os.File) error {
				if err := pprof.StartCPUProfile(file); err != nil {
					return err
				}
				<-asked
				pprof.StopCPUProfile()
				return nil
			}), writeProfile(prefix+".heap.pprof", func(file *os.File) error {
				runtime.GC()
				return pprof.WriteHeapProfile(file)
			}))
			slog.Info("profiled", "files", prefix+".*.pprof", "error", err)
		}
	}()
}

func writeProfile(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
