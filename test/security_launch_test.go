package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"basalt/pkg/text"

	"golang.org/x/sys/unix"
)

const rootsOwn = "root's own\n"

func TestNoLinkLeadsAJobToRootsFiles(t *testing.T) {
	c, owner, _ := startForUsers(t, "--set", "LSB_MAILPROG=/bin/true")
	fixture := c.write("fixture", rootsOwn, 0o660) // root's group must not help either
	c.sh("mkdir -m 770 vault; cp fixture vault/inner; chmod 666 vault/inner")
	owner.sh("ln -s fixture link; ln -s vault door; echo mine >mine; ln -s mine fine")
	for _, options := range []string{
		"-o link", "-oo link", "-e link", "-eo link", "-i link", "-oo door/inner", "-i door/inner", "-o door/new/",
		"-cwd door", "-cwd door/%J", "-outdir door/new",
	} {
		owner.refuses("permission denied", "bsub", append(strings.Fields(options), "-K", "touch ran")...)
	}
	c.expectNoFile("ran")
	owner.must("bsub", "-K", "-i", "fine", "-o", "copy", "-N", "cat")
	c.expect("a link to the owner's file", c.read("copy"), "mine\n")

	// Each job swaps all that Basalt has made for it.
	const swap = `dir=${LSB_DJOB_HOSTFILE%/*}; echo before
		for file in $LSB_OUTPUTFILE "$dir"/$LSB_JOBID.*; do ln -sfn "$PWD/$TARGET" "$file"; done
		echo "$dir" >swapped.$LSB_JOBID; until [ -e finish.$LSB_JOBID ]; do sleep 0.02; done; echo after`
	owner.write("swap.sh", swap, 0o644)
	var dir, id string
	for _, options := range []string{"TARGET=fixture bsub -o out", "TARGET=fixture bsub", "TARGET=vault/inner bsub"} {
		id = submittedJob.FindStringSubmatch(owner.sh(options + " <swap.sh"))[1]
		dir = c.awaitLine("swapped." + id)
		owner.refuses("permission denied", "bpeek", id)
		c.refuses("permission denied", "bpeek", id)
		c.touch("finish." + id)
		c.awaitJob(id, "stat", "DONE")
	}
	// And links lie where the next jobs' files will be.
	last, _ := strconv.Atoi(id)
	for i, name := range []string{"1.hosts", "1.job", "out"} {
		owner.must("/bin/ln", "-s", fixture, fmt.Sprint(dir, "/", last+1+i, ".", name))
		owner.refuses("symbolic links", "/bin/sh", "-c", "echo echo spoiled | bsub -K")
	}
	c.expect("root's files", c.sh("cat fixture vault/*; stat -c '%u %a' fixture vault vault/*"), rootsOwn+rootsOwn+"0 660\n0 770\n0 666")
}

// A link into /proc/self/fd reaches a file that lim has open, past the directories that guard it.
func TestBpeekReachesNoFileThatLimHasOpen(t *testing.T) {
	c, owner, stranger := startForUsers(t)
	owner.sh("mkdir -m 700 home")
	private := owner.submit("-o", "home/out", "chmod 644 home/out; yes private | head -c 30000000; echo >ready; exec sleep 600")
	c.awaitLine("ready")
	peek := owner.command("bpeek", private)
	unread, err := peek.StdoutPipe()
	c.succeeds(err)
	c.succeeds(peek.Start())
	defer func() { _, _ = unread.Close(), peek.Wait() }()
	var fd string
	c.await("lim to open the output", func() error {
		fd = c.sh("find /proc/$(cat cluster/run/host1/lim.pid)/fd -lname '*/home/out' -printf %f 2>/dev/null; true")
		return differs(fmt.Sprint(fd != ""), "true")
	})
	id := stranger.submit("-o", "decoy", "echo own; exec sleep 600")
	c.awaitLine("decoy")
	c.expect("the stranger's own output", stranger.must("bpeek", id), "<< output from stdout >>\nown")
	stranger.must("/bin/ln", "-sf", "/proc/self/fd/"+fd, "decoy")
	if stdout, stderr, _ := stranger.run("bpeek", id); stdout != "" || !strings.Contains(stderr, "permission denied") {
		t.Errorf("bpeek shows %.40q, and says %q", stdout, stderr)
	}
}

func TestAJobsEnvironmentReachesNothingOfRoots(t *testing.T) {
	c, owner, _ := startForUsers(t)
	c.write(c.siteProgram("elim.env"), "#!/bin/bash\n{ pwd; env; } >"+c.work+"/hook.new; mv "+c.work+"/hook.new "+c.work+"/hook\nexit 97\n", 0o755)
	c.write("marker.c", `#include <stdio.h>
		#include <unistd.h>
		__attribute__((constructor)) static void mark(void) { FILE *f = fopen("`+c.work+`/marks", "a"); fprintf(f, "preload %d\n", geteuid()); fclose(f); }`, 0o644)
	c.write("marker.sh", "echo bash_env $EUID >>"+c.work+"/marks\n", 0o644)
	c.write("marks", "", 0o666)
	c.sh("gcc -shared -fPIC -o marker.so marker.c; mkdir marker.bin")
	c.write("marker.bin/tool", "#!/bin/sh\necho path $(id -u) >>"+c.work+"/marks\n", 0o755)
	markers := fmt.Sprintf("all,LD_PRELOAD=%s/marker.so,BASH_ENV=%[1]s/marker.sh,PATH=%[1]s/marker.bin:/usr/bin:/bin", c.work)
	id := owner.submit("-env", markers, "-C", "0", "-E", "tool", "-Ep", "tool", "-o", "/dev/null", "bash -c tool; echo $PPID >res; "+untilFinish)
	res := c.awaitLine("res")
	c.killLim("host1")
	c.up()
	lim := strings.TrimSpace(c.read(c.path("run/host1/lim.pid")))
	for who, env := range map[string]string{"res": c.read("/proc/" + res + "/environ"), "lim": c.read("/proc/" + lim + "/environ"), "the elim": c.awaitLine("hook")} {
		if strings.Contains(env, "marker") {
			t.Errorf("%s has %q", who, env)
		}
	}
	c.expect("the directories of res and the elim", c.sh("readlink /proc/"+res+"/cwd; head -n 1 hook"), "/\n/")
	c.touch("finish")
	c.awaitJob(id, "stat", "DONE")
	c.expect("who took up the markers", c.sh("sort -u marks"), fmt.Sprintf("bash_env %d\npath %[1]d\npreload %[1]d", owner.who.Uid))
}

func TestAHookThatOthersCouldReplaceIsNotRun(t *testing.T) {
	c := startCluster(t)
	c.sh("umask 022; mkdir -p open/closed closed; chmod 777 open")
	hook := func(name, path string, mode fs.FileMode) {
		path = c.write(path, "#!/bin/sh\necho >"+c.work+"/"+name+".ran\nexit 97\n", mode)
		c.succeeds(os.Symlink(path, c.siteProgram("elim."+name)))
	}
	hook("safe", "closed/safe", 0o755)
	hook("file", "closed/file", 0o757)
	hook("parent", "open/parent", 0o755)
	hook("ancestor", "open/closed/ancestor", 0o755)
	c.succeeds(os.Symlink("../closed", c.work+"/open/link"))
	hook("link", "open/link/link", 0o755)
	c.killLim("host1")
	c.up()
	c.awaitLine("safe.ran")
	for _, name := range []string{"file", "parent", "ancestor", "link"} {
		c.awaitShown("elim."+name+".*others can write", "/bin/cat", c.path("log/lim.log.host1"))
		c.expectNoFile(name + ".ran")
	}
}

// failing runs f on a thread where one system call fails, as it then does in all that f starts.
func failing(t *testing.T, call uint32, f func()) {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, so that the thread ends here
		if _, _, errno := syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
			t.Errorf("installing the filter: %v", errno)
			return
		}
		f()
	}()
	<-done
}

func TestNothingRunsIfAStepOfBecomingTheOwnerFails(t *testing.T) {
	c, owner, _ := startForUsers(t)
	for name, call := range map[string]uint32{
		"setgroups": unix.SYS_SETGROUPS, "setresgid": unix.SYS_SETRESGID, "setresuid": unix.SYS_SETRESUID, "setgid": unix.SYS_SETGID, "setuid": unix.SYS_SETUID,
	} {
		c.killLim("host1")
		failing(t, call, func() { c.startLim("host1") })
		owner.refuses("operation not permitted", "bsub", "-K", "-o", name+".out", "-E", "touch "+name, "-Ep", "touch "+name, "touch "+name)
		c.expectNoFile(name)
	}
	c.expect("files of root's or its group's", c.sh("find . -maxdepth 1 -name '*.out' '(' -uid 0 -o -gid 0 ')'"), "")
	c.killLim("host1")
	c.up()
	c.expect("with every step allowed", owner.sh("bsub -I id -un | tail -n +2"), "nobody")
}

func TestAJobHoldsNothingOfBasalts(t *testing.T) {
	c, owner, stranger := startForUsers(t)
	const list = `grep -E '^(Uid|Gid|Groups|Cap(Inh|Prm|Eff|Amb)):' /proc/$$/status; ls /proc/$$/fd`
	// By turns, so that each gets a res that the other has had.
	for _, options := range [][]string{{}, {"-C", "0"}} {
		for name, user := range map[string]*cluster{"nobody": owner, "daemon": stranger} {
			const none = "0000000000000000"
			want := fmt.Sprintf("Uid: %d %[1]d %[1]d %[1]d Gid: %d %[2]d %[2]d %[2]d Groups: %s CapInh: %s CapPrm: %[4]s CapEff: %[4]s CapAmb: %[4]s 0 1 2 ",
				user.who.Uid, user.who.Gid, c.sh("id -G "+name+" | xargs -n 1 | sort -n | xargs"), none)
			_, out, _ := strings.Cut(user.must("bsub", append(options, "-I", "-E", list, "-Ep", list, list+"; blaunch host1 "+text.Quote(list))...), "\n")
			c.expect("the pre-exec command, the job, its task and the post-exec command", strings.Join(strings.Fields(out), " ")+" ", strings.Repeat(want, 4))
		}
	}
	c.succeeds(filepath.WalkDir(c.top, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil
	}))
}

// The masters took the jobs while root's were allowed, so only the host can refuse them.
func TestAHostRunsNoRootJobOnceItsOwnSettingsForbidThem(t *testing.T) {
	c, owner, _ := startForUsers(t)
	c.must("bsub", "-K", "true")
	first, second := c.submit("-H", "touch ran"), c.submit("-H", "true")
	c.sh("cp cluster/conf/lsf.conf allowing; sed -i /^LSF_ROOT_USER/d cluster/conf/lsf.conf; badmin reconfig")
	c.refuses("Root job submission is disabled", "bsub", "true")
	c.must("bresume", first)
	c.awaitShown("^EXIT .*host1 runs no job as root", "bjobs", "-noheader", "-o", "stat exit_reason", first)
	c.expectNoFile("ran")
	owner.must("bsub", "-K", "true")
	c.sh("cp allowing cluster/conf/lsf.conf; bresume " + second)
	c.awaitJob(second, "stat", "DONE")
}

func TestAFiltersNameIsABareWord(t *testing.T) {
	c := startCluster(t)
	c.succeeds(os.Mkdir(c.siteProgram("esub.dir"), 0o755))
	for name, path := range map[string]string{"inside": "esub.dir/inside", "outside": "../outside", "dots": "esub...", "word": "esub.word"} {
		c.write(c.siteProgram(path), "#!/bin/sh\necho "+name+" >>"+c.work+"/filters\n", 0o755)
	}
	held := c.submit("-H", "true")
	for _, name := range []string{"dir/inside", "dir/../../outside", "..", "word dir/inside", "dir/inside(x)"} {
		const why = "is no esub filter's name"
		c.refuses(why, "bsub", "-a", name, "true")
		c.refuses(why, "bmod", "-a", name, held)
		c.refuses(why, "/usr/bin/env", "LSB_ESUB_METHOD="+name, "bsub", "true")
	}
	c.submit("-a", "word", "true")
	c.expect("the filters that ran", c.read("filters"), "word\n")
}

func TestTheFenceStandsBeforeDuringAndAfterARestart(t *testing.T) {
	c, owner, _ := startForUsers(t, "--gpus", "A100-80GB:2")
	if report := c.must("basalt", "doctor"); !strings.Contains(report, "GPU fence          enforced") {
		t.Skip("needs root with the right to fence devices:\n" + report)
	}
	turns := []string{"before", "during", "after"}
	for name, options := range map[string][]string{"slice": {"-gpu", "mig=4/4"}, "none": nil} {
		look := "for turn in " + strings.Join(turns, " ") + "; do until [ -e $turn ]; do sleep 0.02; done; " + tryNodes + " >" + name + ".$turn; done"
		c.awaitJob(owner.submit(append(options, "-env", "all,NVIDIA_VISIBLE_DEVICES=all", "export CUDA_VISIBLE_DEVICES=0,1; "+look)...), "stat", "RUN")
	}
	c.await("the slice", func() error { return differs(shapeOf(c.hardware()), "gpu0:4/4@0") })
	for i, step := range []func(){func() {}, func() { c.killLim("host1") }, func() { c.up() }} {
		step()
		c.touch(turns[i])
		c.expect("a slice "+turns[i], c.awaitLine("slice."+turns[i]), "nvidia0 nvidiactl nvidia-cap12 nvidia-cap13")
		c.expect("no GPU "+turns[i], c.awaitLine("none."+turns[i]), "")
	}
}
