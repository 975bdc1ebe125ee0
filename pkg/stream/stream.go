// Package stream carries a job's input and output between a command and res. Each
// end keeps what the other has not taken, so a stream goes on, with nothing lost
// or repeated, over a new connection.
package stream

import (
	"bufio"
	"errors"
	"io"
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/codec"
)

// Frame is one message.
type Frame struct {
	Serial uint64      `cbor:"1,keyasint,omitempty"` // from 1; 0 in a frame that only acknowledges
	Taken  uint64      `cbor:"2,keyasint,omitempty"` // how many of the other end's frames have been dealt with
	Data   []byte      `cbor:"3,keyasint,omitempty"`
	Stderr bool        `cbor:"4,keyasint,omitempty"` // Data is error output
	Closed bool        `cbor:"5,keyasint,omitempty"` // no more input follows
	Window *api.Window `cbor:"6,keyasint,omitempty"`
	Signal int         `cbor:"7,keyasint,omitempty"`
	Exit   *Exit       `cbor:"8,keyasint,omitempty"` // the last frame from a job or task
}

// Exit is how a job or task ended.
type Exit struct {
	Code    int    `cbor:"1,keyasint,omitempty"`
	Failure string `cbor:"2,keyasint,omitempty"`
}

const (
	chunk = 32 << 10
	// MaxFrame bounds a frame on the wire.
	MaxFrame = 2 * chunk
	// window is how much may be sent and not yet taken.
	window = 1 << 20
)

func (f Frame) cost() int { return len(f.Data) + 64 }

// End is one end of a stream. It is safe for concurrent use.
type End struct {
	mu      sync.Mutex
	changed sync.Cond
	conn    io.Closer
	closed  bool

	outbox   []Frame // not yet taken by the other end
	outBytes int
	sent     uint64

	inbox    []Frame
	inBytes  int
	received uint64
	taken    uint64
	told     uint64 // the latest value of taken that has been written
}

// New returns an End that passes each frame from the other to take, in order.
func New(take func(Frame)) *End {
	e := &End{}
	e.changed.L = &e.mu
	go e.deliver(take)
	return e
}

// await waits for a condition, and reports whether the End is still open. The caller holds mu.
func (e *End) await(ready func() bool) bool {
	for !ready() && !e.closed {
		e.changed.Wait()
	}
	return !e.closed
}

func (e *End) deliver(take func(Frame)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.await(func() bool { return len(e.inbox) > 0 }) {
		f := e.inbox[0]
		e.mu.Unlock()
		take(f)
		e.mu.Lock()
		e.inbox, e.inBytes, e.taken = e.inbox[1:], e.inBytes-f.cost(), f.Serial
		e.changed.Broadcast()
	}
}

// Send queues a frame. With data, it waits while the other end is far behind. It reports whether the End is open.
func (e *End) Send(f Frame) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.await(func() bool { return e.outBytes < window || len(f.Data) == 0 }) {
		return false
	}
	e.sent++
	f.Serial = e.sent
	e.outbox, e.outBytes = append(e.outbox, f), e.outBytes+f.cost()
	e.changed.Broadcast()
	return true
}

// Pump sends all that r gives, until it fails or ends.
func (e *End) Pump(r io.Reader, stderr bool) {
	for buf := make([]byte, chunk); ; {
		n, err := r.Read(buf)
		if n > 0 && !e.Send(Frame{Data: append([]byte(nil), buf[:n]...), Stderr: stderr}) || err != nil {
			return
		}
	}
}

// Drain returns once the other end has taken all that was sent, or the End is closed.
func (e *End) Drain() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.await(func() bool { return len(e.outbox) == 0 })
}

// Confirm returns once the other end has been told that all was taken, or there is no connection to tell it by.
func (e *End) Confirm() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.await(func() bool { return e.conn == nil || e.told == e.received })
}

// Close ends the stream for good.
func (e *End) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed = true; e.conn != nil {
		e.conn.Close()
	}
	e.changed.Broadcast()
}

var errOverrun = errors.New("the other end sends more than it may")

// Serve runs the stream over a connection, in place of any earlier one, until that fails.
func (e *End) Serve(conn io.ReadWriteCloser) error {
	e.mu.Lock()
	if e.conn != nil {
		e.conn.Close()
	}
	if e.conn, e.told = conn, 0; e.closed {
		conn.Close()
	}
	e.changed.Broadcast()
	e.mu.Unlock()
	go e.write(conn)

	var err error
	for r := bufio.NewReaderSize(conn, MaxFrame); err == nil; {
		var f Frame
		if err = codec.Read(r, MaxFrame, &f); err == nil {
			err = e.receive(f)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if conn.Close(); e.conn == conn {
		e.conn = nil
	}
	e.changed.Broadcast()
	return err
}

func (e *End) receive(f Frame) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.changed.Broadcast()
	for len(e.outbox) > 0 && e.outbox[0].Serial <= f.Taken {
		e.outbox, e.outBytes = e.outbox[1:], e.outBytes-e.outbox[0].cost()
	}
	if f.Serial == e.received+1 { // an earlier one is a repeat
		if e.inBytes > 2*window {
			return errOverrun
		}
		e.inbox, e.inBytes, e.received = append(e.inbox, f), e.inBytes+f.cost(), f.Serial
	}
	return nil
}

// write starts from the first frame that has not been taken.
func (e *End) write(conn io.WriteCloser) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var written uint64
	unwritten := func() bool { return len(e.outbox) > 0 && written < e.sent }
	for e.await(func() bool { return e.conn != conn || unwritten() || e.told < e.taken }) && e.conn == conn {
		var f Frame
		if unwritten() {
			f = e.outbox[max(written+1, e.outbox[0].Serial)-e.outbox[0].Serial]
			written = f.Serial
		}
		f.Taken = e.taken
		e.mu.Unlock()
		err := codec.Write(conn, f)
		e.mu.Lock()
		if err != nil || e.conn != conn {
			return // the reader still takes what the other end sent before it closed
		}
		e.told = f.Taken
		e.changed.Broadcast()
	}
}
