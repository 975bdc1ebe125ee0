package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
)

const (
	// maxCallsPerUser leaves room for others, and for a workflow's many bsub -K.
	maxCallsPerUser = 4096
	maxLargePerUser = 8
	requestTimeout  = 10 * time.Second
	replyTimeout    = 2 * time.Minute
	leaderPatience  = time.Second
)

// listen opens the socket to all, and relies on the kernel to say who calls.
func (a *agent) listen() (*net.UnixListener, error) {
	return listenToAll(a.dirs.Run, api.LimSocket)
}

// listenToAll opens a socket that every user can reach, however long its path is.
func listenToAll(runDir, name string) (*net.UnixListener, error) {
	dir, err := os.Open(runDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	path := filepath.Join(runDir, name)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: api.SocketPath(dir, name)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // its address dies with dir
	return listener, os.Chmod(path, 0o666)
}

func (a *agent) acceptUsers(listener *net.UnixListener) {
	allowed := allowance{daemon.NewQuota[uint32](maxCallsPerUser), daemon.NewQuota[uint32](maxLargePerUser)}
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			slog.Warn("cannot accept a command", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			defer conn.Close()
			if err := a.relay(conn, allowed); err != nil {
				_ = codec.Write(conn, api.Reply{Error: err}) // the command may be gone
			}
		}()
	}
}

// allowance keeps one user from using up what lim has for all.
type allowance struct{ calls, large *daemon.Quota[uint32] }

func unsent(message string) *api.Error {
	return &api.Error{Message: message, Retry: true, Unsent: true}
}

// relay passes one request to the leader with the caller's name, and the answer back.
func (a *agent) relay(conn *net.UnixConn, allowed allowance) *api.Error {
	peer, err := api.Peer(conn)
	if err != nil || conn.SetDeadline(time.Now().Add(requestTimeout)) != nil {
		return unsent("lim cannot tell who is calling")
	}
	uid := peer.Uid
	if !allowed.calls.TryTake(uid, 1) {
		return unsent(fmt.Sprintf("you have %d commands running on this host, which is the limit", maxCallsPerUser))
	}
	defer allowed.calls.Give(uid, 1)
	request, done := allowed.large.Gate(uid, conn)
	defer done()
	var call api.Call
	if err := codec.Read(request, api.MaxRequest, &call.Request); errors.Is(err, os.ErrDeadlineExceeded) {
		return nil // closing makes a command that was stopped try again
	} else if err != nil {
		return api.Errorf("The request cannot be read: %v", err)
	}
	if own := os.Geteuid(); own != 0 && own != int(uid) {
		return api.Errorf("User permission denied: this lim belongs to user ID %d and serves nobody else", own)
	}
	if call.Caller, err = a.callers.get(uid, Identify); err != nil {
		return api.Errorf("User permission denied: %s cannot find your account: %v", a.settings.Host, err)
	}
	call.Caller.Group = a.changedGroup(peer)
	if conn.SetDeadline(time.Now().Add(replyTimeout)) != nil {
		return nil
	}
	daemon.Debug(api.DebugCalls, "relaying a call", "method", call.Request.Method, "user", call.Caller.User)
	if refusal := a.leader.refusal.Load(); refusal != nil {
		return &api.Error{Message: refusal.Message, Retry: true, Unsent: true, ShutOut: true}
	}
	link := a.leader.await(leaderPatience)
	if link == nil {
		return unsent("no master is leading, or " + a.settings.Host + " cannot reach it")
	}
	end, paused := daemon.BeginCall(call.Request.Method)
	if paused != nil {
		return paused
	}
	defer end()
	stream, err := link.Call()
	if err != nil {
		return unsent(a.settings.Host + " cannot call the leader: " + rootCause(err))
	}
	defer stream.Close()
	// From here the command notices a failure by the answer that does not come.
	if codec.Write(stream, call) != nil {
		return nil
	} else if call.Request.Method == string(api.Attach) {
		done() // a stream may last for days
		return a.openStream(conn, call.Request, stream)
	}
	buffer := relayBuffers.Get().(*[32 << 10]byte)
	defer relayBuffers.Put(buffer)
	_, _ = io.CopyBuffer(daemon.PatientConn{Conn: conn, Writes: replyTimeout}, stream, buffer[:])
	return nil
}

var relayBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}
