package test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"basalt/pkg/agent"
	"basalt/pkg/gpu"
)

var update = flag.Bool("update", false, "rewrite the scripts' expected files")

// isStopped says yes or no of the process whose ID is in the file pid. A frozen one shows as D in cgroup version 1, and as asleep in version 2.
const isStopped = `if grep -q ') [TD] ' /proc/$(cat pid)/stat || grep -qs 'frozen 1' /sys/fs/cgroup$(sed -n s/^0:://p /proc/$(cat pid)/cgroup)/cgroup.events
	then echo yes; else echo no; fi`

// TestScripts runs testdata/*.txt. Besides testscript's own commands they have:
//
//	cluster FLAG...              basalt up in $WORK/cluster, and down at the end
//	await REGEXP COMMAND...      repeat the command until its stdout matches
//	reach ID STAT                await that state of that job
//	exits CODE COMMAND...        exec, and want that exit code
//	killlim                      kill host1's lim, and wait until it is gone
//	as USER CODE COMMAND...      exits, as another user
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update, RequireExplicitExec: true, WorkdirRoot: openDir(t),
		Setup: func(env *testscript.Env) error {
			me, err := agent.Identify(uint32(os.Geteuid()))
			env.Setenv("ME", me.User)
			env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
			env.Setenv("UNTIL_FINISH", untilFinish)
			env.Setenv("IS_STOPPED", isStopped)
			return errors.Join(err, os.Chmod(env.WorkDir, 0o777))
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "root":
				return os.Geteuid() == 0, nil
			case "cpus":
				return runtime.NumCPU() > 1, nil
			case "driver":
				driver := gpu.New(gpu.Driver(), gpu.Options{})
				driver.Refresh()
				gpus, _ := driver.Survey()
				return len(gpus) > 0, nil
			}
			return false, fmt.Errorf("no condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster": func(ts *testscript.TestScript, _ bool, flags []string) { scriptCluster(t, ts, flags) },
			"await":   scriptAwait,
			"reach": func(ts *testscript.TestScript, neg bool, args []string) {
				scriptAwait(ts, neg, []string{"^" + args[1] + "$", "bjobs", "-noheader", "-o", "stat", args[0]})
			},
			"killlim": func(ts *testscript.TestScript, _ bool, _ []string) {
				pid := strings.TrimSpace(ts.ReadFile("cluster/run/host1/lim.pid"))
				ts.Check(ts.Exec("sh", "-c", "kill -9 "+pid))
				ts.Check(eventually(func() error { return differs(fmt.Sprint(running(pid)), "false") }))
			},
			"exits": scriptExits,
			"as":    scriptAs,
		},
	})
}

func scriptCluster(t *testing.T, ts *testscript.TestScript, flags []string) {
	top := ts.MkAbs("cluster")
	ts.Defer(func() {
		if _, err := os.Stat(top); err != nil { // up has failed, and has said why
			return
		}
		if out, err := exec.Command(bin+"/basalt", "down", "--dir", top).CombinedOutput(); err != nil {
			t.Errorf("%s: basalt down: %v: %s", ts.Name(), err, out) // ts.Fatalf would panic here, and leave other clusters up
		}
	})
	ts.Check(ts.Exec("basalt", append([]string{"up", "--dir", top}, flags...)...))
	ts.Check(ts.Exec("sh", "-c", `. ./cluster/conf/profile.lsf && echo "$LSF_ENVDIR" && echo "$PATH" && echo "$LSF_ENVDIR"/lsbatch/*/configdir`))
	for i, name := range []string{"LSF_ENVDIR", "PATH", "CONFIGDIR"} {
		ts.Setenv(name, strings.Split(ts.ReadFile("stdout"), "\n")[i])
	}
}

func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	var stdout string
	err := eventually(func() error {
		out, _ := scriptCommand(ts, args[1:]).Output()
		if stdout = string(out); !want.MatchString(stdout) {
			return fmt.Errorf("no match for %q in:\n%s\n%s", args[0], stdout, logsOf(ts.MkAbs("cluster")))
		}
		return nil
	})
	fmt.Fprint(ts.Stdout(), stdout)
	ts.Check(err)
}

func scriptCommand(ts *testscript.TestScript, words []string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, words...)...)
	cmd.Dir, cmd.Env = ts.MkAbs("."), []string{"PATH=" + ts.Getenv("PATH"), "LSF_ENVDIR=" + ts.Getenv("LSF_ENVDIR")}
	return cmd
}

func checkExit(ts *testscript.TestScript, err error, want string) {
	code := 0
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		code = failure.ExitCode()
	} else {
		ts.Check(err)
	}
	ts.Check(differs("exit "+strconv.Itoa(code), "exit "+want))
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	checkExit(ts, ts.Exec(args[1], args[2:]...), args[0])
}

func scriptAs(ts *testscript.TestScript, _ bool, args []string) {
	who, err := credentialOf(args[0])
	ts.Check(err)
	var stdout, stderr bytes.Buffer
	cmd := scriptCommand(ts, args[2:])
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &stdout, &stderr, &syscall.SysProcAttr{Credential: who}
	err = cmd.Run()
	fmt.Fprint(ts.Stdout(), &stdout)
	fmt.Fprint(ts.Stderr(), &stderr)
	checkExit(ts, err, args[1])
}
