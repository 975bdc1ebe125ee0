package conf

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// siteWith adds a line to the lsf.conf, the parameters or the first queue of the test's site, or else gives it a whole file.
func siteWith(file, text string) map[string]string {
	files := maps.Clone(site)
	switch file {
	case "lsf.conf":
		files["/c/lsf.conf"] += text + "\n"
	case "lsb.params", "lsb.queues":
		files[batch+file] = strings.Replace(files[batch+file], "End ", text+"\nEnd ", 1)
	default:
		files[batch+file] = text
	}
	return files
}

func verdict(problems Problems) string {
	switch {
	case problems.Fatal():
		return "error"
	case len(problems) > 0:
		return "warning"
	}
	return "accepted"
}

func TestWhatRestrictsIsHonouredOrAnError(t *testing.T) {
	table := func(section, header, row string) string {
		return "Begin " + section + "\n" + header + "\n" + row + "\nEnd " + section + "\n"
	}
	for _, tc := range []struct{ file, text, want string }{
		{"lsf.conf", "LSF_BIND_JOB=BALANCE", "error"},
		{"lsf.conf", "LSF_BIND_JOB=NONE", "accepted"},
		{"lsf.conf", "LSF_ENV_OVERRIDE=N", "error"},
		{"lsf.conf", "LSF_ENV_OVERRIDE=Y", "accepted"},
		{"lsf.conf", "LSB_BWAIT_IN_JOBS=n", "error"},
		{"lsf.conf", "LSB_MOD_ALL_JOBS=N", "error"},
		{"lsf.conf", "LSB_MOD_ALL_JOBS=Y", "accepted"},
		{"lsb.params", "ENABLE_USER_RESUME = N", "accepted"},
		{"lsb.params", "ENABLE_USER_RESUME = Y", "warning"},
		{"lsf.conf", "LSF_STRICT_CHECKING=ENHANCED", "accepted"},
		{"lsf.conf", `LSF_HPC_EXTENSIONS="CUMULATIVE_RUSAGE"`, "warning"},
		{"lsf.conf", `LSF_HPC_EXTENSIONS="CUMULATIVE_RUSAGE TASK_MEMLIMIT"`, "error"},
		{"lsb.params", "SECURE_JOB_INFO_LEVEL = 5", "accepted"},
		{"lsb.params", "SECURE_JOB_INFO_LEVEL = 6", "error"},
		{"lsb.params", "SECURE_INFODIR_USER_ACCESS = g", "accepted"},
		{"lsb.params", "ENABLE_JOB_INFO_BY_ADMIN_ROLE = usergroup queue", "warning"},
		{"lsb.params", "ENABLE_JOB_INFO_BY_ADMIN_ROLE = host", "error"},
		{"lsb.params", "JOB_POSITION_CONTROL_BY_ADMIN = Y", "error"},
		{"lsb.params", "JOB_POSITION_CONTROL_BY_ADMIN = n", "accepted"},
		{"lsb.params", "MAX_PEND_SLOTS = 100", "error"},
		{"lsb.params", "MAX_PEND_SLOTS = 2147483647", "accepted"},
		{"lsb.params", "MBD_SLEEP_TIME = 10", "warning"},
		{"lsb.queues", "PEND_TIME_LIMIT = 1:00", "warning"},
		{"lsb.queues", "ELIGIBLE_PEND_TIME_LIMIT = 10", "warning"},
		{"lsb.queues", "RUN_LIMIT = 10", "error"},
		{"lsb.queues", "JOB_SIZE_LIST = 2 4 8", "error"},
		{"lsb.queues", "CONTAINER = docker[image(x)]", "error"},
		{"lsb.queues", "USE_PAM_CREDS = N", "accepted"},
		{"lsb.queues", "HOSTLIMIT_PER_JOB = 0", "accepted"},
		{"lsb.queues", "r1m = -/-", "accepted"},
		{"lsb.queues", "ls = 0", "error"},
		{"lsb.applications", table("Application", "NAME = a", "NO_PREEMPT_RUN_TIME = 10%"), "error"},
		{"lsb.hosts", table("Host", "HOST_NAME MXJ MIG", "default 4 10"), "warning"},
		{"lsb.hosts", table("Host", "HOST_NAME MXJ EXIT_RATE", "default 4 10"), "error"},
		{"lsb.users", table("User", "USER_NAME PRIORITY", "ann 10"), "warning"},
		{"lsb.users", table("User", "USER_NAME MAX_PEND_JOBS", "ann 0"), "error"},
		{"lsb.resources", table("GuaranteedResourcePool", "NAME = p", "TYPE = slots"), "error"},
		{"lsb.resources", table("ReservationUsage", "RESOURCE METHOD", "lic PER_TASK"), "error"},
		{"lsb.resources", table("ReservationUsage", "RESOURCE METHOD", ""), "accepted"},
	} {
		_, problems := load(siteWith(tc.file, tc.text))
		if verdict(problems) != tc.want {
			t.Errorf("%s with %q: want %s, got %v", tc.file, tc.text, tc.want, problems)
		}
	}
}

func TestALimitWithAWarningStillHolds(t *testing.T) {
	c, problems := load(siteWith("lsb.resources", "Begin Limit\nJOBS = 2\nINELIGIBLE = Y\nEnd Limit\n"))
	if verdict(problems) != "warning" || len(c.Limits) != 1 {
		t.Errorf("got %v", problems)
	}
}

func TestTheClustersPreemptDelayIsEachQueuesDefault(t *testing.T) {
	files := siteWith("lsb.queues", "PREEMPT_DELAY = 5")
	files[batch+"lsb.params"] = siteWith("lsb.params", "PREEMPT_DELAY = 90")[batch+"lsb.params"]
	c, _ := load(files)
	low, high := *c.Queue("low").Profile.PreemptDelay, *c.Queue("high").Profile.PreemptDelay
	if low != 5*time.Second || high != 90*time.Second {
		t.Errorf("got %v and %v", low, high)
	}
}

func TestARestrictionStopsNoDaemon(t *testing.T) {
	files := siteWith("lsf.conf", "LSB_MAILSIZE_LIMIT=100")
	read := func(path string) ([]byte, error) {
		if content, ok := files[path]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}
	if _, problems, _ := ReadSettings(read, "/c"); verdict(problems) != "warning" {
		t.Errorf("a daemon gets %v", problems)
	}
	if c, problems := LoadToStart(read, "/c"); c == nil {
		t.Errorf("limstartup gets %v", problems)
	}
	if c, _ := Load(read, "/c"); c != nil {
		t.Error("reconfig takes it")
	}
}

func TestEveryGuardIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat(settingsGuards, paramsGuards, profileGuards) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/migrating.md lacks %s", name)
		}
	}
}
