package launch

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Any call on a user's file may hang for good, on a dead mount. So the supervisor's own goroutine makes none.

// A job that is being killed waits so long for a call: before it has started, or when all must end at once; and otherwise.
const (
	shortPatience = time.Second
	longPatience  = 5 * time.Second
)

var errAbandoned = errors.New("a job was killed while one of its files did not answer")

// asOwner runs f with only the owner's rights, and serves the run meanwhile. It gives up only on a job that is
// being killed. After that it runs nothing more, and res must exit, since only that ends a thread that hangs.
func (s *supervisor) asOwner(f func() error) error {
	if s.abandoned {
		return errAbandoned
	}
	var result error
	done := false
	go func() {
		err := s.plan.Account.do(f)
		s.post(func() { result, done = err, true })
	}()
	s.until(func() bool { return done || s.reason != "" || s.steering.Kill != "" })
	patience := longPatience
	if s.start == nil || s.steering.Interval == 0 {
		patience = shortPatience
	}
	if !done && !s.within(patience, func() bool { return done }) {
		s.abandoned = true
		return errAbandoned
	}
	return result
}

// touch makes the calls on which starting a program could hang. Between fork and exec all of res waits, deaf to any kill.
// What fails here fails again there, and is reported then.
func touch(dir, program string, files []*os.File) {
	_ = syscall.Stat(dir+"/.", new(syscall.Stat_t))
	touchProgram(dir, program)
	for _, file := range files {
		// The child closes its copy, which flushes the file.
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				if twin, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
					_ = syscall.Close(twin)
				}
			})
		}
	}
}

func touchProgram(dir, program string) {
	if program == "/bin/sh" {
		return
	}
	path := under(dir, program)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0); err == nil {
		_, _ = file.Read(make([]byte, 1))
		file.Close()
	}
}

// awaitFiles returns once a program could be started in the job's directory.
func (s *supervisor) awaitFiles(program string) error {
	dir, streams := s.files.dir, s.files.streams
	return s.asOwner(func() error {
		touch(dir, program, streams)
		return nil
	})
}
