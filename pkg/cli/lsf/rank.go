package lsf

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"basalt/pkg/job"
)

// execRank becomes a rank of Intel MPI, whose mpirun has copied the first host's variables over this host's.
// The parent is MPI's proxy, which blaunch or srun has started, and so it still has this host's.
func execRank(argv []string) error {
	parent, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", os.Getppid()))
	if err != nil {
		return fmt.Errorf("this host's GPUs cannot be found: %w", err)
	}
	const env = "/usr/bin/env" // which searches PATH
	return syscall.Exec(env, append([]string{env, "--"}, argv...), onOwnHost(os.Environ(), strings.Split(string(parent), "\x00")))
}

// onOwnHost returns a rank's environment with the proxy's values for all that differs between hosts.
// Devices that the user has chosen, as with mpirun -genv, stay.
func onOwnHost(rank, proxy []string) []string {
	if host := valueIn(proxy, job.ExecHost); host == "" || host == valueIn(rank, job.ExecHost) {
		return rank
	}
	const devices = "CUDA_VISIBLE_DEVICES"
	chosen := valueIn(rank, devices) != valueIn(rank, job.GivenDevices)
	replaced := func(item string) bool {
		return job.IsHostVariable(item) && (!chosen || !strings.HasPrefix(item, devices+"="))
	}
	env := slices.DeleteFunc(slices.Clone(rank), replaced)
	for _, item := range proxy {
		if replaced(item) {
			env = append(env, item)
		}
	}
	return env
}

func valueIn(env []string, name string) string {
	for _, item := range env {
		if value, found := strings.CutPrefix(item, name+"="); found {
			return value
		}
	}
	return ""
}
