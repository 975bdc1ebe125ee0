package conf

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const batch = "/c/lsbatch/lab/configdir/"

var site = map[string]string{
	"/c/lsf.conf":   "LSF_MASTER_LIST=\"m1\"\nLSF_MANAGE_MIG=Y # dynamic\nLSF_UNIT_FOR_LIMITS=GB\n",
	"/c/lsf.shared": "Begin Cluster\nClusterName\nlab\nEnd Cluster\n",
	"/c/lsf.cluster.lab": "Begin ClusterAdmins\nAdministrators = ops\nEnd ClusterAdmins\n" +
		"Begin Host\nHOSTNAME model type server\nm1 ! ! 0\ng1 ! ! 1\ng2 ! ! 1\nEnd Host\n",
	batch + "lsb.hosts":  "Begin Host\nHOST_NAME MXJ\ng1 8\ndefault 4\nEnd Host\n",
	batch + "lsb.params": "Begin Parameters\nDEFAULT_QUEUE = low\nEnd Parameters\n",
	batch + "lsb.queues": "Begin Queue\nQUEUE_NAME = low\nEnd Queue\n\nBegin Queue\nQUEUE_NAME = high\nPRIORITY = 50\nHOSTS = all \\\n ~g2\nEnd Queue\n",
}

func load(files map[string]string) (*Config, Problems) {
	return Load(func(path string) ([]byte, error) {
		if content, ok := files[path]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}, "/c")
}

func TestLoad(t *testing.T) {
	c, problems := load(site)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	high := c.Queues[0]
	if !c.Policy.ManageMIG || c.Policy.Unit.MiB() != 1024 || c.Host("g1").Slots != 8 || c.Host("g2").Slots != 4 || c.Host("m1").Server ||
		high.Name != "high" || !high.UsesHost("g1") || high.UsesHost("g2") || !slices.Equal(c.Params.DefaultQueues, []string{"low"}) {
		t.Errorf("got %+v", c)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _ := load(site)
	for name, change := range map[string]*strings.Replacer{
		"CRLF":               strings.NewReplacer("\n", "\r\n"),
		"tabs":               strings.NewReplacer(" ", "\t"),
		"trailing blanks":    strings.NewReplacer("\n", "  \n"),
		"blank lines":        strings.NewReplacer("Begin", "\n\n  Begin"),
		"letter case":        strings.NewReplacer("Begin", "BEGIN", "End", "end", "QUEUE_NAME", "queue_name", "=Y", "=y", "=GB", "=gb"),
		"typographic quotes": strings.NewReplacer(`"m1"`, "“m1”"),
	} {
		files := map[string]string{}
		for path, content := range site {
			files[path] = "\ufeff" + change.Replace(content)
		}
		if got, problems := load(files); len(problems) > 0 || !cmp.Equal(got, want) {
			t.Errorf("%s: %v\n%s", name, problems, cmp.Diff(want, got))
		}
	}
}

func TestProblemsNameThePlaceTheValueAndTheWayOut(t *testing.T) {
	for _, tc := range []struct{ file, old, new, want string }{
		{"/c/lsf.conf", "MIG=Y", "MIG=maybe", `/c/lsf.conf:2: error: LSF_MANAGE_MIG "maybe": want Y or N`},
		{"/c/lsf.conf", "LSF_MANAGE_MIG", "LSF_MANGE_MIG", `/c/lsf.conf:2: warning: LSF_MANGE_MIG is unknown`},
		{"/c/lsf.conf", `"m1"`, `"m1`, `/c/lsf.conf:1: error: LSF_MASTER_LIST "m1: the quote " is never closed`},
		{"/c/lsf.cluster.lab", "g2 !", "g1 !", `/c/lsf.cluster.lab:8: error: the host "g1" is listed twice`},
		{batch + "lsb.queues", "~g2", "~g3", `lsb.queues:8: error: HOSTS "all  ~g3": g3: Bad host name`},
		{batch + "lsb.queues", "PRIORITY", "R1M", `lsb.queues:7: error: R1M is not implemented, and ignoring it would lift a restriction`},
		{batch + "lsb.queues", "End Queue\n\n", "\n\n", `lsb.queues:1: error: "Begin Queue" is never closed`},
		{batch + "lsb.params", "low", "lowly", `lsb.params:2: error: DEFAULT_QUEUE "lowly": lsb.queues has no queue lowly`},
	} {
		files := maps.Clone(site)
		files[tc.file] = strings.Replace(files[tc.file], tc.old, tc.new, 1)
		config, problems := load(files)
		if !slices.ContainsFunc(problems, func(p Problem) bool { return strings.Contains(p.String(), tc.want) }) || (config == nil) != strings.Contains(tc.want, "error:") {
			t.Errorf("%s for %s: got %v", tc.new, tc.old, problems)
		}
	}
}

func TestADamagedFileGivesAUsableConfigurationOrAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := maps.Clone(site)
		path := rapid.SampledFrom(slices.Sorted(maps.Keys(files))).Draw(t, "file")
		from := rapid.IntRange(0, len(files[path])).Draw(t, "from")
		to := min(from+rapid.IntRange(0, 12).Draw(t, "length"), len(files[path]))
		files[path] = files[path][:from] + rapid.StringMatching(`[a-c0-9 =#()!~"\\\n-]{0,6}`).Draw(t, "text") + files[path][to:]
		c, problems := load(files)
		if (c == nil) != problems.Fatal() {
			t.Fatalf("config %v with problems %v", c, problems)
		}
		if c != nil && (c.Queue(c.Params.DefaultQueues[0]) == nil || len(c.Policy.Masters) > 0 && c.Host(c.Policy.Masters[0]) == nil) {
			t.Fatalf("it refers to what it does not define: %+v", c)
		}
	})
}

func TestPatternsOfHosts(t *testing.T) {
	c := &Config{}
	for name := range strings.FieldsSeq("a n0 n08 n09 n1-ib n10 n100 n11 n8 n9 r1n2 r1n3 r2n2") {
		c.Hosts = append(c.Hosts, Host{Name: name})
	}
	for pattern, want := range map[string]string{
		"n[08-10]": "n08 n09 n10", "n[8-10]": "n10 n8 n9", "n[10-11]": "n10 n11", "n[0,100]": "n0 n100", "n[1:9]-*": "n1-ib",
		"r[1-2]n[2]": "r1n2 r2n2", "n1*": "n1-ib n10 n100 n11", "*2": "r1n2 r2n2", "n[5-1]": "", "n[": "",
	} {
		if got, err := c.HostsNamed(pattern); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, %v; want %s", pattern, got, err, want)
		}
	}
}

func TestTheLimitsOfIncludes(t *testing.T) {
	problemsOf := func(depth, count int) string {
		files := maps.Clone(site)
		files[batch+"lsb.users"] = strings.Repeat("#INCLUDE \"1\"\n", count)
		for i := 1; i < depth; i++ {
			files[fmt.Sprint(batch, i)] = fmt.Sprintf("#INCLUDE \"%d\"\n", i+1)
		}
		files[fmt.Sprint(batch, depth)] = ""
		_, problems := load(files)
		return strings.ReplaceAll(fmt.Sprint(problems), batch, "")
	}
	for size, want := range map[[2]int]string{
		{8, 1}: "[]", {9, 1}: "[8:1: error: the included file 9 is more than 8 deep, which is the limit; include it from higher up]",
		{1, 1024}: "[]", {1, 1025}: "[lsb.users:1025: error: the included file 1 is one of more than 1024, which is the limit; join some of them]",
	} {
		if got := problemsOf(size[0], size[1]); got != want {
			t.Errorf("%v: got %s, want %s", size, got, want)
		}
	}
}
