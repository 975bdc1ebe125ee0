package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"basalt/pkg/job"
)

// opened is all that a job needs from the file system.
type opened struct {
	dir     string
	argv    []string
	streams []*os.File
}

func (o *opened) close() {
	for _, stream := range o.streams {
		stream.Close()
	}
}

// descriptors also makes the files blocking, as programs expect.
func (o *opened) descriptors() (fds []uintptr) {
	for _, stream := range o.streams {
		fds = append(fds, stream.Fd())
	}
	return fds
}

// open runs with the owner's rights, so it reaches only what the owner could.
// It leaves res in the job's directory and with its umask, for the job to inherit.
func (p *Plan) open() (o *opened, err error) {
	o = &opened{dir: p.Dir}
	if os.Chdir(o.dir) != nil {
		o.dir = "/tmp" // as LSF does
		if err := os.Chdir(o.dir); err != nil {
			return nil, err
		}
	}
	syscall.Umask(0o077)
	if o.argv, err = p.command(); err != nil {
		return nil, err
	}
	syscall.Umask(int(p.Umask))
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	o.streams = []*os.File{stdin}
	for _, output := range []job.Output{p.Stdout, p.Stderr} {
		stream := o.streams[len(o.streams)-1]
		if output.Path != "" {
			if stream, err = openOutput(o.dir, output); err != nil {
				o.close()
				return nil, err
			}
		}
		o.streams = append(o.streams, stream)
	}
	return o, nil
}

// command names a script's interpreter itself, so the spool may be mounted noexec.
func (p *Plan) command() ([]string, error) {
	if p.Script == nil {
		return []string{"/bin/sh", "-c", "--", p.Command}, nil
	}
	if err := os.WriteFile(p.JobFile, p.Script, 0o700); err != nil {
		return nil, fmt.Errorf("storing its script: %w", err)
	}
	first, _, _ := bytes.Cut(p.Script, []byte("\n"))
	line, named := strings.CutPrefix(string(first), "#!")
	if line = strings.TrimSpace(line); !named || line == "" {
		return []string{"/bin/sh", p.JobFile}, nil
	}
	// As in the kernel, all that follows the interpreter is one argument.
	if cut := strings.IndexAny(line, " \t"); cut >= 0 {
		return []string{line[:cut], strings.TrimSpace(line[cut:]), p.JobFile}, nil
	}
	return []string{line, p.JobFile}, nil
}

// openOutput always appends, so two streams or two jobs in one file lose nothing.
func openOutput(dir string, output job.Output) (file *os.File, err error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | syscall.O_NOCTTY
	if output.Overwrite {
		flags |= os.O_TRUNC
	}
	if path := filepath.Clean(output.Path); strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/") {
		return nil, fmt.Errorf("its output file %s would be one of res's own; name a file", path)
	}
	if output.MakeDir {
		err = os.MkdirAll(filepath.Dir(output.Path), 0o777)
	}
	if err == nil {
		file, err = os.OpenFile(output.Path, flags, 0o666)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		if !filepath.IsAbs(output.Path) {
			output.Path = filepath.Join(dir, output.Path)
		}
		return nil, fmt.Errorf("its output file %s cannot be opened: %w", output.Path, cause.Err)
	}
	return file, err
}
