package master

import (
	"cmp"
	"errors"
	"net"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// access is who may make a call. What a user may do to a job, the state decides.
type access int

const (
	nobody access = iota // a method that is not in the table
	anyUser
	queueAdmins // the method checks which queues
	admins
)

// effect says whether a call reads or changes the state.
type effect bool

const (
	reads   effect = false
	changes effect = true
)

type method struct {
	access access
	effect effect
	serve  func(*call) error
}

// methods is the one policy table.
var methods = map[string]method{
	string(api.Identify):     {anyUser, reads, single(api.Identify, identify)},
	string(api.Hosts):        {anyUser, reads, single(api.Hosts, listHosts)},
	string(api.Queues):       {anyUser, reads, single(api.Queues, listQueues)},
	string(api.Jobs):         {anyUser, reads, parts(api.Jobs, listJobs)},
	string(api.Describe):     {anyUser, reads, single(api.Describe, describe)},
	string(api.Limits):       {anyUser, reads, single(api.Limits, listLimits)},
	string(api.Count):        {anyUser, reads, single(api.Count, count)},
	string(api.Account):      {anyUser, reads, single(api.Account, account)},
	string(api.Await):        {anyUser, reads, single(api.Await, await)},
	string(api.Attach):       {anyUser, reads, single(api.Attach, issuePass)},
	string(api.Modify):       {anyUser, changes, single(api.Modify, modify)},
	string(api.ChangeGPUs):   {admins, changes, single(api.ChangeGPUs, changeGPUs)},
	string(api.Submit):       {anyUser, changes, single(api.Submit, submit)},
	string(api.SubmitBatch):  {anyUser, changes, single(api.SubmitBatch, submitBatch)},
	string(api.Control):      {anyUser, changes, single(api.Control, control)},
	string(api.SetDebug):     {admins, reads, single(api.SetDebug, setDebug)},
	string(api.Audit):        {anyUser, reads, single(api.Audit, listDeeds)},
	string(api.Masters):      {anyUser, reads, single(api.Masters, listMasters)},
	string(api.Revoke):       {admins, changes, single(api.Revoke, revoke)},
	string(api.Reboot):       {admins, changes, single(api.Reboot, reboot)},
	string(api.Reboots):      {anyUser, reads, single(api.Reboots, listReboots)},
	string(api.Flip):         {queueAdmins, changes, single(api.Flip, flip)},
	string(api.Daemons):      {anyUser, reads, single(api.Daemons, listDaemons)},
	string(api.HandOver):     {admins, changes, single(api.HandOver, handOver)},
	string(api.Finalize):     {admins, changes, single(api.Finalize, finalize)},
	string(api.Survey):       {anyUser, reads, single(api.Survey, survey)},
	string(api.Watch):        {anyUser, reads, parts(api.Watch, watch)},
	string(api.Latest):       {anyUser, reads, single(api.Latest, listLatest)},
	string(api.Reservations): {anyUser, reads, single(api.Reservations, listReservations)},
	string(api.WebURLs):      {anyUser, reads, single(api.WebURLs, listWebURLs)},
	string(api.Tokens):       {anyUser, reads, single(api.Tokens, listTokens)},
	string(api.IssueToken):   {anyUser, changes, single(api.IssueToken, issueToken)},
	string(api.RevokeTokens): {anyUser, changes, single(api.RevokeTokens, revokeTokens)},
	string(api.Reconfigure):  {admins, changes, single(api.Reconfigure, reconfigure)},
}

// call is one request being served.
type call struct {
	*reign
	api.Call
	from   string // the host whose lim vouches for the caller
	view   *state.State
	stream net.Conn
	outlet *daemon.Outlet // while it sends a long answer

	waitedOn map[string]map[string]int
}

// callTimeout ends a call whose caller has stopped sending or reading.
const callTimeout = 2 * time.Minute

func patient(conn net.Conn) net.Conn {
	return daemon.PatientConn{Conn: conn, Reads: callTimeout, Writes: callTimeout}
}

func (r *reign) serveCall(stream net.Conn, peer trust.Identity) {
	defer stream.Close()
	c := &call{reign: r, from: peer.Name, stream: stream}
	request, done := r.large.Gate(peer.Name, stream)
	defer done()
	if stream.SetDeadline(time.Now().Add(callTimeout)) != nil || codec.Read(request, 2*api.MaxRequest, &c.Call) != nil {
		return
	}
	serve := func() error { return c.serve(peer) }
	if err := survive(func() error { return c.withinBounds(serve) }); err != nil {
		_ = codec.Write(stream, api.Reply{Error: refusal(err)}) // the caller may be gone
	}
}

func (c *call) serve(peer trust.Identity) error {
	if err := api.CheckVersion(c.Request.Version); err != nil {
		return err
	}
	daemon.Debug(api.DebugCalls, "serving a call", "method", c.Request.Method, "user", c.Caller.User, "from", c.from)
	end, paused := daemon.BeginCall(c.Request.Method)
	if paused != nil {
		return paused
	}
	defer end()
	m := methods[c.Request.Method]
	if m.effect == reads {
		if err := c.confirm(); err != nil {
			return err
		}
	}
	c.turns.Take(c.Caller.User, 1)
	defer c.turns.Give(c.Caller.User, 1)
	c.view = c.state()
	switch err := checkMember(c.view, peer); {
	case err != nil:
		return err
	case m.access == nobody:
		return api.Errorf("This cluster has no call %q; use the commands of its own installation", c.Request.Method)
	case m.access == admins && !c.admin(), m.access == queueAdmins && !c.admin() && len(c.actor().Queues) == 0:
		return c.notAdmin()
	case m.effect == changes && (c.Request.ID == "" || len(c.Request.ID) > 64):
		return api.Errorf("A change needs a request ID of 1 to 64 bytes")
	case m.effect == changes && c.view.Hoards(c.Caller.User):
		return &api.Error{Message: "you have made more changes in the last minutes than the masters can remember", Retry: true}
	}
	return m.serve(c)
}

func (c *call) root() bool { return c.Caller.UID == 0 || c.Caller.User == "root" }

func (c *call) adminUser() bool {
	return c.root() || c.view.Config.Among(conf.Person{Name: c.Caller.User, Groups: c.Caller.Groups}, c.view.Config.Admins)
}

// admin needs the host too, since root on any host can pose as any user of it.
func (c *call) admin() bool { return c.adminUser() && c.view.Config.AdminHost(c.from) }

func (c *call) notAdmin() error {
	if c.adminUser() {
		return api.Errorf("User permission denied: %s is no administration host; use a master or a host in BASALT_ADMIN_HOSTS", c.from)
	}
	return api.Errorf("User permission denied: %s is not among the cluster's administrators", c.Caller.User)
}

func (c *call) policy() conf.Policy { return c.view.Config.Policy }

// key names the request in the state, so that a retry is carried out once.
func (c *call) key() state.RequestKey { return state.KeyOf(c.Caller.User, c.Request.ID) }

// change returns the result of a request that has been carried out, and else
// commits the command that build returns.
func (c *call) change(build func() (state.Command, error)) (state.Result, error) {
	for ; ; c.view = c.state() {
		if result, repeated := c.view.Receipt(c.key()); repeated && result.Refusal == "" {
			return result, nil
		}
		command, err := build()
		if err != nil {
			// A deposed leader must not refuse what its successor would allow, or has done.
			return state.Result{}, cmp.Or(c.confirm(), err)
		}
		command.Request = c.key()
		if result, err := c.commitFairly(command); !result.Stale {
			return result, err
		}
	}
}

func refusal(err error) *api.Error {
	if known, ok := errors.AsType[*api.Error](err); ok || err == nil {
		return known
	}
	if refused, ok := errors.AsType[*admit.Refusal](err); ok {
		return &api.Error{Message: refused.Message, Advice: refused.Advice, Option: refused.Option}
	}
	return &api.Error{Message: err.Error()}
}

// parts serves a method whose answer may be long. f returns the last part, having sent any others.
func parts[Args, Result any](_ api.Method[Args, Result], f func(c *call, args Args, send func(Result) error) (Result, error)) func(*call) error {
	return func(c *call) error {
		var args Args
		if err := codec.UnmarshalRequest(c.Request.Args, &args); err != nil {
			return api.Errorf("The request cannot be read: %v", err)
		}
		last, err := f(c, args, func(part Result) error {
			return c.deliver(api.Reply{Result: codec.Marshal(part), More: true})
		})
		if err != nil {
			return err
		}
		return c.deliver(api.Reply{Result: codec.Marshal(last)})
	}
}

func single[Args, Result any](m api.Method[Args, Result], f func(*call, Args) (Result, error)) func(*call) error {
	return parts(m, func(c *call, args Args, _ func(Result) error) (Result, error) { return f(c, args) })
}
