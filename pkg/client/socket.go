package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/api"
)

// socket is a connection to lim. Most answers come at once, so it waits for them in the
// kernel. Only a longer wait goes through Go's poller, whose threads and timers cost a command dearly.
type socket struct {
	ctx      context.Context
	fd       int
	deadline time.Time

	polled  *os.File // the same descriptor, once a wait has been long
	unwatch func() bool
}

const shortWaitMillis = 10

// dial connects to lim, and makes sure that it is not some other user's program.
func (c *Client) dial(ctx context.Context, deadline time.Time) (*socket, error) {
	absent := &api.Error{Message: "lim is not running in " + c.RunDir, Retry: true, Unsent: true}
	dir, err := unix.Open(c.RunDir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrPermission) {
		return nil, api.Errorf("Cannot reach lim: open %s: %v; ask the administrator to open that directory to you", c.RunDir, err)
	} else if err != nil {
		return nil, absent
	}
	defer unix.Close(dir)
	s := &socket{ctx: ctx, deadline: deadline}
	if s.fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return nil, absent
	}
	if unix.Connect(s.fd, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(dir) + "/" + api.LimSocket}) != nil {
		s.close()
		return nil, absent
	}
	peer, err := unix.GetsockoptUcred(s.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err == nil && peer.Uid != 0 && int(peer.Uid) != os.Geteuid() {
		err = api.Errorf("The lim in %s belongs to user ID %d and serves nobody else; use a cluster that you or root started", c.RunDir, peer.Uid)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// file hands the descriptor to the poller.
func (s *socket) file() *os.File {
	if s.polled == nil {
		s.polled = os.NewFile(uintptr(s.fd), api.LimSocket)
		s.unwatch = context.AfterFunc(s.ctx, func() { s.polled.Close() })
	}
	_ = s.polled.SetDeadline(s.deadline) // it fails only if the file is closed, as its use then does
	return s.polled
}

func (s *socket) Write(p []byte) (int, error) {
	sent := 0
	if s.polled == nil {
		if n, err := unix.SendmsgN(s.fd, p, nil, nil, unix.MSG_NOSIGNAL); err == nil {
			sent = n
		}
	}
	if sent == len(p) {
		return sent, nil
	}
	n, err := s.file().Write(p[sent:])
	return sent + n, err
}

func (s *socket) Read(p []byte) (int, error) {
	if s.polled == nil && s.ctx.Err() == nil {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, shortWaitMillis); ready > 0 {
			switch n, err := unix.Read(s.fd, p); {
			case n > 0:
				return n, nil
			case err == nil:
				return 0, io.EOF
			case !errors.Is(err, syscall.EAGAIN):
				return 0, err
			}
		}
	}
	return s.file().Read(p)
}

// detach returns a connection that outlives the socket.
func (s *socket) detach() (net.Conn, error) { return net.FileConn(s.file()) }

func (s *socket) close() {
	if s.polled == nil {
		unix.Close(s.fd)
		return
	}
	s.unwatch()
	s.polled.Close()
}
