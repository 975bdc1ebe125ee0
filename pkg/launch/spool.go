package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"basalt/pkg/codec"
)

const (
	journalSuffix = ".journal"
	socketSuffix  = ".sock"
)

// Spool is a host's record of its runs.
type Spool struct {
	dir     *os.File
	users   string
	boot    string
	pool    pool
	trimmed map[string]time.Time // how old each user's directory was at the latest Trim
}

// OpenSpool opens the spool in a host's directory. res is the program that starts jobs.
func OpenSpool(hostDir, res string) (*Spool, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, err
	}
	s := &Spool{users: filepath.Join(hostDir, "users"), boot: strings.TrimSpace(string(boot)), trimmed: map[string]time.Time{}}
	dir := filepath.Join(hostDir, "spool")
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(s.users, 0o711)); err != nil {
		return nil, err
	}
	s.dir, err = os.Open(dir)
	s.pool.program, s.pool.spool, s.pool.freed.L = res, s.dir, &s.pool.mu
	return s, err
}

// Boot returns the kernel's ID of this boot.
func (s *Spool) Boot() string { return s.boot }

// Trim ends the res processes that have long been idle, and bounds kept output. One goroutine calls it.
func (s *Spool) Trim() {
	s.pool.trim()
	s.trimKept()
}

func (s *Spool) userDir(uid uint32) string { return filepath.Join(s.users, fmt.Sprint(uid)) }

// UserDir returns a directory that only the user can enter, for job files and
// kept output. Its parent is not the user's, so it cannot be swapped for a link.
func (s *Spool) UserDir(account Account) (string, error) {
	dir := s.userDir(account.UID)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, os.Lchown(dir, int(account.UID), -1)
}

// Accept records an order.
func (s *Spool) Accept(order Order) (*Run, error) {
	order.Version, order.Boot = journalVersion, s.boot
	r := &Run{spool: s, name: cmp.Or(order.Service, order.Run.String()), Journal: Journal{Order: &order}}
	file, err := r.open(os.O_CREATE | os.O_EXCL | os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	if err = codec.Write(file, r.Journal); err == nil {
		r.offset, err = file.Seek(0, io.SeekCurrent)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		r.Forget()
		return nil, err
	}
	return r, nil
}

// Runs returns the runs that an earlier lim left.
func (s *Spool) Runs() (runs []*Run, err error) {
	entries, err := os.ReadDir(s.dir.Name())
	if err != nil {
		return nil, err
	}
	var empty []*Run
	for _, entry := range entries {
		name, isJournal := strings.CutSuffix(entry.Name(), journalSuffix)
		if !isJournal {
			continue
		}
		r := &Run{spool: s, name: name}
		// A power cut may leave rubbish after the last sync. What came before it still counts.
		if err := r.reload(); errors.As(err, new(*os.PathError)) {
			return nil, err
		} else if err != nil {
			slog.Warn("a journal ends in damage", "error", err)
		}
		switch {
		case r.Order == nil:
			empty = append(empty, r) // never synced, so never started
		case r.Order.Version > journalVersion:
			return nil, fmt.Errorf("%s has format version %d, and this build reads 1 to %d; run the build that wrote it",
				r.path(journalSuffix), r.Order.Version, journalVersion)
		default:
			runs = append(runs, r)
		}
	}
	for _, r := range empty { // only now, since a later build's spool must stay as it is
		r.Forget()
	}
	return runs, nil
}
