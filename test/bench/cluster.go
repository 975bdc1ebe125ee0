package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// cluster is a scheduler to be timed.
type cluster struct {
	name, dialect string
	under         []string // a command that starts it, runs its own last arguments, and removes it; nil if it cannot be had
}

const withBasalt = `dir=$(mktemp -d); trap 'bin/basalt down --dir "$dir" >/dev/null; rm -rf "$dir"' EXIT; trap 'exit 130' INT TERM
bin/basalt up --dir "$dir" --slots 64 --gpus A100-80GB:8 $0 >/dev/null && . "$dir/conf/profile.lsf" && TMPDIR=$dir "$@"`

func basalt(name, dialect string, flags ...string) cluster {
	return cluster{name, dialect, []string{"sh", "-c", withBasalt, strings.Join(flags, " ")}}
}

func slurm() cluster {
	script, noScript := exec.LookPath(filepath.Join(*peers, "with-slurm"))
	if _, noSlurm := exec.LookPath("sbatch"); noScript != nil || noSlurm != nil || os.Geteuid() != 0 {
		return cluster{}
	}
	return cluster{"slurm", "slurm", []string{script}}
}

// sizes is a cluster of the usual size, and one of ten times that. With no hosts given, both have one.
func sizes(hosts int) []cluster {
	return []cluster{
		basalt("usual", "lsf:1", "--hosts", strconv.Itoa(max(hosts, 1))),
		basalt("ten times", "lsf:10", "--hosts", strconv.Itoa(max(scaled(10*hosts), hosts, 1))),
	}
}

// agent is this program again, inside a cluster's environment.
type agent struct {
	cmd     *exec.Cmd
	groups  io.WriteCloser
	answers *json.Decoder
}

type answer struct {
	Figures []figure
	Failure string
}

// start returns once the cluster is up or has failed, so that it disturbs no other's figures.
func (c cluster) start() (*agent, error) {
	self, selfErr := os.Executable()
	cmd := exec.Command(c.under[0], slices.Concat(c.under[1:], []string{self, "-inside", c.dialect}, os.Args[1:])...)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(selfErr, inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	a := &agent{cmd, in, json.NewDecoder(out)}
	_, _ = a.ask("") // the first group reports a failure
	return a, nil
}

func (a *agent) ask(group string) ([]figure, error) {
	var got answer
	_, err := fmt.Fprintln(a.groups, group)
	if err = errors.Join(err, a.answers.Decode(&got)); err == nil && got.Failure != "" {
		err = errors.New(got.Failure)
	}
	return got.Figures, err
}

func (a *agent) stop() { _ = errors.Join(a.groups.Close(), a.cmd.Wait()) }

// bench is the agent's side.
type bench struct {
	dialect
	times   int // the usual size
	dir     string
	figures []figure
}

func serve() error {
	dir, err := os.MkdirTemp("", "basalt-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	name, times, _ := strings.Cut(*inside, ":")
	b := &bench{dialect: dialects[name], dir: dir}
	b.times, _ = strconv.Atoi(times)
	if name == "mig" {
		if err := slowReshaping(); err != nil {
			return err
		}
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if err := json.NewEncoder(os.Stdout).Encode(b.answer(lines.Text())); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) answer(name string) (a answer) {
	for _, s := range suites() {
		if i := slices.IndexFunc(s.groups, func(g group) bool { return g.name == name }); i >= 0 {
			err := s.groups[i].run(b)
			if err == nil && i < len(s.groups)-1 { // the last one's jobs go with the cluster
				err = b.cancel()
			}
			if err != nil {
				a.Failure = err.Error()
			}
		}
	}
	a.Figures, b.figures = b.figures, nil
	return a
}

func (b *bench) record(f figure) { b.figures = append(b.figures, f) }

// top returns the directory of the environment's Basalt.
func top() string { return filepath.Dir(os.Getenv("LSF_ENVDIR")) }

// configure adds to one of the lsb.* files, and puts it into force.
func configure(file, more string) error {
	paths, _ := filepath.Glob(filepath.Join(top(), "conf/lsbatch/*/configdir", file))
	content, err := os.ReadFile(strings.Join(paths, ""))
	if err != nil {
		return err
	}
	err = os.WriteFile(paths[0], append(content, more...), 0o644)
	_, reconfigErr := run("badmin reconfig")
	return errors.Join(err, reconfigErr)
}

// procDir returns the directory of the process whose ID is in a file.
func procDir(pidFile string) (string, error) {
	pid, err := os.ReadFile(pidFile)
	return "/proc/" + strings.TrimSpace(string(pid)), err
}

// memoryMiB returns a line of a process's status, such as VmRSS.
func memoryMiB(status, line string) (float64, error) {
	content, err := os.ReadFile(status)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(content), line+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}

// masterMiB returns the resident memory of the master that leads.
func masterMiB() (float64, error) {
	pidFile := os.Getenv("PEERBENCH_PIDFILE")
	if pidFile == "" {
		out, err := run("lsid")
		if err != nil {
			return 0, err
		}
		words := strings.Fields(string(out))
		pidFile = filepath.Join(top(), "run", words[len(words)-1], "mbatchd.pid")
	}
	dir, err := procDir(pidFile)
	if err != nil {
		return 0, err
	}
	return memoryMiB(dir+"/status", "VmRSS")
}
