package launch

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"basalt/pkg/job"
)

// enter returns why a directory cannot be entered. Looking up "." needs the same right.
func enter(dir string) error { return syscall.Stat(dir+"/.", new(syscall.Stat_t)) }

// leaveSubmitDir returns the plan with the private directory in place of a submission directory that the host lacks.
// Making that one anew would put the job's files where others can read them, and where later jobs would run unannounced.
func (o *opened) leaveSubmitDir(p *Plan) (*Plan, error) {
	moved := *p
	paths := []*string{&moved.OutDir, &moved.Stdout.Path, &moved.Stderr.Path}
	if p.MakeDir {
		paths = append(paths, &moved.Dir)
	}
	paths = slices.DeleteFunc(paths, func(path *string) bool { return !isWithin(p.SubmitDir, *path) })
	if p.SubmitDir == "" || len(paths) == 0 {
		return p, nil
	}
	cause := enter(p.SubmitDir)
	if cause == nil {
		return p, nil
	}
	for _, path := range paths {
		*path = p.PrivateDir + strings.TrimPrefix(*path, p.SubmitDir)
	}
	if p.Dir != p.SubmitDir { // or else chooseDir tells
		o.noteMissing(p.SubmitDir, cause, "the job's files go to "+p.PrivateDir)
	}
	return &moved, o.makePrivateDir(p)
}

func isWithin(dir, path string) bool {
	rest, cut := strings.CutPrefix(path+"/", dir+"/")
	return cut && filepath.IsLocal("./"+rest)
}

// chooseDir falls back on the private directory.
func (o *opened) chooseDir(p *Plan) error {
	cause := enter(p.Dir)
	switch {
	case cause == nil:
		o.dir = p.Dir
		return nil
	case p.NeedsDir || p.PrivateDir == "":
		return fmt.Errorf("its directory %s cannot be entered: %w", p.Dir, cause)
	}
	o.dir = p.PrivateDir
	o.noteMissing(p.Dir, cause, "the job runs in "+o.dir)
	return o.makePrivateDir(p)
}

func (o *opened) noteMissing(dir string, cause error, consequence string) {
	o.notes = append(o.notes, fmt.Sprintf("%s cannot be entered on this host (%v), so %s", dir, cause, consequence))
}

// makePrivateDir makes a directory that only the owner can enter.
func (o *opened) makePrivateDir(p *Plan) error {
	o.private = true
	syscall.Umask(0o077)
	defer syscall.Umask(int(p.Umask))
	return os.MkdirAll(p.PrivateDir, 0o700)
}

func (s *supervisor) hasPrivateDir() bool { return s.files != nil && s.files.private }

// termDiskFull ends a job that runs in a directory on the daemons' disk, and is taking their room.
const termDiskFull job.Reason = "TERM_EXTERNAL_SIGNAL: job killed because its private directory was filling the host's own disk"

// checkPrivateDir goes by growth as well as size, since many small directories fill a disk too.
func (s *supervisor) checkPrivateDir() {
	if !s.hasPrivateDir() || !s.afterJob.IsZero() {
		return
	}
	room := roomOn(s.plan.UserDir)
	if !room.isShort() {
		s.privateFloor = nil
		return
	}
	size := sizeOfTree(s.plan.PrivateDir)
	if s.privateFloor == nil || size < *s.privateFloor {
		s.privateFloor = &size
	}
	if size > room.perUser || size-*s.privateFloor > room.step() {
		s.kill(termDiskFull)
	}
}

func sizeOfTree(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // what cannot be read does not count
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
