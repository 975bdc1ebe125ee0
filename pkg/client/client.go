// Package client is Basalt's Go API, which its own commands use too. It talks to a
// cluster through the lim of this host, which vouches for the calling user, so it needs no token.
//
// [New] finds the cluster. [Call] makes any call that package api defines, such as [api.Submit]
// or [api.Control]. [Client.SubmitAll], [Client.Jobs] and [Client.Watch] make those that take many parts.
//
// A call is retried through a failover, and a change is still made once. An error is an [*api.Error]
// if the cluster refused, and an [*OutageError] if it did not answer within the client's Patience.
//
// The package links no TLS, HTTP or raft, since start-up is most of a command's time.
package client

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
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
func Call[Args, Result any](ctx context.Context, c *Client, method api.Method[Args, Result], args Args) (result Result, err error) {
	err = c.retry(ctx, string(method), args, func(s *socket) error {
		p := readPart[Result](bufio.NewReader(s))
		result = p.result
		return p.err
	})
	return result, err
}

// Jobs returns the jobs that a query selects: all of them, or an error.
func (c *Client) Jobs(ctx context.Context, query api.JobQuery) (all api.JobList, err error) {
	err = c.retry(ctx, string(api.Jobs), query, func(s *socket) error {
		all = api.JobList{}
		return readAnswer(s, c.Patience, func(part api.JobList) error {
			all.Jobs, all.Sums, all.Missing = append(all.Jobs, part.Jobs...), append(all.Sums, part.Sums...), append(all.Missing, part.Missing...)
			all.Brief, all.Warning, all.Total = append(all.Brief, part.Brief...), all.Warning+part.Warning, all.Total+part.Total
			return nil
		})
	})
	if err != nil {
		return api.JobList{}, err
	}
	return all, nil
}

// EachJobs passes the jobs that a query selects to take, in one part or more, and holds few at a time.
// It retries until the first part has come. A failure after that is ErrCutShort.
func (c *Client) EachJobs(ctx context.Context, query api.JobQuery, take func(api.JobList) error) error {
	return c.retry(ctx, string(api.Jobs), query, func(s *socket) error {
		var begun bool
		var own error
		switch err := readAnswer(s, c.Patience, func(part api.JobList) error {
			begun, own = true, take(part)
			return own
		}); {
		case own != nil:
			return final{own}
		case err != nil && begun:
			return final{fmt.Errorf("%w (%w)", ErrCutShort, err)}
		default:
			return err
		}
	})
}

// Attach opens a stream to a job. The caller closes it.
func (c *Client) Attach(ctx context.Context, a api.Attachment) (stream net.Conn, err error) {
	err = c.retry(ctx, string(api.Attach), a, func(s *socket) (err error) {
		// No buffer, as what follows the answer is the stream's.
		if err = readPart[api.Pass](s).err; err == nil {
			stream, err = s.detach()
		}
		return err
	})
	return stream, err
}

// retry sends one request until read has its answer.
func (c *Client) retry(ctx context.Context, method string, args any, read func(*socket) error) error {
	request := api.Request{Version: api.Version, Method: method, ID: NewID(), Args: codec.Marshal(args)}
	if len(request.Args) > api.MaxRequest-1024 {
		return api.Errorf("The request has %d bytes, and the limit is %d; send less at a time", len(request.Args), api.MaxRequest)
	}
	began, outage, told := time.Now(), &OutageError{}, false
	deadline := began.Add(min(c.Patience, conf.MaxRetry))
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := c.attempt(ctx, request, deadline, read)
		if last, ok := errors.AsType[final](err); ok {
			return last.error
		}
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

func (c *Client) attempt(ctx context.Context, request api.Request, deadline time.Time, read func(*socket) error) error {
	s, err := c.dial(ctx, deadline)
	if err != nil {
		return err
	}
	defer s.close()
	// A lim that refuses a request unread closes the connection, but its answer can still be read.
	if err := codec.Write(s, request); err != nil && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return read(s)
}
