package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/client"
)

// sightOf tells from bjobs how much of a job somebody sees.
func (c *cluster) sightOf(id string) string {
	long, _, _ := c.run("bjobs", "-UF", id)
	switch {
	case strings.Contains(long, "Command <"):
		return "details"
	case c.listed(id) == id:
		return "summary"
	}
	return "nothing"
}

func TestEachLevelShowsWhatIBMsTableSays(t *testing.T) {
	c, owner, stranger := startForUsers(t)
	peer := c.as("bin")
	c.setGroups("lab ("+primaryGroup(t, "nobody")+" bin)", "club (nobody)", "far (daemon)")
	id, apart := owner.submit("-H", "true"), owner.submit("-H", "-G", "club", "true")
	for level, want := range []string{
		"details details", "details summary", "details nothing", "summary nothing", "nothing nothing", "summary summary",
	} {
		c.setParams(fmt.Sprint("SECURE_JOB_INFO_LEVEL=", level))
		c.expect(fmt.Sprint("at level ", level), peer.sightOf(id)+" "+stranger.sightOf(id), want)
		c.expect("a job of another of the owner's groups", peer.sightOf(apart), stranger.sightOf(id))
		c.expect("the owner and root", owner.sightOf(id)+" "+c.sightOf(id), "details details")
	}
}

func TestAdministratorsSeeHiddenJobsOnlyByTheirRole(t *testing.T) {
	c, owner, admin := startForUsers(t)
	queueAdmin := c.as("bin")
	c.rewrite("conf/lsf.cluster.*", `(?i)^(Administrators.*)$`, "$1 daemon")
	c.rewrite("conf/lsbatch/*/configdir/lsb.queues", `^(QUEUE_NAME\s*=\s*normal)$`, "$1\nADMINISTRATORS = bin")
	id := owner.submit("-H", "true")
	c.setParams("SECURE_JOB_INFO_LEVEL=4")
	c.expect("with no role", admin.sightOf(id)+" "+queueAdmin.sightOf(id), "nothing nothing")
	admin.refuses("No matching job found", "bkill", "-u", "all", "0")
	admin.must("btop", id)
	c.setParams("ENABLE_JOB_INFO_BY_ADMIN_ROLE=queue")
	c.expect("with queue", admin.sightOf(id)+" "+queueAdmin.sightOf(id), "nothing details")
	c.setParams("ENABLE_JOB_INFO_BY_ADMIN_ROLE=cluster")
	c.expect("with cluster", admin.sightOf(id)+" "+queueAdmin.sightOf(id), "details nothing")
}

func TestNoViewShowsWhatTheLevelHides(t *testing.T) {
	c, owner, stranger := startForUsers(t, "--gpus", "A30:1")
	c.setParams("SECURE_JOB_INFO_LEVEL=1")
	d := c.door().with(stranger.must("basalt", "web", "token"))
	stream := d.events("?user=all")
	stream.tells("ready")
	secrets := []string{"-Jd", "SECRET", "-g", "/SECRET", "-o", "/dev/null", "-E", "true SECRET"}
	owner.run("bsub", append(secrets, "-K", "exit 7 # SECRET")...)
	running := owner.submit(append(secrets, "-gpu", "num=1:mig=4/4", "sleep 600 # SECRET")...)
	c.awaitJob(running, "stat", "RUN")
	owner.submit(append(secrets, "-J", "sweep[1-3]", "-gpu", "num=1:mig=4/4", "true SECRET")...)
	owner.must("bpost", "-d", "SECRET", running)
	c.must("bpost", "-d", "SECRET too", running)
	own := stranger.submit("-gpu", "num=1:mig=4/4", "true")

	commands := slices.Concat(views, []string{
		"bread 2", "badmin hist", "bjobs -u all -psum", "bhosts -gpu -w", "squeue", "squeue -l", "scontrol show job", "scontrol show job 2",
		"qstat", "qstat -a", "qstat -f", "qstat -f 1 2", "bjobs -l 1 2 3", "bhist -l 1 2", "bacct -l 1",
	})
	paths := []string{
		"/jobs?user=all&explain=true", "/jobs?user=all&order=latest&status=EXIT&status=RUN", "/jobs/1", "/jobs/2", "/jobs/3",
		"/gpus", "/waits?user=all", "/reservations", "/usage", "//metrics",
	}
	expectNowhere := func(words ...string) {
		t.Helper()
		outputs := map[string]string{}
		for _, line := range commands {
			stdout, stderr, _ := stranger.run("sh", "-c", `PATH=$0:$PATH; `+line, c.compat(""))
			outputs[line] = stdout + stderr
		}
		for _, path := range paths {
			outputs[path] = d.send("GET "+path, "").body
		}
		for what, output := range outputs {
			for _, word := range append(words, "panic", "command not found", ": not found") {
				if strings.Contains(output, word) {
					t.Errorf("%s shows %q:\n%s", what, word, output)
				}
			}
		}
	}
	expectNowhere("SECRET")
	c.expect("a summary", stranger.show("1", "stat user job_name exit_code combined_resreq"), "EXIT nobody (hidden) - -")
	d.shows("/jobs/2", "status summary_only", "RUN true")
	for _, guess := range [][]string{{"-J", "sleep*"}, {"-g", "/SECRET"}} {
		c.expect("the owner's search", owner.listed(append(guess, running)...), running)
		c.expect("a guess", stranger.listed(append(guess, running)...), "")
		stranger.refuses("No matching job found", "bkill", append(guess, running)...)
	}
	stranger.must("bwait", "-w", "exit(1)")
	stranger.refuses("No matching job found", "bsub", "-w", "exit(1, 7)", "true")
	stranger.refuses("No matching job found", "bwait", "-w", `external(2, "SECRET")`)
	stranger.expectPrinted("Total number of exited jobs: 1 ", "bacct", "-u", "all")
	for stream.next() != own+" PEND" {
		continue
	}

	c.setParams("SECURE_JOB_INFO_LEVEL=4")
	expectNowhere("SECRET", "nobody", "sweep", "job <3[")
	c.expect("all that is listed", stranger.listed("-a", "-u", "all"), own)
	stranger.expectPrinted("Job <2> is not found", "bjobs", running)
	stranger.refuses("No matching job found", "bwait", "-w", "exit(1)")
	stranger.expectPrinted("are not counted", "bacct", "-u", "all")
	d.fails(http.StatusNotFound, "No matching job", "GET /jobs/1", "")
	d.shows("/gpus?match=nobody", "matched slices/used", "0 4")
	d.shows("/cluster", "jobs/running", "1")
	owner.submit("-H", "true")
	next := stranger.submit("-H", "true")
	stream.tells(next + " PSUSP")
}

func TestAChangeToAHiddenJobIsRefusedAsIfThereWereNone(t *testing.T) {
	c, owner, stranger := startForUsers(t)
	c.setParams("SECURE_JOB_INFO_LEVEL=4")
	id := owner.submit("-H", "-J", "sweep[1-3]", "true")
	owner.must("bkill", id+"[2]")
	for _, line := range []string{
		"bkill ID", "bkill ID[3-4]", "bstop ID[1]", "brequeue -e ID", "brequeue -d ID", "btop ID[1]", "bpost -d x ID",
		"bmod -Jd x ID", "bmod -Jd x ID[1]", "bswitch normal ID", "bpeek ID[1]", "bkill -q normal ID[1]",
	} {
		answer := func(id string) string {
			words := strings.Fields(strings.ReplaceAll(line, "ID", id))
			stdout, stderr, code := stranger.run(words[0], words[1:]...)
			return fmt.Sprint(strings.ReplaceAll(stdout+stderr, "<"+id, "<ID"), code)
		}
		c.expect(line, answer(id), answer("99"))
	}
	c.expect("the elements", owner.counts(id, "stat"), "1 EXIT 2 PSUSP")
}

func TestHistoryCanBeKeptToItsOwners(t *testing.T) {
	c, owner, stranger := startForUsers(t)
	c.setParams("SECURE_INFODIR_USER_ACCESS=Y")
	owner.must("bsub", "-K", "true")
	c.await("lsb.acct", func() error { return differs(c.sh("cat cluster/work/*/logdir/lsb.acct | wc -l"), "1") })
	c.expect("what a stranger reads of lsb.acct", stranger.sh("cat cluster/work/*/logdir/lsb.acct 2>/dev/null; true"), "")
	c.expect("in bjobs", stranger.sightOf("1"), "details")
	stranger.refuses("No matching job found", "bhist", "-l", "1")
	stranger.refuses("No matching job found", "bhist", "-a", "-u", "all")
	owner.expectPrinted("Job <1>", "bhist", "-l", "1")
	c.expectPrinted("Total number of done jobs: 1 ", "bacct", "-u", "all")
	if stdout, _, _ := stranger.run("bacct", "-u", "all"); strings.Contains(strings.Join(strings.Fields(stdout), " "), "done jobs: 1") {
		t.Errorf("bacct counts another's job:\n%s", stdout)
	}
}

func TestAnOlderFormatNamesTheParameterThatItCannotHold(t *testing.T) {
	needRoot(t, "to act as the stored cluster's administrator")
	c := clusterOf(t, "3")
	c.up()
	c = &cluster{t: t, work: c.work, top: c.top}
	// The files must name the stored cluster.
	own := filepath.Base(sure(filepath.Glob(c.path("conf/lsbatch/*")))(t)[0])
	storedName := sure(client.Call(t.Context(), c.client(), api.Identify, api.None{}))(t).Cluster
	c.rewrite("conf/lsf.shared", own, storedName)
	for _, prefix := range []string{"conf/lsbatch/", "conf/lsf.cluster."} {
		noError(t, os.Rename(c.path(prefix+own), c.path(prefix+storedName)))
	}
	const params, queues = "conf/lsbatch/*/configdir/lsb.params", "conf/lsbatch/*/configdir/lsb.queues"
	for name, file := range map[string]string{"SECURE_JOB_INFO_LEVEL": params, "HOSTLIMIT_PER_JOB": queues, "PREEMPT_DELAY": params} {
		c.rewrite(file, "^End ", name+" = 1\nEnd ")
		c.refuses(name+" needs format 4, and the cluster still writes format 3; run patchinstall --finalize", "badmin", "reconfig")
		c.rewrite(file, "^"+name+" = 1\n", "")
	}
}
