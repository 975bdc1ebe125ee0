package launch

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// SharedMPS is the MPS daemons that a job shares with others.
type SharedMPS struct {
	Control string   `cbor:"1,keyasint,omitempty"` // the path of nvidia-cuda-mps-control
	Dirs    []string `cbor:"2,keyasint,omitempty"` // each daemon's pipe directory
}

const (
	mpsPatience  = 10 * time.Second
	maxMPSAnswer = 64 << 10
)

// withdrawMPSClients has the daemons end the GPU work of those of the job's processes that a signal is about to kill.
// A client that dies with work under way can hang or corrupt the daemon's other clients.
func (p *Plan) withdrawMPSClients(doomed []int) {
	if len(doomed) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), mpsPatience)
	defer cancel()
	for _, dir := range p.MPS.Dirs {
		for _, server := range p.askMPS(ctx, dir, "get_server_list") {
			for _, client := range p.askMPS(ctx, dir, fmt.Sprint("get_client_list ", server)) {
				if slices.Contains(doomed, client) {
					p.askMPS(ctx, dir, fmt.Sprintf("terminate_client %d %d", server, client))
				}
			}
		}
	}
}

// askMPS gives a daemon a command as the job's owner, and returns the numbers in its answer. A failure only means that there are none.
func (p *Plan) askMPS(ctx context.Context, dir, command string) (numbers []int) {
	owner, err := p.Account.credential()
	if err != nil {
		return nil
	}
	cmd := exec.CommandContext(ctx, p.MPS.Control)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin", "CUDA_MPS_PIPE_DIRECTORY=" + dir}
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(command+"\n"), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
	stdout, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		return nil
	}
	stop := context.AfterFunc(ctx, func() { stdout.Close() })
	defer stop()
	answer, _ := io.ReadAll(io.LimitReader(stdout, maxMPSAnswer))
	_ = cmd.Wait()
	for _, word := range strings.Fields(string(answer)) {
		if n, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// doomedBy lists the processes that will die of what they are sent. Any other can finish its GPU work itself.
func doomedBy(all []recipient, sent map[int]syscall.Signal) (doomed []int) {
	for _, r := range all {
		if signal, gets := sent[r.pid]; gets && r.diesOf(signal) {
			doomed = append(doomed, r.pid)
		}
	}
	return doomed
}
