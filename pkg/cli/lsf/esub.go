package lsf

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/text"
)

// abortValue is the exit code with which a filter refuses a job.
const abortValue = 97

// filter is one of the site's esub programs, with its arguments.
type filter []string

// findFilters returns those that lsf.conf demands, then esub itself, and then those that -a names.
func findFilters(c *console, asked string) (filters []filter, warnings []string, err error) {
	cluster, err := c.connect()
	if err != nil {
		return nil, nil, err
	}
	if c.esub == "" {
		c.esub = filepath.Join(client.ServerDir(cluster.Settings), "esub")
		c.hasEsub = exists(c.esub)
	}
	general := c.esub
	// The variable adds to lsf.conf's list, and cannot take from it.
	for i, list := range []string{cluster.Settings.ForCommands["LSB_ESUB_METHOD"] + " " + os.Getenv("LSB_ESUB_METHOD"), asked} {
		if i == 1 && c.hasEsub {
			filters = append(filters, filter{general})
		}
		for list = strings.TrimSpace(list); list != ""; list = strings.TrimSpace(list) {
			name := list[:strings.IndexAny(list+" ", " \t(")]
			f, closed := filter{general + "." + name}, true
			if list = strings.TrimSpace(list[len(name):]); strings.HasPrefix(list, "(") {
				var arguments string
				arguments, list, closed = strings.Cut(list[1:], ")")
				f = append(f, text.SplitList(arguments)...)
			}
			if name == "" || !closed || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
				return nil, nil, fmt.Errorf("%q is no esub filter's name; write NAME or NAME(argument,...)", name)
			}
			switch _, err := os.Stat(f[0]); {
			case err != nil && (i == 0 || len(f) > 1): // the site, or the arguments, would be ignored
				return nil, nil, fmt.Errorf("the filter %s does not exist; ask the administrator for it", f[0])
			case err != nil:
				warnings = append(warnings, fmt.Sprintf("-a %s has no effect, since there is no esub.%[1]s in LSF_SERVERDIR", name))
			case !slices.ContainsFunc(filters, func(other filter) bool { return slices.Equal(f, other) }):
				filters = append(filters, f)
			}
		}
	}
	return filters, warnings, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// runFilters lets each filter see, change or refuse a submission.
func runFilters(c *console, filters []filter, o *jobOptions, s *api.Submission) error {
	if len(filters) == 0 {
		return nil
	}
	s.Env = slices.Clone(s.Env) // the jobs of a pack share one
	dir, err := os.MkdirTemp("", "esub")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p := parameters{o, s, c.cluster.Settings.Policy.Unit}
	for _, f := range filters {
		if err := f.run(c, dir, p); err != nil {
			return err
		}
	}
	return nil
}

func (f filter) run(c *console, dir string, p parameters) error {
	shown, changed, variables := filepath.Join(dir, "parameters"), filepath.Join(dir, "changes"), filepath.Join(dir, "variables")
	if err := errors.Join(os.WriteFile(shown, p.file(c.command.name == "bmod"), 0o600), os.WriteFile(changed, nil, 0o600), os.WriteFile(variables, nil, 0o600)); err != nil {
		return err
	}
	cmd := exec.CommandContext(c.ctx, f[0], f[1:]...)
	cmd.Stdout, cmd.Stderr = c.errs, c.errs // tools read bsub's stdout
	cmd.Env = append(os.Environ(), "LSB_SUB_PARM_FILE="+shown, "LSB_SUB_MODIFY_FILE="+changed, "LSB_SUB_MODIFY_ENVFILE="+variables,
		fmt.Sprint("LSB_SUB_ABORT_VALUE=", abortValue), "LSF_INVOKE_CMD="+c.command.name)
	// As in LSF, a filter's last command may fail without meaning anything by it.
	if err := cmd.Run(); cmd.ProcessState.ExitCode() == abortValue {
		return &api.Error{Message: "Request aborted by esub"}
	} else if cmd.ProcessState.ExitCode() < 0 {
		return fmt.Errorf("the filter %s failed: %w", f[0], err)
	}
	if err := errors.Join(eachAssignment(changed, p.set), eachAssignment(variables, p.setVariable)); err != nil {
		return fmt.Errorf("the filter %s: %w", f[0], err)
	}
	return nil
}

func eachAssignment(path string, assign func(name, value string) error) error {
	file, err := os.ReadFile(path)
	for line := range strings.Lines(text.Decode(file)) {
		name, value, assigned := strings.Cut(strings.TrimSpace(line), "=")
		words, bad := text.Words(value)
		switch name = strings.TrimSpace(name); {
		case name == "" && !assigned, strings.HasPrefix(name, "#"):
		case !assigned || bad != nil:
			return fmt.Errorf("it wrote %q; want NAME=\"value\"", strings.TrimSpace(line))
		default:
			if err := assign(name, strings.Join(words, " ")); err != nil {
				return fmt.Errorf("%s=%s: %w", name, value, err)
			}
		}
	}
	return err
}
