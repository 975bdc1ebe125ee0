package conf

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/test/fuzzing"
)

// richSite uses every kind of section and value.
var richSite = map[string]string{
	"/c/lsf.conf": "LSF_MASTER_LIST=\"m1\"\nexport LSF_MANAGE_MIG=Y # dynamic\nLSF_UNIT_FOR_LIMITS=GB\nLSB_GPU_REQ='mode=shared'\nBASALT_FATAL_XIDS=\"109 110\"\n" +
		"BASALT_MASTER_ADDRESSES=m1=127.0.0.1:7\nLSB_RESOURCE_ENFORCE=\"cpu gpu\"\nLSB_GPU_NEW_SYNTAX=extend\nBASALT_RETRY_SECONDS=5\n",
	"/c/lsf.shared": "Begin Cluster\nClusterName\nlab\nEnd Cluster\nBegin HostType\nTYPENAME\nLINUX\nEnd HostType\nBegin HostModel\nMODELNAME CPUFACTOR ARCHITECTURE\nQuick 2.5 (x86)\nEnd HostModel\n" +
		"Begin Resource\nRESOURCENAME TYPE INTERVAL INCREASING DESCRIPTION\nfast Boolean () () (Fast (very))\nrack String () () ()\nlic Numeric () N ()\nfree Numeric 10 N ()\nEnd Resource\n",
	"/c/lsf.cluster.lab": "Begin ClusterAdmins\nAdministrators = ops\nEnd ClusterAdmins\nBegin Host\nHOSTNAME model type server RESOURCES\nm1 ! ! 0 ()\ng1 Quick LINUX 1 (fast rack=a)\ng2 ! ! 1\nEnd Host\n" +
		"Begin ResourceMap\nRESOURCENAME LOCATION\nlic (4@[g1] 2@[others])\nfree [default]\nEnd ResourceMap\n",
	batch + "lsb.hosts": "Begin HostGroup\nGROUP_NAME GROUP_MEMBER\ngpus (g[1-2,7] g* ~m1)\nEnd HostGroup\nBegin Host\nHOST_NAME MXJ JL/U DISPATCH_WINDOW\ngpus 8 2 (5:18:00-1:8:00)\nQuick ! - ()\ndefault 4\nEnd Host\n",
	batch + "lsb.users": "Begin UserGroup\nGROUP_NAME GROUP_MEMBER USER_SHARES\nlab (ann bo) ([ann, 5] [default, 1])\ntop (lab cy) ([lab,2] [others,1])\nEnd UserGroup\n" +
		"Begin User\nUSER_NAME MAX_JOBS JL/P\nlab@ 4 0.5\ndefault 9 -\nEnd User\n",
	batch + "lsb.params": "Begin Parameters\nDEFAULT_QUEUE = low high\nDEFAULT_APPLICATION = solve\nHIST_HOURS = 2\nCPU_TIME_FACTOR = 0.5\nMAX_JOB_ARRAY_SIZE = 10\nPREEMPTABLE_RESOURCES = ngpus_physical\nEnd Parameters\n",
	batch + "lsb.queues": "Begin Queue\nQUEUE_NAME = low\nFAIRSHARE = USER_SHARES[[top,3] [lab@,1] [default,1]]\nRUNLIMIT = 10 1:00\nMEMLIMIT = 1 GB\nTASKLIMIT = 1 2 4\nRESRSV_LIMIT = [mem=1,9] [lic=2]\n" +
		"RUN_WINDOW = 20-8\nPJOB_LIMIT = 1.5\nUSERS = top ~bo\nEnd Queue\n#INCLUDE \"lsb.more\"\n",
	batch + "lsb.more":         "Begin Queue\nQUEUE_NAME = high\nPRIORITY = 50\nHOSTS = gpus+2 others \\\n ~g2\nPREEMPTION = PREEMPTIVE[low+1]\nGPU_REQ = gmodel=K80#12G # why\nREQUEUE_EXIT_VALUES = all ~1\nEnd Queue\n",
	batch + "lsb.applications": "Begin Application\nNAME = solve\nRES_REQ = \"select[fast] rusage[lic=1]\"\nENV_VARS = \"A='1,2',B=3\"\nNICE = 5\nEnd Application\n",
	batch + "lsb.resources": "Begin Limit\nNAME = a\nPER_HOST = gpus\nUSERS = lab\nMEM = 50%\nRESOURCE = [mig_slices,14] [lic,2]\nEnd Limit\n" +
		"Begin Limit\nPER_USER QUEUES APPS SLOTS JOBS\n(all ~cy) (low) solve 4 2\nEnd Limit\n",
}

// The fuzzer writes one file of a site.
func FuzzConfiguration(f *testing.F) {
	names := slices.Sorted(maps.Keys(richSite))
	if c, problems := load(richSite); c == nil || len(problems) > 0 {
		f.Fatal(problems)
	}
	for i, name := range names {
		f.Add(uint8(i), richSite[name])
	}
	queues := uint8(slices.Index(names, batch+"lsb.queues"))
	f.Add(queues, strings.Repeat("#INCLUDE \"lsb.queues\"\n", 20))
	f.Add(queues, strings.Repeat("a\\\n", 20000))
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		files := maps.Clone(richSite)
		files[names[int(which)%len(names)]] = content
		var c *Config
		var problems Problems
		fuzzing.Frugal(t, len(content), func() { c, problems = load(files) })
		again, sameProblems := load(files)
		if (c == nil) != problems.Fatal() || !slices.Equal(problems, sameProblems) || !bytes.Equal(codec.Marshal(c), codec.Marshal(again)) {
			t.Fatalf("one reading gives %+v with %v, and another %+v with %v", c, problems, again, sameProblems)
		}
		if i := slices.IndexFunc(problems, func(p Problem) bool { return p.File == "" || p.Message == "" }); i >= 0 {
			t.Fatalf("%q names no file, or nothing", problems[i])
		}
		if c == nil {
			return
		}
		var stored Config
		if err := codec.Unmarshal(codec.Marshal(c), &stored); err != nil || !bytes.Equal(codec.Marshal(stored), codec.Marshal(c)) {
			t.Fatalf("it does not survive being stored: %v", err)
		}
		checkReferences(t, &stored)
	})
}

// checkReferences looks up all that the masters will without asking whether it is there.
func checkReferences(t *testing.T, c *Config) {
	hosts := slices.Concat(c.Policy.Masters, c.Policy.AdminHosts)
	for _, h := range c.Hosts {
		hosts = append(hosts, h.Name)
		h.Window.Open(time.Unix(0, 0))
	}
	for _, g := range c.HostGroups {
		hosts = append(hosts, g.Hosts...)
	}
	for _, l := range c.Limits {
		if hosts = append(hosts, l.OnHosts...); len(l.Caps) == 0 || !slices.IsSorted(l.OnHosts) {
			t.Fatalf("the limit %+v cannot be used", l)
		}
	}
	for _, name := range hosts {
		if name == "" || c.Host(name) == nil {
			t.Fatalf("there is no host %q", name)
		}
	}
	queues := slices.Clone(c.Params.DefaultQueues)
	for _, q := range c.Queues {
		queues = append(queues, q.Name)
	}
	for _, name := range queues {
		if name == "" || c.Queue(name) == nil {
			t.Fatalf("there is no queue %q", name)
		}
		spec := &job.Spec{User: "ann", Queue: name, App: c.Params.DefaultApp}
		if slices.ContainsFunc(c.SharePath(spec), func(s Share) bool { return s.Count < 1 }) || len(c.Meters(spec)) > len(c.Limits) {
			t.Fatalf("ann has the shares %v and the meters %v", c.SharePath(spec), c.Meters(spec))
		}
	}
	if c.Params.DefaultApp != "" && c.App(c.Params.DefaultApp) == nil {
		t.Fatalf("there is no application %q", c.Params.DefaultApp)
	}
}
