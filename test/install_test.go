package test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/gpu/sim"
	"basalt/pkg/mig"
)

// site is hosts in namespaces of their own, which share /home and /opt.
type site struct {
	*cluster // only to run commands beside the site
	init     int
}

// squashing is the first ID that a site lacks. Its root has no more rights than any
// stranger over files of that group, which is what a file server's root_squash does.
const squashing = 60000

func newSite(t *testing.T, hosts ...string) *site {
	t.Helper()
	needRoot(t, "to make hosts in namespaces")
	for _, tool := range []string{"ip", "unshare", "nsenter", "setpriv", "ldconfig"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip("needs root, util-linux and iproute2: ", err)
		}
	}
	if out, err := exec.Command("unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--net", "true").CombinedOutput(); err != nil {
		t.Skipf("needs root that may make namespaces: %s", out)
	}
	s := &site{cluster: newCluster(t)}
	here, _ := filepath.Abs("install")
	s.must("/bin/sh", "-ec", `umask 022; mkdir -p local/bin local/lib opt/lsf home/root home/lsfadmin home/ann hosts/gpu2/opt
		for host in $1; do mkdir -p hosts/$host/var; done
		cp "$0/ssh" local/bin/; gcc -shared -fPIC -o local/lib/libnss_directory.so.2 "$0/directory.c"
		command -v systemctl || ln -s /bin/true local/bin/systemctl
		chown 5000 opt/lsf home/lsfadmin; chown 5001 home/ann; chmod 700 home/*`, here, strings.Join(hosts, " "))
	s.must("/bin/sh", "-ec", `tar xzf "$0" -C local/lib; ln -s ../lib/basalt-1/bin/basalt local/bin/`, makePackage(t, "1"))

	ids := []syscall.SysProcIDMap{{Size: squashing}}
	cmd := exec.Command("sh", append([]string{filepath.Join(here, "site.sh"), s.work}, hosts...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
	}
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	s.succeeds(cmd.Start())
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.sh("tail -n 20 hosts/*/var/log/basalt/*; true"))
		}
		stdin.Close()
		_ = cmd.Wait() // its end is that of all the site's processes
	})
	said, _ := bufio.NewReader(stdout).ReadString('\n')
	s.expect("what site.sh says", said, "ready\n")
	s.init = cmd.Process.Pid
	return s
}

// try runs a script as USER@HOST.
func (s *site) try(who, script string) (string, error) {
	s.t.Helper()
	s.sh(fmt.Sprint("chgrp -hR ", squashing, " opt home/ann home/lsfadmin 2>/dev/null; true"))
	out, err := exec.Command("nsenter", "--target", fmt.Sprint(s.init), "--user", "--mount", "--net", "--pid", "/usr/local/bin/ssh", who, "set -e\n"+script).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

const withProfile = ". /opt/lsf/conf/profile.lsf; "

func (s *site) on(who, script string) string {
	s.t.Helper()
	out, err := s.try(who, script)
	if err != nil {
		s.t.Fatalf("as %s:\n%s\n%v: %s", who, script, err, out)
	}
	return out
}

func (s *site) failsOn(who, script, why string) {
	s.t.Helper()
	if out, err := s.try(who, script); err == nil || !strings.Contains(out, why) {
		s.t.Errorf("as %s, %s ends with %v, and does not say %q: %s", who, script, err, why, out)
	}
}

func (s *site) awaitOn(who, script, want string) {
	s.t.Helper()
	s.await(script, func() error { return differs(s.on(who, withProfile+script), want) })
}

// plugInGPUs stands in for the hardware.
func (s *site) plugInGPUs(hosts ...string) {
	s.t.Helper()
	s.sh("echo BASALT_SIMULATED_GPUS=Y >>opt/lsf/conf/lsf.conf; echo BASALT_GPU_HOSTS=" + strings.Join(hosts, ",") + " >>opt/lsf/conf/lsf.conf; " +
		"sed -i '/^BASALT_SIMULATED_GPUS=N/d' opt/lsf/conf/lsf.conf")
	model, err := mig.FindModel("A100-80GB")
	s.succeeds(err)
	for _, host := range hosts {
		g, err := sim.NewGPU(model, "mig")
		s.succeeds(err)
		dir := filepath.Join(s.work, "hosts", host, "var/lib/basalt", host)
		s.succeeds(os.MkdirAll(dir, 0o755))
		s.succeeds((&sim.File{Path: filepath.Join(dir, "simulated-gpus.json")}).Write(&sim.Machine{GPUs: []*sim.GPU{g}}))
	}
}

func TestASiteIsInstalledByFollowingThePage(t *testing.T) {
	s := newSite(t, "m1", "m2", "m3", "gpu1", "gpu2", "login1")
	steps := regexp.MustCompile("(?s)```sh\n# As (\\w+), on (\\w+)\n(.*?)```").FindAllStringSubmatch(readText(t, "../docs/install.md"), -1)
	for i, step := range steps {
		if s.on(step[1]+"@"+step[2], step[3]); i == 0 {
			s.plugInGPUs("gpu1", "gpu2")
		}
	}
	s.expect("the page's job", s.on("ann@login1", "grep -c ^MIG- first.out"), "1")
	const roles = "badmin masters | awk 'NR > 1 { print $2, $3 }' | sort | xargs"
	s.awaitOn("lsfadmin@m2", roles, "leader ok voter ok voter ok")
	s.awaitOn("ann@login1", "bhosts -noheader -o 'host_name status' gpu1 gpu2 | xargs", "gpu1 ok gpu2 ok")

	s.failsOn("root@gpu1", "touch /opt/lsf/conf/x", "Permission denied")
	s.failsOn("root@gpu1", "ls /home/ann", "Permission denied")
	for _, host := range []string{"gpu1", "gpu2"} {
		s.expect("a job's identity on "+host, s.on("ann@login1", withProfile+"bsub -I -m "+host+" 'hostname; id -un; id -Gn; pwd' 2>/dev/null | tail -n 4 | xargs"),
			host+" ann staff research /home/ann")
	}
	s.on("ann@login1", withProfile+"mkdir made; echo hello >in; echo 'cat; bjobs -noheader -o stat $LSB_JOBID >&2' | bsub -K -cwd ~/made -i ~/in -o out -e err")
	s.expect("the files in a squashed home", s.on("ann@login1", "grep -hx 'hello\\|RUN' made/out made/err; stat -c %U made/out"), "hello\nRUN\nann")
	s.expect("the private keys", s.sh("grep -rl 'BEGIN PRIVATE KEY' opt hosts | sed 's|/var/lib/basalt/[^/]*/keys||' | sort | xargs"),
		"hosts/gpu1/host.key hosts/gpu2/host.key hosts/login1/host.key hosts/m1/authority.key hosts/m1/host.key hosts/m1/master.key "+
			"hosts/m2/authority.key hosts/m2/host.key hosts/m2/master.key hosts/m3/authority.key hosts/m3/host.key hosts/m3/master.key")
	s.expect("the hosts that start mbatchd at boot", s.sh("grep -lx 'Environment=\"LSF_ENVDIR=/opt/lsf/conf\"' hosts/*/etc/systemd/system/basalt-mbatchd.service.d/* | cut -d/ -f2 | xargs"), "m1 m2 m3")

	s.failsOn("root@m1", withProfile+"basalt join --first", "belongs to a cluster already")
	s.failsOn("root@m2", withProfile+"basalt join --first", "is not the first")
	s.failsOn("root@m1", withProfile+"basalt token gpu1 | ssh login1 basalt join", "the token is for gpu1, and this host is login1")
	s.failsOn("root@m1", withProfile+"basalt token gpu2 | ssh gpu2 'unshare --mount sh -c \"mount -t tmpfs -o uid=5000,mode=755 none /opt && basalt join --own-disk\"'", "another user owns /opt")
	s.failsOn("root@m1", "basalt down --dir /opt/lsf", "lsfshutdown")
	s.failsOn("lsfadmin@m1", "basalt install --top /opt/lsf", "holds a cluster already")
	s.failsOn("ann@login1", withProfile+"badmin hclose gpu1", "permission denied")

	// A patch reaches the host with its own disk once it is signed, and the owner of LSF_TOP needs no root for it.
	s.sh("cp " + makePackage(t, "2", signedWith(filepath.Join(s.work, "home/lsfadmin/patch-key"))) + " local/")
	s.on("ann@login1", withProfile+"bsub -m gpu2 -gpu num=1:mig=2/2 -J held -o held.out 'echo >began; "+untilFinish+"'; until [ -e began ]; do sleep 0.02; done")
	s.on("lsfadmin@m1", withProfile+"$LSF_ENVDIR/../10.1/install/patchinstall --rolling /usr/local/basalt-2.tar.gz")
	s.expect("the build of a host with its own disk", s.on("ann@gpu2", withProfile+"bsub -V 2>&1 | sed 's/.* //'"), "2")
	s.failsOn("root@m1", "/opt/lsf/10.1/install/patchinstall -r 2", "run this as user ID 5000")
	s.on("ann@login1", withProfile+"touch finish; bwait -t 1 -w 'done(held)'")

	// The first master was special only at first.
	s.on("root@m1", "kill -9 $(cat /run/basalt/m1/*.pid); mv /var/lib/basalt /var/lib/lost")
	s.on("ann@login1", withProfile+"bsub -K true")
	s.failsOn("root@m1", withProfile+"basalt join --first", "m2 answers, so the cluster exists")
	s.on("root@m1", "mkdir -p /var/lib/basalt/m1; printf m1 >/var/lib/basalt/m1/found") // as if the others had not answered
	s.on("root@m2", withProfile+"basalt token m1 | ssh m1 'basalt join && test ! -e /var/lib/basalt/m1/found && "+withProfile+"$LSF_SERVERDIR/lim --start'")
	s.awaitOn("lsfadmin@m2", roles, "leader ok voter ok voter ok")
}
