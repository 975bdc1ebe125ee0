package conf

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

// largeSite has a group and a licence pool for each 50 hosts, a queue for each group, and a user for each 10.
func largeSite(hosts int) map[string]string {
	each := func(count int, line func(i int) string) string {
		var all strings.Builder
		for i := range count {
			all.WriteString(line(i) + "\n")
		}
		return all.String()
	}
	files := maps.Clone(site)
	files["/c/lsf.cluster.lab"] = "Begin Host\nHOSTNAME model type server\nm1 ! ! 0\n" + each(hosts, func(i int) string { return fmt.Sprintf("n%05d ! ! 1", i) }) + "End Host\n"
	files[batch+"lsb.hosts"] = "Begin HostGroup\nGROUP_NAME GROUP_MEMBER\n" +
		each(hosts/50, func(i int) string { return fmt.Sprintf("rack%d (n[%05d-%05d])", i, 50*i, 50*i+49) }) + "End HostGroup\n" +
		"Begin Host\nHOST_NAME MXJ JL/U\n" + each(hosts/50, func(i int) string { return fmt.Sprintf("rack%d 32 %d", i, 1+i) }) +
		each(hosts/2, func(i int) string { return fmt.Sprintf("n%05d 64 8", 2*i) }) + "End Host\n"
	files[batch+"lsb.users"] = "Begin UserGroup\nGROUP_NAME GROUP_MEMBER\n" + each(hosts/100, func(i int) string { return fmt.Sprintf("lab%d (u%d u%d)", i, 10*i, 10*i+1) }) + "End UserGroup\n" +
		"Begin User\nUSER_NAME MAX_JOBS JL/P\n" + each(hosts/10, func(i int) string { return fmt.Sprintf("u%d 100 2", i) }) + "End User\n"
	files[batch+"lsb.queues"] = "Begin Queue\nQUEUE_NAME = low\nFAIRSHARE = USER_SHARES[" + strings.ReplaceAll(each(hosts/10, func(i int) string { return fmt.Sprintf("[u%d,1]", i) }), "\n", " ") + "]\nEnd Queue\n" +
		each(hosts/50, func(i int) string {
			return fmt.Sprintf("Begin Queue\nQUEUE_NAME = q%d\nHOSTS = rack%[1]d\nHJOB_LIMIT = 8\nRES_REQ = rusage[mem=1]\nEnd Queue", i)
		})
	return files
}

func BenchmarkLoad(b *testing.B) {
	for _, hosts := range []int{2500, 10000} {
		files := largeSite(hosts)
		b.Run(fmt.Sprint(hosts, "hosts"), func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if _, problems := load(files); len(problems) > 0 {
					b.Fatal(problems)
				}
			}
		})
	}
}
