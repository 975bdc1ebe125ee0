package test

import (
	"os/user"
	"strings"
	"testing"
)

func primaryGroup(t *testing.T, name string) string {
	t.Helper()
	return sure(user.LookupGroupId(sure(user.Lookup(name))(t).Gid))(t).Name
}

// setGroups gives lsb.users the rows of a UserGroup section.
func (c *cluster) setGroups(rows ...string) {
	c.t.Helper()
	section := "Begin UserGroup\nGROUP_NAME GROUP_MEMBER\n" + strings.Join(rows, "\n") + "\nEnd UserGroup\n"
	c.rewrite("conf/lsbatch/*/configdir/lsb.users", `(?s)\A.*\z`, section)
	c.must("badmin", "reconfig")
}

// listed returns the IDs that bjobs prints.
func (c *cluster) listed(args ...string) string {
	stdout, _, _ := c.run("bjobs", append([]string{"-noheader", "-o", "jobid"}, args...)...)
	return strings.Join(strings.Fields(stdout), " ")
}

func (c *cluster) expectPrinted(text, name string, args ...string) {
	c.t.Helper()
	stdout, stderr, _ := c.run(name, args...)
	if !strings.Contains(strings.Join(strings.Fields(stdout+stderr), " "), text) {
		c.t.Errorf("%s %v lacks %q:\n%s%s", name, args, text, stdout, stderr)
	}
}

func TestAGroupOfUnixGroupsSelectsItsMembersJobs(t *testing.T) {
	c, member, stranger := startForUsers(t)
	// These jobs are older than the group.
	for _, who := range []*cluster{member, stranger} {
		who.must("bsub", "-K", "true")
		who.submit("-H", "true")
	}
	c.setGroups("lab ("+primaryGroup(t, "nobody")+")", "dept (lab)", "rest (all ~lab)")
	d := c.door()
	for _, group := range []string{"lab", "dept", "lab/"} {
		c.expect("the jobs of "+group, c.listed("-a", "-u", group), "2 1")
		c.expectPrinted("Total number of done jobs: 1 ", "bacct", "-u", group)
		c.expectPrinted("Job <1>, User <nobody>", "bhist", "-a", "-UF", "-u", group)
		c.expectPrinted(group+" - - 1 1 0", "busers", group)
		d.shows("/jobs?user="+group, "jobs/*/job", "2")
	}
	c.expect("squeue", c.must(c.compat("squeue"), "-h", "-o", "%i", "-u", "lab"), "2")
	c.expect("the jobs of the rest", c.listed("-u", "rest"), "4")
	c.expectPrinted("nobody", "bugroup", "-r", "dept")
	c.expect("bkill", c.must("bkill", "-u", "dept", "0"), "Job <2> is being terminated")
}

func TestAMemberWhomTheLeaderDoesNotKnowCountsAsAtSubmission(t *testing.T) {
	c := startCluster(t)
	c.setGroups("lab (gone-group)")
	d := c.door()
	tokens := c.tokensFrom("master1", "gone", "other")
	for _, name := range []string{"gone", "other"} {
		id := d.with(tokens[name]).submitJSON("true", `"H": true`)
		d.with(tokens[name]).works("POST /jobs/"+id+"/kill", "{}", "")
	}
	c.expect("the lab's jobs", c.listed("-a", "-u", "lab"), "1")
	c.expectPrinted("Total number of exited jobs: 1 ", "bacct", "-u", "lab")
}

// The leader lists history's users for a group, which once went by the jobs' names and never ended.
func TestAGroupsHistoryIsFoundWhateverItsJobsAreNamed(t *testing.T) {
	c := startCluster(t)
	c.setGroups("lab (" + sure(user.Current())(t).Username + ")")
	for _, name := range []string{"0first", "zlast"} {
		c.must("bsub", "-K", "-J", name, "true")
	}
	c.expectPrinted("Total number of done jobs: 2 ", "bacct", "-u", "lab")
	c.expectPrinted("0first", "bhist", "-a", "-u", "lab")
}

func TestBacctTakesSeveralUsersQueuesHostsAndProjects(t *testing.T) {
	c, member, stranger := startForUsers(t, "--hosts", "2")
	c.setGroups("lab (" + primaryGroup(t, "nobody") + ")")
	c.must("bsub", "-K", "-q", "priority", "-m", "host1", "-P", "red", "true")
	member.must("bsub", "-K", "-q", "normal", "-m", "host1", "-P", "green", "true")
	stranger.must("bsub", "-K", "-q", "idle", "-m", "host2", "-P", "deep blue", "true")
	for filter, jobs := range map[[2]string]string{
		{"-u", "root nobody"}: "2", {"-u", "root lab/"}: "2", {"-u", " nobody "}: "1",
		{"-q", "idle normal"}: "2", {"-q", "all"}: "3",
		{"-m", "host2 gone"}: "1", {"-m", "host1 host2"}: "3",
		{"-P", "red green"}: "2", {"-P", "deep blue"}: "1",
	} {
		want := "Total number of done jobs: " + jobs + " "
		c.expectPrinted(want, "bacct", "-u", "all", filter[0], filter[1])
		c.expectPrinted(want, "bacct", "-b", "-u", "all", filter[0], filter[1])
	}
}
