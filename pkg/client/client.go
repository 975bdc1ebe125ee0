// Package client talks to a Basalt cluster through the lim of this host, which
// vouches for the calling user. It links no TLS, HTTP or raft, since start-up
// is most of a command's time.
package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
)

// quietWait is long enough that a failover passes without a word.
const quietWait = 3 * time.Second

// Client calls one cluster. It is safe for concurrent use.
type Client struct {
	// RunDir is the directory of lim's socket.
	RunDir string
	// Patience is how long a call is retried while the cluster is away, up to conf.MaxRetry.
	Patience time.Duration
	// OnWait, if set, is called once by a call that has been kept waiting.
	OnWait func()
	// Settings is lsf.conf, in a Client from New.
	Settings *conf.Settings
}

// OutageError means that the cluster did not answer in time.
type OutageError struct {
	Cause error
	// MaybeDone is whether a master may have carried out the request.
	MaybeDone bool
}

func (e *OutageError) Error() string { return "Cannot connect to LSF: " + e.Cause.Error() }
func (e *OutageError) Unwrap() error { return e.Cause }

// Call makes a call that has one result. A refusal is an *api.Error.
func Call[Args, Result any](ctx context.Context, c *Client, method api.Method[Args, Result], args Args) (Result, error) {
	parts, err := collect(ctx, c, method, args)
	if err != nil {
		var none Result
		return none, err
	}
	return parts[0], nil
}

// Jobs returns the jobs that a query selects: all of them, or an error.
func (c *Client) Jobs(ctx context.Context, query api.JobQuery) (api.JobList, error) {
	parts, err := collect(ctx, c, api.Jobs, query)
	var all api.JobList
	for _, part := range parts {
		all.Jobs, all.Missing = append(all.Jobs, part.Jobs...), append(all.Missing, part.Missing...)
		all.Brief, all.Warning = append(all.Brief, part.Brief...), all.Warning+part.Warning
	}
	return all, err
}

// Attach opens a stream to a job. The caller closes it.
func (c *Client) Attach(ctx context.Context, a api.Attachment) (net.Conn, error) {
	var stream net.Conn
	err := c.retry(ctx, string(api.Attach), a, func(conn net.Conn) error {
		// No buffer, as what follows the answer is the stream's.
		if _, err := readAnswer[api.Pass](conn, conn, c.Patience); err != nil {
			return err
		}
		stream = conn
		return cmp.Or(conn.SetDeadline(time.Time{}), errKeep)
	})
	return stream, err
}

// errKeep is a success after which the connection stays open.
var errKeep = errors.New("keep the connection")

// collect returns every part of an answer.
func collect[Args, Result any](ctx context.Context, c *Client, method api.Method[Args, Result], args Args) (parts []Result, err error) {
	err = c.retry(ctx, string(method), args, func(conn net.Conn) (err error) {
		parts, err = readAnswer[Result](conn, bufio.NewReader(conn), c.Patience)
		return err
	})
	return parts, err
}

// retry sends one request until read has its answer.
func (c *Client) retry(ctx context.Context, method string, args any, read func(net.Conn) error) error {
	request := api.Request{Version: api.Version, Method: method, ID: NewID(), Args: codec.Marshal(args)}
	if len(request.Args) > api.MaxRequest-1024 {
		return api.Errorf("The request has %d bytes, and the limit is %d; send less at a time", len(request.Args), api.MaxRequest)
	}
	began, outage, told := time.Now(), &OutageError{}, false
	deadline := began.Add(min(c.Patience, conf.MaxRetry))
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := c.attempt(ctx, request, deadline, read)
		refusal, _ := errors.AsType[*api.Error](err)
		if err == nil || refusal != nil && !refusal.Retry {
			return err
		}
		if outage.Cause == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			outage.Cause = err
		}
		outage.MaybeDone = outage.MaybeDone || refusal == nil || !refusal.Unsent
		if !told && c.OnWait != nil && time.Since(began) > quietWait {
			c.OnWait()
			told = true
		}
		select {
		case <-ctx.Done():
			outage.Cause = ctx.Err()
			return outage
		case <-time.After(pause):
		}
		if time.Now().After(deadline) {
			return outage
		}
	}
}

// NewID names a request or a task. It draws on the runtime's generator, which the kernel seeds.
func NewID() string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rand.Uint64()), rand.Uint64()))
}

func (c *Client) attempt(ctx context.Context, request api.Request, deadline time.Time, read func(net.Conn) error) error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = cmp.Or(conn.SetDeadline(deadline), codec.Write(conn, request)); err == nil {
		err = read(conn)
	}
	if errors.Is(err, errKeep) {
		return nil
	}
	conn.Close()
	return err
}

// readAnswer waits for each further part as long as for the first.
func readAnswer[Result any](conn net.Conn, r io.Reader, patience time.Duration) (parts []Result, err error) {
	for {
		var reply api.Reply
		if err := codec.Read(r, api.MaxReply, &reply); err != nil {
			return nil, fmt.Errorf("no answer came: %w", err)
		}
		if reply.Error != nil {
			return nil, reply.Error
		}
		var part Result
		if err := codec.Unmarshal(reply.Result, &part); err != nil {
			return nil, api.Errorf("The answer cannot be read: %v", err)
		}
		if parts = append(parts, part); !reply.More {
			return parts, nil
		}
		if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
			return nil, err
		}
	}
}

// dial connects to lim, and makes sure that it is not some other user's program.
func (c *Client) dial() (*net.UnixConn, error) {
	absent := &api.Error{Message: "lim is not running in " + c.RunDir, Retry: true, Unsent: true}
	dir, err := os.Open(c.RunDir)
	if errors.Is(err, fs.ErrPermission) {
		return nil, api.Errorf("Cannot reach lim: %v; ask the administrator to open that directory to you", err)
	} else if err != nil {
		return nil, absent
	}
	defer dir.Close()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: api.SocketPath(dir, api.LimSocket)})
	if err != nil {
		return nil, absent
	}
	uid, err := api.PeerUID(conn)
	if err == nil && uid != 0 && int(uid) != os.Geteuid() {
		err = api.Errorf("The lim in %s belongs to user ID %d and serves nobody else; use a cluster that you or root started", c.RunDir, uid)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
