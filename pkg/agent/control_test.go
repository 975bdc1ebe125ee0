package agent

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/patch"
)

// lateConn lets every deadline pass as soon as a read begins.
type lateConn struct{ net.Conn }

func (c lateConn) SetReadDeadline(time.Time) error { return c.SetDeadline(time.Unix(1, 0)) }

func TestAGoAheadThatNeverComesIsReported(t *testing.T) {
	lim, caller := net.Pipe()
	defer lim.Close()
	go func() { _, _ = io.Copy(io.Discard, caller) }()
	err := new(agent).control(lateConn{lim}, api.DaemonControl{Verb: api.StopDaemon, Service: api.TaskService})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("control returns %v", err)
	}
	if err := codec.Write(lim, api.Reply{}); err != nil {
		t.Errorf("the caller cannot be told: %v", err)
	}
}

func TestAnOversizedPackageIsRefusedUnread(t *testing.T) {
	lim, caller := net.Pipe()
	defer lim.Close()
	go func() {
		defer caller.Close()
		_ = errors.Join(codec.Read(caller, api.MaxReply, &api.Reply{}), codec.Write(caller, int64(patch.MaxPackage+1))) // install shows a failure
	}()
	a, content := &agent{settings: &conf.Settings{LocalDir: t.TempDir()}}, &io.LimitedReader{R: lim}
	_, err := a.install(lim, content, &patch.Installation{Top: patch.Top(t.TempDir())}, api.DaemonControl{})
	if err == nil || !strings.Contains(err.Error(), "the limit is") || content.N != 0 {
		t.Errorf("install returns %v, with %d bytes to drain", err, content.N)
	}
}
