package test

import (
	"crypto/rand"
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/text"
)

// hostile would, if it were obeyed anywhere, make a file, begin a line, colour a terminal or end a quotation.
const hostile = "-x'\"; touch pwned; $(touch pwned) `touch pwned` <b>%s</b> '); DROP TABLE jobs;--\x1b[31m\u009b\u202e\a\rFORGED\nFORGED: end"

// views are all the commands that show what users wrote.
var views = []string{
	"bjobs -a -u all", "bjobs -a -u all -w", "bjobs -a -u all -W", "bjobs -a -u all -l", "bjobs -a -u all -UF", "bjobs -a -u all -o all",
	"bjobs -a -u all -o all -json", "bjobs -u all -p", "bjobs -u all -p -l", "bjobs -a -u all -A", "bjobs -a -u all -A -w",
	"bhist -a -u all", "bhist -a -u all -w", "bhist -a -u all -l", "bhist -a -u all -b", "bacct -u all", "bacct -u all -l", "bacct -u all -b", "bacct -u all -w",
	"bhosts -l", "bhosts -w", "bhosts -gpu -l", "bqueues -l", "busers all", "blimits -w", "basalt doctor",
}

func (c *cluster) expectInert(what, output string) {
	c.t.Helper()
	for line := range strings.Lines(output) {
		if strings.ContainsAny(line, "\x1b\u009b\u202e\a\r") || strings.HasPrefix(line, "FORGED") {
			c.t.Errorf("%s has the line %q", what, line)
			return
		}
	}
}

func (c *cluster) logEverything() {
	c.t.Helper()
	c.sh("badmin mbddebug -c LC_TRACE && lsadmin limdebug -c LC_TRACE host1")
}

func TestUsersTextIsInertInEveryOutput(t *testing.T) {
	c := newCluster(t)
	mailer := c.write("sendmail", "#!/bin/sh\n{ printf '%s\\n' \"$@\"; sed '/^$/q'; } >>"+c.work+"/mail\n", 0o755)
	c.up("--slots", "4", "--gpus", "A30:1", "--set", "LSB_MAILPROG="+mailer)
	c.logEverything()
	name := strings.NewReplacer("/", "", "%", "").Replace(hostile)
	dir := c.work + "/" + name
	c.succeeds(os.Mkdir(dir, 0o755))
	c.write(dir+"/"+name, "", 0o644)
	oneLine := strings.NewReplacer("\r", "", "\n", "").Replace(hostile[1:])
	comment := ": " + text.Quote(hostile)
	texts := []string{"-Jd", hostile, "-P", hostile, "-g", "/" + hostile, "-u", oneLine, "-N", "-B", "-E", comment, "-Ep", comment}
	inside := *c
	inside.work = dir
	submit := func(options ...string) string {
		return inside.submit(slices.Concat(texts, options, []string{comment})...)
	}

	done := submit("-J", hostile, "-o", name+".out", "-e", name+".err", "-i", name, "-cwd", dir, "-outdir", dir+"/"+name+".d", "-gpu", "mig=1/1")
	c.awaitJob(done, "stat", "DONE")
	for _, options := range [][]string{{"-i", name + ".missing"}, {"-cwd", name + ".missing"}, {"-L", "/" + name}} {
		c.awaitJob(submit(options...), "stat", "EXIT")
	}
	// The mail program cannot start in a directory that is gone, which res logs.
	c.awaitJob(inside.submit("-N", "-o", "/dev/null", "-cwd", name+".%J", `rmdir "$PWD"`), "stat", "DONE")
	held := submit("-H", "-J", hostile)
	submit("-H", "-J", hostile+"[1-2]")
	c.must("bmod", "-Jd", hostile+"2", "-P", hostile+"2", held)
	c.must("bpost", "-d", hostile, held)
	killed := submit("-H")
	c.must("bkill", "-C", hostile, killed)
	c.must("badmin", "hclose", "-C", hostile, "host1")
	c.must("badmin", "qclose", "-C", hostile, "normal")
	for _, option := range []string{"-q", "-app", "-G", "-m", "-R", "-gpu", "-w", "-Q", "-wa", "-n", "-u"} {
		stdout, stderr, _ := c.run("bsub", "-H", option, hostile, "true")
		c.expectInert("the refusal of "+option, stdout+stderr)
	}

	for _, view := range append(views, "bread "+held) {
		words := strings.Fields(view)
		c.expectInert(view, c.must(words[0], words[1:]...))
	}
	c.await("lsb.acct", func() error {
		return differs(c.sh(`cat cluster/work/*/logdir/lsb.acct | cut -c 1-12 | uniq -c | xargs`), "6 JOB_FINISH")
	})
	accounts, _ := filepath.Glob(c.path("work/*/logdir/lsb.acct"))
	records := csv.NewReader(strings.NewReader(c.read(accounts[0])))
	records.Comma, records.FieldsPerRecord = ' ', -1
	if fields, err := records.Read(); err != nil || !slices.Contains(fields, text.Printable(hostile)) {
		t.Errorf("lsb.acct has %q: %v", fields, err)
	}
	c.expectInert("lsb.acct", c.read(accounts[0]))
	c.expectInert("the logs", c.sh("cat cluster/log/*"))
	c.expectInert("the mail's arguments and headers", c.read("mail"))
	c.expect("files that the text has made", c.sh("find . -name pwned; ls /pwned 2>/dev/null; true"), "")

	// The text is still all there, for a reader and for a program.
	c.expect("the name", c.show(done, "job_name"), text.Printable(hostile))
	c.expect("the job of that name", c.must("bjobs", "-d", "-noheader", "-o", "jobid", "-J", hostile), done)
	var listing struct{ Records []map[string]string }
	c.succeeds(json.Unmarshal([]byte(c.must("bjobs", "-o", "job_name", "-json", done)), &listing))
	c.expect("the name in JSON", text.Printable(listing.Records[0]["JOB_NAME"]), text.Printable(hostile))
	if mail := c.read("mail"); !strings.Contains(mail, "Subject: Job "+done+": <"+text.Printable(hostile)+">") {
		t.Errorf("the mail is %q", mail)
	}
}

func TestAJobsEnvironmentIsHiddenFromStrangers(t *testing.T) {
	c, owner, stranger := startForUsers(t, "--gpus", "A30:1", "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	c.logEverything()
	marker := rand.Text()
	c.write("job.sh", "#BSUB -env \"all,THIRD="+marker+"\"\necho $FIRST $SECOND $THIRD; echo >started.$LSB_JOBID; [ $LSB_JOBID = 1 ] || exec sleep 600\n", 0o644)
	for _, options := range []string{"-K", "-gpu mig=1/1 -C 0", "-H", "-env all,SECOND=" + marker} {
		owner.sh("FIRST=" + marker + " bsub " + options + " <job.sh")
	}
	c.awaitLine("started.2")
	c.awaitLine("started.4")
	c.await("lsb.acct", func() error { return differs(c.sh("cat cluster/work/*/logdir/lsb.acct | wc -l"), "1") })
	for _, id := range []string{"1", "2", "4"} {
		c.expect("the owner's view of job "+id, strings.Join(strings.Fields(owner.must("bpeek", id))[5:], " "), marker+" "+marker)
		stranger.refuses("User permission denied", "bpeek", id)
	}
	for _, view := range views {
		words := strings.Fields(view)
		if stdout, stderr, _ := stranger.run(words[0], words[1:]...); strings.Contains(stdout+stderr, marker) {
			t.Errorf("%s shows the marker:\n%s%s", view, stdout, stderr)
		}
	}
	c.write("pattern", marker, 0o644)
	const search = "grep -alsFf pattern -D skip "
	if c.sh(search+"-r cluster; true") == "" {
		t.Error("not even root finds the marker")
	}
	// Root lists the files, since a stranger could guess a name in a directory that hides them.
	c.sh("find cluster -type f ! -path '*/10.1/*' >files; pgrep() { grep -ls \"^PPid:.$1$\" /proc/[0-9]*/status | cut -d/ -f3; }; " +
		"for pid in $(cat cluster/run/*/*.pid); do for res in $(pgrep $pid); do echo $res; pgrep $res; done; echo $pid; done | sed 's|.*|/proc/&/cmdline\\n/proc/&/environ|' >>files")
	c.expect("what a stranger finds it in", stranger.sh("xargs <files "+search+"; true"), "")
	c.expect("the logs that have it", c.sh(search+"cluster/log/*; true"), "")
	c.expect("the modes of the state's directories", c.sh("cd cluster/work; stat -c %a */keys */raft */history */spool */users/* | sort -u"), "700")
}
