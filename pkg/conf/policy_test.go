package conf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/job"
)

func TestBadLimitsSharesAndPreemptionAreNamed(t *testing.T) {
	queue := func(line string) [2]string {
		return [2]string{"lsb.queues", "Begin Queue\nQUEUE_NAME = mid\nPRIORITY = 20\n" + line + "\nEnd Queue\n" + site[batch+"lsb.queues"]}
	}
	limit := func(lines string) [2]string {
		return [2]string{"lsb.resources", "Begin Limit\n" + lines + "\nEnd Limit\n"}
	}
	for want, file := range map[string][2]string{
		`lsb.queues:4: error: QJOB_LIMIT "many": want a whole number`:                     queue("QJOB_LIMIT = many"),
		`lsb.queues:4: error: FAIRSHARE "[a,1]": want USER_SHARES[[alice,3] [default,1]]`: queue("FAIRSHARE = [a,1]"),
		`the shares of a: want a whole number from 1`:                                     queue("FAIRSHARE = USER_SHARES[[a,0]]"),
		`a is given shares twice; keep one`:                                               queue("FAIRSHARE = USER_SHARES[[a,1][a,2]]"),
		`lsb.queues:4: error: PREEMPTION "YES": want PREEMPTIVE, PREEMPTABLE or both`:     queue("PREEMPTION = YES"),
		`there is no queue lo; name one`:                                                  queue("PREEMPTION = PREEMPTIVE[lo]"),
		`a queue preempts only those of a lower PRIORITY`:                                 queue("PREEMPTION = PREEMPTIVE[high]"),
		`lsb.resources:1: error: the limit NONAME000 bounds nothing`:                      limit("USERS = ann"),
		`which are of one host; add PER_HOST`:                                             limit("MEM = 50%"),
		`lsb.resources:3: error: PER_USER "bo": USERS and PER_USER exclude each other`:    limit("USERS = ann\nPER_USER = bo\nSLOTS = 1"),
		`lsb.resources:3: error: QUEUES "none": lsb.queues has no queue none`:             limit("QUEUES SLOTS\nnone 4"),
		`lic cannot be limited; want ngpus_physical`:                                      limit("RESOURCE = [lic,1]"),
		`lsb.resources:2: error: LIC_PROJECTS is not implemented`:                         limit("LIC_PROJECTS = a\nSLOTS = 1"),
		`lsb.users:3: error: MAX_PEND_JOBS is not implemented`:                            {"lsb.users", "Begin User\nUSER_NAME MAX_PEND_JOBS\nann 5\nEnd User\n"},
	} {
		files := maps.Clone(site)
		files[batch+file[0]] = file[1]
		if config, problems := load(files); config != nil || !slices.ContainsFunc(problems, func(p Problem) bool { return strings.Contains(p.String(), want) }) {
			t.Errorf("got %v, want %s", problems, want)
		}
	}
}

func TestWhoIsChargedAndLimited(t *testing.T) {
	files := maps.Clone(site)
	files[batch+"lsb.queues"] = "Begin Queue\nQUEUE_NAME = low\nFAIRSHARE = USER_SHARES[[lab,5] [ops,4] [staff@,3] [eve,2] [others,1]]\nEnd Queue\n"
	files[batch+"lsb.users"] = "Begin User\nUSER_NAME MAX_JOBS\nlab 10\nops@ 4\neve 3\ndefault 2\nEnd User\n" +
		"Begin UserGroup\nGROUP_NAME GROUP_MEMBER USER_SHARES\nteam (ann) ()\nlab (team bo eve) ([team,7] [default,6])\nops (bo) ()\nEnd UserGroup\n"
	c, problems := load(files)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	for _, tc := range []struct{ user, group, unixGroup, path, limits string }{
		{"ann", "", "", "[{lab/ 5} {lab/team/ 7}]", "lab default:ann"},
		{"bo", "", "", "[{lab/ 5} {lab/bo 6}]", "lab ops@:bo"},
		{"bo", "ops", "", "[{ops/ 4}]", "lab ops@:bo"},
		{"eve", "", "", "[{eve 2}]", "lab eve"},
		{"cy", "", "staff", "[{cy 3}]", "default:cy"},
		{"cy", "", "wheel", "[{others 1}]", "default:cy"},
	} {
		spec := &job.Spec{Queue: "low", User: tc.user, UserGroup: tc.group, UnixGroups: c.Named([]string{tc.unixGroup})}
		var limits []string
		for _, m := range c.Meters(spec) {
			limits = append(limits, strings.TrimSuffix(c.Limits[m.Limit].Name+":"+m.User, ":"))
		}
		if path := fmt.Sprint(c.SharePath(spec)); path != tc.path || strings.Join(limits, " ") != tc.limits {
			t.Errorf("%+v: got %s and %s", tc, path, limits)
		}
	}
}
