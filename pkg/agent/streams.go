package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/stream"
	"basalt/pkg/trust"
)

// listenForStreams stays on loopback in a cluster whose masters do.
func (a *agent) listenForStreams() (net.Listener, error) {
	address := ""
	for _, master := range a.settings.Addresses {
		if name, _, _ := net.SplitHostPort(master); net.ParseIP(name).IsLoopback() {
			address = "127.0.0.1"
		}
	}
	return net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(a.settings.LimPort)))
}

// openStream takes the leader's answer to a command's Attach, and joins the command to the job's lim.
func (a *agent) openStream(command net.Conn, request api.Request, leader io.Reader) *api.Error {
	var reply api.Reply
	var pass api.Pass
	admission := api.Admission{}
	if codec.Read(leader, api.MaxRequest, &reply) != nil {
		return unsent("the link to the leader has just closed")
	} else if reply.Error != nil {
		return reply.Error
	} else if err := errors.Join(codec.Unmarshal(reply.Result, &pass), codec.UnmarshalRequest(request.Args, &admission.Attachment)); err != nil {
		return api.Errorf("The answer cannot be read: %v", err)
	}
	peer, err := a.keys.Dial(context.Background(), pass.Host, pass.Address, trust.Stream)
	if err != nil {
		return unsent(pass.Host + " cannot be reached: " + err.Error())
	}
	defer peer.Close()
	if admission.Ticket = pass.Ticket; codec.Write(peer, admission) == nil && command.SetDeadline(time.Time{}) == nil {
		splice(command, peer)
	}
	return nil
}

// lastWordsWait bounds the reading of what a peer said before it closed its connection.
const lastWordsWait = 2 * time.Second

// splice copies both ways. When a has nothing more to say, b is closed; what b has said always reaches a.
// If a closes first, what it has said still reaches b: without a command's last acknowledgement, res would hold the job for DetachGrace.
func splice(a, b net.Conn) {
	forwarded := make(chan struct{})
	go func() {
		defer close(forwarded)
		_, _ = io.Copy(b, a)
		b.Close()
	}()
	if _, err := io.Copy(a, b); err != nil {
		select {
		case <-forwarded:
		case <-time.After(lastWordsWait):
		}
	}
}

// serveStream lets another host's lim, or this one, reach a job with a ticket.
func (a *agent) serveStream(conn net.Conn, _ trust.Protocol, peer trust.Identity) {
	defer conn.Close()
	var admission api.Admission
	if conn.SetDeadline(time.Now().Add(requestTimeout)) != nil || codec.Read(conn, api.MaxRequest+8192, &admission) != nil || conn.SetDeadline(time.Time{}) != nil {
		return
	}
	if err := a.admit(conn, admission, peer.Name); err != nil {
		_ = codec.Write(conn, api.Reply{Error: err}) // the command may be gone
	}
}

func (a *agent) admit(conn net.Conn, admission api.Admission, from string) *api.Error {
	ticket, refusal := a.takeTicket(admission, from)
	switch {
	case refusal != nil:
		return refusal
	case ticket.Purpose == api.ToHost:
		if err := a.doErrand(conn, *cmp.Or(admission.Attachment.Errand, &api.Errand{})); err != nil {
			return api.Errorf("%v", err)
		}
		return nil
	case a.tasksOff.Load() && admission.Attachment.Task != nil && !admission.Attachment.Task.Again:
		return api.Errorf("RES is shut down on %s; lsadmin resstartup lets tasks start there again", a.settings.Host)
	case ticket.Purpose == api.ToPeek && admission.Attachment.Peek != nil:
		return a.peek(conn, ticket, admission.Attachment.Peek.From)
	}
	res, err := a.spool.Attach(ticket.Run, admission.Attachment)
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
	if task := admission.Attachment.Task; gone && task != nil && task.Again { // its res has ended, and no other takes its place
		return api.Errorf("the job has ended on %s", a.settings.Host)
	} else if err != nil {
		return unsent("the job is not running on " + a.settings.Host) // the leader says so for good once it knows
	}
	defer res.Close()
	splice(conn, res)
	return nil
}

// peek sends a file from an offset to its present end. It is read with its owner's rights.
func (a *agent) peek(conn net.Conn, ticket api.Ticket, from int64) *api.Error {
	account, err := a.account(ticket.Owner, ticket.Root)
	if err != nil {
		return api.Errorf("%v", err)
	}
	var content io.Reader
	if file, err := account.Open(ticket.Path); err == nil {
		defer file.Close()
		size, _ := file.Seek(0, io.SeekEnd)
		content = io.NewSectionReader(file, max(from, 0), max(size-max(from, 0), 0))
	} else if errors.Is(err, fs.ErrNotExist) {
		note := a.spool.Missing(account, ticket.Path)
		content = strings.NewReader(note[min(max(from, 0), int64(len(note))):])
	} else {
		return api.Errorf("The output cannot be read on %s: %v", a.settings.Host, err)
	}
	if codec.Write(conn, api.Reply{Result: codec.Marshal(api.Pass{})}) != nil {
		return nil
	}
	end := stream.New(func(stream.Frame) {})
	go func() {
		end.Pump(content, false)
		end.Send(stream.Frame{Exit: &stream.Exit{}})
	}()
	_ = end.Serve(conn) // the command closes it, and asks again from its offset if that was early
	end.Close()
	return nil
}
