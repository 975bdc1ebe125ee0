package master

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// renewIfDue returns when to look again.
func (m *master) renewIfDue() time.Duration {
	life := m.settings.CertificateLife
	if m.keys.Identity().RenewIn(life) <= 0 {
		if err := m.authority.Renew(m.keys, life); err != nil {
			slog.Error("cannot renew this master's certificate", "expires", m.keys.Identity().Expires, "error", err)
		}
	}
	return min(life/16, time.Hour)
}

func (m *master) keepCertificate(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(m.renewIfDue()):
		}
	}
}

func revoke(c *call, r api.Revocation) (api.None, error) {
	_, err := c.change(func() (state.Command, error) {
		voters, _ := c.members()
		switch {
		case c.view.Host(r.Host) == nil:
			return state.Command{}, api.Errorf("%s is not in the cluster, and so is shut out; to revoke its keys too, list it again for the moment", r.Host)
		case slices.Contains(voters, r.Host) || slices.Contains(c.policy().Masters, r.Host):
			return state.Command{}, api.Errorf("%s is a master; take it out of LSF_MASTER_LIST and run badmin reconfig first", r.Host)
		case r.Host == c.from:
			return state.Command{}, api.Errorf("%s is this host, which would get no answer; revoke it from a master", r.Host)
		}
		return state.Command{Rekey: &state.Rekey{Host: r.Host}, Deed: c.deed(state.OfHost, "had its keys revoked", r.Comment, r.Host)},
			checkSize("comment", "", len(r.Comment), admit.MaxText)
	})
	return api.None{}, err
}

func (r *reign) makeToken(request api.Stewardship, deed state.Deed) (string, error) {
	s := r.state()
	if s.Host(request.Host) == nil {
		return "", errNotMember(request.Host)
	}
	deed.Subject, deed.Names, deed.Action = state.OfHost, []string{request.Host}, "was given a token"
	// Joining revokes both of a master's keys.
	if request.Master = request.Master || slices.Contains(s.Config.Policy.Masters, request.Host); request.Master {
		deed.Action = "was given a master's token"
	}
	if _, err := r.commit(state.Command{Deed: &deed}); err != nil {
		return "", err
	}
	return r.authority.Invite(trust.Invitation{Host: request.Host, Master: request.Master, Generation: s.Generation(request.Host)})
}

// serveJoin trades a token for a certificate. The same application gets the same answer again, in case the first was lost.
func (m *master) serveJoin(conn net.Conn) {
	var application trust.Application
	if codec.Read(conn, maxGreeting, &application) != nil {
		return
	}
	answer(conn, func() (any, error) {
		invitation, err := m.authority.Check(application)
		if err != nil {
			return nil, err
		}
		r, name := m.currentReign(), invitation.Host
		if r == nil {
			return nil, errNoLeader
		} else if r.state().Host(name) == nil {
			return nil, errNotMember(name)
		}
		result, err := r.commit(state.Command{
			Request: state.KeyOf("", string(application.Proof)), Rekey: &state.Rekey{Host: name, From: &invitation.Generation},
			Deed: &state.Deed{Subject: state.OfHost, Names: []string{name}, Action: "joined with new keys"},
		})
		if err != nil {
			return nil, err
		}
		return m.authority.Grant(application, invitation, result.Generation, m.settings.CertificateLife)
	})
}

// answer sends one Reply, and reports whether it was a success.
func answer(conn net.Conn, work func() (any, error)) bool {
	var result any
	err := survive(func() (err error) {
		result, err = work()
		return err
	})
	return conn.SetDeadline(time.Now().Add(callTimeout)) == nil && codec.Write(conn, api.Reply{Error: refusal(err), Result: codec.Marshal(result)}) == nil && err == nil
}
