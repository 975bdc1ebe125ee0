package launch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/text"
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
	keepers []*keeper
	mayHang bool // a stream is a file of the user's choosing
	private bool // the job has files in the plan's PrivateDir
	notes   []string
}

func (o *opened) close() { closeAll(o.streams) }

// stopKeeping completes the kept files, and puts them in place of their pipes.
func (o *opened) stopKeeping() {
	o.streams = slices.Clone(o.streams) // a call that hangs may still have the list
	for _, k := range o.keepers {
		k.finish()
		for fd, stream := range o.streams {
			if stream == k.inlet {
				o.streams[fd] = k.file
			}
		}
	}
	o.keepers = nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// writeOwn writes a file of Basalt's own choosing. It follows no link and waits
// for no pipe, so that nothing that the owner has left there can pass for the host's fault.
func writeOwn(path string, flags int, mode fs.FileMode, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|flags, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}

// writeFiles makes those files, with the owner's rights.
func (p *Plan) writeFiles() error {
	return p.Account.do(func() (err error) {
		syscall.Umask(0o077)
		for _, file := range p.Files {
			if !file.OnDemand {
				err = cmp.Or(err, writeOwn(file.Path, os.O_TRUNC, 0o700, file.Content))
			}
		}
		syscall.Umask(int(p.Umask))
		if p.KeptOutput {
			err = cmp.Or(err, writeOwn(p.Stdout.Path, os.O_APPEND, 0o666, nil))
		}
		return err
	})
}

// isDisksFault reports whether an error of writeFiles would meet any user's job.
func isDisksFault(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS)
}

// openFiles acts with the owner's rights, so it reaches only what the owner could.
func (s *supervisor) openFiles() error {
	files := &opened{}
	err := s.asOwner(func() error {
		err := files.open(s.plan)
		if err != nil {
			files.stopKeeping()
			closeAll(append(append(files.streams, files.input), files.outputs...))
		}
		return err
	})
	if err == nil {
		s.files = files
	}
	return err
}

// closeFiles flushes the job's output, so that other hosts can read it when they hear of the end.
func (s *supervisor) closeFiles() {
	if !s.files.mayHang {
		s.files.close()
		return
	}
	_ = s.asOwner(func() error { // giving up is noted there
		s.files.close()
		return nil
	})
}

func (o *opened) open(p *Plan) error {
	p, err := o.leaveSubmitDir(p)
	if err != nil {
		return err
	}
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
	if err := o.chooseDir(p); err != nil || len(p.Argv) == 0 {
		return err
	}
	o.argv = p.Argv
	if p.Origin != nil && p.Origin.unchanged() {
		o.argv = p.Origin.Argv
	}
	touchProgram(o.dir, o.argv[0])
	if err := o.connect(p.Terminal); err != nil {
		return err
	}
	if err := o.redirect(p); err != nil {
		return err
	}
	for _, note := range append(o.notes, p.Notes...) {
		fmt.Fprintf(o.streams[2], "[Basalt: %s.]\n", text.Printable(note))
	}
	return nil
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
		o.mayHang = true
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
		var k *keeper
		if p.UserDir != "" && strings.HasPrefix(path, p.UserDir+"/") {
			if k, err = p.keep(file); err != nil {
				return err
			}
		}
		if k != nil {
			o.keepers = append(o.keepers, k)
			set(i+1, k.inlet)
		} else {
			o.mayHang = true
		}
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
