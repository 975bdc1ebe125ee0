package launch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// opened is all that a job needs from the file system.
type opened struct {
	dir                    string
	argv                   []string
	streams                []*os.File // the job's stdin, stdout and stderr
	stdoutPath, stderrPath string
	// res's ends of an interactive job's streams. With a pty, input is the first output too.
	input   *os.File
	outputs []*os.File
}

func (o *opened) close() { closeAll(o.streams) }

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// writeFiles makes the files of Basalt's own choosing, with the owner's rights. It follows no link
// and waits for no pipe, so that nothing that the owner has left there can pass for the host's fault.
func (p *Plan) writeFiles() error {
	write := func(path string, flags int, mode fs.FileMode, content []byte) error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|flags, mode)
		if err == nil {
			_, err = file.Write(content)
			err = cmp.Or(err, file.Close())
		}
		return err
	}
	return thread(nil).do(func() error {
		return p.Account.act(func() (err error) {
			syscall.Umask(0o077)
			for _, file := range p.Files {
				if !file.OnDemand {
					err = cmp.Or(err, write(file.Path, os.O_TRUNC, 0o700, file.Content))
				}
			}
			if syscall.Umask(int(p.Umask)); p.KeptOutput {
				err = cmp.Or(err, write(p.Stdout.Path, os.O_APPEND, 0o666, nil))
			}
			return err
		})
	})
}

// isDisksFault reports whether an error of writeFiles would meet any user's job.
func isDisksFault(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS)
}

// openFiles acts with the owner's rights, so it reaches only what the owner could.
func (s *supervisor) openFiles() (*opened, error) {
	o := &opened{}
	err := s.thread.do(func() error { return s.plan.Account.act(func() error { return o.open(s.plan) }) })
	if err != nil {
		closeAll(append(append(o.streams, o.input), o.outputs...))
	}
	return o, err
}

func (o *opened) open(p *Plan) error {
	if p.OutDir != "" {
		syscall.Umask(0o077)
		if err := os.MkdirAll(p.OutDir, 0o700); err != nil {
			return err
		}
	}
	syscall.Umask(int(p.Umask))
	if p.MakeDir {
		if err := os.MkdirAll(p.Dir, 0o777); err != nil {
			return err
		}
	}
	// Looking up "." needs the same right as entering.
	o.dir, o.argv = p.Dir, p.Argv
	if err := syscall.Stat(p.Dir+"/.", new(syscall.Stat_t)); err != nil && p.NeedsDir {
		return fmt.Errorf("its directory %s cannot be entered: %w", p.Dir, err)
	} else if err != nil {
		o.dir = "/tmp" // as LSF does
	}
	if len(p.Argv) == 0 {
		return nil
	}
	if p.Origin != nil && p.Origin.unchanged() {
		o.argv = p.Origin.Argv
	}
	if err := o.connect(p.Terminal); err != nil {
		return err
	}
	return o.redirect(p)
}

func (o *Origin) unchanged() bool {
	if info, err := os.Stat(o.Path); err != nil || !info.Mode().IsRegular() || info.Size() > api.MaxScript {
		return false
	}
	content, err := os.ReadFile(o.Path)
	return err == nil && sha256.Sum256(content) == o.Sum
}

// connect gives the job streams that lead to res, or for a batch job to nothing.
func (o *opened) connect(terminal job.Terminal) error {
	switch terminal {
	case job.Pty:
		master, slave, err := openPty()
		o.input, o.outputs, o.streams = master, []*os.File{master}, []*os.File{slave, slave, slave}
		return err
	case job.Pipes:
		for fd := range 3 {
			r, w, err := os.Pipe()
			if err != nil {
				return err
			}
			if fd == 0 {
				o.streams, o.input = append(o.streams, r), w
			} else {
				o.streams, o.outputs = append(o.streams, w), append(o.outputs, r)
			}
		}
		return nil
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	o.streams = []*os.File{null, null, null}
	return err
}

// openPty returns a master that the runtime polls, which the library's is not.
func openPty() (master, slave *os.File, err error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, slave, err
	}
	err = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), blocking.Name()), slave, err
}

// redirect puts the job's files in place of those streams. What they replace is kept at the end, to be closed.
func (o *opened) redirect(p *Plan) error {
	set := func(fd int, file *os.File) {
		o.streams = append(o.streams, o.streams[fd])
		o.streams[fd] = file
	}
	if p.Stdin != "" {
		file, err := openStream("input", under(o.dir, p.Stdin), os.O_RDONLY)
		if err != nil {
			return err
		}
		set(0, file)
	}
	base := o.dir
	if p.OutDir != "" {
		base = p.OutDir
	}
	for i, output := range []job.Output{p.Stdout, p.Stderr} {
		if output.Path == "" {
			if i == 1 && o.stdoutPath != "" {
				set(2, o.streams[1])
			}
			continue
		}
		// It always appends, so two streams or two jobs in one file lose nothing.
		path, flags := under(base, output.Path), os.O_WRONLY|os.O_CREATE|os.O_APPEND
		if output.Overwrite {
			flags |= os.O_TRUNC
		}
		if output.MakeDir {
			_ = os.MkdirAll(filepath.Dir(path), 0o777) // if this fails, so will the opening
		}
		file, err := openStream("output", path, flags)
		if err != nil {
			return err
		}
		set(i+1, file)
		*[]*string{&o.stdoutPath, &o.stderrPath}[i] = path
	}
	return nil
}

// under does not clean the path, since .. may follow a link.
func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

func openStream(kind, path string, flags int) (*os.File, error) {
	if clean := filepath.Clean(path); strings.HasPrefix(clean, "/dev/fd/") || strings.HasPrefix(clean, "/proc/self/") {
		return nil, fmt.Errorf("its %s file %s would be one of res's own; name a file", kind, path)
	}
	file, err := os.OpenFile(path, flags|syscall.O_NOCTTY, 0o666)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("its %s file %s cannot be opened: %w", kind, path, cause.Err)
	}
	return file, err
}
