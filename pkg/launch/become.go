package launch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

const (
	becomeArg = "job"
	parentFD  = 3
)

// becoming is what the job's first process tells res. A successful exec closes the socket.
type becoming struct {
	Dir     string `cbor:"1,keyasint,omitempty"`
	Failure string `cbor:"2,keyasint,omitempty"`
}

// become turns this process into the job. It returns only if it cannot.
func become() error {
	syscall.CloseOnExec(parentFD)
	parent := os.NewFile(parentFD, "res")
	var plan Plan
	if err := codec.Read(parent, codec.Unlimited, &plan); err != nil {
		return err
	}
	err := plan.dropPrivileges()
	if err == nil {
		err = plan.exec(func(dir string) error { return codec.Write(parent, becoming{Dir: dir}) })
	}
	return errors.Join(err, codec.Write(parent, becoming{Failure: err.Error()}))
}

func (p *Plan) dropPrivileges() error {
	if g := p.Cgroup; g != nil && !g.Unified {
		// The other threads end with exec.
		if err := g.EnterThread(); err != nil {
			return fmt.Errorf("joining its cgroup: %w", err)
		}
	}
	who := p.Account
	if uid := os.Geteuid(); uid != 0 {
		if uid != who.UID {
			return fmt.Errorf("lim runs as user ID %d, and cannot become %d", uid, who.UID)
		}
		return nil
	}
	if err := syscall.Setgroups(who.Groups); err != nil {
		return fmt.Errorf("setting its groups: %w", err)
	}
	if err := syscall.Setresgid(who.GID, who.GID, who.GID); err != nil {
		return fmt.Errorf("setting its group: %w", err)
	}
	if err := syscall.Setresuid(who.UID, who.UID, who.UID); err != nil {
		return fmt.Errorf("setting its user: %w", err)
	}
	return nil
}

// exec runs as the job's owner, so it can open only what the owner could.
func (p *Plan) exec(announce func(dir string) error) error {
	dir := p.Dir
	if os.Chdir(dir) != nil {
		dir = "/tmp" // as LSF does
		if err := os.Chdir(dir); err != nil {
			return err
		}
	}
	argv, err := p.command()
	if err != nil {
		return err
	}
	syscall.Umask(int(p.Umask))
	if err := p.redirect(dir); err != nil {
		return err
	}
	if err := announce(dir); err != nil {
		return err
	}
	err = syscall.Exec(argv[0], argv, append(p.Env, "PWD="+dir, "LS_EXECCWD="+dir, fmt.Sprint("LS_JOBPID=", os.Getpid())))
	return fmt.Errorf("running %s: %w", argv[0], err)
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

func (p *Plan) redirect(dir string) error {
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	stdout, err := openOutput(dir, p.Stdout)
	if err != nil {
		return err
	}
	stderr, err := openOutput(dir, cmp.Or(p.Stderr, job.Output{Path: p.Stdout.Path}))
	if err != nil {
		return err
	}
	for fd, file := range []*os.File{stdin, stdout, stderr} {
		// Go opens a pipe as non-blocking, which few programs expect.
		if err := errors.Join(unix.Dup3(int(file.Fd()), fd, 0), unix.SetNonblock(fd, false)); err != nil {
			return err
		}
	}
	return nil
}

// openOutput always appends, so two streams or two jobs in one file lose nothing.
func openOutput(dir string, output job.Output) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | syscall.O_NOCTTY
	if output.Overwrite {
		flags |= os.O_TRUNC
	}
	var file *os.File
	var err error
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
