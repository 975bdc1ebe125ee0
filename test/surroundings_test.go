package test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (c *cluster) expectWithin(what, got, part string) {
	c.t.Helper()
	if !strings.Contains(got, part) {
		c.t.Fatalf("%s lacks %q:\n%.2000s", what, part, got)
	}
}

// printed runs an interactive job from a shell, after the words that come before bsub, and returns its output.
func (c *cluster) printed(before, arguments string) string {
	c.t.Helper()
	return c.sh(before + " bsub -I " + arguments + " | tail -n +2")
}

func TestAJobWhoseDirectoryIsMissingRunsInAPrivateOne(t *testing.T) {
	c := startCluster(t)
	c.sh("mkdir gone; cd gone; bsub -H -o out 'pwd; echo >made'; bsub -H -o /dev/null true; rmdir ../gone")
	c.must("bresume", "1", "2")
	c.awaitJob("1", "stat", "DONE")
	dir := c.path(fmt.Sprintf("work/host1/users/%d/1.dir", os.Geteuid()))
	c.expect("where it ran", c.show("1", "exec_cwd"), dir)
	c.expect("that directory", c.sh("cd "+dir+"; stat -c %a .; ls"), "700\nmade\nout")
	out := c.sh("cat " + dir + "/out")
	note := "/gone cannot be entered on this host (no such file or directory), so the job runs in " + dir + ".]\n"
	c.expectWithin("its output", out, note+dir+"\n")
	c.expectWithin("its output", out, "Successfully completed.")
	c.awaitJob("2", "stat", "DONE")
	c.expect("the directories that hold something", c.sh("ls -d "+filepath.Dir(dir)+"/*.dir"), dir)
}

func TestAJobMayOpenAsManyFilesAsItsSubmitter(t *testing.T) {
	c := newCluster(t)
	c.sh("ulimit -Sn 200; ulimit -Hn 900; basalt up --dir " + c.top)
	const show = `'echo $(ulimit -Sn) $(ulimit -Hn) $(blaunch host1 ulimit -Sn)'`
	for submitter, want := range map[string]string{"100": "100 900 100", "200": "200 900 200", "700": "700 900 700", "1000": "900 900 900"} {
		c.expect("with a limit of "+submitter, c.printed("ulimit -Sn "+submitter+";", show), want)
	}
}

func TestAJobHasTheGroupThatItWasSubmittedWith(t *testing.T) {
	c, owner, _ := startForUsers(t)
	group, err := user.LookupGroupId("1")
	c.succeeds(err)
	c.who = &syscall.Credential{Gid: 1}
	c.must("bsub", "-K", "-o", "out", "touch made")
	c.who = nil
	c.expect("the groups of its files", c.sh("stat -c %g out made"), "1\n1")

	// The process has the group, and the account does not.
	usual := owner.who.Gid
	owner.who.Gid = 1
	owner.must("bsub", "-K", "-o", "outsider", "id -G")
	const note = "[Basalt: the job does not run with the group %s, since nobody is no member of it on host1.]\n"
	want := fmt.Sprintf(note+"%d\n", group.Name, usual)
	c.expectWithin("the output", c.read("outsider"), want)
}

const showKeyring = `#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
	enum { GET_ID = 0, SESSION = -3 };
	long id = syscall(SYS_keyctl, GET_ID, SESSION, 0);
	printf("%ld\n", id);
	return id < 0 || syscall(SYS_add_key, "user", "secret", "x", 1, SESSION) < 0;
}
`

func TestEachRunHasASessionKeyringOfItsOwn(t *testing.T) {
	c := startCluster(t)
	program := filepath.Join(c.work, "keyring")
	if out, err := exec.Command("gcc", "-o", program, c.write("keyring.c", showKeyring, 0o644)).CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v: %s", err, out)
	}
	users := []*cluster{c, c}
	if os.Geteuid() == 0 {
		users = append(users, c.as("nobody"), c.as("daemon"))
	}
	if _, _, code := users[len(users)-1].run(program); code != 0 {
		t.Skip("needs the kernel's keyrings")
	}
	seen := map[string]bool{}
	for _, user := range users {
		ids := strings.Fields(user.printed("", "-E ./keyring -Ep ./keyring './keyring && blaunch host1 ./keyring'"))
		c.expect("the keyrings of one run", strings.Join(ids, " ")+" ", strings.Repeat(ids[0]+" ", 4))
		if seen[ids[0]] {
			t.Errorf("two runs have had the keyring %s", ids[0])
		}
		seen[ids[0]] = true
	}
}
