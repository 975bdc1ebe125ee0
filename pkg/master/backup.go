package master

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// A backup is a zip file. The state in it has a version of its own.
const backupVersion = 1

// Its members, beside the configuration files under "files".
const (
	manifestMember = "manifest"
	stateMember    = "state"
	historyMember  = "history"
)

type manifest struct {
	Version    int          `cbor:"1,keyasint,omitempty"`
	Authority  trust.Secret `cbor:"2,keyasint,omitempty"`
	Foundation uint32       `cbor:"3,keyasint,omitempty"`
}

// serveSteward does what basalt asks on a master. Whoever can read that master's key may.
func (m *master) serveSteward(conn net.Conn, from string) {
	var request api.Stewardship
	if codec.Read(conn, maxGreeting, &request) != nil || conn.SetDeadline(time.Time{}) != nil {
		return
	}
	r, deed := m.currentReign(), state.Deed{User: request.User, From: from, Subject: state.OfMaster, Names: []string{m.settings.Host}}
	if r == nil || r.confirm() != nil {
		answer(conn, func() (any, error) { return nil, errNoLeader })
		return
	}
	switch request.Task {
	case api.MakeToken:
		answer(conn, func() (any, error) { return r.makeToken(request, deed) })
	case api.Backup:
		deed.Action = "was backed up"
		if answer(conn, func() (any, error) { return api.None{}, r.prepareBackup(deed) }) {
			_ = r.writeBackup(patient(conn)) // without its end, it does not open
		}
	case api.Restore:
		if answer(conn, func() (any, error) { return api.None{}, nil }) {
			answer(conn, func() (any, error) { return r.restore(patient(conn), request, deed) })
		}
	}
}

func (r *reign) prepareBackup(deed state.Deed) error {
	if own := r.status(); !own.Whole || own.Condition != "" {
		return &api.Error{Message: "the leader is fetching history from the other masters, or cannot write it", Retry: true}
	}
	_, err := r.commit(state.Command{Deed: &deed})
	return err
}

func (r *reign) writeBackup(to io.Writer) error {
	s, archive := r.state(), zip.NewWriter(to)
	err := r.archive.Flush()
	add := func(name string, write func(io.Writer) error) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()}
		if header.SetMode(0o600); strings.HasPrefix(name, "files/") {
			header.SetMode(0o644)
		}
		var w io.Writer
		if err == nil {
			w, err = archive.CreateHeader(header)
		}
		if err == nil {
			err = write(w)
		}
	}
	add(manifestMember, func(w io.Writer) error {
		return codec.Write(w, manifest{backupVersion, r.authority.Secret(), r.foundation})
	})
	add(stateMember, s.Save)
	add(historyMember, func(w io.Writer) error {
		if s.LastRecord == 0 {
			return nil
		}
		unwritten := s.LastRecord - history.Count(r.archive.Missing(s.LastRecord))
		err := r.archive.Scan(r.ctx, history.Query{Serials: history.Span{First: 1, Last: s.LastRecord}}, func(record job.Record) error {
			unwritten--
			return codec.Write(w, record)
		})
		if err == nil && unwritten != 0 {
			return errors.New("history lacks records that it has stored")
		}
		return err
	})
	taken := map[string]bool{}
	conf.Load(func(name string) ([]byte, error) {
		content, err := os.ReadFile(name)
		if err == nil && !taken[name] {
			taken[name] = true
			add(path.Join("files", path.Clean("/"+name)), func(w io.Writer) error {
				_, err := w.Write(content)
				return err
			})
		}
		return content, err
	}, r.settings.EnvDir)
	if err != nil {
		return err
	}
	return archive.Close()
}

// backup is one that has been read through, and found whole.
type backup struct {
	zip        *zip.Reader
	authority  *trust.Authority
	state      *state.State
	foundation uint32
}

func openBackup(file io.ReaderAt, size int64) (b backup, err error) {
	if b.zip, err = zip.NewReader(file, size); err != nil {
		return b, fmt.Errorf("it is no backup, or is cut short: %w", err)
	}
	var m manifest
	if err := b.read(manifestMember, func(r io.Reader) error { return codec.Read(r, maxGreeting, &m) }); err != nil {
		return b, err
	} else if m.Version != backupVersion {
		return b, fmt.Errorf("it has format version %d, and this build reads 1 to %d; run the build that wrote it", m.Version, backupVersion)
	} else if b.authority, err = m.Authority.Open(); err != nil {
		return b, err
	}
	b.foundation = m.Foundation
	err = b.read(stateMember, func(r io.Reader) (err error) {
		b.state, err = state.Load(r)
		return err
	})
	// History is asked for by name, since a flipped bit in the directory may have changed that.
	rest := []string{historyMember}
	for _, member := range b.zip.File {
		if member.Name != stateMember && member.Name != historyMember && !strings.HasSuffix(member.Name, "/") {
			rest = append(rest, member.Name)
		}
	}
	for _, name := range rest {
		if err == nil {
			err = b.read(name, func(io.Reader) error { return nil })
		}
	}
	return b, err
}

// read compares the member's checksum before anything uses it.
func (b backup) read(name string, use func(io.Reader) error) error {
	for _, pass := range []func(io.Reader) error{discard, use} {
		member, err := b.zip.Open(name)
		if err == nil {
			err = errors.Join(pass(member), member.Close())
		}
		if err != nil {
			return fmt.Errorf("reading its %s: %w", name, err)
		}
	}
	return nil
}

func discard(r io.Reader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

// addHistory gives a store the records that it lacks.
func (b backup) addHistory(store *history.Store) error {
	return b.read(historyMember, func(member io.Reader) error {
		for r, n := bufio.NewReader(member), 1; ; n++ {
			var record job.Record
			if err := codec.Read(r, codec.Unlimited, &record); errors.Is(err, io.EOF) {
				return store.Sync()
			} else if err != nil || record.Job == nil || record.Job.Spec == nil || record.Job.End == nil {
				return errors.Join(errors.New("a record is damaged"), err)
			}
			if store.Add([]job.Record{record}); n%fetchBatch == 0 {
				if err := store.Flush(); err != nil {
					return err
				}
			}
		}
	})
}
