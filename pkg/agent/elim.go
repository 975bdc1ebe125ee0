package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// elimAbort is the exit code by which an elim says that it is not for this host.
	elimAbort   = 97
	elimRestart = 10 * time.Second
	maxIndices  = 256
)

// startElims runs the site's programs that report resources: elim and elim.NAME in LSF_SERVERDIR.
func (a *agent) startElims(ctx context.Context) {
	entries, _ := os.ReadDir(a.serverDir)
	for _, entry := range entries {
		if name := entry.Name(); name == "elim" || strings.HasPrefix(name, "elim.") {
			go a.keepElim(ctx, filepath.Join(a.serverDir, name))
		}
	}
}

func (a *agent) keepElim(ctx context.Context, program string) {
	for ctx.Err() == nil {
		err := a.checkTrusted(program)
		if err == nil {
			err = a.runElim(ctx, program)
		}
		a.setIndices(program, nil)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == elimAbort || ctx.Err() != nil {
			return
		}
		slog.Warn("an elim has ended, and will be started again", "program", program, "cause", err)
		time.Sleep(elimRestart)
	}
}

// checkTrusted refuses a program that anyone but lim's user or root could replace.
// Whoever can change a directory further up that also leads to res has no need of an elim.
func (a *agent) checkTrusted(program string) error {
	if _, err := os.Stat(program); err != nil { // such as a loop of links
		return err
	}
	for path, depth := program, 0; depth < 2 || path != "/" && !strings.HasPrefix(a.programDir+"/", path+"/"); path, depth = filepath.Dir(path), depth+1 {
		var stat syscall.Stat_t
		if err := syscall.Lstat(path, &stat); err != nil {
			return err
		}
		guarded := stat.Mode&0o022 == 0 || depth > 1 && stat.Mode&syscall.S_ISVTX != 0
		if target, err := os.Readlink(path); err == nil {
			if dir, _ := filepath.EvalSymlinks(filepath.Dir(path)); !filepath.IsAbs(target) {
				target = filepath.Join(dir, target)
			}
			if err := a.checkTrusted(filepath.Join(target, strings.TrimPrefix(program, path))); err != nil {
				return err
			}
		} else if stat.Uid != 0 && int(stat.Uid) != os.Geteuid() || !guarded {
			return fmt.Errorf("others can write to %s; give it to user ID %d with mode 755", path, os.Geteuid())
		}
	}
	return nil
}

// siteEnvironment is all that a site's program gets.
func (a *agent) siteEnvironment(path, own string) []string {
	return []string{"PATH=" + path, "LSF_ENVDIR=" + a.settings.EnvDir, "LSF_SERVERDIR=" + a.serverDir, "BASALT_HOST=" + a.settings.Host, own}
}

// runElim reads lines of the form "2 name value name value".
func (a *agent) runElim(ctx context.Context, program string) error {
	cmd := exec.CommandContext(ctx, program)
	cmd.Dir, cmd.Stderr = "/", os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Env = a.siteEnvironment("/usr/local/bin:/usr/bin:/bin", fmt.Sprint("ELIM_ABORT_VALUE=", elimAbort))
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	for lines, warned := bufio.NewScanner(out), false; lines.Scan(); {
		words := strings.Fields(lines.Text())
		if len(words) == 0 {
			continue
		}
		if count, err := strconv.Atoi(words[0]); err != nil || count > maxIndices || len(words) != 1+2*count {
			if !warned {
				slog.Warn("an elim's line is not COUNT NAME VALUE ...", "program", program, "line", lines.Text())
			}
			warned = true
			continue
		}
		indices := map[string]string{}
		for i := 1; i < len(words); i += 2 {
			indices[words[i]] = words[i+1]
		}
		a.setIndices(program, indices)
	}
	out.Close()
	return cmd.Wait()
}

// setIndices reports a change at once, since a job may be waiting for it.
func (a *agent) setIndices(program string, indices map[string]string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if maps.Equal(a.indices[program], indices) {
		return
	}
	a.indices[program] = indices
	load := *a.load
	load.Site = map[string]string{}
	for _, each := range a.indices {
		maps.Copy(load.Site, each)
	}
	a.load = &load
	a.news.Ring()
}
