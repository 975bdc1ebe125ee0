package daemon

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// LinkTimeout is how long a leader bears a host that reports nothing.
const LinkTimeout = 15 * time.Second

// LinkConfig has no pings, which would be half of what an idle host costs. The kernel finds a peer
// that is cut off, a leader notices when reports stop, and a leader that hangs is replaced.
func LinkConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.ConnectionWriteTimeout = false, LinkTimeout
	config.MaxStreamWindowSize = 4 << 20
	config.LogOutput = io.Discard // each end logs why its link ended
	return config
}

// HostSession begins a host's end of a link.
func HostSession(conn net.Conn) (*yamux.Session, error) {
	return yamux.Client(&frameJoiner{Conn: conn}, LinkConfig())
}

// MasterSession begins a master's end.
func MasterSession(conn net.Conn) (*yamux.Session, error) {
	return yamux.Server(&frameJoiner{Conn: conn}, LinkConfig())
}

// PatientConn lets a transfer last for as long as it moves. Each read or write has so long, unless that is 0.
type PatientConn struct {
	net.Conn
	Reads, Writes time.Duration
}

func (c PatientConn) Read(p []byte) (int, error) {
	if c.Reads > 0 {
		_ = c.SetReadDeadline(time.Now().Add(c.Reads)) // a failure shows in the read
	}
	return c.Conn.Read(p)
}

func (c PatientConn) Write(p []byte) (int, error) {
	if c.Writes > 0 {
		_ = c.SetWriteDeadline(time.Now().Add(c.Writes)) // likewise
	}
	return c.Conn.Write(p)
}

// frameJoiner saves system calls and wake-ups. yamux writes a frame's header and its body apart, and
// opens a stream with a frame of its own, which in Basalt data always follows at once.
type frameJoiner struct {
	net.Conn
	held    []byte
	bodyDue bool
}

func (j *frameJoiner) Write(p []byte) (int, error) {
	// A header is a version, a type, flags, a stream's number and a length: see yamux's spec.md.
	const data, windowUpdate, opening = 0, 1, 1
	header := !j.bodyDue && len(p) == 12
	if j.bodyDue = header && p[1] == data && binary.BigEndian.Uint32(p[8:]) > 0; j.bodyDue || header && p[1] == windowUpdate && p[3] == opening && len(j.held) == 0 {
		j.held = append(j.held, p...)
		return len(p), nil
	}
	if len(j.held) == 0 {
		return j.Conn.Write(p)
	}
	whole := joinBuffers.Get().(*[]byte)
	defer joinBuffers.Put(whole)
	*whole, j.held = append(append((*whole)[:0], j.held...), p...), j.held[:0]
	_, err := j.Conn.Write(*whole)
	return len(p), err
}

var joinBuffers = sync.Pool{New: func() any { return new([]byte) }}
