package sim

import (
	"errors"
	"fmt"
	"net"
	"os"

	"basalt/pkg/api"
	"basalt/pkg/codec"
)

// UseSocket is where lim takes a Use from a job whose owner cannot change the machine. It is in lim's run directory.
const UseSocket = "sim.sock"

// MaxUseSize bounds an encoded Use, and lim's answer.
const MaxUseSize = 64 << 10

// Use puts a process on some devices.
type Use struct {
	Devices []string `cbor:"1,keyasint,omitempty"` // as in CUDA_VISIBLE_DEVICES_ORIG
	Process Process  `cbor:"2,keyasint,omitempty"`
}

// Apply makes the change.
func (u Use) Apply(m *Machine) error {
	for _, name := range u.Devices {
		if err := m.Use(name, u.Process); err != nil {
			return err
		}
	}
	return nil
}

// Send has lim make the change. Its answer is why it has not, or empty.
func (u Use) Send(runDir string) error {
	dir, err := os.Open(runDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	conn, err := net.Dial("unix", api.SocketPath(dir, UseSocket))
	if err != nil {
		return fmt.Errorf("the host's lim does not answer; basalt up starts it: %w", err)
	}
	defer conn.Close()
	if err := codec.Write(conn, u); err != nil {
		return err
	}
	var refusal string
	if err := codec.Read(conn, MaxUseSize, &refusal); err != nil || refusal == "" {
		return err
	}
	return errors.New(refusal)
}
