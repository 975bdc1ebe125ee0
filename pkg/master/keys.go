package master

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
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
	masters := map[string]string{}
	for _, m := range r.addresses(s.Config) {
		masters[m.Name] = m.Address
	}
	return r.authority.Invite(trust.Invitation{Host: request.Host, Master: request.Master, Generation: s.Generation(request.Host), EnvDir: r.settings.EnvDir, Masters: masters})
}

// configurationFiles returns those that the masters read, and the shells' profiles.
func (m *master) configurationFiles() (files map[string][]byte, err error) {
	files, size := map[string][]byte{}, 0
	read := func(path string) ([]byte, error) {
		content, failure := os.ReadFile(path)
		if name, _ := filepath.Rel(m.settings.EnvDir, path); failure == nil && !filepath.IsLocal(name) {
			err = api.Errorf("%s lies outside LSF_ENVDIR; copy LSF_TOP and that file to the host, and join without --own-disk", path)
		} else if failure == nil {
			files[name], size = content, size+len(content)
		}
		return content, failure
	}
	for _, name := range []string{"profile.lsf", "cshrc.lsf"} {
		_, _ = read(filepath.Join(m.settings.EnvDir, name)) // a site may do without either
	}
	if config, _ := conf.LoadToStart(read, m.settings.EnvDir); config == nil {
		return nil, api.Errorf("the configuration on %s has errors; badmin ckconfig names them", m.settings.Host)
	} else if size > api.MaxRequest/2 {
		return nil, api.Errorf("the configuration is larger than %d MiB; copy LSF_TOP to the host, and join without --own-disk", api.MaxRequest/2>>20)
	}
	return files, err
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
		var files map[string][]byte
		if application.OwnDisk {
			if files, err = m.configurationFiles(); err != nil {
				return nil, err
			}
		}
		result, err := r.commit(state.Command{
			Request: state.KeyOf("", string(application.Proof)), Rekey: &state.Rekey{Host: name, From: &invitation.Generation},
			Deed: &state.Deed{Subject: state.OfHost, Names: []string{name}, Action: "joined with new keys"},
		})
		if err != nil {
			return nil, err
		}
		membership, err := m.authority.Grant(application, invitation, result.Generation, m.settings.CertificateLife)
		membership.Files = files
		return membership, err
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
