package daemon

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// LinkTimeout is how long a leader bears a host that reports nothing.
const LinkTimeout = 15 * time.Second

// sessionConfig has no pings. The kernel finds a peer that is cut off, and a session ends with its host's link.
func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.ConnectionWriteTimeout = false, LinkTimeout
	config.MaxStreamWindowSize = 4 << 20
	config.LogOutput = io.Discard // each end logs why its link ended
	return config
}

func hostSession(conn net.Conn) (*yamux.Session, error) {
	return yamux.Client(&frameJoiner{Conn: conn}, sessionConfig())
}

// MasterSession begins a master's end of the connection that carries a host's calls.
func MasterSession(conn net.Conn) (*yamux.Session, error) {
	return yamux.Server(&frameJoiner{Conn: conn}, sessionConfig())
}

// SharedLink is a link that is the first stream of its host's session.
type SharedLink struct{ *yamux.Stream }

// Close ends the whole session.
func (l SharedLink) Close() error { return l.Session().Close() }

// Read and Write keep yamux's buffers small, which it would keep for good at the size of the largest message.
func (l SharedLink) Read(p []byte) (int, error) {
	defer l.Shrink()
	return l.Stream.Read(p)
}

func (l SharedLink) Write(p []byte) (int, error) { return writeParts(p, 4096, l.Stream.Write) }

func writeParts(p []byte, size int, write func([]byte) (int, error)) (written int, err error) {
	for part := range slices.Chunk(p, size) {
		n, err := write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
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
	return writeParts(p, 1<<20, func(part []byte) (int, error) {
		if c.Writes > 0 {
			_ = c.SetWriteDeadline(time.Now().Add(c.Writes)) // likewise
		}
		return c.Conn.Write(part)
	})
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
